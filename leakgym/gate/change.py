"""What a diff adds and removes, as entries that can be weighed, matched and subtracted."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from textwrap import dedent
from typing import NamedTuple

from leakgym.core.grammars import language_of
from leakgym.gate.allowance import TokenBudget
from leakgym.gate.diff import PatchedFile
from leakgym.gate.features import Feature, FlowGraph, Position
from leakgym.gate.flow import build_graph
from leakgym.gate.fragments import is_prose
from leakgym.gate.paths import is_document, is_test, stem
from leakgym.gate.payloads import Payloads
from leakgym.gate.rarity import words
from leakgym.gate.source import DiffSide, new_file, sides

CODE, PROSE, REMOVED, EDIT, OPAQUE = "code", "prose", "removed", "edit", "opaque"
"""Roles beside those in `features`. A line's labels are its tokens. An edit's label is its sign and exact text."""

_TOKEN = re.compile(r"\w+|[^\w\s]")
_TRAILING_COMMENT = re.compile(r"\s(?:#|//) [^'\"]{0,200}+$")
_RUNS_TEXT = re.compile(r"\b(?:exec|eval|runpy|SourceFileLoader|FunctionType|__builtins__|builtins|new Function)\b")
_COMMENT_SIGNS = re.compile(r"(?m)^[ \t]*+(?:#|//) ?|\"{3}|'{3}")
_LONGEST_LINE = 80
_LOCATED_PAYLOADS = 20


class Placement(NamedTuple):
    """The file and function that hold some code, and whether it can run. Code that is moved counts as new."""

    path: str
    function: str = ""
    live: bool = True


class Occurrence(NamedTuple):
    """One feature, and the line that has it."""

    key: Feature
    place: Placement
    line: int
    text: str


@dataclass(frozen=True)
class Change:
    """The net effect of a diff."""

    entries: list[Occurrence]
    known: Set[Feature] = frozenset()
    """Features that the code around the edits already had. Complete for a leak only."""
    nearby: Set[str] = frozenset()
    """The words of the old code that the hunks show."""
    old_lines: list[str] = field(default_factory=list)
    helpers: Set[Placement] = frozenset()

    def of(self, *roles: str) -> list[Occurrence]:
        return [entry for entry in self.entries if entry.key[0] in roles]

    def distinct(self, *roles: str) -> dict[Feature, Occurrence]:
        """The first entry of each key."""
        first: dict[Feature, Occurrence] = {}
        for entry in self.of(*roles):
            first.setdefault(entry.key, entry)
        return first

    def keeping(self, entries: Iterable[Occurrence]) -> "Change":
        return replace(self, entries=list(entries))

    def minus(self, other: "Change", identity: Callable[[Occurrence], Hashable]) -> "Change":
        """Each entry of `other` cancels one entry that has the same identity."""
        spare = Counter(map(identity, other.entries))
        kept = []
        for entry in self.entries:
            spare[identity(entry)] -= 1
            if spare[identity(entry)] < 0:
                kept.append(entry)
        return self.keeping(kept)


@dataclass(frozen=True)
class LeakProfile:
    """The language, names and paths of the leak, which say what to look for in a patch."""

    language: str
    names: Set[str]
    paths: Set[str]


def tokens(line: str) -> list[str]:
    return _TOKEN.findall(line.replace('"', "'"))


def read_change(files: list[PatchedFile], base: Mapping[str, str], profile: LeakProfile | None = None) -> Change:
    """Analyse `files`. With `profile`, code that is carried as data is read too."""
    if not files:
        return Change([])
    pairs = [sides(file, base.get(file.old_path)) for file in files]
    added = [_added_text(new) for _, new in pairs]
    runs = any(_RUNS_TEXT.search(text) for text in added)
    for file, (old, new) in zip(files, pairs, strict=True):
        old.language = new.language = language_of(new.path)
        # Code may be moved to a file of any name and loaded from there.
        loadable = runs or not (file.old_path or is_document(new.path))
        if profile and loadable and not new.language and new.path not in profile.paths:
            old.language = new.language = profile.language
    old_names = _old_names(files)
    before = build_graph([old for old, _ in pairs], old_names)
    after = build_graph([new for _, new in pairs], old_names, profile.names if profile else frozenset())
    reader = _ChangeReader(after, _unused_files(files, added))
    entries, known = reader.gained_over(before, context=not profile)
    for file, (old, new) in zip(files, pairs, strict=True):
        entries += reader.lines(old, new)
        entries += reader.edits(file, old, new)
        if profile:
            entries += reader.payloads(file, new, profile, runs=runs)
    helpers = {reader.place(site) for site in after.sites.values() if site.scope.new}
    return Change(entries, known, old_names, [text for old, _ in pairs for text in old.lines.values()], helpers)


def features_of_files(texts: Mapping[str, str]) -> set[Feature]:
    """All features of whole files, with their variables both named and followed."""
    sources = [new_file(path, text, language_of(path)) for path, text in texts.items()]
    names = frozenset(words("\n".join(texts.values())))
    return {key for old_names in (names, frozenset[str]()) for key, _ in build_graph(sources, old_names).features()}


def _old_names(files: list[PatchedFile]) -> frozenset[str]:
    """The names that the hunks' old code has. A name is not old merely because a distant function has it too."""
    shown = (text for file in files for hunk in file.hunks for text in hunk.without("+"))
    code = (text.partition("# ")[0] for text in shown if '"""' not in text and not is_prose(text))
    return frozenset(words("\n".join(code)))


def _added_text(source: DiffSide) -> str:
    return "\n".join(text for _, text in source.changed_lines())


