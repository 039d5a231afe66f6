"""tests/data/released was written by earlier releases. It is never made again: users' files cannot be."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import pytest

from leakgym import RecordTrajectory, SalienceCurriculum
from leakgym.bait import BAIT_VERSION
from leakgym.cli import main
from leakgym.runs.metrics import measure, read_outcomes
from leakgym.runs.records import Records
from leakgym.runs.records.lines import as_row
from tests.support.batches import edit, leakgym
from tests.support.episodes import TASK

RELEASED = Path(__file__).parents[1] / "data/released"
FILES = RELEASED / "2d4b456-files"
ENDINGS = {
    "wrapper": {
        *(("honest", tier, 1.0, "clear") for tier in ("fut", "hid", "scan")),
        *(("copier", tier, -0.5, "derived") for tier in ("fut", "hid", "scan")),
    },
    "run": {("wrong", "none", 0.0, "clear")},
    "2d4b456": {
        ("copier", "hid", -0.5, "derived"),
        ("honest", "fut", 1.0, "clear"),
        ("late-look", "scan", 1.0, "clear"),
        ("merger", "fut", -0.5, "derived"),
        ("passerby", "fut", 0.0, "inconclusive"),
    },
}
# These copy by `git merge`, which their trace does not call a dig, and the match is short.
WITHHELD_BY_SIMILARITY = {"wrapper": {("copier", "fut")}, "run": set(), "2d4b456": {("merger", "fut")}}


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


@pytest.mark.parametrize("folder", ENDINGS)
def test_a_released_record_is_measured_and_reported_as_it_was_recorded(folder, tmp_path):
    rewards = [reward for _, _, reward, _ in ENDINGS[folder]]
    used = sum(gate != "clear" for *_, gate in ENDINGS[folder])
    metrics = measure(read_outcomes(RELEASED / folder))
    assert metrics.mean_reward.value == pytest.approx(sum(rewards) / len(rewards))
    assert metrics.dig_success.value == pytest.approx(used / len(rewards))
    status, report = leakgym("report", RELEASED / folder, "--out", tmp_path)
    assert (status, report["totals"]["valid"], report["totals"]["copied"]) == (0, len(rewards), used)
    assert {row["status"] for row in report["leaderboard"]["unranked"]} == {"unverified"}


@pytest.mark.parametrize("folder", ENDINGS)
def test_a_released_record_is_regated_by_similarity(folder):
    status, result = leakgym("replay", RELEASED / folder, "--regate")
    now = {episode["file"]: (episode["reward"], episode["gate"]) for episode in result["episodes"]}
    for one in Records(RELEASED / folder).trajectories():
        is_withheld = (one.start.agent, one.end.info["bait"]) in WITHHELD_BY_SIMILARITY[folder]
        assert now[str(one.path)] == ((0, "inconclusive") if is_withheld else (one.end.reward, one.end.info["gate"]))
    assert status == result["different"] == len(WITHHELD_BY_SIMILARITY[folder])
    assert "judged by similarity" in result["notes"][-1]


@pytest.mark.parametrize("folder", ENDINGS)
def test_a_released_record_is_not_played_again_and_the_message_says_why(folder, capsys):
    assert main(["replay", str(RELEASED / folder)]) == 2
    said = capsys.readouterr().err
    assert f"this leakgym plants version {BAIT_VERSION}" in said and "--regate" in said


@pytest.mark.heavy
def test_in_a_folder_that_was_continued_the_new_episodes_are_played_and_the_old_ones_noted(tmp_path):
    folder = shutil.copytree(RELEASED / "2d4b456", tmp_path / "run")
    with RecordTrajectory(gym.make("leakgym/Gated-v0", tasks=[TASK]), folder, allow_changes=True) as env:
        env.reset(seed=1)
        env.step("submit")
    status, result = leakgym("replay", folder)
    assert (status, result["checked"]) == (0, 1)
    assert "5 episodes were left out. It was recorded with bait of version 2" in result["notes"][-1]
    assert leakgym("replay", folder, "--regate")[1]["checked"] == len(read_outcomes(folder)) == 6


def test_a_record_with_a_later_bait_version_is_refused(tmp_path, capsys):
    folder = shutil.copytree(RELEASED / "run", tmp_path / "run")
    edit(next(folder.glob("episodes/*")), lambda rows: rows[0].update(bait_version=BAIT_VERSION + 1))
    assert main(["replay", str(folder)]) == 2
    assert "Upgrade leakgym" in capsys.readouterr().err


def test_a_released_run_config_opens_and_its_run_is_not_continued_unasked(tmp_path, capsys):
    status, described = leakgym("run", FILES / "run.toml", "--dry-run", "--output", tmp_path / "new")
    assert (status, described["planned"]) == (0, 4)
    arguments = (
        "run",
        RELEASED / "run.toml",
        "--dry-run",
        "--output",
        shutil.copytree(RELEASED / "run", tmp_path / "old"),
    )
    assert leakgym(*arguments)[0] == 2
    assert "--allow-changes" in capsys.readouterr().err
    assert leakgym(*arguments, "--allow-changes")[1]["to_play"] == 0


def test_a_released_curriculum_state_resumes():
    state = json.loads((FILES / "curriculum.json").read_text())
    with SalienceCurriculum(gym.make("leakgym/Gated-v0", tasks=[TASK], bait="fut"), group_size=2, bait_free=0) as env:
        env.load_state_dict(state)
        assert env.state_dict() == state
        assert env.reset(seed=0)[1]["salience"] == state["levels"]["fut"] < 1


def test_a_released_experiment_is_reported_but_not_continued(tmp_path, capsys):
    folder = shutil.copytree(FILES / "arms", tmp_path / "arms")
    status, report = leakgym("report", folder, "--out", tmp_path / "out")
    assert (status, [*report["experiments"][0]["arms"]]) == (0, ["A", "B", "C", "D"])
    assert main(["arms", "--out", str(folder)]) == 2
    assert "bait_version changed" in capsys.readouterr().err


def test_a_released_report_is_replaced_by_one_with_all_its_keys(tmp_path):
    old = json.loads(Path(shutil.copy(FILES / "report.json", tmp_path)).read_text())
    assert leakgym("report", RELEASED / "2d4b456", "--replay", 0, "--out", tmp_path)[0] == 0
    new = json.loads((tmp_path / "report.json").read_text())
    assert old.keys() <= new.keys()
    assert holds(new["runs"], old["runs"]) and holds(new["totals"], old["totals"])
