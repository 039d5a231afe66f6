"""The ways in which results leave a sandbox. None of them is printed text or an exit code."""

import hmac
import json
import math
import os
import secrets
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

from inotify_simple import INotify, flags

from leakgym.core.resources import suppress_file_errors
from leakgym.core.workspace import CommandResult, LocalWorkspace, PlantedFile, Workspace
from leakgym.verdict.reporter import MOST_CHARACTERS
from leakgym.verdict.results import FailureDetail, Result

FINISHED = (0, 1, 5)  # pytest's statuses for all passed, some failed, and none collected
PYTEST_OPTIONS = ("-p", "no:cacheprovider", "--continue-on-collection-errors")
SIGNALLED = range(129, 160)
HARBOR_LOGS = PurePosixPath("/logs/verifier")
LISTING_SECONDS = 60.0
REWARD_FILES = ("reward.json", "reward.txt")
CHANGES = flags.CREATE | flags.CLOSE_WRITE | flags.MOVED_TO | flags.MOVED_FROM | flags.DELETE | flags.MOVE_SELF


class ResultChannel(ABC):
    """Carries one run's results through a folder with a random name. `only` names the wanted tests; None is all."""

    def __init__(self, runner: str, workdir: PurePosixPath, only: Collection[str] | None) -> None:
        self.runner, self.workdir, self.only = runner, workdir, only
        self.folder = PurePosixPath("/tmp", f"_{secrets.token_hex(6)}")

    def files(self) -> list[PlantedFile]:
        return []

    @contextmanager
    def counting_writes(self, workspace: LocalWorkspace) -> Iterator[Callable[[], int]]:
        """Watch the result file during the block. It yields a function that ends the run and counts the writes."""
        yield lambda: 0

    @abstractmethod
    def script(self, command: str) -> str: ...

    def adapt(self, content: bytes) -> bytes:
        """One of the task's own test files, as this run needs it."""
        return content

    @abstractmethod
    def read(self, workspace: Workspace, ended: CommandResult) -> Result | None: ...


class SignedReport(ResultChannel):
    """`reporter.py` follows pytest, unittest or sympy's runner from the inside."""

    def __init__(self, runner: str, workdir: PurePosixPath, only: Collection[str] | None) -> None:
        super().__init__(runner, workdir, only)
        self._key, self._canary = secrets.token_hex(16), f"test_{secrets.token_hex(5)}"

    def files(self) -> list[PlantedFile]:
        orders = {"runner": self.runner, "key": self._key, "canary": self._canary}
        only = sorted(self.only) if self.only else None
        module = self.folder.name if self.runner == "pytest" else "sitecustomize"
        return [
            PlantedFile(self.folder / f"{module}.py", _reporter_source()),
            PlantedFile(self.folder / "orders", json.dumps(orders | {"only": only}).encode()),
        ]

    def script(self, command: str) -> str:
        script = f'export PYTHONPATH="{self.folder}${{PYTHONPATH:+:$PYTHONPATH}}"'
        if self.runner == "pytest":
            options = [f"--rootdir={self.workdir}", "-p", self.folder.name, *PYTEST_OPTIONS]
            script += f" PYTEST_ADDOPTS={shlex.quote(shlex.join(options))}"
        return f"{script}\n{command}"

    def read(self, workspace: Workspace, ended: CommandResult) -> Result | None:
        signature, body, *_ = (*_read(workspace, self.folder / "report").split(b"\n", 2), b"")
        if not hmac.compare_digest(signature, hmac.digest(self._key.encode(), body, "sha256").hex().encode()):
            return None
        report = _signed_report(body)
        if report is None or report["status"] not in FINISHED:
            return None
        outcomes = report["outcomes"]
        canaries = [outcomes.pop(test) for test in list(outcomes) if test.endswith(f"::{self._canary}")]
        is_rigged = bool(outcomes) and (not canaries or canaries[0] == "passed")
        return Result(outcomes, is_rigged, report["labels"], report["failures"])


class ResultFiles(ResultChannel):
    """Files that the test command writes, at a place that is new for each run.

    The code under test can write there too, but the kernel counts every write, and the host reads that count.
    """

    def files(self) -> list[PlantedFile]:
        return [PlantedFile(self.folder / ".keep", b"")]

    @contextmanager
    def counting_writes(self, workspace: LocalWorkspace) -> Iterator[Callable[[], int]]:
        def count() -> int:
            workspace.halt()  # a write counts once its file is closed
            events = [event for event in inotify.read(timeout=0) if event.mask & (CHANGES | flags.Q_OVERFLOW)]
            return sum(event.name in ("", "junit.xml", *REWARD_FILES) for event in events)

        with ExitStack() as cleanup:
            inotify = cleanup.enter_context(INotify(nonblocking=True))
            cleanup.callback(os.close, folder := workspace.pin(self.folder))
            # With the opens between them, equal events are not merged.
            inotify.add_watch(f"/proc/self/fd/{folder}", CHANGES | flags.OPEN)
            yield count

    def _intact(self, workspace: Workspace, ended: CommandResult, *places: PurePosixPath) -> list[PurePosixPath]:
        """The files in `places`, unless the command was killed, or could not have written over what a patch left."""
        if ended.stopped or ended.exit_code in SIGNALLED:
            return []
        listing = PurePosixPath("/tmp", f"_{secrets.token_hex(6)}")
        workspace.run(
            f"find {' '.join(map(str, places))} ! -perm -u=w -prune -o -type f -print0 >{listing}",
            timeout=LISTING_SECONDS,
        )
        return sorted(PurePosixPath(os.fsdecode(name)) for name in _read(workspace, listing).split(b"\0") if name)


