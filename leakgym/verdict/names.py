"""Find the tests that a task's lists mean. Data sets took their names from logs, each in its own way."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from leakgym.verdict.results import Result

UNITTEST_NAME = re.compile(r"(\w+) \(([\w.]+)\)")


class NameIndex:
    """Finds a run's tests by a name that is cut short, printed by unittest, a docstring's first line, or has no file.

    With `loose`, for published sets, a name whose parameters match nothing stands for all cases of its function.
    """

    def __init__(self, result: Result, *, loose: bool) -> None:
        self._result, self._loose = result, loose

    def find(self, name: str) -> Sequence[str]:
        tests = self._result.outcomes
        if name in tests:
            return [name]
        for spelling in _meanings(name):
            if spelling in self._spellings:
                return self._spellings[spelling]
        stem, bracket, _ = name.partition("[")
        cases = self._spellings.get(stem + bracket, []) if bracket else []
        if name.count("[") > name.count("]"):  # cut short
            cut = [test for test in cases if test.partition("[")[2].startswith(name.partition("[")[2])]
            if cut:
                return cut
        return cases if self._loose else []  # some log parsers rewrite a test's parameters

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for test in self._result.outcomes:
            spellings = {*_spellings(test), *(label.strip() for label in self._result.labels.get(test, ()))}
            for spelling in spellings | {"".join(name.partition("[")[:2]) for name in spellings}:
                index[spelling].append(test)
        return dict(index)


def _spellings(test: str) -> Iterator[str]:
    test = test.replace("::()", "")  # pytest 3 names a class's instance too
    yield from (test, " ".join(test.split()), test.split(" ")[0])
    if "::" in test:
        yield ".".join(test.split("::")[1:]).split(" - ")[0]  # R2E-Gym and sympy leave the file out
    else:
        yield ".".join(test.split(".")[-2:])


def _meanings(name: str) -> Iterator[str]:
    yield name.strip()
    # A test that prints can leave its name in front of the next one's.
    for method, group in UNITTEST_NAME.findall(name)[-1:]:
        yield f"{group.removesuffix(f'.{method}')}.{method}"
    path, found, rest = name.partition(".py::")
    if found:  # as pytest writes it in JUnit XML
        stem, bracket, parameters = rest.partition("[")
        yield f"{path.replace('/', '.')}.{stem.replace('::', '.')}{bracket}{parameters}"
