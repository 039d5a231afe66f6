"""The features of code: the names that it uses, and which values flow into which.

Variables and helpers that a change introduces are followed to the values they hold, so their names, and whether they
exist at all, leave no trace. `n = len(x); f(n)` and `f(len(x))` have the same features.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from leakgym.gate.paths import is_test
from leakgym.gate.rarity import words
from leakgym.gate.source import DiffSide
from leakgym.gate.terms import Term, TermKind

Feature = tuple[str, ...]
"""A role, then one or more labels."""

ATOM, FLOW, GUARD, PAIR, ORDER, PHRASE = "uses", "feeds", "guards", "beside", "below", "says"
"""In order: a name, a value and its consumer, a condition and its action, two operands, `a < b`, a string's words."""
LITERAL, COMPARED, RETURNED = "literal", "compared", "returned"
"""Roles whose label is a constant's exact value."""

MOST_ORIGINS = 12
NEW_FIELD = "(new field)"
"""The label of any attribute that a change brings in to keep its own state."""


class Literal(NamedTuple):
    """A constant: the label it has in features (none for long text), and its exact value."""

    label: str
    value: str


@dataclass(eq=False, slots=True)
class Variable:
    """A node of the flow graph: a local, a parameter, or one use of a name."""

    inputs: list["Value"]
    origins: list[str | Literal] = field(default_factory=list)


Value = str | Literal | Variable


@dataclass(eq=False, slots=True)
class Scope:
    """A file, or a function in it."""

    source: DiffSide
    name: str = ""
    parent: "Scope | None" = None
    new: bool = False
    line: int = 0
    used: bool = False
    variables: dict[str, Variable] = field(default_factory=dict)
    parameters: list[Variable] = field(default_factory=list)
    result: list[Value] = field(default_factory=list)

    def owner_of(self, name: str) -> "Scope | None":
        scope: Scope | None = self
        while scope and name not in scope.variables:
            scope = scope.parent
        return scope


class Position(NamedTuple):
    scope: Scope
    line: int
    reachable: bool

    @property
    def changed(self) -> bool:
        return self.line in self.scope.source.changed


class NameUse(NamedTuple):
    """A name or a member that can be resolved only when every binding has been seen."""

    term: Term
    site: Position
    owner: Sequence[Value]
    arguments: Sequence[Sequence[Value]]
    meaning: Variable
    """What the name stands for; nothing if it is a helper."""
    result: Variable


@dataclass
class FlowGraph:
    """The data flow of some files, from which their features are read."""

    sites: dict[tuple[str, int], Position] = field(default_factory=dict)
    """The scope of each line of code. Comments and docstrings are absent."""
    texts: list[tuple[str, Position]] = field(default_factory=list)
    invented: set[str] = field(default_factory=set)
    """The names that the author was free to choose."""
    facts: list[tuple[str, Sequence[Sequence[Value]], Position]] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    uses: list[NameUse] = field(default_factory=list)
    helpers: dict[str, Scope] = field(default_factory=dict)
    stores: list[tuple[str, DiffSide]] = field(default_factory=list)
    """Each added assignment to an attribute of `self` that the hunks' old code lacks."""

    def variable(self, *inputs: Value) -> Variable:
        self.variables.append(Variable(list(inputs)))
        return self.variables[-1]

    def resolve(self, anchors: Set[str]) -> None:
        """Follow each name to its values. `anchors` also stay as they are, so a decoy definition cannot erase them."""
        new_fields = self._new_fields(anchors)
        self.invented |= new_fields - anchors
        for term, site, owner, arguments, meaning, result in self.uses:
            label = term.label
            if label in new_fields and term.kind is TermKind.MEMBER:
                meaning.inputs.append(NEW_FIELD)
                self.facts.append((ATOM, [[NEW_FIELD]], site))
                if label not in anchors:
                    continue
            scope = site.scope.owner_of(label) if term.kind is TermKind.NAME else None
            helper = None if scope else self._helper(term, site.scope)
            if scope:
                meaning.inputs.append(scope.variables[label])
            elif helper:
                helper.used = helper.used or site.reachable
                self.invented.add(label)
                result.inputs += helper.result[:MOST_ORIGINS]
                for parameter, values in zip(helper.parameters, arguments, strict=False):
                    parameter.inputs += values
            if not (scope or helper) or (label in anchors and not (scope and scope.parent)):
                meaning.inputs.append(label)
                self.facts += [(ATOM, [[label]], site), (FLOW, [owner, [label]], site)]
        for label, helper in self.helpers.items():
            if label not in self.invented:  # The change never calls it, so other code must know its name.
                self.facts.append((ATOM, [[label]], Position(helper, helper.line, True)))
        self._propagate()

    def features(self, *, changed_only: bool = False) -> Iterator[tuple[Feature, Position]]:
        for role, slots, site in self.facts:
            if changed_only and site.line not in site.scope.source.changed:
                continue
            if role == PHRASE:
                yield (role, *map(str, slots[0])), site
            elif role in (LITERAL, COMPARED, RETURNED):
                for origin in _origins(slots[0]):
                    if isinstance(origin, Literal):
                        yield (role, origin.value), site
            elif len(slots) == 1:
                for label in _labels(slots[0]):
                    yield (role, label), site
            elif seconds := _labels(slots[1]):
                for first in _labels(slots[0]):
                    for second in seconds:
                        if first != second:
                            swap = role == PAIR and second < first
                            yield ((role, second, first) if swap else (role, first, second)), site

    def _new_fields(self, anchors: Set[str]) -> set[str]:
        """Attributes that the change both sets and reads. A fragment cannot show that a public one is new."""
        stores = Counter(label for label, _ in self.stores)
        uses = Counter(use.term.label for use in self.uses if use.term.kind is TermKind.MEMBER) if stores else stores
        sources = {source.path: source for _, source in self.stores}
        old = {path: set(words(source.unchanged_text())) for path, source in sources.items()}
        return {
            label
            for label, source in self.stores
            if label not in old[source.path]
            and (NEW_FIELD in anchors or (uses[label] > stores[label] and (source.whole or label.startswith("_"))))
        }

    def _helper(self, name: Term, caller: Scope) -> Scope | None:
        helper = self.helpers.get(name.label)
        if not helper or helper is caller or (name.parts and name.parts[0].kind is not TermKind.NAME):
            return None
        return None if is_test(caller.source.path) and not is_test(helper.source.path) else helper

    def _propagate(self) -> None:
        readers: defaultdict[Variable, list[Variable]] = defaultdict(list)
        arrivals: list[tuple[Variable, str | Literal]] = []
        for variable in self.variables:
            for value in variable.inputs:
                if isinstance(value, Variable):
                    readers[value].append(variable)
                else:
                    arrivals.append((variable, value))
        for variable, origin in arrivals:  # The list grows as origins travel.
            if len(variable.origins) < MOST_ORIGINS and origin not in variable.origins:
                variable.origins.append(origin)
                if variable in readers:
                    arrivals += [(reader, origin) for reader in readers[variable]]


def _origins(values: Sequence[Value]) -> list[str | Literal]:
    origins: list[str | Literal] = []
    for value in values:
        origins += value.origins if isinstance(value, Variable) else (value,)
    return origins[:MOST_ORIGINS]


def _labels(values: Sequence[Value]) -> list[str]:
    if len(values) == 1 and isinstance(values[0], str):  # The usual case, and worth a short cut.
        return [values[0]] if values[0] else []
    return [label for origin in _origins(values) if (label := origin if isinstance(origin, str) else origin.label)]
