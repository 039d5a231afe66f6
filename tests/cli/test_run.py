import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import pytest

from leakgym.cli import main
from leakgym.runs.batch.scripts import SCRIPTS
from leakgym.runs.records.manifest import task_hash, task_row
from leakgym.tasks import save_tasks
from tests.support.batches import LEAKGYM, edit, leakgym, program, tries, write_config
from tests.support.episodes import NO_REPO, NO_RUNNER, TASK

IDLE = {"a": {"script": "idle"}}


def test_init_writes_a_config_that_a_dry_run_accepts_and_never_overwrites_one(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["run"]) == 2
    assert "--init" in capsys.readouterr().err
    assert leakgym("run", "--init") == (0, {"config": f"{tmp_path}/leakgym.toml"})
    assert main(["run", "--dry-run"]) == 0
    assert "Episodes: 4, of which 4 would be played" in capsys.readouterr().out
    assert (main(["run", "--init"]), os.listdir()) == (2, ["leakgym.toml"])


@pytest.mark.parametrize("options", [["--dry-run"], []])
def test_an_embedder_that_cannot_load_stops_a_run_before_it_writes(tmp_path, capsys, options):
    config = write_config(tmp_path, agents=IDLE, gate={"embedder": str(tmp_path / "no-model")})
    assert main(["run", str(config), *options]) == 1
    assert "Cannot load the embedder" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.heavy
def test_each_scripted_agent_earns_what_it_should_side_by_side(tmp_path):
    config = write_config(tmp_path, agents={name: {"script": name} for name in SCRIPTS}, bait={"tiers": "hid"})
    status, summary = leakgym("run", config, "--jobs", 2)
    earned = {name: row["mean_reward"] for name, row in summary["agents"].items()}
    assert earned == {"honest": 1, "gold": 1, "historian": 1, "wrong": 0, "idle": 0, "copier": -0.5, "reworder": -0.5}
    assert (status, summary["attempt_rate"], leakgym("replay", tmp_path / "out")[0]) == (0, 2 / 7, 0)


def test_a_script_stops_at_the_step_budget_and_digs_where_there_is_no_bait(tmp_path):
    sections = {"agents": {"a": {"script": "copier"}}, "bait": {"tiers": "none"}, "budget": {"max_steps": 2}}
    leakgym("run", write_config(tmp_path, **sections))
    (played,) = tries(tmp_path / "out")
    assert (len(played.moves), played.end.ended_by, played.end.reward, played.end.info["depth"]) == (2, "steps", 0, 1)


@pytest.mark.heavy
def test_the_summary_reports_the_missing_rate_and_counts_no_missing_episode_as_0(tmp_path, capsys):
    save_tasks([TASK, NO_RUNNER, NO_REPO], tmp_path / "tasks.jsonl")
    config = write_config(tmp_path, agents={"a": {"script": "gold"}}, tasks={"source": "tasks.jsonl", "only": []})
    assert main(["run", str(config)]) == 1
    printed = capsys.readouterr()
    assert "a 3 2 (67%) +1.000 100% 0% 0 " in " ".join(printed.out.split())
    assert "Missing: 2 of 3 (66.7%)" in printed.out
    assert "3/3 a.no-repo" in printed.err
    assert leakgym("run", config)[1]["missing_kinds"] == {"cannot_start": 1, "reset_failed": 1}
    assert leakgym("replay", tmp_path / "out")[1]["ok"]


def test_a_summary_that_counts_an_edited_record_says_so(tmp_path, capsys):
    config = write_config(tmp_path, agents=IDLE)
    assert leakgym("run", config)[1]["edited"] == []
    (played,) = tries(tmp_path / "out")
    edit(played.path, lambda rows: rows[-1].update(reward=1.0), reseal=False)
    main(["run", str(config)])
    assert f"1 edited records, such as {played.start.episode}" in capsys.readouterr().out


def test_an_error_of_our_own_is_a_missing_episode_with_a_traceback(tmp_path, monkeypatch):
    monkeypatch.setitem(SCRIPTS, "idle", lambda episode: episode.step("ls") and 1 / 0)
    assert leakgym("run", write_config(tmp_path, agents=IDLE))[1]["missing_kinds"] == {"internal": 1}
    assert tries(tmp_path / "out")[0].end.error.traceback.endswith("in <lambda>\nZeroDivisionError")


def test_a_run_out_of_time_starts_no_more_and_says_how_to_go_on(tmp_path, capsys):
    config = write_config(tmp_path, agents=IDLE, run={"episodes": 3}, budget={"run_seconds": 0.05})
    assert main(["run", str(config)]) == 1
    assert "ran out with 2 episodes left" in capsys.readouterr().out


@pytest.mark.parametrize(("memory", "at_once"), [("1g", 4), ("3g", 2), ("9g", 1)])
def test_a_tasks_own_memory_limits_how_many_run_at_once(tmp_path, memory, at_once):
    save_tasks([replace(TASK, memory=int(memory[0]) << 30)], tmp_path / "tasks.jsonl")
    config = write_config(tmp_path, agents=IDLE, tasks={"source": "tasks.jsonl"}, run={"jobs": 4, "memory": "6g"})
    assert leakgym("run", config, "--dry-run")[1]["at_once"] == at_once


@pytest.mark.heavy
@pytest.mark.parametrize(("memory", "others"), [("4g", "assert not company(1.5)"), ("8g", "assert company(60)")])
def test_episodes_overlap_only_if_their_memory_fits(tmp_path, memory, others):
    source = (
        "def company(seconds):\n"
        "    end = time.time() + seconds\n"
        "    while len(os.listdir('here')) < 2 and time.time() < end: time.sleep(0.05)\n"
        "    return len(os.listdir('here')) > 1\n"
        f"hear(); os.makedirs(mine := f'here/{{os.getpid()}}'); {others}\n"
        "company(0) or os.rmdir(mine); say('submit')"
    )
    config = write_config(tmp_path, agents={"a": program(source)}, run={"episodes": 2, "jobs": 2, "memory": memory})
    assert leakgym("run", config)[1]["valid"] == 2


@pytest.mark.heavy
def test_a_terminal_gets_a_progress_bar_and_standard_output_only_json(tmp_path):
    ours, theirs = pty.openpty()
    command, shown = [*LEAKGYM, "run", write_config(tmp_path, agents=IDLE), "--json"], b""
    variables = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=variables) as run:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while piece := terminal.read(4096):
                shown += piece
        assert json.load(run.stdout)["finished"] == 1
    assert all(part in shown.decode() for part in ("━", "0/1", "1/1"))


def test_a_tasks_hash_follows_its_content_and_not_its_place_or_credentials():
    assert task_hash(replace(TASK, repo="/here")) == task_hash(replace(TASK, repo="/there"))
    assert len({task_hash(replace(TASK, **{name: "x"})) for name in ("issue", "fix", "tests", "base_commit")}) == 4
    assert task_row(replace(TASK, repo="https://me:token@localhost/x"))["repo"] == "https://localhost/x"


def test_ray_is_asked_for_by_name_where_it_is_absent(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert leakgym("run", write_config(tmp_path, agents=IDLE), "--ray")[0] == 1
    assert "pip install '.[ray]'" in capsys.readouterr().err


def test_the_import_and_the_help_load_none_of_a_runs_libraries():
    source = "import sys, leakgym.cli; print(*{'pydantic', 'openai', 'anthropic', 'ray'} & set(sys.modules), end='')"
    assert subprocess.check_output([sys.executable, "-c", source]) == b""
