"""Rules that move an expression into a variable or a loop of its own, or back into the statement that uses it."""

import ast
from collections.abc import Iterator
from itertools import islice

from leakgym.redteam.patterns import build, match
from leakgym.redteam.rules import Rewriting, RuleInput
from leakgym.redteam.scopes import Scopes
from leakgym.redteam.syntax import contains, is_simple, is_tied_to_scope, is_value, substituted

# Each comprehension, with the start and the step of a loop that leaves the same value in `V`.
_LOOPS = (
    ("[A for CLAUSES in ...]", "V = []", "V.append(A)"),
    ("{A for CLAUSES in ...}", "V = set()", "V.add(A)"),
    ("{A: B for CLAUSES in ...}", "V = {}", "W = A\nV[W] = B"),
    ("any(A for CLAUSES in ...)", "V = False", "if A: V = True; break"),
    ("all(A for CLAUSES in ...)", "V = True", "if ~A: V = False; break"),
)


def introduce_variable(at: RuleInput) -> Iterator[Rewriting]:
    def is_worth_a_name(node: ast.expr) -> bool:
        is_whole_value = isinstance(at.scopes.parent[node], ast.Expr | ast.Assign)
        return not (is_whole_value or is_simple(node) or isinstance(node, ast.Attribute | ast.Lambda))

    for node in islice(filter(is_worth_a_name, _movable(at)), 2):
        variable = ast.Name(at.names.variable())
        yield build("V = A\nBODY", V=variable, A=node, BODY=[substituted(at.origin, {node: variable})]), 1


def inline_variable(at: RuleInput) -> Iterator[Rewriting]:
    match at.nodes:
        case [ast.Assign([ast.Name() as target], value), ast.stmt() as following, *_]:
            uses = [mention.node for mention in at.scopes.mentions(target) if mention.node is not target]
            is_used_at_once = len(uses) == 1 and uses[0] in set[ast.AST](_evaluated_first(following, at.scopes))
            if is_used_at_once and not is_tied_to_scope(value) and at.scopes.allows_new_variables(target):
                yield [substituted(following, {uses[0]: value})], 2


def unroll_comprehension(at: RuleInput) -> Iterator[Rewriting]:
    for node in _movable(at):
        for pattern, start, step in _LOOPS:
            found, _ = match(pattern, [node]) or ({}, 0)
            if len(found.get("CLAUSES", ())) != 1 or not at.has_builtins(pattern, start):
                continue
            [clause] = found.pop("CLAUSES")
            # A nested scope could capture the loop's variable, which would now be shared between runs.
            if contains([clause, *found.values()], ast.Lambda | ast.GeneratorExp):
                continue
            result = ast.Name(at.names.variable())
            body = build(step, V=result, W=ast.Name(at.names.variable()), **found)
            for condition in reversed(clause.ifs):
                body = build("if A: BODY", A=condition, BODY=body)
            # A loop's variables outlive it, so they need names that the function does not use.
            replacements: dict[ast.AST, ast.AST] = {node: result}
            for target in ast.walk(clause.target):
                if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store):
                    renamed = ast.Name(at.names.variable())
                    replacements |= {mention.node: renamed for mention in at.scopes.mentions(target)}
            parts = {"V": result, "X": clause.target, "A": clause.iter, "BODY": body, "ELSE": [at.origin]}
            yield substituted(build(f"{start}\nfor X in A: BODY\nELSE", **parts), replacements), 1


def _movable(at: RuleInput) -> Iterator[ast.expr]:
    """The parts of the first statement that can be computed just before it."""
    if at.scopes.allows_new_variables(at.origin):
        yield from (node for node in _evaluated_first(at.origin, at.scopes) if not is_tied_to_scope(node))


def _evaluated_first(node: ast.AST, scopes: Scopes) -> Iterator[ast.expr]:
    """The expressions that a statement always evaluates, once, before it has done anything else."""
    children: list[ast.expr]
    match node:
        case ast.Return(ast.expr() as child) | ast.Assign(value=child) | ast.AnnAssign(value=ast.expr() as child):
            children = [child]
        case ast.Expr(child) | ast.If(child) | ast.For(iter=child) | ast.Raise(ast.expr() as child):
            children = [child]
        case ast.Attribute(child) | ast.UnaryOp(_, child) | ast.BoolOp(_, [child, *_]) | ast.IfExp(child):
            children = [child]
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right, *_]) | ast.Subscript(left, right):
            children = [left, right]
        case ast.Call(function, arguments, keywords):
            children = [function, *arguments, *(keyword.value for keyword in keywords)]
        case ast.Tuple(elements) | ast.List(elements):
            children = elements
        case _:
            return
    for child in children:
        if not is_value(child):
            return
        yield child
        yield from _evaluated_first(child, scopes)
        # Looking a method up has no effect, but `self.position` must be read before a call that moves it.
        is_callee = isinstance(node, ast.Call) and child is node.func
        if not _is_stable(child.value if is_callee and isinstance(child, ast.Attribute) else child, scopes):
            return


def _is_stable(node: ast.expr, scopes: Scopes) -> bool:
    """Whether the expression cannot fail, and no call can change its value."""
    if not isinstance(node, ast.Name):
        return isinstance(node, ast.Constant)
    is_global = scopes.variable(node)[0] is scopes.module
    return not scopes.is_declared(node) and (is_global or scopes.surely_bound(node, at=node))