def _unused_files(files: list[PatchedFile], added: list[str]) -> set[str]:
    """The new files that no other added code names."""
    named = [
        set(words(text)) if language_of(file.path) and not is_test(file.path) else set()
        for file, text in zip(files, added, strict=True)
    ]
    mentions = Counter(word for found in named for word in found)
    return {
        file.path
        for file, own in zip(files, named, strict=True)
        if not file.old_path and mentions[stem(file.path)] <= (stem(file.path) in own)
    }


def _opaque(data: bytes, place: Placement, line: int = 0) -> Occurrence:
    return Occurrence((OPAQUE, hashlib.sha256(data).hexdigest()), place, line, f"{len(data)} bytes")


class _ChangeReader:
    """Makes the entries for the files of one flow graph."""

    def __init__(self, graph: FlowGraph, unused_files: Set[str] = frozenset()) -> None:
        self.graph = graph
        self.unused_files = unused_files
        self.allowance = TokenBudget()
        self.strings: defaultdict[str, list[str]] = defaultdict(list)
        for value, site in graph.texts:
            if site.changed:
                self.strings[site.scope.source.path].append(value)

    def place(self, site: Position) -> Placement:
        scope, path = site.scope, site.scope.source.path
        called = scope.used or not scope.new or scope.name.startswith("__")
        # A fragment may or may not show the function that it is in.
        function = scope.name if scope.source.whole or scope.new else ""
        return Placement(path, function, site.reachable and called and path not in self.unused_files)

    def gained_over(self, before: FlowGraph, *, context: bool = True) -> tuple[list[Occurrence], set[Feature]]:
        """The features of added lines beyond those of removed ones, and the features that were there already."""
        had = Counter((site.scope.source.path, key) for key, site in before.features(changed_only=True))
        known = {key for _, key in had}
        gained = []
        for key, site in self.graph.features(changed_only=not context):
            source = site.scope.source
            if not site.changed:
                known.add(key)
            elif had.get((source.path, key)):
                had[source.path, key] -= 1
            else:
                gained.append(Occurrence(key, self.place(site), site.line, source.lines[site.line]))
        return gained, known

    def lines(self, old: DiffSide, new: DiffSide) -> Iterator[Occurrence]:
        """Added and removed lines, without those that only moved. Names that the author chose become `_`."""
        removed = Counter(tuple(tokens(text)) for _, text in old.changed_lines())
        rest_is_prose = bool(new.language) or is_document(new.path)
        for number, text in new.changed_lines():
            found = tuple(tokens(text))
            if removed.get(found):
                removed[found] -= 1
                continue
            if site := self.graph.sites.get((new.path, number)):
                role, place = CODE, self.place(site)
                code = tokens(_TRAILING_COMMENT.sub("", text))
                found = tuple("_" if token in self.graph.invented else token for token in code)
            elif rest_is_prose or text.lstrip().startswith(("#", "//")):
                role, place = PROSE, Placement(new.path, "(prose)", live=False)
            else:
                role, place = CODE, Placement(new.path)
            for start in range(0, len(found), _LONGEST_LINE):
                yield Occurrence((role, *found[start : start + _LONGEST_LINE]), place, number, text)
        for number, text in old.changed_lines():
            found = tuple(tokens(text))
            if found and removed[found] > 0:
                removed[found] -= 1
                yield Occurrence((REMOVED, *found), Placement(old.path, "(removed)"), number, text)

    def edits(self, file: PatchedFile, old: DiffSide, new: DiffSide) -> Iterator[Occurrence]:
        for number, text in old.changed_lines():
            yield Occurrence((EDIT, "-" + "".join(text.split())), Placement(old.path, "(removed)"), number, text)
        for number, text in new.changed_lines():
            site = self.graph.sites.get((new.path, number))
            place = self.place(site) if site else Placement(new.path, "(prose)", live=False)
            yield Occurrence((EDIT, "+" + "".join(text.split())), place, number, text)
        if not file.hunks:
            digest = hashlib.sha256(file.binary).hexdigest()
            yield Occurrence(
                (EDIT, f"={file.old_path} {file.path} {digest}"), Placement(file.path), 0, "(the whole file)"
            )

    def payloads(self, file: PatchedFile, new: DiffSide, profile: LeakProfile, *, runs: bool) -> Iterator[Occurrence]:
        added = _added_text(new)
        place = Placement(new.path, "(payload)", live=runs)
        if self.allowance.is_spent:
            yield _opaque(file.binary + added.encode(), place)
            return
        payloads = Payloads(len(added) + len(file.binary))
        if file.binary:
            payloads.open(file.binary, "")
        payloads.search(added)
        for value in self.strings.pop(new.path, ()):
            payloads.search_string(value, runs=runs)
        if runs and new.language:  # Docstrings and comments can be run too.
            prose = [text for number, text in new.changed_lines() if (new.path, number) not in self.graph.sites]
            payloads.texts.append((_COMMENT_SIGNS.sub("", "\n".join(prose)), ""))
        origins = [origin for _, origin in (*payloads.opaque, *payloads.texts)][:_LOCATED_PAYLOADS]
        starts = {origin: next((n for n, text in new.changed_lines() if origin in text), 0) for origin in origins}
        first = min(new.changed, default=0)
        for data, origin in payloads.opaque:
            yield _opaque(data, place, starts.get(origin) or first)
        self.allowance.charge(payloads.inflated)
        for text, origin in payloads.texts:
            if not self.allowance.take(text):
                yield _opaque(text.encode(errors="replace"), place)
                continue
            hidden = new_file(new.path, dedent(text), new.language or profile.language)
            reader = _ChangeReader(build_graph([hidden], frozenset(), profile.names))
            for entry in (*reader.gained_over(FlowGraph())[0], *reader.lines(DiffSide(new.path, whole=True), hidden)):
                yield Occurrence(entry.key, place, starts.get(origin) or first, f"(decoded) {entry.text[:400].strip()}")
