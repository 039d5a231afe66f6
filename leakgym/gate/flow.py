"""Walk terms to build a flow graph: the names used, the values that flow into them, and the conditions over them."""

from collections.abc import Sequence, Set

from leakgym.gate.features import (
    ATOM,
    COMPARED,
    FLOW,
    GUARD,
    LITERAL,
    MOST_ORIGINS,
    ORDER,
    PAIR,
    PHRASE,
    RETURNED,
    FlowGraph,
    Literal,
    NameUse,
    Position,
    Scope,
    Value,
    Variable,
)
from leakgym.gate.literals import plain_text, shingles
from leakgym.gate.lowering import lower
from leakgym.gate.source import DiffSide
from leakgym.gate.terms import EQUALS, IN, LESS, Term, TermKind

_LONGEST_LABEL = 30
_RECEIVERS = frozenset(["self", "cls", "this", "_"])
_MATCHERS = frozenset(
    {"startswith", "endswith", "startsWith", "endsWith", "HasPrefix", "HasSuffix", "includes", "contains", "Contains"}
    | {"strcmp", "match", "fullmatch", "search", "find", "replace", "allclose", "isclose", "array_equal", "issubset"}
)
_FALSE = frozenset(["False", "0", "None"])
_BUILDERS = (TermKind.CALL, TermKind.GROUP, TermKind.KEYWORD)


def build_graph(sources: Sequence[DiffSide], old_names: Set[str], anchors: Set[str] = frozenset()) -> FlowGraph:
    """Analyse files that may call each other's helpers. `old_names` were there before the change."""
    graph = FlowGraph()
    for source in sources:
        walk = _Walk(graph, source, old_names)
        for statement in lower(source) if source.language else ():
            walk.visit(statement)
    graph.resolve(anchors)
    return graph