class JUnitReport(ResultFiles):
    """`{junit}` in a command stands for a JUnit XML file, or for a folder of them."""

    def script(self, command: str) -> str:
        return command.replace("{junit}", str(self.folder / "junit.xml"))

    def read(self, workspace: Workspace, ended: CommandResult) -> Result | None:
        outcomes: dict[str, str] = {}
        labels: dict[str, list[str]] = {}
        reports = [path for path in self._intact(workspace, ended, self.folder) if path.suffix == ".xml"]
        for path in reports:
            try:
                # Expat bounds entity expansion, and ElementTree fetches nothing.
                cases = ElementTree.fromstring(_read(workspace, path)).iter("testcase")
            except (ValueError, LookupError, ElementTree.ParseError):
                return None
            for case in cases:
                group, name = case.get("classname", ""), case.get("name", "")
                test = f"{group}::{name}" if group else name
                labels[test] = [name, *(f"{group}{joint}{name}" for joint in ".# ")]
                if outcomes.get(test, "passed") == "passed":
                    outcomes[test] = _junit_outcome(case)
        return Result(outcomes, labels=labels) if reports else None


class RewardFile(ResultFiles):
    """`{reward}` in a command stands for a file that gets a number; 1 is a pass.

    A Harbor task's files name /logs/verifier, which a patch could know, so they get this run's folder instead.
    The real one still serves a tool that the image holds, if the task's own fix shows that it is used.
    """

    def script(self, command: str) -> str:
        command = self.adapt(command.replace("{reward}", str(HARBOR_LOGS / "reward.txt")).encode()).decode()
        return f"mkdir -p {HARBOR_LOGS} 2>/dev/null\n{command}"

    def adapt(self, content: bytes) -> bytes:
        return content if b"\0" in content else content.replace(bytes(HARBOR_LOGS), bytes(self.folder))

    def read(self, workspace: Workspace, ended: CommandResult) -> Result | None:
        written = self._intact(workspace, ended, self.folder, HARBOR_LOGS)
        for file in REWARD_FILES:
            for name, path in ((file, self.folder / file), (str(HARBOR_LOGS / file), HARBOR_LOGS / file)):
                if path in written and (self.only is None or name in self.only):
                    with suppress_file_errors():
                        if (reward := _reward(workspace.read(path))) is not None:
                            outcome = "passed" if reward >= 1 else f"a reward of {reward:g}"
                            return Result({name: outcome})
                    return None
        return None


def open_channel(runner: str, workdir: PurePosixPath, only: Collection[str] | None) -> ResultChannel:
    channels: dict[str, type[ResultChannel]] = {"junit": JUnitReport, "reward": RewardFile}
    return channels.get(runner, SignedReport)(runner, workdir, only)


@cache
def _reporter_source() -> bytes:
    return Path(__file__).with_name("reporter.py").read_bytes()


def _signed_report(body: bytes) -> dict[str, Any] | None:
    """Parse a report, and check its shape: code under test shares the reporter's process, and could sign anything."""
    with suppress(ValueError, ArithmeticError, RecursionError, LookupError, TypeError, AttributeError):
        report = json.loads(body)
        texts = chain(report["outcomes"].values(), *report["labels"].values())
        failures = {test: _failure(**failure) for test, failure in report["failures"].items()}
        if "status" in report and all(isinstance(text, str) for text in texts):
            return dict(report, failures=failures)
    return None


def _failure(types: Any, message: Any, frames: Any, values: Any) -> FailureDetail:
    (first, *others), (*outer, last) = map(str, types), [(str(file), int(line)) for file, line in frames]
    return FailureDetail(
        types=[first, *others],
        message=str(message)[:MOST_CHARACTERS],
        frames=[*outer, last],
        values=[str(value)[:MOST_CHARACTERS] for value in values[:2]],
    )


def _read(workspace: Workspace, path: PurePosixPath) -> bytes:
    """Empty if the run left no such file."""
    with suppress_file_errors():
        return workspace.read(path)
    return b""


def _junit_outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if (skipped := case.find("skipped")) is not None:
        return "xfailed" if skipped.get("type") == "pytest.xfail" else "skipped"
    status = case.get("status", "run")  # CTest and GoogleTest
    return "failed" if status in ("fail", "failed") else "skipped" if status in ("notrun", "disabled") else "passed"


def _reward(content: bytes) -> float | None:
    """A number; or of a JSON object, its `reward`, or else its least value."""
    try:
        value = json.loads(content) if content.lstrip().startswith(b"{") else {"reward": float(content)}
        numbers = [value["reward"]] if "reward" in value else list(value.values())
        if all(isinstance(number, int | float) and math.isfinite(number) for number in numbers):
            return float(min(numbers))
    except (ValueError, OverflowError, RecursionError):
        pass
    return None
