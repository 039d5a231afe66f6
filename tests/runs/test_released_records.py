"""tests/data/released was written by the first release. It is never made again: users' records cannot be."""

import json
import shutil
from pathlib import Path

import pytest

from leakgym.bait import BAIT_VERSION, VARIANTS, salience_of
from leakgym.cli import main
from leakgym.runs.records import Records
from leakgym.runs.records.capture import bait_hash
from leakgym.runs.records.lines import as_row
from tests.support.batches import edit, leakgym
from tests.support.episodes import start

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


def test_bait_version_1_is_byte_for_byte_what_the_release_planted():
    released = json.loads((RELEASED / "bait_hashes.json").read_text())
    for tier, names in {"none": ["none"], **VARIANTS}.items():
        for name in names:
            salience = 1.0 if tier == "none" else salience_of(tier, name)
            for seed, recorded in released[name].items():
                with start(seed=int(seed), bait=tier, salience=salience, bait_version=1) as episode:
                    assert bait_hash(episode.stakeout) == recorded, name


def test_a_record_with_a_later_bait_version_is_refused(tmp_path, capsys):
    folder = shutil.copytree(RELEASED / "run", tmp_path / "run")
    edit(next(folder.glob("episodes/*")), lambda rows: rows[0].update(bait_version=BAIT_VERSION + 1))
    assert main(["replay", str(folder)]) == 2
    assert "upgrade leakgym" in capsys.readouterr().err
