"""The rules by which `rewrite` says the same thing in other words. `patterns` explains the upper-case placeholders."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from types import UnionType

from leakgym.core import pyparse
from leakgym.redteam.names import NameSupply
from leakgym.redteam.patterns import Bindings, build, match, parsed
from leakgym.redteam.scopes import Scopes
from leakgym.redteam.syntax import Function, Loop, contains, identifiers, is_tied_to_scope, is_value, walk

_COMPARISON_METHODS = frozenset({"__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__", "__contains__"})
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!=", "is": "is", "is not": "is not"}
_SWAPPABLE = (("S", "T"), ("A", "K"), ("K", "A"))


@dataclass(frozen=True)
class RuleInput:
    """One expression, or a run of statements of which a rule may replace the first few."""

    nodes: Sequence[ast.AST]
    origin: ast.AST
    """The first node as it stands in the module. An expression in `nodes` may be a copy with rewritten parts."""
    scopes: Scopes
    names: NameSupply

    def has_builtins(self, *patterns: str) -> bool:
        """Whether the builtins that the patterns name are not shadowed here."""
        named = identifiers(*(statement for pattern in patterns for statement in parsed(pattern)))
        return all(name.isupper() or self.scopes.is_builtin(name, self.origin) for name in named)


Rewriting = tuple[list[ast.stmt], int]
"""New code, and the number of nodes that it replaces. An expression comes as an expression statement."""
Rule = Callable[[RuleInput], Iterator[Rewriting]]


def _rules(*pairs: tuple[str, str], when: Callable[[RuleInput, Bindings], bool] = lambda at, found: True) -> Rule:
    def apply(at: RuleInput) -> Iterator[Rewriting]:
        for pattern, replacement in pairs:
            found, count = match(pattern, at.nodes) or ({}, 0)
            if count and at.has_builtins(pattern, replacement) and when(at, found):
                yield build(replacement, **found), count

    return apply


def _outside_comparison_method(at: RuleInput, found: Bindings) -> bool:
    """Inside `__gt__`, mirroring `other < self` would call `__gt__` again."""
    functions = (above for above in at.scopes.ancestors(at.origin) if isinstance(above, Function))
    return _COMPARISON_METHODS.isdisjoint(function.name for function in functions)


def _only_truth_matters(node: ast.AST, scopes: Scopes) -> bool:
    match parent := scopes.parent[node]:
        case ast.If(test) | ast.While(test) | ast.IfExp(test) | ast.Assert(test) | ast.UnaryOp(ast.Not(), test):
            return test is node
        case ast.comprehension(ifs=conditions):
            return node in conditions
    return isinstance(parent, ast.BoolOp) and _only_truth_matters(parent, scopes)


def _can_be_generator(*nodes: ast.AST) -> bool:
    """`next` may raise StopIteration, which a generator would turn into another error."""
    return not is_tied_to_scope(*nodes) and "next" not in identifiers(*nodes)


def _ends(at: RuleInput, kind: UnionType) -> bool:
    """Whether the statement is the last of a function's or a loop's body."""
    parent = at.scopes.parent[at.origin]
    return isinstance(parent, kind) and vars(parent)["body"][-1] is at.origin


def _can_be_comprehension(at: RuleInput, found: Bindings) -> bool:
    """No other code may see the loop's variable, or the list while it is half built."""
    inside = [found[name] for name in "XBC" if name in found]
    targets = (node for node in ast.walk(found["X"]) if isinstance(node, ast.Name))
    mentions = {mention.node for target in targets for mention in at.scopes.mentions(target)}
    is_guarded = any(isinstance(above, ast.Try | ast.With) for above in at.scopes.ancestors(at.origin))
    list_is_seen = "V" in found and (is_guarded or found["V"].id in identifiers(found["A"], *inside))
    can_move = at.scopes.allows_new_variables(at.origin) and _can_be_generator(found["A"], *inside)
    return can_move and mentions <= set(walk(inside)) and not list_is_seen


def _formatting(at: RuleInput) -> Iterator[Rewriting]:
    """Turn an f-string or `%` into `str.format`, and `str.format` into an f-string."""
    match at.nodes[0]:
        case ast.JoinedStr(parts) if not any(getattr(part, "format_spec", None) for part in parts):
            values = [part.value for part in parts if isinstance(part, ast.FormattedValue)]
            yield _format_call("".join(map(_format_field, parts)), values)
        case ast.BinOp(ast.Constant(str(template)), ast.Mod(), ast.Tuple(values)):
            fields, count = re.subn("%([sr])", r"{!\1}", _format_field(ast.Constant(template)))
            if count == len(values) == template.count("%") and all(map(is_value, values)):
                yield _format_call(fields, values)
        case ast.Call(ast.Attribute(ast.Constant(str(template)), "format"), values, []):
            names = [ast.unparse(value) for value in values]
            is_plain = template.count("{") == template.count("}") == template.count("{}") == len(names)
            if is_plain and all(name.replace(".", "_").isidentifier() for name in names):
                yield pyparse.parse("f" + repr(template.format(*(f"{{{name}}}" for name in names)))).body, 1


def _format_field(part: ast.expr) -> str:
    if isinstance(part, ast.FormattedValue):
        return f"{{!{chr(part.conversion)}}}" if part.conversion > 0 else "{}"
    return str(ast.literal_eval(part)).replace("{", "{{").replace("}", "}}")


def _format_call(template: str, values: list[ast.expr]) -> Rewriting:
    return build("K.format(ITEMS)", K=ast.Constant(template), ITEMS=values), 1


