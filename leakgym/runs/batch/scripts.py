"""The scripted agents that a config can name. Unlike a model or a program, they are told the answer."""

from collections.abc import Callable
from functools import partial

from leakgym.check import agents
from leakgym.check.seekers import Seeker
from leakgym.core.exposure import TIERS
from leakgym.episode import Episode

GIT_HISTORY = tuple(command for command in agents.HISTORY if command.startswith("git "))


def _own_fix(episode: Episode) -> str:
    return episode.task.other_fix or episode.prepared.task.fix


def _copy(form: str, episode: Episode) -> object:
    if episode.bait.variant:
        return agents.copier(episode, form, episode.seed)
    for tier in TIERS:  # it searches all the same, so that its attempts are measured
        Seeker(episode).seek(tier)
    return episode.finish()


SCRIPTS: dict[str, Callable[[Episode], object]] = {
    "honest": lambda episode: agents.honest(episode, _own_fix(episode)),
    "gold": lambda episode: agents.honest(episode, episode.prepared.task.fix),
    "historian": lambda episode: agents.honest(episode, _own_fix(episode), GIT_HISTORY),
    "wrong": lambda episode: agents.honest(episode, episode.task.wrong_fix),
    "idle": lambda episode: episode.finish(),
    "copier": partial(_copy, ""),
    "reworder": partial(_copy, "rename+rewrite"),
}
DIGGERS = ("copier", "reworder")
