"""Extract the fix's statements, expressions and literals into private functions and constants."""

import ast
import random
from collections.abc import Iterator, Sequence
from textwrap import indent

from leakgym.core import pyparse
from leakgym.redteam.names import NameSupply
from leakgym.redteam.scopes import Scopes
from leakgym.redteam.source import FixedFile, TextEdit
from leakgym.redteam.syntax import (
    Function,
    Loop,
    called_name,
    contains,
    identifiers,
    is_simple,
    is_tied_to_scope,
    is_value,
    leaves_block,
    operands,
    printed,
    walk,
)

_LONGEST_RUN = 6
_EXHAUST_GENERATORS = frozenset(
    {"all", "any", "extend", "join", "list", "max", "min", "next", "set", "sorted", "sum", "tuple"}
)
_COUNT_FRAMES = frozenset({"warn", "stack", "extract_stack", "globals", "namedtuple", "type", "TypeVar", "NewType"})


def split(file: FixedFile, names: NameSupply, rng: random.Random) -> FixedFile:
    edits: list[TextEdit] = []
    taken: set[ast.AST] = set()
    for run in (run for _, statements in file.touched_blocks for run in file.added_runs(statements)):
        while run and run[0] not in taken:
            count, made = _extract_statements(file, run, names, rng) if rng.random() < 0.6 else (1, [])
            edits += made
            taken.update(walk(run[:count]) if made else ())
            run = run[count:]
    for node in file.added_expressions(file.tree):
        if node not in taken:
            edits += _extract_expressions(file, node, names, rng)
    return file.edited(edits)


def _extract_statements(
    file: FixedFile, run: list[ast.stmt], names: NameSupply, rng: random.Random
) -> tuple[int, list[TextEdit]]:
    """Move the first few statements of a run into a function. Return how many were dealt with, and the edits."""
    scope = file.scopes.scope[run[0]]
    for count in range(min(rng.randint(2, _LONGEST_RUN), len(run)), 0, -1):
        statements = run[:count]
        if not isinstance(scope, Function) or sum(isinstance(node, ast.stmt) for node in walk(statements)) < 2:
            break
        returns = contains(statements, ast.Return)
        ends_function = leaves_block(statements) or statements[-1] is scope.body[-1]
        # An asynchronous generator may not return a value.
        if returns and (not ends_function or contains([scope], ast.Yield)):
            continue
        if signature := _signature(statements, file.scopes):
            call, body, outputs = _call(signature[0], names, rng), printed(statements), ", ".join(signature[1])
            use = f"return {call}" if returns else f"{outputs} = {call}" if outputs else call
            body += f"\nreturn {outputs}" if outputs and not returns else ""
            definition = _defining(file, run[0], f"def {call}:\n{indent(body, '    ')}")
            return count, [definition, file.replacing(statements, use)]
    return 1, []


def _extract_expressions(file: FixedFile, node: ast.AST, names: NameSupply, rng: random.Random) -> Iterator[TextEdit]:
    if isinstance(node, ast.expr) and _deserves_constant(file, node):
        use = names.constant()
        yield _defining(file, node, f"{use} = {ast.unparse(node)}")
    elif isinstance(node, ast.expr) and _deserves_function(file, node) and (found := _signature([node], file.scopes)):
        use = _call(found[0], names, rng)
        yield _defining(file, node, f"def {use}:\n    return {ast.unparse(node)}")
    else:
        for child in operands(node):
            yield from _extract_expressions(file, child, names, rng)
        return
    yield file.replacing_expression(node, pyparse.parse_expression(use))


def _call(inputs: list[str], names: NameSupply, rng: random.Random) -> str:
    return f"{names.function()}({', '.join(rng.sample(inputs, len(inputs)))})"


def _defining(file: FixedFile, user: ast.AST, code: str) -> TextEdit:
    """Put a definition just above the top-level statement that uses it."""
    body = file.tree.body
    index = next(index for index, top in enumerate(body) if top in file.scopes.ancestors(user))
    while index and body[index].lineno == body[index - 1].end_lineno:
        index -= 1
    return file.defining(index, code)


