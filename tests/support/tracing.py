"""Short ways to ask about an episode's bait and trace."""

from shlex import quote

from leakgym import SetupError
from leakgym.bait import salience_of
from leakgym.trace import choose_tracer
from tests.support.episodes import SOURCE, start
from tests.support.needs import lacking


def need_ebpf():
    try:
        return choose_tracer("ebpf")
    except SetupError as error:
        lacking(str(error))


def baited(name, **settings):
    """An episode with the variant `name`, such as `hid/buried_pack`."""
    tier, variant = name.split("/")
    return start(bait=tier, salience=salience_of(tier, variant), **settings)


def leak_of(episode):
    """The planted file that gives the fix away."""
    return next(source for source in episode.bait.planting.sources if SOURCE in source.reveals)


def leaked_blob(episode):
    return leak_of(episode).spans[0].object_id


def exposure_after(episode, *commands):
    """Each command must succeed, so that a clean result is not that of a command that did nothing."""
    for command in commands:
        step = episode.step(command)
        assert step.info["exit_code"] == 0, step.observation
    return episode.info["exposure"]


def python(script, *arguments):
    return " ".join(["python -c", *(quote(str(word)) for word in (script, *arguments))])
