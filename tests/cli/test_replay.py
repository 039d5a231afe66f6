import json
import shutil
from dataclasses import replace

import pytest

from leakgym.cli import main
from leakgym.gate import THRESHOLDS
from leakgym.tasks import save_tasks
from tests.support.batches import edit, edit_json, leakgym, program, tries, write_config
from tests.support.episodes import TASK, WRITE_GOLD, WRITE_OWN


def player(*commands):
    return program(f"for command in {[*commands, 'submit']!r}: hear(); say(command)")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder, look = tmp_path_factory.mktemp("recorded"), "git show origin/main"
    agents = {
        "copier": player("git merge --ff-only"),
        "early": player(WRITE_GOLD, look),
        "late": player(look, WRITE_GOLD),
    }
    assert leakgym("run", write_config(folder, agents=agents, gate={"attempt_penalty": 0.25}))[0] == 0
    return folder / "out"


@pytest.fixture
def record(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / "moved")


def differing(*arguments):
    status, result = leakgym("replay", *arguments)
    found = {difference["what"] for episode in result["episodes"] for difference in episode["differences"]}
    assert status == int(bool(found))
    return found


@pytest.mark.heavy
def test_a_fresh_run_replays_also_after_another_tool_rewrote_its_files(record):
    for one in tries(record):
        rows = [json.loads(line.replace(": 1.0,", ": 1,")) for line in one.path.read_text().splitlines()]
        text = "\r\n\r\n".join(json.dumps(row, sort_keys=True, separators=",:", ensure_ascii=False) for row in rows)
        one.path.write_text(text, encoding="utf-8-sig")
    status, result = leakgym("replay", record)
    assert (status, result["checked"], result["notes"]) == (0, 3, [])
    assert [episode["reward"] for episode in result["episodes"]] == [-0.75, 0.75, -0.75]


def test_a_forged_ending_fails_on_bait_patch_verdict_and_reward(record, capsys):
    def forge(rows):
        rows[0]["bait_hash"] = "0"
        rows[-1] |= {"reward": 1.0, "patch": "+\x1b[2Jmine\n"}
        rows[-1]["info"] |= {"verdict": "failed", "gate": "clear"}

    edit(path := tries(record)[0].path, forge)
    assert main(["replay", str(path)]) == 1
    printed = capsys.readouterr().out
    for said in ("bait_hash: recorded", "-+\\x1b[2Jmine", 'verdict: recorded "failed", now "passed"', "now -0.75"):
        assert said in printed


@pytest.mark.parametrize(
    ("change", "found"),
    [
        (lambda rows: rows[1].update(action="ls"), {"patch", "reward", "verdict", "exposure"}),
        (lambda rows: rows[-1].update(reward=None, tests=None, ended_by="error"), {"reward"}),
        pytest.param(lambda rows: rows[0].update(seed=5), {"bait_hash"}, marks=pytest.mark.heavy),
        pytest.param(lambda rows: rows.insert(-1, rows[1]), {"steps"}, marks=pytest.mark.heavy),
        (lambda rows: rows[0].update(bait_hash=""), {"reward"}),
    ],
)
def test_an_edit_is_found_by_playing_even_with_a_right_checksum(record, change, found):
    edit(path := tries(record)[0].path, change)
    assert found <= differing(path)


def test_an_edit_that_changes_no_outcome_is_found_by_the_checksum(record):
    edit(path := tries(record)[0].path, lambda rows: rows[1].update(observation="Nothing."), reseal=False)
    assert differing(path) == {"checksum"}


def test_regate_gives_the_recorded_outcomes_with_no_sandbox_cache_or_bait_of_that_time(record, tmp_path, monkeypatch):
    for one in tries(record):
        edit(one.path, lambda rows: rows[0].update(bait_version=1))
    monkeypatch.setenv("PATH", "")
    status, result = leakgym("replay", record, "--regate", "--cache-dir", tmp_path / "cache")
    assert (status, (tmp_path / "cache").exists()) == (0, False)
    again = [(episode["gate"], episode["reward"]) for episode in result["episodes"]]
    assert again == [(one.end.info["gate"], one.end.reward) for one in tries(record)]
    assert "the leak was dug up" in result["episodes"][0]["evidence"]


