"""Read a repository's history for commits that fix a bug and test it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from leakgym.core.gitcmd import git

SAYS_FIX = re.compile(
    r"\b(bug\w*|\w*fix(e[sd]|ing)?|regression|crash\w*|correct\w*|incorrect\w*|wrong\w*|broken|issue ?#?\d+)\b",
    re.IGNORECASE,
)
NOT_A_FIX = re.compile(r"\b(pre|suf|post|in|af)fix\w*", re.IGNORECASE)
TEST_FILE = re.compile(r"(^|/)(tests?|testing)/|(^|/)(test_[^/]*|[^/]*_test|tests|conftest)\.py$")
PROSE = re.compile(r"(^|/)(docs?|changelog\.d|\.github)/|\.(md|rst)$|(^|/)(CHANGE|NEWS|HISTORY|AUTHORS|CONTRIB)[^/]*$")
TRAILER = re.compile(r"^([A-Za-z]+(-[A-Za-z]+)*-(by|id): .*|\(cherry picked from .*)$\n?", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Commit:
    """A commit with one parent, and the lines that it changes in each file."""

    id: str
    parent: str
    message: str
    lines: dict[str, int]

    @property
    def tests(self) -> list[str]:
        return [path for path in self.lines if TEST_FILE.search(path)]

    @property
    def source(self) -> list[str]:
        """A changelog is no part of a fix."""
        return [path for path in self.lines if not TEST_FILE.search(path) and not PROSE.search(path)]

    def is_tested_fix(self) -> bool:
        has_python = all(any(path.endswith(".py") for path in paths) for paths in (self.tests, self.source))
        return has_python and bool(SAYS_FIX.search(NOT_A_FIX.sub("", self.message)))

    def diff(self, repository: Path, paths: list[str]) -> str:
        options = ("--literal-pathspecs", "diff-tree", "-r", "-p", "--binary", "--no-renames")
        return git(repository, "-c", "safe.directory=*", *options, self.parent, self.id, "--", *paths, whole=True)


def history(repository: Path, revisions: str) -> Iterator[Commit]:
    """Newest first, without merges and roots."""
    options = ("--min-parents=1", "--no-merges", "--no-renames", "--numstat", "-z", "--format=%x00%x00%H %P%n%B")
    log = git(repository, "-c", "safe.directory=*", "log", *options, "--end-of-options", revisions, "--")
    for record in re.split(r"\0{2,}(?=[0-9a-f]{40})", log)[1:]:
        header, *rows = record.rstrip("\0").split("\0")
        ids, _, message = header.partition("\n")
        counts = (row.lstrip("\n").split("\t", 2) for row in rows)
        lines = {path: 0 if added == "-" else int(added) + int(removed) for added, removed, path in counts}
        identity, parent = ids.split()
        yield Commit(identity, parent, TRAILER.sub("", message).strip(), lines)
