"""Try bugs against a project's own tests, and make tasks of those that prove sound.

A bug is kept if some tests fail with it and some still pass, if no error says what is missing, and if neither another
file nor its issue holds the lines that it takes away.
"""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from leakgym.core import pyparse
from leakgym.core.cache import digest
from leakgym.core.diffs import changed_lines, unified_diff
from leakgym.core.files import File
from leakgym.episode.exposure.leaked_lines import DISTINCT_LENGTH
from leakgym.synth.bugs import Bug, Synthesised
from leakgym.synth.issues import FAILED_CHECKS, join_issues, write_issue
from leakgym.synth.project import Project
from leakgym.synth.runs import ProbeJob, ProbeResult, ProbeRunner
from leakgym.tasks.edits import edited

MOST_TESTS_OF_A_FILE, MOST_FAILING, MOST_NAME = 150, 60, 200
EXAMPLES = 4
# These say where the bug is and what it lacks.
GIVE_AWAYS = ("NameError", "UnboundLocalError", "SyntaxError", "ImportError", "ModuleNotFoundError")
LEVELS = ("easy", "easy", "medium", "hard")
Key = TypeVar("Key")


class BugVerifier:
    """A test counts if it passes twice without the bug, and fails with it both among the others and alone."""

    def __init__(self, project: Project, runner: ProbeRunner) -> None:
        self._runner = runner
        self._project, self._tests = project, defaultdict[str, list[str]](list)
        self._baselines: dict[tuple[str, ...], ProbeResult] = {}
        passed = project.survey.tests_that("passed")
        with_cases = sorted({test.partition("::")[0] for test in passed if "[" in test})
        seconds = math.ceil(10 + 4 * project.survey.start_up)
        unsteady = runner.unsteady_files(with_cases, seconds) if with_cases else set()
        for test in passed:
            if len(test) <= MOST_NAME and (path := test.partition("::")[0]) not in unsteady:
                self._tests[path].append(test)
        for path, tests in self._tests.items():
            self._tests[path] = sorted(tests, key=digest)[:MOST_TESTS_OF_A_FILE]
        survey = project.survey.seconds
        self.seconds = {path: sum(survey[test] for test in tests) for path, tests in self._tests.items() if tests}

    def verified(self, bugs: Sequence[Bug]) -> list[Synthesised]:
        changes = {index: after for index, bug in enumerate(bugs) if (after := self._usable_change(bug))}
        first = self._run({index: self._job(bugs[index].tests, after) for index, after in changes.items()})
        noticed = [index for index, run in first.items() if _is_fair(run)]
        absent = {bugs[index].tests for index in noticed if bugs[index].tests not in self._baselines}
        self._baselines.update(self._run({tests: self._job(tests, {}, watch="calls") for tests in absent}))
        lists = {index: _lists(self._baselines[bugs[index].tests], first[index]) for index in noticed}
        alone = {
            index: self._job(bugs[index].tests, changes[index], only=_examples(failing), watch="calls")
            for index, (failing, passing) in lists.items()
            if failing and passing
        }
        made = (
            self._task(bugs[index], changes[index], *lists[index], run)
            for index, run in self._run(alone).items()
            if run.outcomes and run.tests_that("failed") == [*run.errors] == [*run.outcomes]
        )
        return [one for one in made if one]

    def _usable_change(self, bug: Bug) -> dict[str, File]:
        """The files with the bug. Empty if one does not parse, or if another file still holds the removed code."""
        files = self._project.files
        after = edited(files, [part.edit for part in bug.parts])
        for path, file in after.items():
            try:
                pyparse.parse(file.text)
            except (SyntaxError, ValueError):
                return {}
            lost = {line.encode() for line in _restored(file, files[path]) if len(line) >= DISTINCT_LENGTH}
            others = (other.content for name, other in files.items() if name != path)
            if file == files[path] or any(
                other == files[path].content or 2 * sum(line in other for line in lost) > len(lost) for other in others
            ):
                return {}
        return after

    def _job(self, tests: Sequence[str], after: dict[str, File], only: Sequence[str] = (), watch: str = "") -> ProbeJob:
        seconds = math.ceil(5 + self._project.survey.start_up + 4 * sum(self.seconds[path] for path in tests))
        seconds *= 1 if after else 4  # a bug may hang, but the baseline must finish
        only = only or [test for path in tests for test in self._tests[path]]
        files = {path: file.content.decode("latin-1") for path, file in after.items()}
        return ProbeJob(tests, seconds, only, files, watch, self._project.sources if watch else ())

    def _run(self, jobs: dict[Key, ProbeJob]) -> dict[Key, ProbeResult]:
        return dict(zip(jobs, self._runner.run([*jobs.values()]), strict=True))

    def _task(
        self, bug: Bug, after: dict[str, File], failing: list[str], passing: list[str], run: ProbeResult
    ) -> Synthesised | None:
        files, name = self._project.files, self._project.snapshot.name
        issue = join_issues(bug.issues) if bug.issues else write_issue(name, failing, self._baselines[bug.tests], run)
        restored = [line for path, file in after.items() for line in _restored(file, files[path])]
        is_quoted = any(len(line) >= DISTINCT_LENGTH and line.removeprefix("return ") in issue for line in restored)
        if not issue or is_quoted:
            return None
        is_named = any(f"{part.function}`" in issue or f"{part.function}(" in issue for part in bug.parts)
        is_loud = any(kind not in FAILED_CHECKS for kind, *_ in run.errors.values())
        # A point each for a long fix, a longer one, a further part, an unnamed function and a silent failure.
        score = (len(restored) > 2) + (len(restored) > 8) + len(bug.parts) - 1 + (not is_named) + (not is_loud)
        edits = json.dumps([part.edit for part in bug.parts], separators=(",", ":"))
        recipe = replace(
            self._project.task,
            id=f"{name}-{digest((self._project.snapshot.commit, edits))[:8]}",
            issue=issue,
            fail_to_pass=tuple(failing),
            pass_to_pass=tuple(passing),
            difficulty=LEVELS[min(score, len(LEVELS) - 1)],
            edits=edits,
        )
        before = {path: files[path] for path in after}
        task = replace(recipe, edits="", bug=unified_diff(after, before.get), fix=unified_diff(before, after.get))
        kind = bug.parts[0].kind if len(bug.parts) == 1 else f"several {'files' if len(after) > 1 else 'functions'}"
        return Synthesised(task, recipe, kind, score, bug)


def _is_fair(run: ProbeResult) -> bool:
    is_given_away = any(kind in GIVE_AWAYS for kind, *_ in run.errors.values())
    return 0 < len(run.tests_that("failed")) <= MOST_FAILING and not (run.broken or is_given_away)


def _lists(good: ProbeResult, bad: ProbeResult) -> tuple[list[str], list[str]]:
    steady = good.tests_that("passed")
    failing = [test for test in steady if bad.outcomes.get(test) == "failed"]
    return failing, [test for test in steady if bad.outcomes.get(test) == "passed"]


def _examples(failing: list[str]) -> list[str]:
    """A few of the failing tests, from as many different functions as possible."""
    return [*{test.partition("[")[0]: test for test in reversed(failing)}.values()][-EXAMPLES:]


def _restored(broken: File, original: File) -> list[str]:
    return [line[1:].strip() for line in changed_lines(broken, original) if line[0] == "+" and line[1:].strip()]
