"""Give new names to the variables and private definitions that the fix introduces."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from leakgym.redteam.names import NameSupply
from leakgym.redteam.scopes import Mention
from leakgym.redteam.source import FixedFile, TextEdit
from leakgym.redteam.syntax import Function, called_name, reads_frame, walk

_PRIVATE = re.compile(r"_{1,2}[A-Za-z](\w*[A-Za-z0-9])?")


def rename(files: list[FixedFile], old: NameSupply, names: NameSupply) -> list[FixedFile]:
    private = _private_names(files, old, names)
    files = [file.edited(_word_edits(file, private)) for file in files]
    return [file.edited(_local_edits(file, files, set(private.values()), names)) for file in files]


def _word_edits(file: FixedFile, renamed: dict[str, str]) -> Iterator[TextEdit]:
    for word in re.finditer(r"\b_\w+", file.text):
        if word[0] in renamed:
            yield TextEdit(word.start(), word.end(), renamed[word[0]])


def _private_names(files: list[FixedFile], old: NameSupply, names: NameSupply) -> dict[str, str]:
    """New names for what the fix both defines and uses. An unused definition is a hook for code elsewhere."""
    defined: dict[str, ast.AST] = {}
    used: set[str] = set()
    pinned: set[str] = set()
    for file in files:
        for row, line in enumerate(file.lines, 1):
            if row not in file.added:
                pinned.update(re.findall(r"\b_\w+", line))
        for node in ast.walk(file.tree):
            match node:
                case ast.Attribute(ast.Call(ast.Name("super")), name) | ast.keyword(str(name)) | ast.arg(name):
                    pinned.add(name)
                case ast.Constant(str(text)):
                    pinned.update(re.findall(r"\w+", text))
                case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()):
                    used.add(name)
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name) | ast.Name(name):
                    defined[name] = node
                case ast.Attribute(ast.Name("self"), name) if _introduces_attribute(file, node):
                    defined[name] = node
    return {
        name: "_" * name.startswith("__") + _name_like(name, node, names)
        for name, node in defined.items()
        if _PRIVATE.fullmatch(name) and name in used and name not in pinned and name not in old
    }


def _introduces_attribute(file: FixedFile, target: ast.AST) -> bool:
    """An attribute that a subclass sets outside its constructor probably belongs to the base class."""
    method = file.scopes.scope[target]
    owner = file.scopes.scope[method]
    return isinstance(owner, ast.ClassDef) and (not owner.bases or getattr(method, "name", "") == "__init__")


def _name_like(name: str, definition: ast.AST, names: NameSupply) -> str:
    if isinstance(definition, Function):
        return names.function()
    return names.constant() if name.isupper() else names.attribute()


def _local_edits(file: FixedFile, files: list[FixedFile], private: set[str], names: NameSupply) -> Iterator[TextEdit]:
    is_introspective = cache(reads_frame)
    uses = _uses_by_name(files)
    for (owner, name), mentions in file.scopes.variables.items():
        if isinstance(owner, ast.Module | ast.ClassDef) or name == "_" or name.startswith("__"):
            continue
        if name in ("self", "cls") and isinstance(file.scopes.scope[owner], ast.ClassDef):
            continue
        if not all(getattr(mention.node, "lineno", 0) in file.added for mention in mentions):
            continue
        starts = [_position(file, mention) for mention in mentions]
        if any(isinstance(mention.node, ast.arg) for mention in mentions):
            starts += _keyword_positions(file, uses, owner, name, private)
        found = [start for start in starts if start is not None and file.line_at(start) in file.added]
        if len(found) == len(starts) == len(set(found)) and not is_introspective(owner):
            new = names.variable()
            yield from (TextEdit(start, start + len(name), new) for start in found)


def _position(file: FixedFile, mention: Mention) -> int | None:
    """Where the name is written, or None if it cannot be changed there."""
    node, name = mention.node, re.escape(mention.name)
    match node:
        case ast.Name() | ast.arg():
            pattern = rf"({name})\b"
        case ast.FunctionDef(decorator_list=[]) | ast.AsyncFunctionDef(decorator_list=[]):
            pattern = rf"(?:async\s+)?def\s+({name})\b"
        case ast.ExceptHandler():
            pattern = rf"except[^:]*?\bas\s+({name})\s*:"
        case ast.Nonlocal():
            pattern = rf"nonlocal\b.*?\b({name})\b"
        case _:
            return None
    for above in file.scopes.ancestors(node):
        # f"{name=}" prints the name.
        if isinstance(above, ast.JoinedStr) and re.search(r"=\s*[!:}]", file.segment(above)):
            return None
    found = re.compile(pattern).match(file.text, file.span(node)[0])
    return found.start(1) if found else None


def _uses_by_name(files: list[FixedFile]) -> dict[str, list[ast.AST]]:
    uses: dict[str, list[ast.AST]] = defaultdict(list)
    for node in walk(file.tree for file in files):
        match node:
            case ast.Name(name) | ast.Attribute(_, name):
                uses[name].append(node)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                uses[name].append(node)
            case ast.Call():
                uses[called_name(node)].append(node)
    return uses


def _keyword_positions(
    file: FixedFile, uses: dict[str, list[ast.AST]], function: ast.AST, parameter: str, private: set[str]
) -> list[int | None]:
    """Where callers spell a parameter's name. A None among them means that some callers are unknown."""
    if not isinstance(function, Function):
        holder = file.scopes.parent[function]
        return [] if isinstance(holder, ast.keyword) and holder.arg == "key" else [None]
    nested = isinstance(file.scopes.scope[function], Function)
    plain = all(ast.unparse(decorator) in ("staticmethod", "classmethod") for decorator in function.decorator_list)
    if not (nested or function.name in private) or not plain:
        return [None]
    calls = [node for node in uses[function.name] if isinstance(node, ast.Call)]
    references = [node for node in uses[function.name] if isinstance(node, ast.Name | ast.Attribute)]
    namesakes = [node for node in uses[function.name] if isinstance(node, Function)]
    passed = [keyword for call in calls for keyword in call.keywords if keyword.arg in (parameter, None)]
    if len(references) > len(calls) or (passed and (len(namesakes) > 1 or function.args.posonlyargs)):
        return [None]
    starts = [file.span(keyword)[0] if keyword in file.scopes.parent else None for keyword in passed]
    return [start if start and file.text.startswith(parameter, start) else None for start in starts]
