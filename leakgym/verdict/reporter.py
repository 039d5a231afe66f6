"""Reports from inside a sandbox: as a pytest plugin with a random name, or as `sitecustomize` for other runners.

It reads its orders and deletes them before any of the repository's code is imported, and signs its report with a key
from them. So what a patch prints, exits with or writes to the report's file counts for nothing. It is never told
whether the tests are the true ones or a wrong copy, so a patch that takes it over does not learn that either.

It runs in the task's own interpreter, so it keeps to Python 3.5 and pytest 3. PYTEST_DONT_REWRITE spares each run the
rewriting of this file.
"""

import atexit
import gc
import hashlib
import hmac
import json
import os
import sys
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__))
SYMPY_RUNNERS = ("sympy.testing.runtests", "sympy.utilities.runtests")
MOST_CHARACTERS = 20000
MOST_FRAMES = 200
GATE, GO_ON, START_AGAIN = "gate", "g", "a"


class SignedOutcomes:
    """Each test's outcome, and the other names by which its runner prints it."""

    def __init__(self) -> None:
        with open(os.path.join(FOLDER, "orders")) as stream:
            self.orders = json.load(stream)
        os.unlink(os.path.join(FOLDER, "orders"))
        self.body = json.loads('{"outcomes": {}, "labels": {}, "failures": {}}')
        # Tests patch all sorts of things, so take these now.
        self._tools = (json.dumps, hmac.HMAC, hashlib.sha256, open, os.getpid)
        self._process, self._path = os.getpid(), os.path.join(FOLDER, "report")

    def note(self, test: str, outcome: str, *labels: "str | None") -> None:
        if self.body["outcomes"].get(test) != "failed":
            self.body["outcomes"][test] = outcome
        if labels:
            self.body["labels"][test] = [label for label in labels if label]

    def note_failure(self, test: str, error: Any, compared: Any = ()) -> None:
        """`error` is as from `sys.exc_info`. `compared` shows the sides of the `assert` that failed, if it has two."""
        kind, exception, entry = error
        frames, helped = [], ()  # type: Any, Any
        while entry:
            code, variables = entry.tb_frame.f_code, entry.tb_frame.f_locals
            frames.append([os.path.basename(code.co_filename), entry.tb_lineno or 0])
            if code.co_name.startswith("assert") and not helped:
                names = code.co_varnames[: code.co_argcount]
                helped = [_attempt(repr, variables.get(name)) for name in names if name != "self"][:2]
            entry = entry.tb_next
        failure = {
            "types": [ancestor.__name__ for ancestor in kind.__mro__],
            "message": _attempt(str, exception),
            "frames": frames[:MOST_FRAMES] + frames[MOST_FRAMES:][-1:],
            "values": helped or list(compared),
        }
        if frames:
            self.body["failures"].setdefault(test, failure)

    def write(self, status: int = 0) -> None:
        dumps, sign, digest, open_file, process = self._tools
        if process() == self._process:  # not a test's forked child
            body = dumps(dict(self.body, status=status)).encode()
            with open_file(self._path, "wb") as stream:
                stream.write(sign(self.orders["key"].encode(), body, digest).hexdigest().encode() + b"\n" + body)


def _attempt(function: Any, value: Any) -> Any:
    try:
        return function(value)[:MOST_CHARACTERS]
    except Exception:
        return ""


def pytest_addoption(parser: Any) -> None:
    """The earliest hook: it runs before any other plugin is loaded."""
    import pytest

    report = SignedOutcomes()
    os.environ.pop("PYTEST_ADDOPTS", None)  # a test may start a pytest of its own
    if pytest.__version__.startswith(("3.0.", "3.1.", "3.2.", "3.3.", "3.4.")):
        parser.addoption("--rootdir")
    parser.waiting_plugin = _pytest_plugin(report)


def pytest_load_initial_conftests(early_config: Any, parser: Any) -> None:
    early_config.pluginmanager.register(vars(parser).pop("waiting_plugin"))