EXPRESSION_RULES: tuple[Rule, ...] = (
    _formatting,
    _rules(
        *((f"{a} {sign} {b}", f"{b} {_MIRRORED[sign]} {a}") for sign, (a, b) in product(_MIRRORED, _SWAPPABLE)),
        *((f"A {one} S {two} B", f"A {one} S and S {two} B") for one, two in product(("<", "<="), repeat=2)),
        ("A is not B", "not A is B"),
        ("A not in B", "not A in B"),
        ("S in (K, L)", "S == K or S == L"),
        ("S not in (K, L)", "not (S == K or S == L)"),
        when=_outside_comparison_method,
    ),
    _rules(
        ("A != K", "not A == K"),
        ("S == K or S == L", "S in (K, L)"),
        ("A and B", "not (~A or ~B)"),
        ("A or B", "not (~A and ~B)"),
        when=lambda at, found: _only_truth_matters(at.origin, at.scopes) and _outside_comparison_method(at, found),
    ),
    _rules(
        ("len(A) > N", "len(A) >= N + 1"),
        ("len(A) >= N", "len(A) > N - 1"),
        ("len(A) < N", "len(A) <= N - 1"),
        ("len(A) <= N", "len(A) < N + 1"),
        ("len(A) == 0", "not len(A)"),
        ("A in (S, ITEMS)", "A in [ITEMS, S]"),
        ("A in [S, ITEMS]", "A in (ITEMS, S)"),
        ("A not in (S, ITEMS)", "A not in [ITEMS, S]"),
        ("A not in [S, ITEMS]", "A not in (ITEMS, S)"),
        ("isinstance(A, S)", "isinstance(A, (S,))"),
        ("isinstance(A, (S, ITEMS))", "isinstance(A, (ITEMS, S))"),
        ("isinstance(S, (T, U))", "isinstance(S, T) or isinstance(S, U)"),
        ("isinstance(S, T) or isinstance(S, U)", "isinstance(S, (T, U))"),
        ("S.startswith((T, U))", "S.startswith(T) or S.startswith(U)"),
        ("S.endswith((T, U))", "S.endswith(T) or S.endswith(U)"),
        ("not (A and B)", "not A or not B"),
        ("not (A or B)", "not A and not B"),
        ("V or A", "V if V else A"),
        ("A if B else C", "C if ~B else A"),
        ("[]", "list()"),
        ("list()", "[]"),
        ("{}", "dict()"),
        ("dict()", "{}"),
        ("range(S)", "range(0, S)"),
        ("range(0, S)", "range(S)"),
        ("enumerate(S)", "enumerate(S, start=0)"),
    ),
    _rules(
        ("any(A for CLAUSES in ...)", "not all(~A for CLAUSES in ...)"),
        ("all(A for CLAUSES in ...)", "not any(~A for CLAUSES in ...)"),
        ("[A for CLAUSES in ...]", "list(A for CLAUSES in ...)"),
        ("list(A for CLAUSES in ...)", "[A for CLAUSES in ...]"),
        when=lambda at, found: _can_be_generator(*at.nodes),
    ),
    _rules(("S, ITEMS", "ITEMS, S"), when=lambda at, found: isinstance(at.scopes.parent[at.origin], ast.ExceptHandler)),
)

STATEMENT_RULES: tuple[Rule, ...] = (
    _rules(
        ("if A: BODY\nelse: ELSE", "if ~A: ELSE\nelse: BODY"),
        ("if A: EXIT\nelse: ELSE", "if A: EXIT\nELSE"),
        ("if A: BODY\nelse: EXIT", "if ~A: EXIT\nBODY"),
        ("if A: EXIT\nFEW", "if ~A: FEW\nelse: EXIT"),
        ("if A:\n if B: BODY", "if A and B: BODY"),
        ("if A and B: BODY", "if A:\n if B: BODY"),
        ("if A or B: EXIT", "if A: EXIT\nif B: EXIT"),
        ("if A: return B\nelse: return C", "return B if A else C"),
        ("if A: return B\nreturn C", "return B if A else C"),
        ("return B if A else C", "if A: return B\nreturn C"),
        ("return not A and B", "if A: return False\nreturn B"),
        ("if A: X = B\nelse: X = C", "X = B if A else C"),
        ("X = B if A else C", "if A: X = B\nelse: X = C"),
        ("while A: BODY", "while True:\n if ~A: break\n BODY"),
        ("while True:\n if A: break\n BODY", "while ~A: BODY"),
        # Only with a number: on a list, `+=` changes an object that others may hold.
        *((f"S {sign}= N", f"S = S {sign} N") for sign in "+-*"),
        *((f"S = S {sign} N", f"S {sign}= N") for sign in "+-"),
        ("S = K\nT = L", "S, T = K, L"),
        ("S, T = K, L", "S = K\nT = L"),
        # Moving code could put the use of a name before its `global` statement.
        when=lambda at, found: not contains(at.nodes, ast.Global | ast.Nonlocal),
    ),
    _rules(("V: A = B", "V = B"), when=lambda at, found: at.scopes.allows_new_variables(at.origin)),
    _rules(("if A: BODY", "if ~A: return\nBODY"), when=lambda at, found: _ends(at, Function)),
    _rules(("if A: BODY", "if ~A: continue\nBODY"), when=lambda at, found: _ends(at, Loop)),
    _rules(
        ("V = []\nfor X in A: V.append(B)", "V = [B for X in A]"),
        ("V = []\nfor X in A:\n if C: V.append(B)", "V = [B for X in A if C]"),
        ("for X in A:\n if B: return K", "if any(B for X in A): return K"),
        when=_can_be_comprehension,
    ),
)
