"""Runs a project's tests many times inside a sandbox, each time in a fork of one process that has imported pytest.

No agent's code runs here, so nothing is signed. It runs in the project's own interpreter, so it keeps to Python 3.6.
"""

import dis
import gc
import inspect
import io
import json
import os
import signal
import sys
import time
from importlib import import_module
from typing import Any

import pytest

ROOT = os.getcwd() + os.sep
OPTIONS = ["-q", "--tb=no", "-o", "addopts=", "-p", "no:cacheprovider", "--continue-on-collection-errors"]
FREEZE = getattr(gc, "freeze", int)  # since Python 3.7
COULD_NOT_START = (3, 4)
FOLLOWED_CALLS = 60
"""A function's lines are noted for this many calls in each test file."""
MOST_CHARACTERS = 110
IMPLICIT = ("__hash__", "__get__", "__set_name__", "__del__", "__init_subclass__")
LAZY = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def show(value: Any) -> Any:
    """The value's repr, or None unless that is short and the same in every run."""
    try:
        text = repr(value)
    except Exception:
        return None
    varies = any(part in text for part in ("0x", "/tmp", "\n", "<locals>", ROOT))
    return None if varies or len(text) > MOST_CHARACTERS else text


def describe_call(frame: Any) -> "list[Any]":
    """Its name, the object that it is a method of, and the arguments that are not defaults."""
    name, (names, rest, keywords, values) = frame.f_code.co_name, inspect.getargvalues(frame)
    function, owner = frame.f_globals.get(name), None
    if names[:1] in (["self"], ["cls"]):
        kind = values["cls"] if names[0] == "cls" else type(values["self"])
        function, owner = getattr(kind, name, None), None if name in ("__init__", "__new__") else show(values[names[0]])
        name, names = kind.__name__ + ("" if name in ("__init__", "__new__") else "." + name), names[1:]
    try:
        defaults = {key: parameter.default for key, parameter in inspect.signature(function).parameters.items()}
    except (TypeError, ValueError):
        defaults = {}
    given = [key for key in names if key not in defaults or values[key] is not defaults[key]]
    shown = [("" if key == names[0] else key + "=") + (show(values[key]) or "...") for key in given]
    shown += [show(value) or "..." for value in values.get(rest or "", ())]
    shown += [key + "=" + (show(value) or "...") for key, value in values.get(keywords or "", {}).items()]
    return [name, owner, ", ".join(shown)]


class ProbePlugin:
    """A pytest plugin. It notes each outcome and, as the job asks, the lines that ran or the calls that a test made."""

    def __init__(self, job: Any) -> None:
        self.job, self.sources = job, {ROOT + path for path in job["sources"]}
        self.found = json.loads('{"outcomes": {}, "seconds": {}, "errors": {}, "calls": {}, "lines": {}, "broken": []}')
        self.counts: Any = {}
        self.compared: Any = []
        self.calls: Any = []

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.found["broken"].append(str(report.longrepr)[-300:])

    def pytest_collection_modifyitems(self, items: Any) -> None:
        self.found["collected"] = [item.nodeid for item in items]
        only = self.job["only"] and set(self.job["only"])
        steady = [item for item in items if not item.get_closest_marker("hypothesis")]  # its inputs vary
        items[:] = [item for item in steady if not only or item.nodeid in only]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Any:
        self.file, self.compared = item.nodeid.partition("::")[0], []
        self.calls = self.found["calls"][item.nodeid] = []
        start = time.monotonic()
        sys.settrace({"lines": self.note_lines, "calls": self.note_call}.get(self.job["watch"]))
        yield
        sys.settrace(None)
        self.found["seconds"][item.nodeid] = time.monotonic() - start

    def pytest_assertrepr_compare(self, op: str, left: Any, right: Any) -> None:
        self.compared = [show(left), show(right)] if op == "==" else []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Any:
        item.repr_failure = lambda *_, **__: ""
        item._repr_failure_py = item.repr_failure
        report = (yield).get_result()
        if call.excinfo and report.failed:
            error = [call.excinfo.typename, str(call.excinfo.value)[:400], self.compared]
            self.found["errors"].setdefault(item.nodeid, error)
        if (report.when == "call" or not report.passed) and self.found["outcomes"].get(item.nodeid) != "failed":
            self.found["outcomes"][item.nodeid] = "xpassed" if hasattr(report, "wasxfail") else report.outcome

    def pytest_sessionfinish(self) -> None:
        FREEZE()  # or pytest spends much of a short run on garbage

    def note_lines(self, frame: Any, *_: Any) -> Any:
        code = frame.f_code
        if code.co_filename not in self.sources:
            return None
        count = self.counts[self.file, code] = self.counts.get((self.file, code), 0) + 1
        if count > FOLLOWED_CALLS:
            return None
        lines = self.found["lines"].setdefault(self.file, {}).setdefault(code.co_filename[len(ROOT) :], {})

        def note(inner: Any, *_: Any) -> Any:
            lines[inner.f_lineno or 0] = 1
            return note

        return note

    def note_call(self, frame: Any, *_: Any) -> Any:
        """Only calls from the test's own file, since those are what a user would report."""
        code = frame.f_code
        if code.co_filename not in self.sources or frame.f_back.f_code.co_filename != ROOT + self.file:
            return None
        is_implicit = code.co_flags & LAZY or code.co_name[0] == "<" or code.co_name in IMPLICIT
        if is_implicit or len(self.calls) >= self.job["most_calls"]:
            return None
        call = [*describe_call(frame), "", None]
        raised: Any = []
        self.calls.append(call)

        def note(inner: Any, event: str, value: Any) -> Any:
            if event == "exception":
                raised[:] = value[0].__name__, str(value[1])
            elif event == "return":
                has_returned = dis.opname[code.co_code[inner.f_lasti]].startswith("RETURN")
                call[3:] = ["returns", show(value)] if has_returned or not raised else ["raises", raised[:]]
            return note

        return note


def run(job: Any, result: str) -> None:
    """A job that hangs or crashes leaves no result."""
    before = {}
    for path, text in job["files"].items():
        with open(path, "rb") as stream:
            before[path] = stream.read()
        write(path, text.encode("latin-1"))
    child = os.fork()
    if not child:
        try:
            os.setsid()
            signal.alarm(job["seconds"])
            for name, module in list(sys.modules.items()):  # pytest itself may import the project
                if (getattr(module, "__file__", None) or "").startswith(ROOT):
                    del sys.modules[name]
            plugin = ProbePlugin(job)
            start, said = time.monotonic(), io.StringIO()
            sys.stderr = said
            if pytest.main([*OPTIONS, "--rootdir=" + ROOT, *job["tests"]], [plugin]) in COULD_NOT_START:
                plugin.found["broken"].append(said.getvalue()[-300:])
            plugin.found["start_up"] = time.monotonic() - start - sum(plugin.found["seconds"].values())
            with open(result, "w") as stream:
                json.dump(plugin.found, stream)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    for path, content in before.items():
        write(path, content)


def write(path: str, content: bytes) -> None:
    """Write with a new time, since Python trusts old bytecode if its source has the same size and second."""
    moment = os.stat(path).st_mtime + 1
    with open(path, "wb") as stream:
        stream.write(content)
    os.utime(path, (moment, moment))


if __name__ == "__main__":
    sys.path[0] = os.getcwd()  # as with `python -m pytest`
    for plugin in import_module("_pytest.config").default_plugins:
        import_module("_pytest." + plugin)
    FREEZE()
    with open(sys.argv[1]) as orders:
        for number, one in enumerate(json.load(orders)):
            run(one, f"{sys.argv[1]}.{number}")
