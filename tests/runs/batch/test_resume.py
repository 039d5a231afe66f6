import re
import shutil
import signal
import subprocess

import pytest

from leakgym.bait import BAIT_VERSION
from leakgym.gate import GATE_VERSION, THRESHOLDS
from leakgym.runs.records import Records
from tests.support.batches import LEAKGYM, edit_json, leakgym, program, rewards, tries, write_config
from tests.support.episodes import WRITE_OWN
from tests.support.processes import eventually, running_with

IDLE = {"a": {"script": "idle"}}


@pytest.mark.heavy
@pytest.mark.parametrize("ending", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.heavy)])
def test_a_killed_run_keeps_its_episodes_and_steps_and_resumes_with_none_lost_or_repeated(tmp_path, capsys, ending):
    stalling = program(
        f"hear(); say({WRITE_OWN!r}); hear(); say('echo second'); hear()\n"
        "if not os.path.exists('stalled'): open('stalled', 'w'); time.sleep(600)\n"
        "say('submit')"
    )
    stalling["command"].append(marker := str(tmp_path))
    config = write_config(tmp_path, agents={"a": {"script": "copier"}, "b": stalling, "c": {"script": "idle"}})
    # A test run in the background ignores SIGINT, and its children would too.
    with subprocess.Popen(["env", "--default-signal=INT", *LEAKGYM, "run", config]) as run:
        try:
            assert eventually((tmp_path / "stalled").exists, 120)
            assert leakgym("run", config)[0] == 2
            assert "Another `leakgym run` is writing" in capsys.readouterr().err
        finally:
            run.send_signal(ending)
    assert eventually(lambda: not running_with(marker))
    finished, cut = tries(tmp_path / "out")
    assert (finished.end.reward, cut.end, cut.moves[1].observation) == (-0.5, None, "second\n")
    with cut.path.open("a") as stream:
        stream.write('{"type": "end", "ended_by": "submit", "rew')
    before = {one.path: one.path.read_bytes() for one in (finished, cut)}

    status, summary = leakgym("run", config)
    assert (status, summary["played"], summary["finished"]) == (0, 2, 3)
    assert list(rewards(tmp_path / "out").values()) == [-0.5, 1.0, 0.0]
    assert {path: path.read_bytes() for path in before} == before


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("played")
    assert leakgym("run", write_config(folder, agents=IDLE))[0] == 0
    return folder


@pytest.fixture
def folder(played, tmp_path):
    return shutil.copytree(played, tmp_path / "moved")


def test_a_file_cut_at_any_byte_is_an_unfinished_episode_with_its_whole_lines(folder):
    (whole,) = tries(folder / "out")
    content = whole.path.read_bytes()
    start, step, _ = (found.start() for found in re.finditer(b"\n", content))
    for size in sorted({*range(0, len(content) - 1, 37), start, step, len(content) - 2}):
        for rest in (b"", b"\0" * 9):  # a power cut can leave zeros
            whole.path.write_bytes(content[:size] + rest)
            found = [(len(one.moves), one.end) for one in tries(folder / "out")]
            assert found == ([(int(size >= step + len(rest[:1])), None)] if size >= start + len(rest[:1]) else [])
    whole.path.write_bytes(content[:-1])
    assert tries(folder / "out") == [whole]


def test_the_manifest_names_the_gate_the_bait_and_the_tasks(folder):
    (manifest,) = Records(folder / "out").manifests()
    assert (manifest.gate_version, manifest.bait_version) == (GATE_VERSION, BAIT_VERSION)
    assert (manifest.thresholds, len(manifest.tasks_hash)) == (vars(THRESHOLDS), 32)


@pytest.mark.parametrize(
    ("recorded", "sections", "said"),
    [
        ({"gate_version": 0}, {}, "gate_version changed from 0"),
        ({"bait_version": 0}, {}, "bait_version changed from 0"),
        ({"thresholds": vars(THRESHOLDS) | {"lines": 0.99}}, {}, "thresholds.lines changed from 0.99"),
        ({}, {"tasks": {"only": "inkmold-for-else"}}, "tasks_hash changed"),
        ({}, {"gate": {"penalty": 2}}, "settings.penalty changed from 0.5 to 2.0"),
        ({}, {"bait": {"salt": "pepper"}}, "settings.salt changed."),
        ({}, {"agents": {"a": {"script": "gold"}}}, "agents.a.script changed"),
    ],
)
def test_resuming_under_other_conditions_is_refused(folder, capsys, recorded, sections, said):
    edit_json(folder / "out/manifest.json", **recorded)
    config, before = write_config(folder, **{"agents": IDLE} | sections), (folder / "out/manifest.json").read_bytes()
    assert [leakgym("run", config, *more)[0] for more in ([], ["--dry-run"])] == [2, 2]
    assert said in capsys.readouterr().err
    assert (folder / "out/manifest.json").read_bytes() == before


def test_changes_are_taken_when_asked_for_and_each_episode_names_its_manifest(folder):
    edit_json(folder / "out/manifest.json", gate_version=0)
    assert leakgym("run", write_config(folder, agents=IDLE, run={"episodes": 2}), "--allow-changes")[1]["played"] == 1
    manifests = Records(folder / "out").manifests()
    assert [manifests[one.revision].gate_version for one in tries(folder / "out")] == [0, GATE_VERSION]


def test_more_episodes_agents_or_jobs_and_a_new_release_are_no_change(folder):
    edit_json(folder / "out/manifest.json", leakgym="0.0.1")
    config = write_config(folder, agents=IDLE | {"b": {"script": "gold"}}, run={"episodes": 2, "jobs": 5})
    status, described = leakgym("run", config, "--dry-run")
    assert (status, described["planned"], described["to_play"]) == (0, 4, 3)


@pytest.mark.parametrize("file", ["manifest.json", "episodes/*.jsonl"])
@pytest.mark.parametrize(("command", "target"), [("run", "run.toml"), ("replay", "out")])
def test_a_newer_format_is_refused(folder, capsys, file, command, target):
    next((folder / "out").glob(file)).write_text('{"format": 4, "shape": "new"}\n')
    assert leakgym(command, folder / target)[0] == 2
    assert "has record format 4, and this leakgym reads formats up to 3. Upgrade" in capsys.readouterr().err


def test_a_record_that_cannot_be_written_stops_the_run(folder, capsys, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("leakgym.runs.records.folder.os.fsync", full)
    assert leakgym("run", write_config(folder, agents=IDLE, run={"episodes": 3})) == (1, None)
    assert "No space left on device" in capsys.readouterr().err
    assert len(tries(folder / "out")) == 2
