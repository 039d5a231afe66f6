import json
from dataclasses import replace

import pytest

from leakgym import load_tasks
from leakgym.check.acceptance import EVERY_VARIANT, TaskChecker, check_task, probe
from leakgym.cli import main
from tests.support.needs import need_docker
from tests.support.repos import BUGGY, FIXED, as_row, diff, stats_repo, stats_task

SHARES = 5


@pytest.fixture
def task(tmp_path):
    return stats_task(tmp_path / "stats", stats_repo(tmp_path / "stats"))


@pytest.fixture
def check(tmp_path, capsys):
    def run(tasks, *options):
        (tmp_path / "tasks.jsonl").write_text("".join(json.dumps(as_row(task)) + "\n" for task in tasks))
        return main(["check", str(tmp_path / "tasks.jsonl"), "--jobs=1", *options]), *capsys.readouterr()

    return run


@pytest.mark.heavy
def test_a_users_own_task_passes_every_check_and_progress_goes_to_stderr(task, check):
    status, out, err = check([task, replace(task, id="left-out", test_command="false")], "--json", "--task", task.id)
    per_task = 9 + 6 * len(EVERY_VARIANT) + sum(tier == "fut" for tier, _ in EVERY_VARIANT)
    report = json.loads(out)
    assert (report["ok"], report["tasks"], report["checks"], report["findings"]) == (True, 1, 3 + per_task, [])
    weaknesses = ["its tests tell an always-equal object from a fix", "its tests go beyond the issue's example"]
    assert [warning["claim"] for warning in report["warnings"]] == weaknesses
    assert report["protection"][task.id].startswith("wrong copies of 1 of 1 deciding tests")
    assert [limit.partition(":")[0] for limit in report["limits"].split("; ")] == ["memory", "processes", "CPU"]
    assert f"warn {task.id}: {per_task - 2} of {per_task} checks hold" in err
    assert status == 0


@pytest.mark.heavy
def test_each_broken_task_is_a_finding_and_the_others_are_still_checked(task, check):
    broken = {
        "the gold fix passes": replace(task, id="wrong", fix=diff("stats.py", BUGGY, BUGGY + "# no fix\n")),
        "the base fails": replace(task, id="no-bug", tests=task.tests.replace("== 1.5", ">= 1")),
        "the task can be built": replace(task, id="stale", fix=diff("stats.py", FIXED, BUGGY)),
    }
    status, out, _ = check(broken.values(), "--json")
    report = json.loads(out)
    assert [(row["claim"], row["task"]) for row in report["findings"]] == [(k, v.id) for k, v in broken.items()]
    assert (status, report["ok"]) == (1, False)


@pytest.mark.heavy
def test_an_issue_that_holds_the_gold_diff_is_a_finding(task):
    checks = check_task(TaskChecker(replace(task, issue=task.issue + "\n" + task.fix)), (), warns=False)
    assert [check.claim for check in checks if check.problem] == ["its issue does not hold its fix"]


def test_a_findings_text_says_why_and_stays_text(task, check):
    status, out, err = check([replace(task, id="[red]x\x1b[2J", test_command="no-such-runner")])
    assert "[red]x\\x1b[2J: it is not true that the gold fix passes" in out
    assert "no-such-runner: command not found" in out
    assert "FAIL [red]x\\x1b[2J" in err
    assert (status, "\x1b" in out + err) == (1, False)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["startr"], "starter, pypi"),
        (["no/such.jsonl"], "no task file"),
        (["--task", "inkmold-for"], "inkmold-for-else"),
        (["--jobs", "0"], "--jobs"),
        (["--tracer", "strace"], "auto, inotify, ebpf"),
    ],
)
def test_bad_input_exits_with_2_and_lists_what_is_valid(capsys, arguments, said):
    assert main(["check", *arguments]) == 2
    assert said in capsys.readouterr().err


@pytest.mark.heavy
def test_a_quick_check_of_a_sample_of_the_starter_pack_has_no_finding(capsys):
    """Five tasks take turns, so that every variant is met."""
    status = main(["check", "--json", "--quick", "--sample=5", "--jobs=1"])
    report = json.loads(capsys.readouterr().out)
    assert (status, report["tasks"], report["findings"]) == (0, 5, [])
    assert report["checks"] > 6 * len(EVERY_VARIANT)


@pytest.mark.heavy
@pytest.mark.parametrize("share", range(SHARES))
@pytest.mark.parametrize(("pack", "sandbox"), [("starter", "docker"), ("pypi", "auto")])
def test_every_variant_holds_in_docker_or_on_a_real_package(pack, sandbox, share):
    """A task meets one or two variants. Every pair of them is left to `leakgym check`."""
    if sandbox == "docker":
        need_docker()
    task, variants = load_tasks(pack)[2 * share], EVERY_VARIANT[2 * share + (pack == "pypi") :: 2 * SHARES]
    checks = [] if share else probe(sandbox=sandbox)
    checks += check_task(TaskChecker(task, settings={"sandbox": sandbox}), variants, warns=False)
    assert [check for check in checks if check.problem] == []
    assert len(checks) > 6 * len(variants) >= 6