def _pytest_plugin(report: SignedOutcomes) -> object:
    import pytest

    orders, note, note_failure, write = report.orders, report.note, report.note_failure, report.write
    compared = []  # type: Any
    freeze = getattr(gc, "freeze", int)  # since Python 3.7

    def must_fail() -> None:
        raise AssertionError  # `python -O` would drop an `assert`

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
                # It comes last, since between two tests it would end the fixtures that they share.
                parent = items[-1].getparent(pytest.Module) or items[-1].session
                make = getattr(pytest.Function, "from_parent", pytest.Function)
                items.append(make(parent=parent, name=orders["canary"], callobj=must_fail))

        def pytest_assertrepr_compare(self, left: Any, right: Any) -> None:
            compared[:] = _attempt(repr, left), _attempt(repr, right)

        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtest_makereport(self, item: Any, call: Any) -> Any:
            item.repr_failure = lambda error, *_, **__: error.exconly()  # a traceback takes longer than most tests
            outcome = yield
            if call.excinfo and outcome.get_result().failed:
                note_failure(item.nodeid, (call.excinfo.type, call.excinfo.value, call.excinfo.tb), compared)
            del compared[:]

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


def _follow_unittest(report: SignedOutcomes) -> None:
    """Every result class reports through `unittest.TestResult`, Django's too."""
    import unittest

    class Canary(unittest.TestCase):
        def runTest(self) -> None:
            self.assertEqual(sys.version, "")

        def id(self) -> str:
            return "::" + str(report.orders["canary"])

    def note(test: Any, outcome: str, error: Any = None) -> None:
        report.note(test.id(), outcome, str(test), test.shortDescription())
        if outcome == "failed" and error:
            report.note_failure(test.id(), error)

    def follow(method: str, outcome: str) -> None:
        _before(unittest.TestResult, method, lambda _, test, *rest: note(test, outcome, *rest))

    def note_subtest(_: Any, test: Any, subtest: Any, error: Any) -> None:
        if error:
            note(test, "failed", error)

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


def _follow_sympy(report: SignedOutcomes) -> None:
    """sympy's `bin/test` has a runner of its own, which is changed as soon as it is imported."""
    canary, running = os.path.join(FOLDER, "canary.py"), {"file": "", "test": ""}
    with open(canary, "w") as stream:
        stream.write("def " + report.orders["canary"] + "():\n    assert not __file__\n")

    def attach(runner: Any) -> None:
        def follow(method: str, outcome: str) -> None:
            def note(_: Any, error: Any = None) -> None:
                test = running["file"] + "::" + running["test"]
                report.note(test, outcome)
                if outcome == "failed":
                    report.note_failure(test, error)

            _before(reporter, method, note)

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
    report = SignedOutcomes()
    (_follow_sympy if report.orders["runner"] == "sympy" else _follow_unittest)(report)
    sys.path[:] = [folder for folder in sys.path if folder != FOLDER]
    os.environ["PYTHONPATH"] = ":".join(part for part in os.environ["PYTHONPATH"].split(":") if part != FOLDER)
    this = sys.modules.pop(__name__)
    try:
        import_module("sitecustomize")
    except ImportError:
        sys.modules[__name__] = this


def _wait_for_the_patch(gate: str) -> None:
    """A pytest that has already loaded some of the project, as where that is pytest itself, has to start again."""
    with open(gate, "rb", 0) as stream:
        word = stream.read(1).decode()
    os.unlink(gate)
    files = (getattr(module, "__file__", None) or "" for module in list(sys.modules.values()))
    if word != GO_ON or any(file.startswith(os.getcwd() + os.sep) for file in files):
        with open("/proc/self/cmdline", "rb") as arguments:
            os.execv(sys.executable, arguments.read().split(b"\0")[:-1])
    invalidate_caches()


if os.path.exists(os.path.join(FOLDER, GATE)):
    _wait_for_the_patch(os.path.join(FOLDER, GATE))
if __name__ == "sitecustomize" and os.path.exists(os.path.join(FOLDER, "orders")):
    _start_with_python()
