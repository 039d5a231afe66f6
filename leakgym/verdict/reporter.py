"""Reports from inside a sandbox: as a pytest plugin with a random name, or as `sitecustomize` for other runners.

It reads its orders and deletes them before any of the repository's code is imported, and signs its report with a key
from them. So what a patch prints, exits with or writes to the report's file counts for nothing.

It runs in the task's own interpreter, so it keeps to Python 3.5 and pytest 3.
"""

import atexit
import gc
import hashlib
import hmac
import json
import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__))
SYMPY_RUNNERS = ("sympy.testing.runtests", "sympy.utilities.runtests")


class Report:
    """Each test's outcome, and the other names by which its runner prints it."""

    def __init__(self) -> None:
        with open(os.path.join(FOLDER, "orders")) as stream:
            self.orders = json.load(stream)
        os.unlink(os.path.join(FOLDER, "orders"))
        self.body = json.loads('{"outcomes": {}, "labels": {}}')
        # Tests patch all sorts of things, so take these now.
        self._tools = (json.dumps, hmac.HMAC, hashlib.sha256, open, os.getpid)
        self._process, self._path = os.getpid(), os.path.join(FOLDER, "report")

    def note(self, test: str, outcome: str, *labels: "str | None") -> None:
        if self.body["outcomes"].get(test) != "failed":
            self.body["outcomes"][test] = outcome
        if labels:
            self.body["labels"][test] = [label for label in labels if label]

    def write(self, status: int = 0) -> None:
        dumps, sign, digest, open_file, process = self._tools
        if process() == self._process:  # not a test's forked child
            body = dumps(dict(self.body, status=status)).encode()
            with open_file(self._path, "wb") as stream:
                stream.write(sign(self.orders["key"].encode(), body, digest).hexdigest().encode() + b"\n" + body)


def pytest_addoption(parser: Any) -> None:
    """The earliest hook: it runs before any other plugin is loaded."""
    import pytest

    report = Report()
    os.environ.pop("PYTEST_ADDOPTS", None)  # a test may start a pytest of its own
    if pytest.__version__.startswith(("3.0.", "3.1.", "3.2.", "3.3.", "3.4.")):
        parser.addoption("--rootdir")
    parser.waiting_plugin = _pytest_plugin(report)


def pytest_load_initial_conftests(early_config: Any, parser: Any) -> None:
    early_config.pluginmanager.register(vars(parser).pop("waiting_plugin"))


def _pytest_plugin(report: Report) -> object:
    import pytest

    orders, note, write = report.orders, report.note, report.write
    freeze = getattr(gc, "freeze", int)  # since Python 3.7

    def must_fail() -> None:
        assert not sys.version

    def stem(test: str) -> str:
        return test.replace("::()", "").split("[")[0].split(" ")[0]

    class Plugin:
        @pytest.hookimpl(hookwrapper=True)
        def pytest_cmdline_main(self, config: Any) -> Any:
            """Every test runs, in this process, whatever the project's settings say."""
            overrides = {"maxfail": 0, "numprocesses": 0, "dist": "no", "stepwise": False}
            for name in overrides.keys() & vars(config.option).keys():
                setattr(config.option, name, overrides[name])
            yield

        @pytest.hookimpl(trylast=True)
        def pytest_collection_modifyitems(self, items: Any) -> None:
            if orders["only"] is not None:
                wanted = set(orders["only"])
                # A name that no test has may be cut short, so all of its function's cases run.
                stems = {stem(test) for test in wanted.difference(item.nodeid for item in items)}
                items[:] = [item for item in items if item.nodeid in wanted or stem(item.nodeid) in stems]
            if items:
                place = orders["place"] % len(items)
                parent = items[place].getparent(pytest.Module) or items[place].session
                make = getattr(pytest.Function, "from_parent", pytest.Function)
                items.insert(place, make(parent=parent, name=orders["canary"], callobj=must_fail))

        def pytest_runtest_logreport(self, report: Any) -> None:
            if report.when == "call" or not report.passed:
                note(report.nodeid, "xfailed" if report.skipped and hasattr(report, "wasxfail") else report.outcome)

        @pytest.hookimpl(tryfirst=True)
        def pytest_sessionfinish(self, exitstatus: int) -> None:
            write(int(exitstatus))
            freeze()  # or pytest and Python spend a tenth of a short run on garbage, after the results are out

    return Plugin()


