"""Turn a repository's own bug-fix commits into tasks, and keep those that prove sound."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from leakgym.check.acceptance import Trial, check_task
from leakgym.check.leftovers import find_leftovers
from leakgym.check.seekers import SEEKER_LIMITS
from leakgym.core.cache import Cache
from leakgym.core.errors import InputError, TaskError
from leakgym.core.gitcmd import GitFailedError, git
from leakgym.core.task import Task
from leakgym.episode import Episode, SandboxSettings
from leakgym.episode.prepared import prepare
from leakgym.mining.commits import Commit, history
from leakgym.tasks import Origin, find_origin
from leakgym.verdict import NoResult, Result, steady_passes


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
        """Each commit that says it is a fix and changes both Python source and tests, newest first."""
        try:
            origin = find_origin(
                Task("", self.repo, "HEAD", "", "", "", ()), Cache.open(self.settings.get("cache_dir"))
            )
            commits = list(history(origin.path, self.revisions))
        except GitFailedError as error:
            raise InputError(f"Cannot read {self.revisions!r} in {self.repo}: {error}") from error
        except TaskError as error:
            raise InputError(f"{self.repo} is not a git repository with a commit. Give its path or URL.") from error
        fixes, pool = set[str](), ThreadPoolExecutor(jobs)
        try:
            for mined in pool.map(partial(self._mined, origin), filter(Commit.is_tested_fix, commits)):
                if mined.task and (fix := _changed_lines(mined.task.fix)) in fixes:
                    mined = replace(mined, task=None, reason="a later commit makes the same fix")
                elif mined.task:
                    fixes.add(fix)
                yield mined
        finally:
            pool.shutdown(cancel_futures=True)

    def _mined(self, origin: Origin, commit: Commit) -> Mined:
        subject = commit.message.partition("\n")[0]
        try:
            return Mined(commit.id, subject, self._verified(self._candidate(commit, origin)))
        except TaskError as error:
            return Mined(commit.id, subject, reason=str(error))

    def _candidate(self, commit: Commit, origin: Origin) -> Task:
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
            checks = check_task(Trial(task, 0, self.settings), warns=False)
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
