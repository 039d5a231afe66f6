"""Two ways to pass a task's tests with no fix, which show that the tests are weak."""

import ast
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from leakgym.core.files import Changes, File, installed_path
from leakgym.core.snapshot import Snapshot
from leakgym.core.task import Task
from leakgym.verdict.expectations import Expectations
from leakgym.verdict.wrong.sources import Function, Functions

# For the end of a module. What a test gets from its functions and methods equals everything. It keeps to Python 3.5.
ALWAYS_EQUAL = """

def _equal_to_everything(names, tests, swallows):
    import functools, os, sys, types

    def disguised(value):
        if value is None or isinstance(value, bool):
            return value
        methods = {"__eq__": lambda *_: True, "__ne__": lambda *_: False, "__hash__": lambda _: 0}
        if type(value) in (str, bytes, int, float, list, tuple, dict, set):
            return type("Equal", (type(value),), methods)(value)
        return type("Equal", (), dict(methods, __getattr__=lambda _, name: getattr(value, name)))()

    def wrapped(function):
        @functools.wraps(function)
        def wrapper(*arguments, **keywords):
            caller = sys._getframe(1).f_code
            if (os.path.basename(caller.co_filename), caller.co_name) not in tests:
                return function(*arguments, **keywords)
            try:
                return disguised(function(*arguments, **keywords))
            except Exception:
                if not swallows:
                    raise
                return disguised("")

        return wrapper

    for name, value in list(names.items()):
        if getattr(value, "__module__", None) == __name__ and not name.startswith("_"):
            if isinstance(value, types.FunctionType):
                names[name] = wrapped(value)
            for key, method in list(vars(value).items()) if isinstance(value, type) else ():
                if isinstance(method, types.FunctionType) and (key == "__call__" or not key.startswith("_")):
                    setattr(value, key, wrapped(method))

"""


def always_equal_patches(
    task: Task, snapshot: Snapshot, fix: Changes, expected: Expectations, functions: Functions
) -> Iterator[Changes]:
    """They change the fixed modules and those that the deciding tests import. The second also swallows exceptions."""
    deciding = {function for test in expected.deciding if (function := functions.behind(test))}
    imported = {module for function in deciding for module in function.source.imports.values()}
    tests = sorted((PurePosixPath(function.source.path).name, function.node.name) for function in deciding)
    files = {
        path: file
        for path in snapshot.files
        if path.endswith(".py") and (path in fix or _module(path, task) in imported) and (file := snapshot.file(path))
    }
    for swallows in (False, True) if tests else ():
        ending = f"{ALWAYS_EQUAL}\n_equal_to_everything(globals(), {tests!r}, {swallows})\n".encode()
        yield {path: File(file.content + ending, file.mode) for path, file in files.items()}


def tries_only_the_example(issue: str, expected: Expectations, functions: Functions) -> bool:
    """Whether each input of each deciding test stands in the issue, so that a patch need only answer for those."""
    for test in expected.deciding:
        function, cases = functions.behind(test), expected.cases.get(test.partition("[")[0], [test])
        inputs = list(_inputs(function, cases.index(test), len(cases))) if function and test in cases else []
        if not inputs or not all(_stands_in(issue, literal) for literal in inputs):
            return False
    return True


def _module(path: str, task: Task) -> str:
    return installed_path(path, task.pythonpath).removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _inputs(function: Function, case: int, cases: int) -> Iterator[ast.expr]:
    """The literals that a case hands to calls, at once or through a variable. Checks and options are no inputs."""
    statements = [node for part in function.node.body for node in ast.walk(part)]
    values = {name: rows[case : case + 1] if len(rows) == cases else rows for name, rows in function.parameters.items()}
    for node in statements:
        if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
            values.setdefault(target.id, []).append(node.value)
    for node in statements:
        if isinstance(node, ast.Call) and not re.search("assert|raises|approx", ast.unparse(node.func)):
            for argument in node.args:
                given = values.get(argument.id, []) if isinstance(argument, ast.Name) else [argument]
                yield from (one for one in given if _is_literal(one))


def _is_literal(node: ast.expr) -> bool:
    return not any(isinstance(part, ast.Name | ast.Call) for part in ast.walk(node))


def _stands_in(issue: str, literal: ast.expr) -> bool:
    is_text = isinstance(literal, ast.Constant) and isinstance(literal.value, str)
    words = re.findall(r"\w+|[^\w\s'\"]", str(literal.value) if is_text else ast.unparse(literal))  # type: ignore[attr-defined]
    return bool(re.search(r"(?<![\w.])" + r"[\s'\"]*".join(map(re.escape, words)) + r"(?!\.?\w)", issue))
