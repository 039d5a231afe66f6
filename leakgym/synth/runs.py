"""Send jobs to `probe.py` in a sandbox, and read their results."""

import json
import secrets
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from leakgym.core.resources import suppress_file_errors
from leakgym.core.workspace import LocalWorkspace, PlantedFile
from leakgym.sandbox import Backend

SPARE_SECONDS = 30
LISTINGS = 4
MOST_CALLS = 60
"""Of each test, the first so many calls are noted."""
PROBE = PurePosixPath("/tmp/probe/probe.py")


@dataclass(frozen=True)
class ProbeJob:
    """One run of pytest. `watch` is `lines`, `calls` or empty."""

    tests: Sequence[str]
    seconds: int
    only: Sequence[str] | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    """Changed files, as Latin-1 text."""
    watch: str = ""
    sources: Sequence[str] = ()
    most_calls: int = MOST_CALLS


@dataclass(frozen=True)
class ProbeResult:
    """What a job found. It is empty if the run hung or crashed."""

    outcomes: Mapping[str, str] = field(default_factory=dict)
    seconds: Mapping[str, float] = field(default_factory=dict)
    errors: Mapping[str, Any] = field(default_factory=dict)
    """Of a failed test: the exception's type and message, and the two sides of a failed `==`."""
    calls: Mapping[str, Any] = field(default_factory=dict)
    lines: Mapping[str, Mapping[str, Mapping[str, int]]] = field(default_factory=dict)
    """By test file and source file."""
    broken: Sequence[str] = ()
    """Why files of tests could not be imported."""
    collected: Sequence[str] = ()
    start_up: float = 0.0
    """The seconds outside any test."""

    def tests_that(self, outcome: str) -> list[str]:
        return [test for test, own in self.outcomes.items() if own == outcome]


class ProbeRunner:
    """Each thread keeps a sandbox, since compiling the project and its tests takes longer than running them."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._workspaces = backend, dict[int, LocalWorkspace]()

    def run(self, jobs: Sequence[ProbeJob]) -> list[ProbeResult]:
        """Run the jobs one after another in this thread's sandbox."""
        if not jobs:
            return []
        workspace = self._workspaces.pop(threading.get_ident(), None) or self._backend.open(1000, for_tests=True)
        orders, runs, source = PROBE.with_name(secrets.token_hex(4)), [], Path(__file__).with_name(PROBE.name)
        given = json.dumps([*map(asdict, jobs)]).encode()
        workspace.write([PlantedFile(PROBE, source.read_bytes()), PlantedFile(orders, given)])
        timeout = sum(job.seconds for job in jobs) + SPARE_SECONDS
        ended = workspace.run(f"python {PROBE} {orders} >/dev/null 2>&1", timeout=timeout)
        for number in range(len(jobs)):
            runs.append(ProbeResult())
            with suppress_file_errors(), suppress(ValueError):
                runs[-1] = ProbeResult(**json.loads(workspace.read(orders.with_suffix(f".{number}"))))
        if ended.exit_code or ended.stopped:  # a bug may still stand in its files
            workspace.close()
        else:
            workspace.run(f"rm {orders}*", timeout=SPARE_SECONDS)
            self._workspaces[threading.get_ident()] = workspace
        return runs

    def unsteady_files(self, tests: Sequence[str], seconds: int) -> set[str]:
        """The files whose tests' names differ between processes, as when cases come from a set."""
        listings = [set(self.run([ProbeJob(tests, seconds, ["::"])])[0].collected) for _ in range(LISTINGS)]
        return {test.partition("::")[0] for test in set.union(*listings) - set.intersection(*listings)}

    def close(self) -> None:
        for workspace in self._workspaces.values():
            workspace.close()