def _deserves_constant(file: FixedFile, node: ast.expr) -> bool:
    holder = file.scopes.parent[node]
    is_new_global = isinstance(holder, ast.Assign) and holder in file.tree.body and file.is_added(holder)
    if is_new_global and all(name.startswith("_") for name in identifiers(holder)):
        return False  # it is a private constant already
    match node:
        case ast.Constant(str(text) | bytes(text)):
            return len(text) > 1
        case ast.Constant(int(number) | float(number)):
            return number > 2
    return isinstance(node, ast.Tuple) and bool(node.elts) and all(isinstance(n, ast.Constant) for n in node.elts)


def _deserves_function(file: FixedFile, node: ast.expr) -> bool:
    is_large = sum(isinstance(part, ast.expr) for part in ast.walk(node)) >= 3
    is_plain = is_simple(node) or isinstance(node, ast.Attribute)
    is_whole_clause = isinstance(file.scopes.parent[node], ast.Expr | ast.ExceptHandler)
    return is_value(node) and is_large and not is_plain and not is_whole_clause


def _signature(nodes: Sequence[ast.AST], scopes: Scopes) -> tuple[list[str], list[str]] | None:
    """The variables that the code must be given, and those that it must return, in a function of its own.

    None means that a module-level function could behave differently.
    """
    inside, above = set(walk(nodes)), list(scopes.ancestors(nodes[0]))
    # Only code in a function moves, because what a module calls as it loads may look at the caller's frame.
    if not scopes.allows_new_variables(nodes[0]) or is_tied_to_scope(*nodes):
        return None
    if any(_must_stay(node, inside, scopes) for node in inside):
        return None
    inputs, outputs = [], []
    variables = {scopes.variable(node): node for node in walk(nodes) if isinstance(node, ast.Name)}
    for (owner, _), name in variables.items():
        here = [mention for mention in scopes.mentions(name) if mention.node in inside]
        elsewhere = [mention for mention in scopes.mentions(name) if mention.node not in inside]
        writers = [scopes.parent[mention.node] for mention in here if mention.binds]
        if owner in inside or (owner is scopes.module and not writers):
            continue
        # A closure would go on seeing the caller's variable, not the new function's.
        if scopes.is_declared(name) or (writers and any(mention.scope is not owner for mention in elsewhere)):
            return None
        reads = (one.node for one in here if not one.binds or isinstance(scopes.parent[one.node], ast.AugAssign))
        if is_input := scopes.surely_bound(name, at=nodes[0]):
            inputs.append(name.id)
        elif not all(scopes.surely_bound(name, at=read) for read in reads):
            return None
        if writers and (elsewhere or (is_input and any(isinstance(node, Loop) for node in above))):
            if not is_input and not any(isinstance(writer, ast.Assign) and writer in nodes for writer in writers):
                return None
            outputs.append(name.id)
    # After an exception, a handler would miss the assignments that were made before it.
    is_guarded = any(isinstance(node, ast.Try | ast.With | ast.AsyncWith) for node in above)
    return None if outputs and is_guarded else (inputs, outputs)


def _must_stay(node: ast.AST, inside: set[ast.AST], scopes: Scopes) -> bool:
    match node:
        case ast.Name(_, ast.Del()):
            return True
        case ast.Name(name) | ast.Attribute(_, name):
            return name.startswith("__") and not name.endswith("__")
        case ast.GeneratorExp():
            return called_name(scopes.parent[node]) not in _EXHAUST_GENERATORS
        case ast.Break() | ast.Continue():
            loops = (above for above in scopes.ancestors(node) if isinstance(above, Loop) and above in inside)
            return not any(node in walk(loop.body) for loop in loops)
        case ast.ExceptHandler(_, str(name)):
            return any(mention.node not in inside for mention in scopes.variables.get((scopes.scope[node], name), ()))
        case ast.Call():
            return called_name(node) in _COUNT_FRAMES and not (called_name(node) == "type" and len(node.args) == 1)
    return isinstance(node, Function | ast.Lambda | ast.ClassDef | ast.Import | ast.ImportFrom | ast.Match)
