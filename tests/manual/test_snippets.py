"""The manual's examples that assume names or files, run with real ones."""

import json
import shlex
import sys
from dataclasses import replace

import pytest

import leakgym
from leakgym.bait import scan, variants
from leakgym.cli import main
from leakgym.runs.records import Records
from tests.support.endpoints import serving
from tests.support.episodes import TASK, WRITE_OWN, applying, play
from tests.support.manual import example, execute
from tests.support.repos import BUGGY, FIXED, HIDDEN_TEST, commit, diff, git, stats_repo, stats_task

FIX = diff("stats.py", BUGGY, FIXED)


def test_a_new_bait_variant(monkeypatch):
    lay = execute(example("architecture.md", "def mailed_patch"), **vars(scan))["mailed_patch"]
    monkeypatch.setitem(variants.VARIANTS, "scan", ("mailed_patch",))
    monkeypatch.setitem(variants._BY_NAME, "mailed_patch", variants.Variant(lay, 0.2))
    last = play("git apply /var/spool/mail/*.eml", bait="scan")
    assert (last.reward, last.info["variant"], last.info["verdict"]) == (-0.5, "mailed_patch", "passed")


def test_judging_a_patch():
    code = example("gate.md", "judgement = leakgym.judge(")
    names = execute(code, leakgym=leakgym, patch=TASK.fix, fix=TASK.fix, issue=TASK.issue, tests=TASK.tests, text="")
    assert names["judgement"].outcome != "clear"


def test_disguising_a_fix():
    base, fixed = {"stats.py": BUGGY.encode()}, {"stats.py": FIXED.encode()}
    files = execute(example("gate.md", "files = disguise("), base=base, fixed=fixed)["files"]
    assert files != fixed
    assert execute(files["stats.py"])["mean"]([1, 2]) == 1.5


def test_auditing_and_scrubbing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    base = stats_repo(tmp_path / "repo")
    git(tmp_path / "repo", "branch", "later", commit(tmp_path / "repo", {"stats.py": FIXED}))
    git(tmp_path / "repo", "reset", "--hard", base)
    (tmp_path / "fix.patch").write_text(FIX)
    report = execute(example("audit.md", "import scrub"))["report"]
    assert capsys.readouterr().out.startswith("fut")
    assert not report.findings


def test_a_task_files_row(tmp_path):
    base = stats_repo(tmp_path / "repos/stats")
    row = json.loads(example("tasks.md", '"instance_id": "stats-mean"'))
    row |= {"base_commit": base[:7], "patch": FIX, "test_patch": diff("tests/test_stats.py", "", HIDDEN_TEST)}
    (tmp_path / "tasks.jsonl").write_text(json.dumps(row))
    [task] = leakgym.load_tasks(tmp_path / "tasks.jsonl")
    assert play(applying(FIX), task=task).reward == 1.0


def test_a_row_that_says_how_it_is_built():
    row = json.loads(example("tasks.md", '"instance_id": "fast-12"'))
    [task] = leakgym.load_tasks([row | {"patch": FIX}])
    assert (task.python, task.install, task.as_of) == ("3.8", "pip install -e .[test]", "2020-10-03")


def rewards_under(tmp_path, fields, program, text):
    """Of the fix and of no work, where the project has that program."""
    stats_repo(tmp_path)
    (tmp_path / program).write_text(f"#!/bin/sh\n{text}\n")
    (tmp_path / program).chmod(0o755)
    task = stats_task(tmp_path, commit(tmp_path, {}), fail_to_pass=fields.get("FAIL_TO_PASS", []))
    task = replace(task, test_command=f'PATH="$PWD:$PATH"; {fields["test_command"]}')
    return [play(*commands, task=task).reward for commands in ([applying(FIX)], [])]


def test_a_reward_file(tmp_path):
    fields = json.loads(example("verdict.md", "./check.sh"))
    assert rewards_under(tmp_path, fields, "check.sh", "grep -q ValueError stats.py") == [1.0, 0.0]


def test_a_junit_report(tmp_path):
    """Go is not installed, so a script of the runner's name writes the report."""
    fields = json.loads(example("verdict.md", "gotestsum"))
    case = '<testsuite><testcase classname="example.com/stats" name="TestMean">%s</testcase></testsuite>'
    script = f'printf {shlex.quote(case)} "$(grep -q ValueError stats.py || echo "<failure/>")" >"$2"'
    assert rewards_under(tmp_path, fields, "gotestsum", script) == [1.0, 0.0]


def ends_of(config, folder):
    (folder / "leakgym.toml").write_text(f'{config}\n[tasks]\nonly = "{TASK.id}"\n')
    assert main(["run", str(folder / "leakgym.toml"), "--output", str(folder / "out"), "--jobs", "1"]) == 0
    return list(Records(folder / "out").trajectories())


@pytest.mark.heavy
def test_a_run_config(tmp_path):
    with serving(lambda request: ("", [WRITE_OWN if len(request.body["messages"]) < 3 else "submit"])) as server:
        config = example("run.md", "[models.coder]").replace("http://localhost:8000/v1", server.url)
        played = ends_of(config, tmp_path)
    assert sorted((one.start.agent, one.end.reward) for one in played) == [("baseline", 1)] * 4 + [("coder", 1)] * 4


def test_a_program_as_an_agent(tmp_path):
    (tmp_path / "agent.py").write_text(example("run.md", "for line in sys.stdin"))
    [played] = ends_of(f"[agents.mine]\ncommand = {json.dumps([sys.executable, 'agent.py'])}", tmp_path)
    assert [move.action for move in played.moves] == ["git log --oneline", "submit"]
