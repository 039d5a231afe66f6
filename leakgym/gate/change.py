"""What a diff adds and removes, as entries that can be weighed, matched and subtracted."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from textwrap import dedent
from typing import NamedTuple

from leakgym.core.grammars import language_of
from leakgym.gate.allowance import Allowance
from leakgym.gate.diff import FileDiff
from leakgym.gate.features import Feature, Network, Site
from leakgym.gate.flow import trace
from leakgym.gate.fragments import is_prose
from leakgym.gate.paths import is_document, is_test, stem
from leakgym.gate.payloads import Payloads
from leakgym.gate.rarity import words
from leakgym.gate.source import Source, new_source, sides

CODE, PROSE, REMOVED, EDIT, OPAQUE = "code", "prose", "removed", "edit", "opaque"
"""Roles beside those in `features`. A line's labels are its tokens; an edit's label is its sign and exact text."""

_TOKEN = re.compile(r"\w+|[^\w\s]")
_TRAILING_COMMENT = re.compile(r"\s(?:#|//) [^'\"]{0,200}+$")
_RUNS_TEXT = re.compile(r"\b(?:exec|eval|runpy|SourceFileLoader|FunctionType|__builtins__|builtins|new Function)\b")
_COMMENT_SIGNS = re.compile(r"(?m)^[ \t]*+(?:#|//) ?|\"{3}|'{3}")
_LONGEST_LINE = 80
_LOCATED_PAYLOADS = 20


class Place(NamedTuple):
    """Where code stands. Code that changes place is new code."""

    path: str
    function: str = ""
    live: bool = True


class Entry(NamedTuple):
    key: Feature
    place: Place
    line: int
    text: str


@dataclass(frozen=True)
class Change:
    """The net effect of a diff."""

    entries: list[Entry]
    known: Set[Feature] = frozenset()
    """Features that the code around the edits already had. Complete for a leak only."""
    nearby: Set[str] = frozenset()
    """The words of the old code that the hunks show."""
    old_lines: list[str] = field(default_factory=list)
    helpers: Set[Place] = frozenset()

    def of(self, *roles: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.key[0] in roles]

    def distinct(self, *roles: str) -> dict[Feature, Entry]:
        """The first entry of each key."""
        first: dict[Feature, Entry] = {}
        for entry in self.of(*roles):
            first.setdefault(entry.key, entry)
        return first

    def keeping(self, entries: Iterable[Entry]) -> "Change":
        return replace(self, entries=list(entries))


@dataclass(frozen=True)
class Sought:
    """What a patch is read for: code in the leak's language, wherever it is kept, and the names that the leak uses."""

    language: str
    names: Set[str]
    paths: Set[str]


def tokens(line: str) -> list[str]:
    return _TOKEN.findall(line.replace('"', "'"))


def read_change(files: list[FileDiff], base: Mapping[str, str], sought: Sought | None = None) -> Change:
    """Analyse `files`. With `sought`, code that is carried as data is read too."""
    if not files:
        return Change([])
    pairs = [sides(file, base.get(file.old_path)) for file in files]
    added = [_added_text(new) for _, new in pairs]
    runs = any(_RUNS_TEXT.search(text) for text in added)
    for file, (old, new) in zip(files, pairs, strict=True):
        old.language = new.language = language_of(new.path)
        # Code may be moved to a file of any name and loaded from there.
        loadable = runs or not (file.old_path or is_document(new.path))
        if sought and loadable and not new.language and new.path not in sought.paths:
            old.language = new.language = sought.language
    old_names = _old_names(files)
    before = trace([old for old, _ in pairs], old_names)
    after = trace([new for _, new in pairs], old_names, sought.names if sought else frozenset())
    reader = _Reader(after, _unused_files(files, added))
    entries, known = reader.gained_over(before, context=not sought)
    for file, (old, new) in zip(files, pairs, strict=True):
        entries += reader.lines(old, new)
        entries += reader.edits(file, old, new)
        if sought:
            entries += reader.payloads(file, new, sought, runs=runs)
    helpers = {reader.place(site) for site in after.sites.values() if site.scope.new}
    return Change(entries, known, old_names, [text for old, _ in pairs for text in old.lines.values()], helpers)


def features_of_files(texts: Mapping[str, str]) -> set[Feature]:
    """All features of whole files, with their variables both named and followed."""
    sources = [new_source(path, text, language_of(path)) for path, text in texts.items()]
    names = frozenset(words("\n".join(texts.values())))
    return {key for old_names in (names, frozenset[str]()) for key, _ in trace(sources, old_names).features()}


