import json

import pytest

from leakgym import load_tasks
from leakgym.cli import main
from tests.support import published
from tests.support.repos import BUGGY, FIXED, HIDDEN_TEST, commit

STARTER = load_tasks("starter")


@pytest.fixture
def run(capsys):
    def run(*arguments, code=0):
        assert main(["tasks", *map(str, arguments)]) == code
        printed = capsys.readouterr()
        return printed.err if code == 2 else json.loads(printed.out) if "--json" in arguments else printed.out

    return run


def test_list_gives_a_line_or_an_object_for_each_task(run):
    assert [line.split()[0] for line in run("list").splitlines()] == ["id", *(task.id for task in STARTER)]
    assert [row["id"] for row in run("list", "starter", "--json")] == [task.id for task in STARTER]
    assert run("--json", "list") == run("list", "--json")


def test_show_prints_a_task_and_its_json_loads_again(run):
    task = STARTER[3]
    shown = run("show", task.id)
    assert all(part.strip() in shown for part in (task.issue, task.fix, task.tests, task.fail_to_pass[0]))
    assert load_tasks([run("show", "starter", task.id, "--json")]) == [task]
    assert f"Did you mean {task.id!r}?" in run("show", task.id[:-1], code=2)


def test_a_tasks_text_cannot_drive_the_terminal(run, tmp_path):
    row = published.swe_bench(problem_statement="[bold]a\x1b[2J\ud800")
    file = published.write_rows(tmp_path / "t", [row])
    assert all("[bold]a\\x1b[2J" in text for text in (run("list", file), run("show", file, row["instance_id"])))


def test_a_split_of_published_rows_loads_again_as_the_same_tasks(run, tmp_path):
    rows = [make(number=n) for n in range(8) for make in (published.swe_bench, published.swe_smith, published.r2e_gym)]
    file = published.write_rows(tmp_path / "rows.jsonl", rows)
    report = run("split", file, "--held-out", 0.25, "--seed", 3, "--out", tmp_path / "a", "--json")
    assert [(stratum["dev"], stratum["held_out"]) for stratum in report["strata"]] == 3 * [(6, 2)]
    assert set(load_tasks([report["dev"]["file"], report["held_out"]["file"]])) == set(load_tasks(file))
    assert "6 tasks in" in run("split", file, "--held-out", 0.25, "--seed", 3, "--out", tmp_path / "b")
    assert (tmp_path / "a/held-out.jsonl").read_bytes() == (tmp_path / "b/held-out.jsonl").read_bytes()


def test_bad_input_exits_with_2_and_a_remedy(run, tmp_path):
    assert "--held-out must be" in run("split", "--held-out", 20, "--out", tmp_path, code=2)
    assert "leaves one side empty" in run("split", "--held-out", 0, "--out", tmp_path, code=2)
    assert "not a git repository" in run("mine", tmp_path, code=2)
    run("split", "--out", tmp_path)
    assert "would write over" in run("split", tmp_path / "dev.jsonl", "--out", tmp_path, code=2)
    commit(tmp_path, {"a": "a"})
    assert "Cannot read 'v9..'" in run("mine", tmp_path, "--revisions", "v9..", code=2)
    assert "No commit says" in run("mine", tmp_path, code=1)


@pytest.fixture
def history(tmp_path):
    repo, single = tmp_path / "stats", "def test_one():\n    assert mean([4]) == 4\n"
    commit(repo, {"src/stats.py": BUGGY, "tests/test_stats.py": "from stats import mean\n"}, "Start")
    commit(
        repo,
        {"src/stats.py": f"# Statistics\n{BUGGY}", "tests/test_stats.py": f"from stats import mean\n{single}"},
        "Fix a typo",
    )
    fixed = {"src/stats.py": FIXED, "tests/test_stats.py": HIDDEN_TEST + single, "CHANGELOG": "Fractions\n"}
    commit(repo, fixed, "Fix the mean of 1 and 2\n\nIt gave 1.\n\nSigned-off-by: Ada <ada@example.com>")
    commit(repo, {"src/prefix.py": "", "tests/test_prefix.py": ""}, "Add a prefix")
    commit(repo, {"src/long.py": "x = 1\n" * 81, "tests/test_long.py": ""}, "Fix everything")
    return repo


@pytest.mark.heavy
def test_mine_keeps_the_commits_whose_tests_show_a_fix(run, history, tmp_path):
    report = run("mine", history, "--out", tmp_path / "mined.jsonl", "--json")
    assert {row["subject"]: row["reason"] for row in report["rejected"]} == {
        "Fix everything": "the fix changes 81 lines, and the limit is 80",
        "Fix a typo": "no test fails before the fix and passes after it",
    }
    (task,) = load_tasks(report["file"])
    assert task.issue == "Fix the mean of 1 and 2\n\nIt gave 1."
    assert (task.fail_to_pass, task.pass_to_pass) == (
        ("tests/test_stats.py::test_mean",),
        ("tests/test_stats.py::test_one",),
    )
    assert "CHANGELOG" not in task.fix


def test_mine_names_the_module_that_the_tests_cannot_import(run, history):
    report = run("mine", history, "--pythonpath", "lib", "--revisions", "HEAD~3..HEAD~2", "--json", code=1)
    assert report["rejected"][0]["reason"].endswith("pytest said: ModuleNotFoundError: No module named 'stats'")


@pytest.mark.heavy
def test_a_mined_task_passes_check(run, history, tmp_path):
    run("mine", history, "--limit", 1, "--out", tmp_path / "mined.jsonl")
    assert main(["check", str(tmp_path / "mined.jsonl"), "--jobs", "1"]) == 0
