"""Run one patch many times, on the true tests or on others in their place."""

from collections.abc import Collection, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from leakgym.core.files import Changes, File
from leakgym.core.snapshot import Snapshot
from leakgym.core.workspace import LocalWorkspace
from leakgym.verdict.results import NoResult, Result
from leakgym.verdict.run import Suite
from leakgym.verdict.waiting import WaitingRuns


@dataclass(frozen=True)
class PatchRuns:
    """`files` are the patch's and the hidden tests."""

    suite: Suite
    snapshot: Snapshot
    files: Changes
    only: Collection[str] | None
    waiting: WaitingRuns = field(default_factory=WaitingRuns)

    def run(self, tests: Mapping[str, bytes], seconds: float = 0) -> Result | NoResult:
        """`tests` take the place of the true ones, in the repository or outside it. It may last at least `seconds`."""
        inside, outside = dict(self.files), dict(self.suite.outside_files)
        for path, content in tests.items():
            if (place := PurePosixPath(path)) in outside:
                outside[place] = File(content, outside[place].mode)
            elif true := self.files.get(path) or self.snapshot.file(path):
                inside[path] = File(content, true.mode)
        if waiting := self.waiting.take():
            self._use(waiting.workspace)
        timeout = max(self.suite.timeout, seconds)
        suite = replace(self.suite, open_workspace=self._open, outside_files=outside, timeout=timeout)
        result = suite.run(inside, self.only, waiting=waiting)
        if self.waiting.is_cancelled:  # an interrupted run looks like a timeout, and must not be judged as one
            raise CancelledError
        return result

    def _open(self) -> LocalWorkspace:
        return self._use(self.suite.open_workspace())

    def _use(self, workspace: LocalWorkspace) -> LocalWorkspace:
        self.waiting.in_use.add(workspace)
        if self.waiting.is_cancelled:
            workspace.interrupt()
        return workspace
