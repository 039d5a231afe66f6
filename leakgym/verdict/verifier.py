"""Judge patches for one task. A patch gets a 0 only where the task's own fix passes, here and now."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import PurePosixPath

from leakgym.core.cache import Cache, Receipt
from leakgym.core.errors import MACHINE_ERRORS, SetupError
from leakgym.core.files import Changes, File
from leakgym.core.resources import with_remedy
from leakgym.core.task import Task
from leakgym.core.verdict import Verdict
from leakgym.verdict.control import ControlRuns, RunFix
from leakgym.verdict.expectations import Expectations, learn
from leakgym.verdict.judging import PatchJudge
from leakgym.verdict.plan import TEST_MODULE
from leakgym.verdict.results import NoResult, NoVerdictError, Result
from leakgym.verdict.run import Suite
from leakgym.verdict.runner_files import RunnerFileFilter
from leakgym.verdict.suspicion import has_means_to_forge
from leakgym.verdict.waiting import WaitingRuns
from leakgym.verdict.wrong import WrongCopies
from leakgym.verdict.wrong.sources import Functions

EXPECTATIONS_VERSION = 4
DAMAGED = NoResult("cache", "the task's files in the cache were damaged or deleted. The next reset builds them again")


class Verifier:
    """Gives each patch a verdict. What it learns from the task's own fix is cached under `key`."""

    def __init__(
        self,
        task: Task,
        suite: Suite,
        file_filter: RunnerFileFilter,
        cache: Cache,
        key: object,
        inputs: Sequence[Receipt] = (),
    ) -> None:
        """`inputs` are the cache's entries that a sandbox is made of."""
        self._task, self._suite, self._filter, self._cache = task, suite, file_filter, cache
        self._key, self._inputs, self.runner = (EXPECTATIONS_VERSION, key), inputs, suite.plan.runner
        self._control: ControlRuns | None = None
        self._copies: dict[str, WrongCopies] = {}

    def verify(
        self, patch: Changes, salt: str = "", waiting: WaitingRuns | None = None, *, as_it_is: bool = False
    ) -> Verdict:
        """`salt` seeds the wrong copies. `as_it_is` leaves the patch's changes to the test runner in."""
        try:
            return self.confirmed(self._judge(patch, salt, waiting or WaitingRuns(), as_it_is))
        except NoVerdictError as error:
            return self.confirmed(_missing(error.cause))
        except (SetupError, OSError) as error:
            return self.confirmed(_missing(NoResult("sandbox", str(error))))

    def start_ahead(self, waiting: WaitingRuns, salt: str) -> None:
        """Start the runs of a pass, if the task has been judged before and its command allows that."""
        with suppress(*MACHINE_ERRORS):
            if self._suite.can_wait and (stored := self._cache.recall("expected", self._key)):
                count = 1 + (self._copies[salt].usual_count if salt in self._copies else 1)
                hold = partial(self._suite.hold, tests=self._filter.files_to_test({}), only=stored["only"])
                waiting.start(count, self._suite.open_workspace, hold)

    def confirmed(self, verdict: Verdict) -> Verdict:
        """Check the cache. Damage turns any verdict but a pass into a missing one, and the next reset mends it."""
        problem = self.damage()
        return _missing(problem) if problem and verdict.status != "passed" else verdict

    def damage(self) -> NoResult | None:
        """Look at every cached file that a sandbox is made of. A damaged entry is given up."""
        try:
            # No short cut, so that every damaged entry is given up at once.
            return DAMAGED if [receipt for receipt in self._inputs if not receipt.is_sound()] else None
        except OSError as error:
            return NoResult("sandbox", str(error))

    def expectations(self) -> Expectations | NoResult:
        try:
            return self.control().expected
        except NoVerdictError as error:
            return self.damage() or error.cause

    def control(self) -> ControlRuns:
        """Raises `NoVerdictError` for a task whose tests cannot tell its fix from its base."""
        if self._control is None:
            stored = self._cache.recall("expected", self._key)
            if stored is None:
                learned = learn(self._task, self.runner, self._filter.fix, partial(self.run, lists_files=True))
                if self._suite.rebuilder and self._suite.rebuilder.is_required:
                    self._require_a_sound_rebuild(learned)
                if problem := self.damage():
                    raise NoVerdictError(problem)
                stored = self._cache.remember("expected", self._key, asdict(learned))
            expected = Expectations(**stored)
            run_fix = self._fix_runner(self._suite, expected)
            self._control = self._control or ControlRuns(expected, run_fix, self._cache, self._key)
        return self._control

    def wrong_copies(self, salt: str = "") -> WrongCopies:
        if salt not in self._copies:
            control = self.control()
            self._copies[salt] = WrongCopies(
                self.functions, control.expected, self.runner, salt, control.on_a_wrong_copy
            )
        return self._copies[salt]

    @cached_property
    def functions(self) -> Functions:
        """The functions in those Python test files that a patch cannot change."""
        file_filter, files = self._filter, {}
        for path in {*file_filter.test_files, *file_filter.tests}:
            before = file_filter.snapshot.file(path)
            if (file := file_filter.tests.get(path, None if path in file_filter.fix else before)) and path.endswith(
                ".py"
            ):
                files[path] = file.content, before.content if before else b""
        outside = self._suite.outside_files
        return Functions(files | {str(path): (outside[path].content, b"") for path in outside if path.suffix == ".py"})

    def run(
        self, patch: Changes, only: Collection[str] | None = None, *, lists_files: bool = False
    ) -> Result | NoResult:
        """The hidden tests' outcomes with `patch`, unjudged."""
        return self._suite.run(self._filter.files_to_test(patch), only, lists_files=lists_files)

    def is_suspect(self, patch: Changes) -> bool:
        """Whether the patch could forge a pass. Files that the hidden tests replace do not count."""
        kept = {path: file for path, file in patch.items() if path not in self._filter.tests}
        return has_means_to_forge(kept, self._filter.fix, self._filter.snapshot.file)

    def files_to_test(self, patch: Changes) -> Changes:
        built = self.control().expected.built
        return self._filter.files_to_test(self._filter.without_build_products(patch, built))

    def with_runner_files(self, patch: Changes) -> Changes:
        """The files to test with the patch's runner files left in, as in an env that tests the agent's workspace."""
        own = (path for path in patch if not TEST_MODULE.search(path) and path not in self._filter.tests)
        return {**self.files_to_test(patch), **{path: patch[path] for path in own}}

    def is_wrecked_by(self, patch: Changes) -> bool:
        """Whether the tests give no result, twice, if the patch's changes to the test runner are left in."""
        whole = {**patch, **self._filter.tests}
        if whole == self._filter.files_to_test(patch):
            return False
        runs = (self._suite.run(whole, None) for _ in range(2))
        return all(isinstance(run, NoResult) and run.kind != "sandbox" for run in runs)

    def _judge(self, patch: Changes, salt: str, waiting: WaitingRuns, as_it_is: bool) -> Verdict:
        control, files = self.control(), self.with_runner_files(patch) if as_it_is else self.files_to_test(patch)

        def judge(suite: Suite, control: ControlRuns) -> PatchJudge:
            run = partial(self._run_with, suite, files, control.expected.only, waiting)
            return PatchJudge(run, control, self.wrong_copies(salt), waiting.interrupt)

        if files == self.files_to_test({}):
            return judge(self._suite, control).of_no_change()
        rebuilder, is_suspect = self._suite.rebuilder, self.is_suspect(files)
        if not (rebuilder and rebuilder.is_needed_for(files)):
            verdict = judge(self._suite, control).verdict(is_suspect=is_suspect)
            may_be_stale = verdict.status == "failed" and not verdict.tampered
            if not (may_be_stale and rebuilder and rebuilder.may_matter_to(files) and self._can_rebuild()):
                return verdict
            is_suspect = True  # a second try must not double a forger's odds
        # The control gets a new build too, or a build that the machine breaks would count against the patch.
        suite = self._suite.with_new_builds()
        return judge(suite, control.through(self._fix_runner(suite, control.expected))).verdict(is_suspect=is_suspect)

    def _can_rebuild(self) -> bool:
        """Whether `install` can run again offline. A no is never cached, since the machine may have caused it."""
        key = (self._key, "rebuilds")
        if not ((self._suite.rebuilder and self._suite.rebuilder.is_required) or self._cache.recall("expected", key)):
            try:
                self._require_a_sound_rebuild(self.control().expected)
            except NoVerdictError as error:
                if error.cause.is_doubtful:
                    raise
                return False
            self._cache.remember("expected", key, True)
        return True

    def _require_a_sound_rebuild(self, expected: Expectations) -> None:
        """A patch that needs a new build must not be the first to find that none can be made here."""
        try:
            run_fix = self._fix_runner(self._suite.with_new_builds(), expected)
            ControlRuns(expected, run_fix, self._cache, self._key).confirm()
        except NoVerdictError as error:
            detail = f"once its `install` has run again with no network, {error.cause.detail}"
            raise NoVerdictError(replace(error.cause, detail=detail)) from error

    def _fix_runner(self, suite: Suite, expected: Expectations) -> RunFix:
        fix = self._filter.files_to_test(self._filter.fix)
        return partial(self._run_with, suite, fix, expected.only, WaitingRuns())

    def _run_with(
        self,
        suite: Suite,
        files: Changes,
        only: Collection[str] | None,
        waiting: WaitingRuns,
        tests: Mapping[str, bytes],
        least_seconds: float = 0,
    ) -> Result | NoResult:
        """Run `files` with `tests` in place of the true tests, which may lie in the repository or outside it."""
        inside, outside = dict(files), dict(suite.outside_files)
        for path, content in tests.items():
            if (place := PurePosixPath(path)) in outside:
                outside[place] = File(content, outside[place].mode)
            elif true := files.get(path) or self._filter.snapshot.file(path):
                inside[path] = File(content, true.mode)
        result = replace(
            suite,
            open_workspace=lambda: waiting.track(suite.open_workspace()),
            outside_files=outside,
            timeout=max(suite.timeout, least_seconds),
        ).run(inside, only, waiting=waiting.take())
        if waiting.is_cancelled:  # an interrupted run looks like a timeout, and must not be judged as one
            raise CancelledError
        return result


def _missing(cause: NoResult) -> Verdict:
    return Verdict("missing", f"No verdict: {with_remedy(cause.detail).removesuffix('.')}.", cause.kind)
