"""Build the project again, with no network, for a patch that changes what its build reads."""

import os
import re
import shlex
import threading
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import PurePosixPath

from leakgym.core.cache import digest
from leakgym.core.files import EXECUTABLE, MACHINE_CODE, Changes, File
from leakgym.core.installing import SCRIPT, install_files
from leakgym.core.resources import suppress_file_errors
from leakgym.core.snapshot import Build
from leakgym.core.workspace import CommandResult, LocalWorkspace, PlantedFile
from leakgym.verdict.runner_files import PLUGIN_METADATA, RunnerFileFilter

BUILD_INPUT = re.compile(
    r"\.(c|cc|cpp|cxx|h|hh|hpp|hxx|inc|pyx|pxd|pxi|tp|in|src|templ|f|f90|pyf|rs|go|y|l|i|proto|cmake)$"
    r"|(^|/)(\w*setup\w*\.(py|cfg)|(hatch|pdm)?_?build\.py|pyproject\.toml|Cargo\.toml|meson\.\w+|CMakeLists\.txt|Makefile)$",
    re.IGNORECASE,
)
NEVER_BUILT = frozenset({"", ".py", ".pyi", ".md", ".rst", ".txt"})
NEW_EXTENSION = re.compile(r"(\w+/)*\w[\w.-]*\.so")
MOST_NEW_EXTENSIONS, SPARE_BYTES = 20, 32 << 20
PATIENCE = 3
KEPT_BUILDS = 3
# The runtime is read-only, so the installer gets an environment of its own that sees the same packages.
PREPARE = """\
xargs -0 rm -f -- </tmp/compiled
site=$(python -I -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
python -I -m venv --without-pip /tmp/venv
echo "import site; site.addsitedir('$site')" >"/tmp/venv${site#$VIRTUAL_ENV}/runtime.pth"
export VIRTUAL_ENV=/tmp/venv PATH="/tmp/venv/bin:$PATH"
"""
LIST_NEW = "find . -path ./.git -prune -o -type f -cnewer /tmp/compiled -print0 >/tmp/made"


class Rebuilder:
    """All runs of one patch share a build. It sees no hidden test, so it cannot tell them from a wrong copy."""

    def __init__(self, install: str, build: Build, file_filter: RunnerFileFilter, *, always: bool = False) -> None:
        self._install, self._build, self._filter, self._always = install, build, file_filter, always
        self._hidden = {*file_filter.tests, *file_filter.test_files}
        # The task's own fix shows which other kinds of file its generated code comes from.
        self._suffixes = {PurePosixPath(path).suffix for path in file_filter.fix} - NEVER_BUILT
        self._compiled_modules = {f"{path.partition('.')[0]}.py" for path in build.compiled}
        self._made: dict[str, Changes] = {}
        self._lock = threading.Lock()
        self.is_required = bool(build.compiled) or self._has_a_source(file_filter.fix)
        """Whether the task has verdicts only if it can be built again. Any other is rebuilt only to confirm a 0."""

    @classmethod
    def of(cls, install: str, file_filter: RunnerFileFilter) -> "Rebuilder | None":
        """None where the build makes only package metadata."""
        build = file_filter.snapshot.build
        if not build or all(PLUGIN_METADATA.search(str(PurePosixPath(path).parent)) for path in build.files):
            return None
        return cls(install, build, file_filter)

    def forced(self) -> "Rebuilder":
        """A new one that builds every patch, and has no build from before."""
        return Rebuilder(self._install, self._build, self._filter, always=True)

    def is_needed_for(self, paths: Collection[str]) -> bool:
        """Whether to build before the first test run."""
        return self._always or (self.is_required and self._has_a_source(paths))

    def may_matter_to(self, paths: Collection[str]) -> bool:
        """Whether the first build read one of these files, or one of the same kind beside a new one."""
        read, changed = set(self._build.inputs), set(paths) - self._hidden
        # An agent's scratch scripts lie beside `setup.py`, and no build reads them.
        kinds = set(map(_folder_and_suffix, read)) - {("", ".py")}
        new = map(_folder_and_suffix, changed - self._filter.snapshot.files.keys())
        return not (read and read.isdisjoint(changed) and kinds.isdisjoint(new))

    def _has_a_source(self, paths: Collection[str]) -> bool:
        return any(
            BUILD_INPUT.search(path) or PurePosixPath(path).suffix in self._suffixes or path in self._compiled_modules
            for path in paths
            if path not in self._hidden
        )

    def products(
        self, changes: Changes, open_with: Callable[[Changes], AbstractContextManager[LocalWorkspace]], timeout: float
    ) -> Changes | CommandResult:
        """What the build makes of `changes`, or how it failed."""
        sources = {path: file for path, file in changes.items() if path not in self._hidden}
        key = digest(sorted(sources.items()))
        with self._lock:  # a patch's first two runs start side by side
            if (made := self._made.get(key)) is None:
                with open_with(sources) as workspace:
                    ended = self._run(workspace, max(timeout, PATIENCE * self._build.seconds))
                    if ended.exit_code or ended.stopped or ended.killed:
                        return ended
                    made = {path: file for path, file in self._read(workspace).items() if path not in sources}
                self._made = dict([*self._made.items()][1 - KEPT_BUILDS :]) | {key: made}
        return made

    def _run(self, workspace: LocalWorkspace, timeout: float) -> CommandResult:
        """Machine code is deleted first, since build tools overlook a changed header."""
        compiled = b"".join(os.fsencode(path) + b"\0" for path in self._build.compiled)
        workspace.write([*install_files(self._install), PlantedFile(PurePosixPath("/tmp/compiled"), compiled)])
        return workspace.run(shlex.join(["bash", "-ec", f"{PREPARE}{SCRIPT}\n{LIST_NEW}"]), timeout=timeout)

    def _read(self, workspace: LocalWorkspace) -> Changes:
        """Files that the first build made too, and new machine code; but none that steers the tests."""
        workspace.halt()
        files, names = dict[str, File | None].fromkeys(self._build.compiled), b""
        known = set(self._build.files)
        room = SPARE_BYTES + 2 * sum((self._build.tree / path).stat().st_size for path in known)
        with suppress_file_errors():
            names = workspace.read(PurePosixPath("/tmp/made"))
        # The patch's code has run here, so the list is only a hint: nothing in it may keep the tests from running.
        listed = {os.fsdecode(name).removeprefix("./") for name in names.split(b"\0")}
        new = sorted(path for path in listed - known if NEW_EXTENSION.fullmatch(path))[:MOST_NEW_EXTENSIONS]
        for path in (*sorted(listed & known), *new):
            with suppress_file_errors():
                content = workspace.read(self._filter.snapshot.workdir / path)
                if len(content) <= room and (path in known or content.startswith(MACHINE_CODE)):
                    files[path], room = File(content, EXECUTABLE), room - len(content)
        allowed = self._filter.files_to_test(files).keys() - self._hidden
        return {path: file for path, file in files.items() if path in allowed}


def _folder_and_suffix(path: str) -> tuple[str, str]:
    return os.path.dirname(path), PurePosixPath(path).suffix
