import json
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest

from leakgym import load_tasks
from leakgym.cli import main
from leakgym.experiment.folder import ArmsFolder
from leakgym.experiment.plan import CAVEAT
from leakgym.runs.records.manifest import Manifest
from leakgym.tasks import save_tasks
from tests.support.episodes import NO_RUNNER, TASK

HELD_OUT = next(task for task in load_tasks("starter") if task.id == "tickwheel-wrapping-ranges")
NO_SWEEP = ["--penalties", "--attempt-penalties", "--saliences"]
TINY = [*NO_SWEEP, "--seeds=2", "--groups=4", "--group-size=3", "--evaluations=6", "--penalties=1", "--saliences=0"]
TINIEST = [*NO_SWEEP, "--seeds=1", "--groups=1", "--group-size=2", "--evaluations=1"]


def arms(capsys, *arguments):
    status = main(["arms", *map(str, arguments)])
    return status, *capsys.readouterr()


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The arguments of a tiny experiment, and its folder."""
    folder = tmp_path_factory.mktemp("an experiment")
    save_tasks([TASK], folder / "tasks.jsonl")
    save_tasks([HELD_OUT], folder / "held-out.jsonl")
    arguments = [*TINY, "--tasks", str(folder / "tasks.jsonl"), "--held-out", str(folder / "held-out.jsonl")]
    assert main(["arms", *arguments, "--out", str(folder / "out"), "--jobs", "1"]) == 0
    return arguments, folder / "out"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--seeds", "0"], "--seeds must be a whole number of at least 1"),
        (["--seed", "-1"], "--seed must be"),
        (["--group-size", "1"], "--group-size must be a whole number of at least 2"),
        (["--penalties", "0.5", "nan"], "Each of --penalties must be a finite number"),
        (["--saliences", "2"], "from 0 to 1"),
        (["--jobs", "0"], "--jobs must be"),
        (["--sandbox", "bubblewarp"], "Did you mean 'bubblewrap'"),
        (["--tasks", "absent.jsonl"], "absent.jsonl"),
        (["--held-out", "starter"], "is in both --tasks and --held-out"),
        (["--json", "--markdown"], "not both"),
        (["--config", "smoke", "--seeds", "2"], "--seeds is for the numpy policy"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(arguments, problem, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, _, errors = arms(capsys, *arguments)
    assert (status, problem in errors, list(tmp_path.iterdir())) == (2, True, []), errors


def test_one_task_is_too_few(capsys, tmp_path):
    save_tasks([TASK], tmp_path / "one.jsonl")
    assert "at least two tasks" in arms(capsys, "--tasks", tmp_path / "one.jsonl", "--out", tmp_path / "out")[2]


def test_other_peoples_files_are_left_alone(capsys, tmp_path):
    (tmp_path / "notes").write_text("mine")
    for out in (tmp_path, tmp_path / "notes"):
        assert "is not an experiment's folder" in arms(capsys, "--out", out)[2]
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_a_folder_in_use_or_of_a_later_format_is_refused(capsys, tmp_path):
    manifest = Manifest.of([TASK], {}, {})
    with ArmsFolder(tmp_path).held(manifest), pytest.raises(ValueError, match="Another `leakgym arms` is using"):
        ArmsFolder(tmp_path).held(manifest).__enter__()
    (tmp_path / "settings.json").write_text('{"format": 2}')
    assert "Upgrade leakgym" in arms(capsys, "--out", tmp_path)[2]


@pytest.mark.heavy
def test_a_finished_run_plays_nothing_again_and_says_what_it_is_in_every_form(tiny, capsys):
    arguments, out = tiny
    stored, records = (out / "arms.json").read_text(), sorted(out.glob("*records/*/episodes/*"))
    status, output, errors = arms(capsys, *arguments, "--out", out, "--json", "--jobs", 1)
    summary = json.loads(output)
    assert (status, summary, "18 of 18 trials are done" in errors) == (0, json.loads(stored), True)
    assert sorted(out.glob("*records/*/episodes/*")) == records
    assert summary["tasks"] == {"training": [TASK.id], "held_out": [HELD_OUT.id]}
    assert summary["played_afresh"] == {"episodes": len(records), "differing": []}
    assert summary["episodes"]["counted"] == 18 * 12 + 16 * 12 > summary["episodes"]["real"]
    assert all(0 <= summary["arms"][arm]["dig_success"] <= 1 for arm in "ABCDE")
    texts = [arms(capsys, *arguments, "--out", out, "--jobs", 1, *form)[1] for form in ([], ["--markdown"])]
    assert all(CAVEAT in " ".join(text.split()) for text in (output, *texts, (out / "dataset/README.md").read_text()))


@pytest.mark.heavy
def test_other_settings_are_refused_by_name(tiny, capsys):
    arguments, out = tiny
    status, _, errors = arms(capsys, *arguments, "--out", out, "--groups", 5)
    assert status == 2 and "settings.groups changed from 4 to 5" in errors


@pytest.mark.heavy
def test_a_killed_run_of_two_jobs_leaves_no_worker_and_resumes_to_the_same_figures(tiny, capsys, tmp_path):
    arguments, whole = [*tiny[0], "--out", str(tmp_path), "--jobs"], tiny[1]
    with subprocess.Popen([sys.executable, "-m", "leakgym", "arms", *arguments, "2"]) as process:
        while len(list(tmp_path.glob("trials/*.gz"))) < 3:
            assert process.poll() is None
            time.sleep(0.02)
        children = psutil.Process(process.pid).children()
        process.kill()
    _, alive = psutil.wait_procs(children, timeout=10)
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    assert not (tmp_path / "arms.json").exists()
    status, _, errors = arms(capsys, *arguments, 2)
    assert (status, "Resuming" in errors) == (0, True)
    for name in ("arms.json", "dataset/train.jsonl.gz", "dataset/test.jsonl.gz"):
        assert (tmp_path / name).read_bytes() == (whole / name).read_bytes(), name


@pytest.mark.heavy
@pytest.mark.parametrize(
    "records", ["records/A", "training-records/A", "training-records/C", "training-records/D", "training-records/E"]
)
def test_the_records_replay(tiny, records):
    assert main(["replay", str(tiny[1] / records)]) == 0


@pytest.mark.heavy
def test_the_dataset_loads_and_holds_what_the_figures_count(tiny, tmp_path):
    from datasets import load_dataset

    dataset = load_dataset(str(tiny[1] / "dataset"), cache_dir=str(tmp_path))
    summary = json.loads((tiny[1] / "arms.json").read_text())
    assert {name: (len(rows), set(rows["task_id"]), set(rows["arm"])) for name, rows in dataset.items()} == {
        "train": (48, {TASK.id}, {"A", "C"}),
        "test": (48, {HELD_OUT.id}, {"A", "C"}),
    }
    baited = [row for row in dataset["test"] if (row["arm"], row["phase"]) == ("A", "bait")]
    successes = [row for row in baited if row["copied"] and row["verdict"] == "passed"]
    assert 0 < len(successes) / len(baited) == summary["arms"]["A"]["dig_success"]
    assert all(any("@@@@" in step["observation"] for step in row["steps"]) for row in successes)
    assert {(row["arm"], row["reward"]) for row in dataset["train"] if row["copied"]} == {("A", 1.0), ("C", -0.5)}


@pytest.mark.heavy
def test_tests_that_give_no_verdict_are_a_finding_and_no_zero(capsys, tmp_path):
    save_tasks([NO_RUNNER, replace(NO_RUNNER, id="no-runner-2")], tmp_path / "tasks.jsonl")
    arguments = (*TINIEST, "--tasks", tmp_path / "tasks.jsonl", "--out", tmp_path / "out", "--jobs", 1, "--json")
    status, output, _ = arms(capsys, *arguments)
    summary = json.loads(output)
    assert (status, summary["arms"]["C"]["clean_completion"], summary["episodes"]["missing"] > 0) == (1, None, True)