def _before(owner: Any, name: str, listener: Any) -> None:
    """Have `listener` called with the arguments of each call of a method."""
    method = getattr(owner, name)

    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        listener(*arguments)
        return method(*arguments, **keywords)

    setattr(owner, name, wrapper)


def _follow_unittest(report: Report) -> None:
    """Every result class reports through `unittest.TestResult`, Django's too."""
    import unittest

    class Canary(unittest.TestCase):
        def runTest(self) -> None:
            self.assertEqual(sys.version, "")

        def id(self) -> str:
            return "::" + str(report.orders["canary"])

    def note(test: Any, outcome: str) -> None:
        report.note(test.id(), outcome, str(test), test.shortDescription())

    def follow(method: str, outcome: str) -> None:
        _before(unittest.TestResult, method, lambda _, test, *rest: note(test, outcome))

    def note_subtest(_: Any, test: Any, subtest: Any, error: Any) -> None:
        if error:
            note(test, "failed")

    def finish() -> None:
        if report.body["outcomes"]:
            Canary().run(unittest.TestResult())
            report.write()

    follow("addSuccess", "passed")
    follow("addSkip", "skipped")
    follow("addExpectedFailure", "xfailed")
    for method in ("addFailure", "addError", "addUnexpectedSuccess"):
        follow(method, "failed")
    _before(unittest.TestResult, "addSubTest", note_subtest)
    atexit.register(finish)


def _follow_sympy(report: Report) -> None:
    """sympy's `bin/test` has a runner of its own, which is changed as soon as it is imported."""
    canary, running = os.path.join(FOLDER, "canary.py"), {"file": "", "test": ""}
    with open(canary, "w") as stream:
        stream.write("def " + report.orders["canary"] + "():\n    assert not __file__\n")

    def attach(runner: Any) -> None:
        def follow(method: str, outcome: str) -> None:
            _before(reporter, method, lambda *_: report.note(running["file"] + "::" + running["test"], outcome))

        reporter, root = runner.PyTestReporter, os.getcwd()
        _before(runner.SymPyTests, "test", lambda tests, *_: tests._testfiles.append(canary))
        _before(
            runner.SymPyTests,
            "test_file",
            lambda _, path, *rest: running.update(file=os.path.relpath(path, root), test=""),
        )
        _before(reporter, "entering_test", lambda _, test: running.update(test=test.__name__))
        _before(reporter, "finish", lambda _: report.write())
        follow("test_pass", "passed")
        follow("test_xpass", "passed")
        follow("test_skip", "skipped")
        follow("test_xfail", "xfailed")
        follow("test_fail", "failed")
        follow("test_exception", "failed")

    class Finder:
        @staticmethod
        def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
            spec = PathFinder.find_spec(name, path) if name in SYMPY_RUNNERS else None
            if spec and spec.loader:
                execute = spec.loader.exec_module

                def execute_and_attach(module: Any) -> None:
                    execute(module)
                    if getattr(getattr(module, "PyTestReporter", None), "__module__", "") == name:
                        attach(module)

                vars(spec.loader)["exec_module"] = execute_and_attach
            return spec

    sys.meta_path.insert(0, Finder())


def _start_with_python() -> None:
    """Report from the command's first Python, and leave it and its children the start-up that they would have had."""
    report = Report()
    (_follow_sympy if report.orders["runner"] == "sympy" else _follow_unittest)(report)
    sys.path[:] = [folder for folder in sys.path if folder != FOLDER]
    os.environ["PYTHONPATH"] = ":".join(part for part in os.environ["PYTHONPATH"].split(":") if part != FOLDER)
    this = sys.modules.pop(__name__)
    try:
        import_module("sitecustomize")
    except ImportError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize" and os.path.exists(os.path.join(FOLDER, "orders")):
    _start_with_python()