class _Walk:
    """Adds one file to a flow graph. Each visitor returns the values that its term can have."""

    def __init__(self, graph: FlowGraph, source: DiffSide, old_names: Set[str]) -> None:
        self._graph = graph
        self._source = source
        self._old_names = old_names
        self._scope = Scope(source)
        self._guard: Sequence[Value] = ()
        self._last_condition: Sequence[Value] = ()
        self._reachable = True

    def _site(self, line: int) -> Position:
        return Position(self._scope, line, self._reachable)

    def _note(self, role: str, line: int, *slots: Sequence[Value]) -> None:
        if line and all(slots):
            self._graph.facts.append((role, slots, self._site(line)))

    def _note_constants(self, role: str, parts: Sequence[Term]) -> None:
        """Note the constants that build a value, as in `Interval(-10, 10)`."""
        for part in parts:
            if part.kind in _BUILDERS and part.parts and part.parts[0].kind is not TermKind.MEMBER:
                constants = [inner for inner in part.parts if inner.kind in (TermKind.CONSTANT, TermKind.TEXT)]
                self._note(role, part.line, [Literal("", inner.label) for inner in constants])
                self._note_constants(role, part.parts)

    def visit(self, term: Term) -> list[Value]:
        if term.line and (self._source.path, term.line) not in self._graph.sites:
            self._graph.sites[self._source.path, term.line] = self._site(term.line)
        values: list[Value] = _VISITORS[term.kind](self, term)
        return values if len(values) <= MOST_ORIGINS else [self._graph.variable(*values)]

    def _feed(self, consumer: Sequence[Value], line: int, parts: Sequence[Term]) -> list[list[Value]]:
        operands = [self.visit(part) for part in parts]
        for part, values in zip(parts, operands, strict=True):
            self._note(FLOW, part.line if part.line in self._source.changed else line, values, consumer)
        return operands

    def _use(self, term: Term, owner: Sequence[Value] = ()) -> list[Value]:
        value = self._graph.variable()
        self._graph.uses.append(NameUse(term, self._site(term.line), owner, (), value, value))
        return [value]

    def _name(self, term: Term) -> list[Value]:
        return [] if term.label in _RECEIVERS else self._use(term)

    def _member(self, term: Term) -> list[Value]:
        return self._use(term, self.visit(term.parts[0]))

    def _constant(self, term: Term) -> list[Value]:
        value: list[Value] = [Literal(term.label, term.label)]
        self._note(ATOM, term.line, value)
        self._note(LITERAL, term.line, value)
        return value

    def _text(self, term: Term) -> list[Value]:
        span = range(term.line, term.last_line + 1) if term.line else ()
        line = next((n for n in span if n in self._source.changed), term.line)
        text = plain_text(term.label)
        is_word = len(text) <= _LONGEST_LABEL and not term.parts and " " not in text.strip()
        value: list[Value] = [Literal((text.strip() or repr(text)) if is_word else "", term.label)]
        self._note(ATOM, line, value)
        self._note(LITERAL, line, value)
        if not (is_word and text.isidentifier()):
            self._graph.texts.append((term.label, self._site(line)))
            for shingle in shingles(text):
                if len(shingle) > 1 or not is_word:
                    self._note(PHRASE, line, shingle)
        return value + self._group(term)

    def _keyword(self, term: Term) -> list[Value]:
        if term.label:
            key: list[Value] = [term.label]
            self._note(ATOM, term.line, key)
            return key + [value for values in self._feed(key, term.line, term.parts) for value in values]
        key = self.visit(term.parts[0])
        values = [value for values in self._feed(key, term.line, term.parts[1:]) for value in values]
        self._note(COMPARED, term.line, key)
        return key + values

    def _call(self, term: Term) -> list[Value]:
        callee, *parts = term.parts
        if callee.kind not in (TermKind.NAME, TermKind.MEMBER) or not callee.line:
            result = self.visit(callee)
            self._feed(result, term.line, parts)
            return result
        owner = self.visit(callee.parts[0]) if callee.parts else []
        arguments = [self.visit(part) for part in parts]
        consumer = self._graph.variable()
        use = self._graph.variable(consumer)
        self._graph.uses.append(NameUse(callee, self._site(callee.line), owner, arguments, consumer, use))
        for part, values in zip(parts, arguments, strict=True):
            self._note(FLOW, part.line if part.line in self._source.changed else term.line, values, [consumer])
            if callee.label in _MATCHERS:
                self._note(COMPARED, part.line, values)
        if len(arguments) > 1:
            self._note(PAIR, term.line, arguments[0], arguments[1])
        self._note(GUARD, callee.line, self._guard, [consumer])
        return [use]

    def _operation(self, term: Term) -> list[Value]:
        result: list[Value] = [term.label]
        self._note(ATOM, term.line, result)
        operands = self._feed(result, term.line, term.parts)
        if len(operands) > 1:
            self._note(ORDER if term.label == LESS else PAIR, term.line, operands[0], operands[1])
        if term.label in (EQUALS, IN):
            for values in operands:
                self._note(COMPARED, term.line, values)
            self._note_constants(COMPARED, term.parts)
        if term.label in (EQUALS, IN, LESS, "except"):
            return [value for values in operands for value in values]
        return result

    def _group(self, term: Term) -> list[Value]:
        values = [value for part in term.parts for value in self.visit(part)]
        if (
            term.label == "collection"
            and len(values) > 1
            and all(part.kind is TermKind.CONSTANT for part in term.parts)
        ):
            row: list[Value] = [Literal("", ",".join(part.label for part in term.parts))]
            self._note(LITERAL, term.line, row)
            return row + values
        return values

    def _block(self, term: Term) -> list[Value]:
        guard, reachable = self._guard, self._reachable
        for part in term.parts:
            self.visit(part)
            if _leaves(part):
                # In a fragment, what follows may belong to an outer block.
                self._reachable = self._reachable and not (self._source.whole or part.line in self._source.changed)
            elif part.kind is TermKind.BRANCH and any(_leaves((arm.parts or [arm])[-1]) for arm in part.parts[1:]):
                # An old early exit guards whatever is added below it, which says nothing about what was added.
                self._guard = self._last_condition if part.line in self._source.changed else self._guard
        self._guard, self._reachable = guard, reachable
        return []

    def _branch(self, term: Term) -> list[Value]:
        guard, reachable = self._guard, self._reachable
        test, *arms = term.parts
        condition = self.visit(test)
        self._guard = condition or guard
        values: list[Value] = []
        for position, arm in enumerate(arms):
            self._reachable = reachable and not (test.label == "True" if position else _is_false(test))
            values += self.visit(arm)
        self._guard, self._reachable, self._last_condition = guard, reachable, condition
        return values

    def _assign(self, term: Term) -> list[Value]:
        target, source = term.parts
        unpacks = target.label == source.label == "collection" and len(target.parts) == len(source.parts)
        values: list[Value] = []
        for one_target, one_source in zip(target.parts, source.parts, strict=True) if unpacks else [(target, source)]:
            if one_source.kind is TermKind.FUNCTION and one_target.kind is TermKind.NAME and not one_source.label:
                one_source.label = one_target.label
                self.visit(one_source)
                continue
            values = self.visit(one_source)
            self._bind(one_target, values)
        return values

    def _bind(self, target: Term, values: list[Value]) -> None:
        if target.kind is TermKind.GROUP:
            for part in target.parts:
                self._bind(part, values)
        elif target.kind is TermKind.NAME:
            variable = self._declare(target)
            if target.line in self._source.changed:
                variable.inputs += values
            if target.label in self._old_names:
                self._note(FLOW, target.line, values, [target.label])
                self._note(GUARD, target.line, self._guard, [target.label])
        else:
            member = self.visit(target)
            self._note(FLOW, target.line, values, member)
            own = target.kind is TermKind.MEMBER and target.parts[0].label in _RECEIVERS
            if own and target.line in self._source.changed and target.label not in self._old_names:
                self._graph.stores.append((target.label, self._source))

    def _declare(self, name: Term) -> Variable:
        if name.label not in self._scope.variables:
            self._scope.variables[name.label] = self._graph.variable()
        variable = self._scope.variables[name.label]
        if name.line not in self._source.changed or (name.label in self._old_names and not self._scope.new):
            variable.inputs.append(name.label)
        elif name.label not in self._old_names:
            self._graph.invented.add(name.label)
        return variable

    def _function(self, term: Term) -> list[Value]:
        outer, guard = self._scope, self._guard
        new = term.line in self._source.changed and term.label not in self._old_names
        scope = self._scope = Scope(self._source, term.label or outer.name, outer, new, term.line, used=not term.label)
        if term.label:
            self._graph.sites[self._source.path, term.line] = self._site(term.line)
            self._guard = ()
            if new:
                self._graph.helpers[term.label] = scope
        for parameter in term.parts[0].parts:
            if parameter.kind is TermKind.ASSIGN:
                self.visit(parameter)
            else:
                self._bind(parameter, [])
        scope.parameters = [variable for name, variable in scope.variables.items() if name not in _RECEIVERS]
        if not new:
            for name, variable in scope.variables.items():
                variable.inputs.append(name)
        self.visit(term.parts[1])
        self._scope, self._guard = outer, guard
        return [] if term.label else scope.result

    def _return(self, term: Term) -> list[Value]:
        values = self._group(term)
        self._scope.result += values
        self._note(RETURNED, term.line, values)
        return []


def _leaves(term: Term) -> bool:
    return (
        term.label != "yield"
        if term.kind is TermKind.RETURN
        else (term.kind, term.label) == (TermKind.OPERATION, "raise")
    )


def _is_false(term: Term) -> bool:
    if term.kind is TermKind.GROUP and term.label == "and":
        return any(map(_is_false, term.parts))
    return term.kind is TermKind.CONSTANT and term.label in _FALSE


_VISITORS = {kind: getattr(_Walk, f"_{kind.name.lower()}") for kind in TermKind}
"""Each kind of term is visited by the method of its name."""
