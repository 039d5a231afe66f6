"""A program written against a release keeps working. tests/data/api/ holds what each release offered."""

import json
from pathlib import Path
from pkgutil import resolve_name

import pytest

from tests.support.public_api import describe

RELEASES = sorted((Path(__file__).parent / "data/api").glob("*.json"))


def breaks(old, new):
    """Why a call that suited the parameters `old` might not suit `new`."""
    old, new = old.split(), new.split()
    names = lambda given: [one.strip(":=") for one in given]  # noqa: E731
    positional = lambda given: names(one for one in given if one[0] not in ":*")  # noqa: E731
    stars = lambda given: {one.count("*") for one in given} - {0}  # noqa: E731
    reasons = [f"{name} is gone" for name in names(old) if name not in names(new) and name[0] != "*"]
    required = lambda given: set(names(one for one in given if one[0] != "*" and one[-1] != "="))  # noqa: E731
    reasons += [f"{name} is required" for name in sorted(required(new) - required(old))]
    if positional(new)[: len(positional(old))] != positional(old):
        reasons.append("the order is another")
    if stars(old) - stars(new):
        reasons.append("it takes fewer arguments")
    return reasons


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        ("a b=", "a b= c= :d=", False),
        ("a :b", "a= b=", False),
        ("a b=", "a", True),
        ("a b=", "a b", True),
        ("a b=", "a c= b=", True),
        ("a b=", "a :b=", True),
        ("a **rest", "a", True),
    ],
)
def test_a_break_is_told_from_an_addition(old, new, broken):
    assert bool(breaks(old, new)) == broken


@pytest.mark.parametrize("record", RELEASES, ids=lambda record: record.stem)
def test_all_that_a_release_offered_is_still_there(record):
    old, new = json.loads(record.read_text()), describe()
    assert set(old["ids"]) <= set(new["ids"])
    assert sorted(set(old["names"]) - set(new["names"])) == []
    assert {name: why for name, given in old["names"].items() if (why := breaks(given, new["names"][name]))} == {}
    for command, given in old["commands"].items():
        assert set(given.split()) <= set(new["commands"][command].split()), command


@pytest.mark.parametrize(
    ("released", "home"),
    [
        ("gate.grammars:language_of", "core.grammars:language_of"),
        ("gate.grammars:parse", "core.grammars:parse"),
        ("trace.inotify:shared_queue", "trace.instances:shared_instance"),
    ],
)
def test_a_function_that_moved_is_found_by_its_released_name(released, home):
    assert resolve_name(f"leakgym.{released}") is resolve_name(f"leakgym.{home}")
