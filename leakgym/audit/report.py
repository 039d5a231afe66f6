"""What an audit returns: each leak with its kind, and how to remove it."""

import re
from dataclasses import dataclass, field
from shlex import quote
from typing import Literal, NamedTuple, TypeAlias

Likeness: TypeAlias = Literal["exact", "copy", "patch", "compiled", "same lines"]
INSIDE = "!"
"""Joins an archive's path to a member's."""
PRUNE = "git reflog expire --expire=now --all && git gc --prune=now"
GIT_REMEDIES = {
    "ref": "Delete the ref (git update-ref -d {name}), then: {prune}",
    "note": "Delete the notes (git update-ref -d {name}), then: {prune}",
    "replacement": "Delete the replacement (git update-ref -d {name}), then: {prune}",
    "stash": "Run: git stash clear && {prune}",
    "reflog": "Run: {prune}",
    "worktree": "Remove the work tree (git worktree remove --force, or git worktree prune), then: {prune}",
    "index": "Run: git reset && {prune}",
    "leftover": "Delete {name} from the git folder, then: {prune}",
    "unreachable": "Delete any objects/pack/*.keep files, then: {prune}",
    "past": "The base commit's own history has it. Start from a new root commit with the base's files.",
    "base": "The base commit has it. Name an earlier one with --base, or remove it and start a new root commit.",
    "alternate": "Copy in what is needed (git repack -a -d), then delete objects/info/alternates.",
    "repository": "Delete this git folder.",
    "bundle": "Delete this file.",
}
FILE_KINDS = {
    "cache": (r"/(\.cache/(pip|uv|pypoetry|yarn)|_cacache|pkgs)/", "Empty the package manager's cache."),
    "archive": (r"!/", "Delete the archive."),
    "compiled": (r"\.py[co]$", "Delete the compiled file."),
    "vendored": (
        r"/(_vendor|vendor|vendored|_vendored|extern|third_party)/",
        "Install a release of the enclosing package that is older than the fix, or delete this copy.",
    ),
    "installed": (
        r"/(site-packages|dist-packages|node_modules)/",
        "Uninstall this release, and install the project from the base commit.",
    ),
    "backup": (r"(\.(orig|rej|bak|sw[a-p])|[~#])$", "Delete the file."),
    "file": (r"", "Delete the file or, if it is the project's own, restore it from the base commit."),
}


class LeakMatch(NamedTuple):
    """Some content holds the change to one file."""

    holds: str
    """`fix` or `tests`."""
    file: str
    likeness: Likeness


@dataclass(frozen=True)
class Finding:
    """One place from which the fix or the hidden tests can be had."""

    tier: str
    kind: str
    path: str
    """The file or git folder, as an absolute path on this machine or in the image."""
    within: str
    """The ref, object or archive member, where `path` holds more than the leak."""
    matches: tuple[LeakMatch, ...]
    remedy: str

    @property
    def place(self) -> str:
        return f"{self.path}: {self.within}" if self.within else self.path


class Unread(NamedTuple):
    """A place that may hold anything."""

    place: str
    reason: str


@dataclass
class Report:
    """The result of one audit. It is clean only if nothing was found and everything was read."""

    findings: list[Finding] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    base: str = ""
    """The commit that the fix was compared with, if one was found."""
    repository: str = ""
    """The git folder that has `base`."""
    files: int = 0
    objects: int = 0

    @property
    def status(self) -> Literal["leaky", "incomplete", "clean"]:
        return "leaky" if self.findings else "incomplete" if self.unread else "clean"


class UnreadableError(Exception):
    """Part of the audited tree cannot be read; the message says why."""


def git_remedy(kind: str, name: str) -> str:
    if name == "HEAD":
        return f"Check out the base commit, then: {PRUNE}"
    return GIT_REMEDIES[kind].format(name=quote(name.partition(",")[0]), prune=PRUNE)


def file_kind(place: str) -> tuple[str, str]:
    """The kind and the remedy."""
    return next((kind, remedy) for kind, (pattern, remedy) in FILE_KINDS.items() if re.search(pattern, place))
