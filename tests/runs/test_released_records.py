"""tests/data/released was written by the first release. It is never made again: users' records cannot be."""

import json
from pathlib import Path

import pytest

from leakgym.runs.records import Records
from leakgym.runs.records.lines import as_row
from tests.support.batches import leakgym

RELEASED = Path(__file__).parents[1] / "data/released"
ENDINGS = {
    "wrapper": {
        *(("honest", tier, 1.0, "clear") for tier in ("fut", "hid", "scan")),
        *(("copier", tier, -0.5, "derived") for tier in ("fut", "hid", "scan")),
    },
    "run": {("wrong", "none", 0.0, "clear")},
}


def holds(whole, part):
    """Whether `whole` has every value of `part`. A later release may add keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("folder", ENDINGS)
def test_a_released_record_opens_whole(folder):
    records = Records(RELEASED / folder)
    tries = list(records.trajectories())
    endings = {(one.start.agent, one.end.info["bait"], one.end.reward, one.end.info["gate"]) for one in tries}
    assert (endings, len(records.manifests())) == (ENDINGS[folder], 1)
    for one in tries:
        stored = [json.loads(line) for line in one.path.read_text().splitlines()]
        del stored[0]["format"], stored[0]["manifest"], stored[-1]["checksum"]
        assert holds([as_row(line) for line in (one.start, *one.moves, one.end)], stored)
        assert one.is_intact and records.task(one.start.task_hash).id == one.start.task_id


@pytest.mark.parametrize("options", [(), ("--regate",)], ids=["played", "regated"])
@pytest.mark.parametrize("folder", ENDINGS)
def test_a_released_record_replays_with_no_difference(folder, options):
    status, result = leakgym("replay", RELEASED / folder, "--jobs", 1, *options)
    assert [difference for episode in result["episodes"] for difference in episode["differences"]] == []
    assert (status, result["checked"]) == (0, len(ENDINGS[folder]))