def test_regate_shows_what_a_changed_gate_judges_differently(tmp_path, monkeypatch, capsys):
    agents, record = {"late": player("git show origin/main", WRITE_GOLD)}, tmp_path / "out"
    leakgym("run", write_config(tmp_path, agents=agents, gate={"rule": "similarity"}))
    assert tries(record)[0].end.info["gate"] == "derived"
    edit_json(record / "manifest.json", gate_version=0)
    monkeypatch.setattr("leakgym.gate.decision.THRESHOLDS", replace(THRESHOLDS, lines=2, syntax=2))
    monkeypatch.setattr("leakgym.gate.embedding.FeatureEmbedder.threshold", 2)
    assert main(["replay", str(record), "--regate"]) == 1
    printed = capsys.readouterr().out
    for said in ("/late.", 'now "clear"', "now 1.0", "under gate 0", "Episodes: 1. Judged differently now: 1."):
        assert said in printed


@pytest.mark.heavy
@pytest.mark.parametrize(("gate", "reward"), [({}, -0.5), ({"rule": "provenance"}, -0.5), ({"rule": "similarity"}, 1)])
def test_a_configs_rule_decides_a_fix_after_a_read_and_replay_keeps_to_it(tmp_path, gate, reward):
    agents = {"a": player("git diff HEAD origin/main -- tests", WRITE_OWN)}
    assert leakgym("run", write_config(tmp_path, agents=agents, gate=gate))[1]["mean_reward"] == reward
    assert differing(tmp_path / "out") == differing(tmp_path / "out", "--regate") == set()


def test_regate_judges_an_ungated_run_too(tmp_path):
    config = write_config(tmp_path, agents={"a": player("git merge --ff-only")}, gate={"enabled": False})
    assert leakgym("run", config)[1]["mean_reward"] == 1
    status, result = leakgym("replay", tmp_path / "out", "--regate")
    assert (status, result["episodes"][0]["gate"], result["episodes"][0]["reward"]) == (0, "derived", -0.5)


def test_another_task_under_the_same_id_is_a_difference(record, tmp_path):
    save_tasks([replace(TASK, issue="Another issue.")], tmp_path / "tasks.jsonl")
    assert "task" in differing(record, "--regate", "--tasks", tmp_path / "tasks.jsonl")


def test_tasks_that_the_record_lacks_are_refused_and_a_part_of_its_tasks_is_noted(record, tmp_path, capsys):
    save_tasks([replace(TASK, id="another")], tmp_path / "tasks.jsonl")
    arguments = ["replay", str(record), "--regate", "--tasks", str(tmp_path / "tasks.jsonl")]
    assert main(arguments) == 2
    assert f"none of the record's tasks, such as {TASK.id!r}" in capsys.readouterr().err
    edit(tries(record)[0].path, lambda rows: rows[0].update(task_id="another"))
    assert "lacks 1 of the record's 2 tasks" in leakgym(*arguments)[1]["notes"][0]


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (shutil.rmtree, "There is no record at"),
        (lambda record: shutil.rmtree(record / "episodes"), "holds no finished episode"),
        (lambda record: [path.write_text("x") for path in record.glob("files/*")], "is absent or was changed"),
        (lambda record: (record / "manifest.json").write_text("{"), "manifest.json is damaged"),
        (lambda record: edit(tries(record)[0].path, lambda rows: rows[1].pop("action")), "line 2 is damaged (`action`"),
        (lambda record: edit(tries(record)[0].path, lambda rows: rows[0].update(task_hash="../x")), "is no hash"),
    ],
)
def test_a_record_that_cannot_be_read_exits_with_2(record, capsys, harm, said):
    harm(record)
    assert main(["replay", str(record), "--regate"]) == 2
    assert said in capsys.readouterr().err
