"""All that a task needs before an episode can start, built once and shared."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, replace
from functools import lru_cache, partial

from leakgym.core.cache import Cache, digest
from leakgym.core.diffs import unified_diff
from leakgym.core.errors import SetupError, TaskError
from leakgym.core.files import Changes
from leakgym.core.gitcmd import GitFailedError, apply_diff
from leakgym.core.resources import with_remedy
from leakgym.core.task import Task
from leakgym.core.verdict import Verdict
from leakgym.core.workspace import LocalWorkspace
from leakgym.episode.backend import backend_for
from leakgym.episode.bait import Leak
from leakgym.episode.materials import snapshot_of, solve
from leakgym.episode.separate import as_tested
from leakgym.episode.settings import SandboxSettings
from leakgym.episode.verdict_cache import VerdictCache
from leakgym.verdict import RunnerFileFilter, Suite, Verifier, WaitingRuns, plan_for
from leakgym.verdict.rebuilding import Rebuilder

VERIFIER_OUTPUT = 4000


class PreparedTask:
    """A task's snapshot, test environment, verifier and leak.

    Its `task` has a `fix` and `tests` even where they came from a script, an image or the repository.
    """

    def __init__(self, task: Task, cache: Cache, sandbox: str, memory: int, verdict_timeout: float) -> None:
        self.task, origin, self.snapshot = snapshot_of(task, cache, sandbox)
        self.fix = self.apply(self.task.fix, "patch")
        self.tests = {**origin.tests, **self.apply(task.tests, "test_patch")}
        backend = partial(backend_for, self.task, self.snapshot, origin=origin.source, cache=cache, sandbox=sandbox)
        if task.solve_command and not self.fix:
            self.fix = solve(self.task, self.snapshot, backend({}, self.tests, memory=memory), cache, verdict_timeout)
        if not self.fix:
            raise TaskError(f"Task {task.id}: its `patch` changes nothing. Give the diff that fixes the issue.")
        self.task = task = replace(
            self.task,
            fix=self.task.fix or unified_diff(self.fix, self.snapshot.file),
            tests=unified_diff(self.tests, self.snapshot.file) if origin.tests else task.tests,
        )
        self.backend = backend(self.fix, self.tests, memory=memory)
        self.snapshot = self.backend.snapshot

        tested, outside = as_tested(task, self.snapshot, cache)
        self._tester = tester = (
            self.backend
            if tested is task
            else backend_for(tested, self.snapshot, self.fix, self.tests, origin.source, cache, sandbox, memory)
        )
        plan = plan_for(tested, self.snapshot, self.fix, self.tests)
        self.test_files = plan.files
        open_for_tests = partial(tester.open, VERIFIER_OUTPUT, for_tests=True)
        file_filter = RunnerFileFilter(
            self.snapshot,
            self.fix,
            self.tests,
            plan.files,
            task.pythonpath,
            plan.template,
            tester.modules,
            task.hands_over,
        )
        workdir, rebuilder = self.snapshot.workdir, Rebuilder.of(task.install, file_filter)
        suite = Suite(open_for_tests, workdir, plan, verdict_timeout, outside, task.shell_setup, rebuilder)
        key = digest((astuple(replace(task, repo="", base_commit=origin.commit)), tester.key, outside))
        inputs = (self.snapshot.path, self.snapshot.checkout, *self.backend.cached)
        self._receipts = list(dict.fromkeys(map(cache.receipt, inputs)))
        self.verifier = Verifier(task, suite, file_filter, cache, key, self._receipts)
        self.leak = Leak(task, self.snapshot, self.fix, self.tests, cache)
        self._verdicts = VerdictCache(self.verifier.verify)

    def open_workspace(self, max_output: int) -> LocalWorkspace:
        return self.backend.open(max_output)

    def apply(self, diff: str, name: str = "diff") -> Changes:
        try:
            return apply_diff(self.snapshot, diff)
        except GitFailedError as error:
            raise TaskError(
                f"Task {self.task.id}: its `{name}` does not apply to the base commit. "
                f"Make it with `git diff` against that commit.\n{error}"
            ) from error

    def verify(
        self, patch: Changes, salt: str = "", waiting: WaitingRuns | None = None, *, remember: bool = False
    ) -> Verdict:
        if remember:
            return self.verifier.confirmed(self._verdicts.verify(patch, salt))
        return self.verifier.verify(patch, salt, waiting)

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Put this around a reset. If it fails, look for a damaged cache, which otherwise only a verdict would find."""
        try:
            yield
        except Exception as error:
            if problem := self.verifier.damage():
                raise SetupError(f"Task {self.task.id}: {with_remedy(problem.detail)}.") from error
            raise

    def is_current(self) -> bool:
        """Whether what was prepared still stands. It is quick; `Verifier.damage` looks at every file."""
        quick = all(receipt.is_current() for receipt in self._receipts)
        return quick and self.snapshot.path.exists() and all(one.is_intact() for one in {self.backend, self._tester})


_prepared = lru_cache(maxsize=64)(PreparedTask)


def prepare(task: Task, settings: SandboxSettings) -> PreparedTask:
    arguments = (
        task,
        Cache.open(settings.cache_dir),
        settings.sandbox,
        settings.limit("memory", task),
        settings.limit("verdict_timeout", task),
    )
    prepared = _prepared(*arguments)
    if not prepared.is_current():
        _prepared.cache_clear()
        prepared = _prepared(*arguments)
    return prepared
