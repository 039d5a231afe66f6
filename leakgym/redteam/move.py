"""Move the fix's top-level functions and constants into a new module beside the old one."""

import ast
import builtins
from pathlib import PurePosixPath

from leakgym.redteam.names import NameSupply
from leakgym.redteam.patterns import build
from leakgym.redteam.source import FixedFile, TextEdit
from leakgym.redteam.syntax import Function, contains, identifiers, is_docstring, reads_frame, substituted, walk

_NOT_PACKAGES = frozenset({"", "src", "lib", "bin", "scripts", "examples", "docs"})
_BUILTINS = frozenset(name for name in vars(builtins) if not name.startswith("_"))


def move(file: FixedFile, names: NameSupply) -> list[FixedFile]:
    """Return the file, and the new one if anything could move."""
    path = PurePosixPath(file.path)
    moved = {name: node for run in file.added_runs(file.tree.body) for node in run if (name := _movable(file, node))}
    # `import *` may bind any name, including a builtin's or a moved one.
    if not moved or file.scopes.global_bindings("*") or path.stem == "__main__" or not path.stem.isidentifier():
        return [file]
    is_init = path.stem == "__init__"
    module = names.module(path.parent.name if is_init and path.parent.name.isidentifier() else path.stem)
    # Only the fix's files are known, so whether the file is in a package has to be guessed.
    has_relative_import = any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(file.tree))
    dot = "." if has_relative_import or is_init or path.parent.name not in _NOT_PACKAGES else ""

    definitions = ["import importlib"]
    for node in moved.values():
        # The old module's globals are read through it at each use. That avoids an import cycle, and sees later changes.
        home = ast.Name(names.variable())
        used = (name for name in _globals(file, node) if name.id not in moved and file.scopes.global_bindings(name.id))
        fetched: dict[ast.AST, ast.AST] = {name: ast.Attribute(home, name.id) for name in used}
        copy = substituted(node, fetched)
        if isinstance(copy, Function):
            for part in (copy, *ast.iter_child_nodes(copy.args)):  # annotations may name what the new module lacks
                vars(part).update(returns=None, annotation=None)
            origin, start = ast.Constant("." if is_init else dot + path.stem), is_docstring(copy.body[0])
            lookup = build("V = importlib.import_module(K, __package__)", V=home, K=origin)
            copy.body[start:start] = lookup if fetched else []
        definitions.append(ast.unparse(copy))
    new = FixedFile(str(path.with_name(f"{module}.py")), "", frozenset(), newline=file.newline)
    rest = file.edited(map(file.removing, moved.values()))
    importing = rest.defining(file.preamble, f"from {dot}{module} import {', '.join(moved)}", gap="")
    return [rest.edited([importing]), new.edited([TextEdit(0, 0, "\n\n\n".join(definitions) + "\n")])]


def _movable(file: FixedFile, statement: ast.stmt) -> str:
    """The name that a statement defines, if the definition needs nothing from its module at import time."""
    match statement:
        case ast.FunctionDef(name, arguments, body, []) | ast.AsyncFunctionDef(name, arguments, body, []):
            at_import = [default for default in (*arguments.defaults, *arguments.kw_defaults) if default]
            sees_module = reads_frame(statement) or {"globals", "NameError", "importlib"} & set(identifiers(statement))
            # A name that the module does not define may be set from outside, or be its own, such as `__name__`.
            unbound = {one.id for one in _globals(file, statement) if not file.scopes.global_bindings(one.id)}
            if sees_module or unbound - _BUILTINS or contains(body, ast.Global | ast.ClassDef | Function):
                return ""
        # A public variable stays, since it may be a setting that users assign to in the module that they know.
        case ast.Assign([ast.Name(name)], value) if name.startswith("_"):
            at_import = [value]
        case _:
            return ""
    is_plain = file.scopes.global_bindings(name) == 1 and not name.startswith("__") and name not in _BUILTINS
    return name if is_plain and not identifiers(*at_import) else ""


def _globals(file: FixedFile, definition: ast.stmt) -> list[ast.Name]:
    """The globals and builtins that a function's body names."""
    names = (node for node in walk(getattr(definition, "body", ())) if isinstance(node, ast.Name))
    return [name for name in names if file.scopes.variable(name)[0] is file.tree]
