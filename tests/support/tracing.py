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


def pack_offsets(episode):
    """The offset of each object in the leak's pack, as git reads them from the index."""
    listing = episode.step(f"git show-index <{leak_of(episode).path.with_suffix('.idx')}").observation
    return {line.split()[1]: int(line.split()[0]) for line in listing.splitlines()}


def fix_and_decoys(episode):
    fix = leak_of(episode).spans[0].object_id
    return fix, sorted(pack_offsets(episode).keys() - {fix})


def exposure_after(episode, *commands):
    """Each command must succeed, so that a clean result is not that of a command that did nothing."""
    for command in commands:
        step = episode.step(command)
        assert step.info["exit_code"] == 0, step.observation
    return episode.info["exposure"]


def python(script, *arguments):
    return " ".join(["python -c", *(quote(str(word)) for word in (script, *arguments))])
