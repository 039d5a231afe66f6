"""Run one patch many times, on the true tests or on others in their place."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from weakref import WeakSet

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
    waiting: WaitingRuns | None = None
    _in_use: WeakSet[LocalWorkspace] = field(default_factory=WeakSet)

    def run(self, tests: Mapping[str, bytes], seconds: float = 0) -> Result | NoResult:
        """`tests` take the place of the true ones, in the repository or outside it. It may last at least `seconds`."""
        inside, outside = dict(self.files), dict(self.suite.outside_files)
        for path, content in tests.items():
            if (place := PurePosixPath(path)) in outside:
                outside[place] = File(content, outside[place].mode)
            elif true := self.files.get(path) or self.snapshot.file(path):
                inside[path] = File(content, true.mode)
        if waiting := self.waiting.take() if self.waiting else None:
            self._in_use.add(waiting.workspace)
        timeout = max(self.suite.timeout, seconds)
        suite = replace(self.suite, open_workspace=self._open, outside_files=outside, timeout=timeout)
        return suite.run(inside, self.only, waiting=waiting)

    def interrupt(self) -> None:
        """End the runs that other threads have under way."""
        for workspace in list(self._in_use):
            workspace.interrupt()

    def _open(self) -> LocalWorkspace:
        self._in_use.add(workspace := self.suite.open_workspace())
        return workspace
