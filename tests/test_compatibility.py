"""A program written from a release's manual keeps working. tests/data/api/ holds what that manual showed."""

import json
from pathlib import Path

import gymnasium as gym
import pytest

import leakgym
from tests.support.episodes import TASK
from tests.support.public_api import flags, parameters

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


@pytest.fixture(params=RELEASES, ids=lambda record: record.stem)
def shown(request):
    return json.loads(request.param.read_text())


def test_every_name_takes_what_it_took(shown):
    """A name with null for its parameters is one that the manual never calls."""
    now = {name: parameters(name) for name in shown["names"]}
    broken = {name: breaks(given, now[name]) for name, given in shown["names"].items() if given is not None}
    assert {name: why for name, why in broken.items() if why} == {}


def test_every_command_has_its_flags(shown):
    for command, given in shown["commands"].items():
        assert set(given.split()) <= flags(command), command


def test_every_id_and_the_episode_take_every_argument(shown):
    for name in shown["ids"]:
        gym.make(name, **shown["arguments"] | {"bait": None}, render_mode="ansi").close()
    with leakgym.Episode(TASK.id, 0, **shown["arguments"], gated=False) as episode:
        assert set(shown["info"].split()) <= episode.info.keys()
