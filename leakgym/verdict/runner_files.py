"""Drop a patch's changes to the files that control the test runner."""

import configparser
import re
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from leakgym.core.files import MACHINE_CODE, SYMLINK, Changes, File
from leakgym.core.snapshot import Snapshot

RUNNER_FILES = frozenset({"conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"})
SHARED_SETTINGS = frozenset({"pyproject.toml", "setup.cfg", "tox.ini"})
START_UP_MODULES = frozenset({"sitecustomize", "usercustomize"})
TEST_FOLDERS = frozenset({"test", "tests", "r2e_tests"})
# What configures a tool, where the test command names that tool.
TOOL_FILES = {
    "make": r"(GNUm|[Mm])akefile",
    "npm npx yarn pnpm jest vitest mocha": r"package\.json|\.npmrc|\.mocharc\..*|(jest|vite|vitest)\.config\..*",
    "mvn mvnw": r"pom\.xml",
    "gradle gradlew": r"(build|settings)\.gradle(\.kts)?",
    "bin/test": r"runtests\.py|pytest\.py|get_sympy\.py",
}
PLUGIN_METADATA = re.compile(r"\.(dist-info|egg-info|egg|pth)$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class RunnerFileFilter:
    """Decides which of a patch's files the hidden tests run on. It drops changes to:

    - the hidden tests, the files of the required tests, and the `tests` folder around them;
    - `RUNNER_FILES`, and those `SHARED_SETTINGS` whose pytest part has changed;
    - start-up modules, `.pth` files, package metadata, and new modules that would shadow installed ones;
    - files that the test command names, and the settings of a tool that it names.

    Where the task's own fix changes a file of the last two kinds, the patch's version is used. Where it changes one of
    `RUNNER_FILES`, the fix's version is.
    """

    snapshot: Snapshot
    fix: Changes
    tests: Changes
    test_files: Collection[str]
    pythonpath: Collection[str]
    test_command: str
    outside_modules: Collection[str]
    """What can be imported without the repository, and so must not be shadowed."""
    hands_over: Callable[[str], bool] = bool

    def files_to_test(self, patch: Changes) -> dict[str, File | None]:
        kept = {path: file for path, file in patch.items() if not self._controls_the_runner(path, file)}
        runner = {path: file for path, file in self.fix.items() if PurePosixPath(path).name in RUNNER_FILES}
        own = runner | dict(self.tests)
        refused = [path for path in patch if path not in kept and path not in own and path in self.snapshot.files]
        staying = {*refused, *(path for path, file in own.items() if file)}
        folders = {folder for path in staying for folder in _folders_of(path)}
        in_the_way = {path for path, file in kept.items() if file and (path in folders or staying & _folders_of(path))}
        return {path: file for path, file in kept.items() if path not in in_the_way} | own

    def without_build_products(self, patch: Changes, built: Collection[str]) -> Changes:
        """Drop what the agent compiled, which may be older than its sources. The test command makes it again.

        `built` holds the files that the command made with the task's own fix.
        """
        is_machine_code_asked_for = any(map(_is_machine_code, self.fix.values()))
        compiled = (path for path, file in patch.items() if _is_machine_code(file) and not is_machine_code_asked_for)
        products = {path for path in (*built, *compiled) if path not in self.fix and path not in self.snapshot.files}
        return {path: file for path, file in patch.items() if path not in products}

    def _controls_the_runner(self, path: str, file: File | None) -> bool:
        place = PurePosixPath(path)
        if not self.hands_over(path):
            return True
        if place.name in RUNNER_FILES or path in self._task_files or place in self._task_folders:
            return True
        if any(str(parent) in self._task_files for parent in place.parents):
            return True
        if file and file.mode == SYMLINK and path not in self.fix and self._leads_to_imports(place):
            return True
        if place.name == "tox.ini" and "tox" in self._named_by_command:
            return file != self.fix.get(path, self.snapshot.file(path))
        if place.name in SHARED_SETTINGS:
            allowed = [self.snapshot.file(path), *([self.fix[path]] if path in self.fix else [])]
            return _runner_settings(place.name, file) not in [_runner_settings(place.name, own) for own in allowed]
        if path in self.fix:
            return False
        return (
            # An editable install may put any folder on the import path.
            any(PLUGIN_METADATA.search(part) or part.split(".")[0] in START_UP_MODULES for part in place.parts)
            or any(parent in self._test_folders for parent in place.parents)
            or path in self._named_by_command
            or any(re.fullmatch(names, place.name) for names in self._tool_files)
            or self._shadows(place)
        )

    def _leads_to_imports(self, place: PurePosixPath) -> bool:
        """A link there would put a folder on the import path under a name that no rule here looks at."""
        return any(root.is_relative_to(place) for root in self._import_roots)

    def _shadows(self, place: PurePosixPath) -> bool:
        for root in self._import_roots:
            if place != root and place.is_relative_to(root):
                top = place.relative_to(root).parts[0]
                module = top.split(".")[0]
                is_new = top not in self.snapshot.trees.get("/".join(root.parts), {})
                is_code = top == module or top.endswith((".py", ".pyc", ".so"))
                if is_code and is_new and module in self.outside_modules:
                    return True
        return False

    @cached_property
    def _import_roots(self) -> set[PurePosixPath]:
        """pytest also puts the folder of a test file that is in no package on the path."""
        beside_tests = {PurePosixPath(path).parent for path in self.test_files}
        loose = {folder for folder in beside_tests if str(folder / "__init__.py") not in self.snapshot.files}
        return loose | {PurePosixPath(folder) for folder in (".", *self.pythonpath)}

    @cached_property
    def _task_files(self) -> set[str]:
        # A doctest's file is source code, which the fix may change.
        return {*self.tests, *(path for path in self.test_files if path not in self.fix)}

    @cached_property
    def _task_folders(self) -> set[PurePosixPath]:
        return {parent for path in self._task_files for parent in PurePosixPath(path).parents}

    @cached_property
    def _test_folders(self) -> set[PurePosixPath]:
        """The nearest `tests` folder above each test file; one further up may be source, as in `django/test`."""
        nearest = (
            next((parent for parent in PurePosixPath(path).parents if parent.name in TEST_FOLDERS), None)
            for path in self.test_files
        )
        return {folder for folder in nearest if folder}

    @cached_property
    def _named_by_command(self) -> set[str]:
        return {word.removeprefix("./") for word in re.findall(r"[\w./-]+", self.test_command)}

    @cached_property
    def _tool_files(self) -> list[str]:
        return [names for tools, names in TOOL_FILES.items() if self._named_by_command.intersection(tools.split())]


def _is_machine_code(file: File | None) -> bool:
    return bool(file and file.content.startswith(MACHINE_CODE))


def _folders_of(path: str) -> set[str]:
    return {path[: slash.start()] for slash in re.finditer("/", path)}


def _runner_settings(name: str, file: File | None) -> object:
    """pytest's part of a file that it shares with other tools. A file that cannot be read equals no other."""
    if file is None:
        return None
    if file.mode == SYMLINK:
        return file
    try:
        if name.endswith(".toml"):
            return tomllib.loads(file.text).get("tool", {}).get("pytest")
        parser = configparser.RawConfigParser(strict=False)
        parser.read_string(file.text)
        return {section: dict(parser[section]) for section in parser.sections() if "pytest" in section} or None
    except (ValueError, AttributeError, RecursionError, configparser.Error):
        return file
