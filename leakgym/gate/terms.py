"""A small language that every grammar is lowered to, in which common rewordings are the same term."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, auto


class TermKind(IntEnum):
    """What a term is. The comments give its parts."""

    NAME = auto()
    TEXT = auto()  # the values formatted into it
    CONSTANT = auto()
    MEMBER = auto()  # the owner
    KEYWORD = auto()  # the value
    CALL = auto()  # the callee, then the arguments
    OPERATION = auto()  # the operands
    GROUP = auto()  # values that pass through: a collection, `and`, `or`, `not`, brackets
    BLOCK = auto()  # statements
    ASSIGN = auto()  # the target, the value
    BRANCH = auto()  # the condition, then the arms
    FUNCTION = auto()  # a group of parameters, the body
    RETURN = auto()  # the values


@dataclass(slots=True)
class Term:
    kind: TermKind
    label: str
    parts: Sequence["Term"]
    line: int
    last_line: int = 0
    """Set for text and functions only."""


NOTHING = Term(TermKind.BLOCK, "", (), 0)
INDEX, SLICE, EQUALS, LESS, IN = "[]", "[:]", "==", "<", "in"

# Negation is dropped throughout, so De Morgan's laws and swapped arms change nothing.
_LOGICAL = frozenset(["and", "or", "not", "&&", "||", "!", "??"])
_EQUALITY = frozenset(["==", "!=", "===", "!==", "is", "is not", "<>"])
_WRAPPERS = frozenset(["list", "tuple", "dict", "iter", "bool", "any", "all", "cast"])
_COLLECTORS = frozenset(["append", "extend", "add", "push", "appendleft"])
_MEMBER_READERS = {"vars": "__dict__", "type": "__class__"}
_OPERATOR_FUNCTIONS = {"eq": "==", "ne": "!=", "lt": "<", "gt": ">", "le": "<=", "ge": ">=", "sub": "-", "mul": "*"}
_OPERATOR_METHODS = {"equals": "==", "difference": "-", "union": "|", "intersection": "&", "__getitem__": INDEX}
_SPLITTERS = frozenset(["rsplit", "partition", "rpartition"])


def operation(operator: str, operands: list[Term], line: int) -> Term:
    """Apply `operator`, in its one canonical form."""
    if operator in _LOGICAL:
        return Term(TermKind.GROUP, "and" if operator in ("and", "&&") else "logic", operands, line)
    if len(operands) == 2:
        left, right = operands
        if operator == "%" and left.kind is TermKind.TEXT:
            return _formatted(left, [right])
        if operator == "+" and TermKind.TEXT in (left.kind, right.kind):
            return concatenation(operands)
    elif operator == "-" and operands and operands[0].kind is TermKind.CONSTANT:
        return Term(TermKind.CONSTANT, f"-{operands[0].label}", (), line)
    if operator in (">", "<="):
        operands = operands[::-1]
    if operator in ("<", ">", "<=", ">="):
        operator = LESS
    return Term(TermKind.OPERATION, EQUALS if operator in _EQUALITY else operator.removeprefix("not "), operands, line)


def concatenation(pieces: Sequence[Term]) -> Term:
    """Join pieces of text; any other value leaves a placeholder."""
    text = "".join(piece.label if piece.kind is TermKind.TEXT else "{}" for piece in pieces)
    values = [value for piece in pieces for value in (piece.parts if piece.kind is TermKind.TEXT else [piece])]
    return Term(TermKind.TEXT, text, values, pieces[0].line, max(pieces[-1].last_line, pieces[-1].line))


def call(callee: Term, arguments: list[Term], line: int) -> Term:
    """Call `callee`, unless that is another spelling of a simpler term."""
    if callee.kind is TermKind.NAME:
        idiom = _function_idiom(callee.label, arguments, line)
    else:
        idiom = _method_idiom(callee, arguments, line) if callee.kind is TermKind.MEMBER else None
    return idiom or Term(TermKind.CALL, "", [callee, *arguments], line)


def _function_idiom(name: str, arguments: list[Term], line: int) -> Term | None:
    if name in _WRAPPERS:
        return Term(TermKind.GROUP, "", arguments, line)
    if name in _MEMBER_READERS and len(arguments) == 1:
        return Term(TermKind.MEMBER, _MEMBER_READERS[name], arguments, line)
    if (name, len(arguments)) in (("getattr", 2), ("setattr", 3)) and arguments[1].kind is TermKind.TEXT:
        member = Term(TermKind.MEMBER, arguments[1].label, arguments[:1], line)
        return member if name == "getattr" else Term(TermKind.ASSIGN, "", [member, arguments[2]], line)
    if name == "pow" and len(arguments) == 2:
        return operation("**", arguments, line)
    if name == "suppress":
        return Term(TermKind.OPERATION, "except", arguments, line)
    if name == "map" and len(arguments) > 1:
        return Term(TermKind.CALL, "", arguments, line)
    return Term(TermKind.OPERATION, SLICE, arguments, line) if name == "slice" else None


def _method_idiom(method: Term, arguments: list[Term], line: int) -> Term | None:
    owner, name = method.parts[0], method.label
    if name == "format" and owner.kind is TermKind.TEXT:
        return _formatted(owner, arguments)
    if name == "join" and owner.kind is TermKind.TEXT and len(arguments) == 1:
        pieces = arguments[0].parts
        if arguments[0].kind is TermKind.GROUP and pieces and all(piece.kind is TermKind.TEXT for piece in pieces):
            return concatenation([part for piece in pieces for part in (owner, piece)][1:])
    if name in _COLLECTORS and owner.kind is TermKind.NAME:
        return Term(TermKind.ASSIGN, "", [owner, Term(TermKind.GROUP, "", arguments, line)], line)
    if name in _OPERATOR_FUNCTIONS and owner.label == "operator":
        return operation(_OPERATOR_FUNCTIONS[name], arguments, line)
    if name in _OPERATOR_METHODS and len(arguments) == 1:
        return operation(_OPERATOR_METHODS[name], [owner, *arguments], line)
    if name in _SPLITTERS:
        return Term(TermKind.CALL, "", [Term(TermKind.MEMBER, "split", [owner], method.line), *arguments], line)
    if name == "suppress":
        return Term(TermKind.OPERATION, "except", arguments, line)
    return None


def _formatted(template: Term, values: list[Term]) -> Term:
    return Term(TermKind.TEXT, template.label, [*template.parts, *values], template.line, template.last_line)