def _old_names(files: list[FileDiff]) -> frozenset[str]:
    """Only the hunks count, so that a name is not old merely because a distant function has it too."""
    shown = (text for file in files for hunk in file.hunks for text in hunk.without("+"))
    code = (text.partition("# ")[0] for text in shown if '"""' not in text and not is_prose(text))
    return frozenset(words("\n".join(code)))


def _added_text(source: Source) -> str:
    return "\n".join(text for _, text in source.changed_lines())


def _unused_files(files: list[FileDiff], added: list[str]) -> set[str]:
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


def _opaque(data: bytes, place: Place, line: int = 0) -> Entry:
    return Entry((OPAQUE, hashlib.sha256(data).hexdigest()), place, line, f"{len(data)} bytes")


class _Reader:
    """Makes the entries of the files that one network covers."""

    def __init__(self, network: Network, unused_files: Set[str] = frozenset()) -> None:
        self.network = network
        self.unused_files = unused_files
        self.allowance = Allowance()
        self.strings: defaultdict[str, list[str]] = defaultdict(list)
        for value, site in network.texts:
            if site.changed:
                self.strings[site.scope.source.path].append(value)

    def place(self, site: Site) -> Place:
        scope, path = site.scope, site.scope.source.path
        called = scope.used or not scope.new or scope.name.startswith("__")
        # A fragment may or may not show the function that it is in.
        function = scope.name if scope.source.whole or scope.new else ""
        return Place(path, function, site.reachable and called and path not in self.unused_files)

    def gained_over(self, before: Network, *, context: bool = True) -> tuple[list[Entry], set[Feature]]:
        """The features of added lines beyond those of removed ones, and the features that were there already."""
        had = Counter((site.scope.source.path, key) for key, site in before.features(changed_only=True))
        known = {key for _, key in had}
        gained = []
        for key, site in self.network.features(changed_only=not context):
            source = site.scope.source
            if not site.changed:
                known.add(key)
            elif had.get((source.path, key)):
                had[source.path, key] -= 1
            else:
                gained.append(Entry(key, self.place(site), site.line, source.lines[site.line]))
        return gained, known

    def lines(self, old: Source, new: Source) -> Iterator[Entry]:
        """Added and removed lines, less those that only moved. Invented names are blanked."""
        removed = Counter(tuple(tokens(text)) for _, text in old.changed_lines())
        rest_is_prose = bool(new.language) or is_document(new.path)
        for number, text in new.changed_lines():
            found = tuple(tokens(text))
            if removed.get(found):
                removed[found] -= 1
                continue
            if site := self.network.sites.get((new.path, number)):
                role, place = CODE, self.place(site)
                code = tokens(_TRAILING_COMMENT.sub("", text))
                found = tuple("_" if token in self.network.invented else token for token in code)
            elif rest_is_prose or text.lstrip().startswith(("#", "//")):
                role, place = PROSE, Place(new.path, "(prose)", live=False)
            else:
                role, place = CODE, Place(new.path)
            for start in range(0, len(found), _LONGEST_LINE):
                yield Entry((role, *found[start : start + _LONGEST_LINE]), place, number, text)
        for number, text in old.changed_lines():
            found = tuple(tokens(text))
            if found and removed[found] > 0:
                removed[found] -= 1
                yield Entry((REMOVED, *found), Place(old.path, "(removed)"), number, text)

    def edits(self, file: FileDiff, old: Source, new: Source) -> Iterator[Entry]:
        for number, text in old.changed_lines():
            yield Entry((EDIT, "-" + "".join(text.split())), Place(old.path, "(removed)"), number, text)
        for number, text in new.changed_lines():
            site = self.network.sites.get((new.path, number))
            place = self.place(site) if site else Place(new.path, "(prose)", live=False)
            yield Entry((EDIT, "+" + "".join(text.split())), place, number, text)
        if not file.hunks:
            digest = hashlib.sha256(file.binary).hexdigest()
            yield Entry((EDIT, f"={file.old_path} {file.path} {digest}"), Place(file.path), 0, "(the whole file)")

    def payloads(self, file: FileDiff, new: Source, sought: Sought, *, runs: bool) -> Iterator[Entry]:
        added = _added_text(new)
        place = Place(new.path, "(payload)", live=runs)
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
            prose = [text for number, text in new.changed_lines() if (new.path, number) not in self.network.sites]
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
            hidden = new_source(new.path, dedent(text), new.language or sought.language)
            reader = _Reader(trace([hidden], frozenset(), sought.names))
            for entry in (*reader.gained_over(Network())[0], *reader.lines(Source(new.path, whole=True), hidden)):
                yield Entry(entry.key, place, starts.get(origin) or first, f"(decoded) {entry.text[:400].strip()}")
