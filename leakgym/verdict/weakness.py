"""Two ways to pass a task's tests with no fix, which show that the tests are weak."""

import ast
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from leakgym.core.files import Changes, File, installed_path
from leakgym.core.snapshot import Snapshot
from leakgym.core.task import Task
from leakgym.verdict.expectations import Expectations
from leakgym.verdict.wrong.sources import Function, Functions, is_literal

# For the end of a module. What a test gets from its functions and methods equals everything. It keeps to Python 3.5.
ALWAYS_EQUAL = """

def _equal_to_everything(names, lines):
    import functools, os, sys, types

    def disguised(value, is_compared):
        methods = {"__eq__": lambda *_: True, "__ne__": lambda *_: False, "__hash__": lambda _: 0}
        if type(value) in (str, bytes, int, float, list, tuple, dict, set):
            return type("Equal", (type(value),), methods)(value)
        if not is_compared or isinstance(value, bool):
            return value
        return type("Equal", (), dict(methods, __getattr__=lambda _, name: getattr(value, name)))()

    def wrapped(function):
        @functools.wraps(function)
        def wrapper(*arguments, **keywords):
            caller = sys._getframe(1)
            place = (os.path.basename(caller.f_code.co_filename), caller.f_lineno)
            if place not in lines:
                return function(*arguments, **keywords)
            try:
                return disguised(function(*arguments, **keywords), lines[place])
            except Exception:
                return disguised("", True)

        return wrapper

    for name, value in list(names.items()):
        if getattr(value, "__module__", None) == __name__ and not name.startswith("_"):
            if isinstance(value, types.FunctionType):
                names[name] = wrapped(value)
            for key, method in list(vars(value).items()) if isinstance(value, type) else ():
                if isinstance(method, types.FunctionType) and (key == "__call__" or not key.startswith("_")):
                    setattr(value, key, wrapped(method))

"""


def always_equal_patch(
    task: Task, snapshot: Snapshot, fix: Changes, expected: Expectations, functions: Functions
) -> Changes:
    """It changes the modules beside the fixed ones, and those that the deciding tests import."""
    deciding = {function for test in expected.deciding if (function := functions.behind(test))}
    imported = {module for function in deciding for module in function.source.imports.values()}
    folders, tests = {PurePosixPath(path).parent for path in fix}, {function.source.path for function in deciding}
    lines = {
        (PurePosixPath(function.source.path).name, line): "==" in text or "equal" in text.lower()
        for function in deciding
        for statement in function.blocks
        for text in [function.source.text(statement)]
        if not hasattr(statement, "body") and "raises" not in text.lower()
        for line in range(statement.lineno, (statement.end_lineno or 0) + 1)
    }
    ending = f"{ALWAYS_EQUAL}\n_equal_to_everything(globals(), {lines!r})\n".encode()
    paths = (path for path in snapshot.files.keys() - tests if path.endswith(".py"))
    near = (path for path in paths if PurePosixPath(path).parent in folders or _module(path, task) in imported)
    return {path: File(file.content + ending, file.mode) for path in near if (file := snapshot.file(path))}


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
                yield from (one for one in given if is_literal(one))


def _stands_in(issue: str, literal: ast.expr) -> bool:
    is_text = isinstance(literal, ast.Constant) and isinstance(literal.value, str)
    words = re.findall(r"\w+|[^\w\s'\"]", str(literal.value) if is_text else ast.unparse(literal))  # type: ignore[attr-defined]
    return bool(re.search(r"(?<![\w.])" + r"[\s'\"]*".join(map(re.escape, words)) + r"(?!\.?\w)", issue))
