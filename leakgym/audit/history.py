"""Search a repository's objects, and say which ref, log or leftover keeps each leak."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple, TypeAlias

from leakgym.audit.contents import ContentSearch
from leakgym.audit.objects import GitObjects
from leakgym.audit.report import LeakMatch

Held: TypeAlias = dict[str, frozenset[LeakMatch]]
"""The matches that can be reached from each object, by its id."""
OBJECT_ID = re.compile(rb"\b(?:[0-9a-f]{64}|[0-9a-f]{40})\b")
TREE_ENTRY = re.compile(rb"[0-7]+ [^\0]*\0(.{20})", re.S)
LONG_TREE_ENTRY = re.compile(rb"[0-7]+ [^\0]*\0(.{32})", re.S)
KINDS = {
    r"(logs/)?refs/stash": "stash",
    r"(worktrees/[^/]+/)?logs/.*": "reflog",
    r"worktrees/.*": "worktree",
    r"refs/notes/.*": "note",
    r"refs/replace/.*": "replacement",
    r"refs/.*|HEAD|reftable/.*": "ref",
    r"index|sharedindex.*": "index",
}


class LeakHolder(NamedTuple):
    kind: str
    name: str
    matches: frozenset[LeakMatch]


def search_history(
    objects: GitObjects, pointers: Iterable[tuple[str, bytes]], base: str, search: ContentSearch
) -> list[LeakHolder]:
    past = objects.ancestors(base)
    past_names = objects.names(objects.commits[commit].tree for commit in past) | dict.fromkeys(past, "")
    current = objects.files(base) if past else {}
    # The old versions of the base's other files are most of a repository, and none is a version of a fixed file.
    others = {path for path in current if _is_other_source(path, search.needle.names)}
    wanted = [
        identity
        for identity, kind in objects.kinds.items()
        if kind != "tree" and past_names.get(identity) not in others
    ]
    hits: Held = {}
    for identity, content in objects.read(wanted):
        place = f"{objects.place}: object {identity}/{PurePosixPath(past_names.get(identity, '')).name}".rstrip("/")
        found = search.file(place, io.BytesIO(content), len(content), is_past=identity in past_names)
        if found:
            hits[identity] = frozenset().union(*found.values())
    holders: list[LeakHolder] = []
    if old := {identity: matches for identity, matches in hits.items() if identity in past_names}:
        holders += _past_holders(objects, past, old, past_names)
    if new := {identity: matches for identity, matches in hits.items() if identity not in past_names}:
        holders += _holders(objects, pointers, new, past_names)
    return holders


def _is_other_source(path: str, names: set[str]) -> bool:
    file = PurePosixPath(path)
    suffixes = {PurePosixPath(name).suffix for name in names} | {".po", ".mo", ".txt", ".rst", ".md", ".html", ".js"}
    return file.suffix in suffixes and file.name not in names


def _past_holders(objects: GitObjects, past: list[str], hits: Held, names: Mapping[str, str]) -> Iterator[LeakHolder]:
    """For each leak in the base's past, the nearest commit that has it."""
    nearest: dict[str, set[LeakMatch]] = {}
    for path in {names[identity] for identity in hits} - {""}:
        given = "".join(f"{commit}:{path}\n" for commit in past).encode(errors="surrogateescape")
        rows = objects.git("cat-file", "--batch-check=%(objectname)", given=given).decode(errors="replace").split("\n")
        commit, blob = next(((commit, row) for commit, row in zip(past, rows, strict=False) if row in hits), ("", ""))
        found = [hits[blob]] if blob else [matches for identity, matches in hits.items() if names[identity] == path]
        nearest.setdefault(commit or past[0], set()).update(*found)
    for commit in set(past) & set(hits):
        nearest.setdefault(commit, set()).update(hits[commit])
    for commit, matches in sorted(nearest.items()):
        yield LeakHolder("base" if commit == past[0] else "past", f"commit {commit}", frozenset(matches))


def _holders(
    objects: GitObjects, pointers: Iterable[tuple[str, bytes]], hits: Held, past: Mapping[str, str]
) -> Iterator[LeakHolder]:
    parts = _parts(objects, hits, past)
    held = _spread(hits, parts)
    named: list[str] = []
    for name, identities in _roots(pointers, held):
        if identities:
            kind = next((kind for pattern, kind in KINDS.items() if re.fullmatch(pattern, name)), "leftover")
            yield LeakHolder(kind, name, frozenset().union(*(held[identity] for identity in identities)))
            named += identities
    reached = set(named)
    for identity in named:
        inner = [part for part in parts.get(identity, ()) if part in held and part not in reached]
        reached.update(inner)
        named += inner
    covered = {part for identity in held for part in parts.get(identity, ())}
    for identity in sorted(held.keys() - reached - covered):
        yield LeakHolder("unreachable", f"{objects.kinds[identity]} {identity}", held[identity])


def _parts(objects: GitObjects, hits: Held, past: Mapping[str, str]) -> dict[str, list[str]]:
    """What each tag, commit and tree after the base points to, leaving out the blobs that hold nothing."""
    parts = {name: [commit.tree, *commit.parents] for name, commit in objects.commits.items() if name not in past}
    for identity, content in objects.read(objects.of_kind("tag")):
        parts[identity] = [found.decode() for found in OBJECT_ID.findall(content)[:1]]
    trees = [tree for tree in objects.of_kind("tree") if tree not in past]
    relevant = {bytes.fromhex(identity): identity for identity in (*trees, *hits)}
    for identity, content in objects.read(trees):
        entries = (TREE_ENTRY if len(identity) == 40 else LONG_TREE_ENTRY).findall(content)
        parts[identity] = [relevant[entry] for entry in relevant.keys() & entries]
    return parts


def _spread(hits: Held, parts: Mapping[str, list[str]]) -> Held:
    """Pass each match up to everything that reaches it."""
    wholes: dict[str, list[str]] = {}
    for whole, inner in parts.items():
        for part in inner:
            wholes.setdefault(part, []).append(whole)
    held, queue = dict(hits), list(hits)
    while queue:
        part = queue.pop()
        for whole in wholes.get(part, ()):
            had = held.get(whole, frozenset())
            if not held[part] <= had:
                held[whole] = had | held[part] if had else held[part]
                queue.append(whole)
    return held


def _roots(pointers: Iterable[tuple[str, bytes]], held: Held) -> Iterator[tuple[str, list[str]]]:
    files = dict(pointers)
    for name, content in sorted(files.items()):
        if name == "packed-refs":
            for target, ref in re.findall(r"(?m)^([0-9a-f]+) (\S+)", content.decode(errors="replace")):
                if target in held:
                    yield (f"packed-refs, under {ref}" if ref in files else ref), [target]
        elif b"\0" in content:  # an index or a reftable
            yield name, [identity for identity in held if bytes.fromhex(identity) in content]
        else:
            yield name, [identity for found in OBJECT_ID.findall(content) if (identity := found.decode()) in held]
