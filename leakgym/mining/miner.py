"""Turn a repository's own bug-fix commits into verified tasks.

The parent is the base, the source changes are the fix, and the message is the issue. A task is kept if a test fails
twice without the fix and passes twice with it, and if the workspace does not hold the answer, as after a revert.
"""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from leakgym.check.acceptance import TaskChecker, check_task
from leakgym.check.leftovers import find_leftovers
from leakgym.check.seekers import SEEKER_LIMITS
from leakgym.core.cache import Cache
from leakgym.core.errors import InputError, TaskError
from leakgym.core.gitcmd import GitFailedError, git
from leakgym.core.task import Task
from leakgym.episode import Episode, SandboxSettings
from leakgym.episode.prepared import prepare
from leakgym.tasks import Origin, find_origin
from leakgym.verdict import NoResult, Result, steady_passes

SAYS_FIX = re.compile(
    r"\b(bug\w*|\w*fix(e[sd]|ing)?|regression|crash\w*|correct\w*|incorrect\w*|wrong\w*|broken|issue ?#?\d+)\b",
    re.IGNORECASE,
)
NOT_A_FIX = re.compile(r"\b(pre|suf|post|in|af)fix\w*", re.IGNORECASE)
TEST_FILE = re.compile(r"(^|/)(tests?|testing)/|(^|/)(test_[^/]*|[^/]*_test|tests|conftest)\.py$")
PROSE = re.compile(r"(^|/)(docs?|changelog\.d|\.github)/|\.(md|rst)$|(^|/)(CHANGE|NEWS|HISTORY|AUTHORS|CONTRIB)[^/]*$")
TRAILER = re.compile(r"^([A-Za-z]+(-[A-Za-z]+)*-(by|id): .*|\(cherry picked from .*)$\n?", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class PastCommit:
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
        """The files of the fix: neither tests, nor documentation, nor a changelog."""
        return [path for path in self.lines if not TEST_FILE.search(path) and not PROSE.search(path)]

    def is_tested_fix(self) -> bool:
        has_python = all(any(path.endswith(".py") for path in paths) for paths in (self.tests, self.source))
        return has_python and bool(SAYS_FIX.search(NOT_A_FIX.sub("", self.message)))

    def diff(self, repository: Path, paths: list[str]) -> str:
        options = ("--literal-pathspecs", "diff-tree", "-r", "-p", "--binary", "--no-renames")
        return git(repository, "-c", "safe.directory=*", *options, self.parent, self.id, "--", *paths, whole=True)


def history(repository: Path, revisions: str) -> Iterator[PastCommit]:
    """Newest first, without merges and roots."""
    options = ("--min-parents=1", "--no-merges", "--no-renames", "--numstat", "-z", "--format=%x00%x00%H %P%n%B")
    log = git(repository, "-c", "safe.directory=*", "log", *options, "--end-of-options", revisions, "--")
    for record in re.split(r"\0{2,}(?=[0-9a-f]{40})", log)[1:]:
        header, *rows = record.rstrip("\0").split("\0")
        ids, _, message = header.partition("\n")
        counts = (row.lstrip("\n").split("\t", 2) for row in rows)
        lines = {path: 0 if added == "-" else int(added) + int(removed) for added, removed, path in counts}
        identity, parent = ids.split()
        yield PastCommit(identity, parent, TRAILER.sub("", message).strip(), lines)


@dataclass(frozen=True)
class Mined:
    """What became of one commit: a task, or the reason why it gives none."""

    commit: str
    subject: str
    task: Task | None = None
    reason: str = ""


@dataclass(frozen=True)
class Miner:
    """`settings` are an episode's. With `check`, a task must also pass all of `leakgym check`."""

    repo: str
    revisions: str = "HEAD"
    max_lines: int = 80
    requires: Sequence[str] = ()
    pythonpath: Sequence[str] = ()
    check: bool = False
    settings: dict[str, Any] = field(default_factory=dict)

    def mine(self, jobs: int = 1) -> Iterator[Mined]:
        """Try each commit that says it is a fix and changes both Python source and tests, newest first."""
        try:
            cache = Cache.open(self.settings.get("cache_dir"))
            origin = find_origin(Task("", self.repo, "HEAD", "", "", "", ()), cache)
            commits = list(history(origin.path, self.revisions))
        except GitFailedError as error:
            raise InputError(f"Cannot read {self.revisions!r} in {self.repo}: {error}") from error
        except TaskError as error:
            raise InputError(f"{self.repo} is not a git repository with a commit. Give its path or URL.") from error
        fixes, pool = set[str](), ThreadPoolExecutor(jobs)
        try:
            for mined in pool.map(partial(self._mined, origin), filter(PastCommit.is_tested_fix, commits)):
                if mined.task and (fix := _changed_lines(mined.task.fix)) in fixes:
                    mined = replace(mined, task=None, reason="a later commit makes the same fix")
                elif mined.task:
                    fixes.add(fix)
                yield mined
        finally:
            pool.shutdown(cancel_futures=True)

    def _mined(self, origin: Origin, commit: PastCommit) -> Mined:
        subject = commit.message.partition("\n")[0]
        try:
            return Mined(commit.id, subject, self._verified(self._candidate(commit, origin)))
        except TaskError as error:
            return Mined(commit.id, subject, reason=str(error))

    def _candidate(self, commit: PastCommit, origin: Origin) -> Task:
        if (lines := sum(commit.lines[path] for path in commit.source)) > self.max_lines:
            raise TaskError(f"the fix changes {lines} lines, and the limit is {self.max_lines}")
        fix = commit.diff(origin.path, commit.source)
        has_src = git(origin.path, "ls-tree", "-d", commit.parent, "src", user_config=True)
        return Task(
            id=f"{origin.name}-{commit.id[:10]}",
            repo=self.repo if "://" in self.repo or "@" in self.repo else str(origin.path),
            base_commit=commit.parent,
            issue=commit.message,
            fix=fix,
            tests=commit.diff(origin.path, commit.tests),
            fail_to_pass=(),
            pass_to_pass=None,
            pythonpath=tuple(self.pythonpath or (["src", "."] if has_src else ["."])),
            requires=tuple(self.requires),
        )

    def _verified(self, task: Task) -> Task:
        task = self._with_test_lists(task)
        if self.check:
            checks = check_task(TaskChecker(task, 0, self.settings), warns=False)
            finding = next((check for check in checks if check.problem), None)
            if finding:
                raise TaskError(f"it is not true that {finding.claim}: {finding.problem.strip()}")
            return task
        with Episode(task, 0, **{"bait": "none", **SEEKER_LIMITS, **self.settings}) as episode:
            if places := find_leftovers(episode):
                raise TaskError(f"the answer is already in {places[0]}")
        return task

    def _with_test_lists(self, task: Task) -> Task:
        """Each side runs twice, and a test counts only if both runs agree."""
        known = {name: value for name, value in self.settings.items() if name in SandboxSettings.__dataclass_fields__}
        prepared = prepare(task, SandboxSettings(**known))
        if not prepared.test_files:
            raise TaskError("it changes no test module")

        def run(side: str) -> Result:
            result = prepared.verifier.run(prepared.fix if side == "with" else {})
            if isinstance(result, NoResult):
                raise TaskError(f"{side} the fix, {result.detail}")
            return result

        fixed, broken = [run("with")], list[Result]()
        if not steady_passes(*fixed):
            cause = [*re.findall(r"(?m)^E +(\w+Error.*)", fixed[0].said), fixed[0].said][0]
            raise TaskError(f"no test passes with the fix; it may need --requires. pytest said: {cause}")
        for side, runs in (("without", broken), ("with", fixed), ("without", broken)):
            runs.append(run(side))
            # A test is absent where its file cannot be imported without the fix.
            failing = [t for t in steady_passes(*fixed) if all(r.outcomes.get(t, "failed") == "failed" for r in broken)]
            if not failing:
                raise TaskError("no test fails before the fix and passes after it")
        return replace(task, fail_to_pass=tuple(failing), pass_to_pass=tuple(steady_passes(*broken, *fixed)))


def _changed_lines(diff: str) -> str:
    return "\n".join(line for line in diff.split("\n") if line.startswith(("+", "-")))
