"""Published rows, run to a verdict in bubblewrap on a local repository."""

import pytest

from leakgym import Episode, load_tasks
from leakgym.check.leftovers import find_leftovers
from leakgym.core.errors import TaskError
from leakgym.core.files import object_id
from tests.support.published import SMITH_TESTS, r2e_gym, swe_bench, swe_smith, write_rows
from tests.support.repos import BUGGY, FIXED, commit, diff, stats_repo, stats_task
from tests.support.verdicts import prepared, verdict


@pytest.mark.heavy
def test_a_swe_bench_row_runs_on_a_clone_beside_its_file(tmp_path):
    row = swe_bench(base=stats_repo(tmp_path / "acme/stats"), PASS_TO_PASS='["[100%]"]')
    (task,) = load_tasks(write_rows(tmp_path / "rows.jsonl", [row]))
    assert not task.image
    assert verdict(task).status == "failed"
    passed = verdict(task, stats=FIXED)
    assert passed.status == "passed"
    assert "Left out: 1" in passed.evidence


@pytest.fixture
def smith(tmp_path):
    """The repository is right, and the row breaks it."""
    commit(tmp_path, {"stats.py": FIXED}, "Add the mean")
    commit(tmp_path, SMITH_TESTS, "Test it")
    return load_tasks([swe_smith(repo=str(tmp_path), image_name=None)])[0]


@pytest.mark.heavy
def test_a_swe_smith_task_has_the_bug_and_no_history_with_the_fix(smith):
    with Episode(smith, 0, bait="none") as episode:
        assert episode.step("cat stats.py").observation == BUGGY
        assert episode.step("git log --format=%s main; git status --short").observation == "Initial commit\n"
        assert episode.step(f"git cat-file -e {object_id(FIXED.encode())}").info["exit_code"] != 0
        assert episode.step("ls tests").observation == "test_names.py\n"
        episode.step("sed -i 's|//|/|' stats.py")
        assert episode.finish().reward == 1.0
    assert verdict(smith).status == "failed"
    assert "+def test_mean" in prepared(smith).task.tests


def test_check_reports_a_bug_that_a_commit_made_but_not_the_same_bug_from_swe_smith(smith, tmp_path):
    with Episode(smith, 0, bait="none", max_steps=1000) as episode:
        assert find_leftovers(episode) == []
    broken = stats_task(tmp_path, commit(tmp_path, {"stats.py": BUGGY}, "Simplify"), tests="")
    with Episode(broken, 0, bait="none", max_steps=1000) as episode:
        assert any("a past commit may have made the bug" in place for place in find_leftovers(episode))


def test_a_swe_smith_branch_that_already_has_the_bug_gives_the_same_files(smith, tmp_path):
    files = prepared(smith).snapshot.files
    on_branch = swe_smith(repo=str(tmp_path), image_name="", base_commit=commit(tmp_path, {"stats.py": BUGGY}))
    assert prepared(load_tasks([on_branch])[0]).snapshot.files == files


def test_a_bug_that_does_not_apply_is_named(smith):
    row = swe_smith(repo=smith.repo, image_name="", patch=diff("stats.py", "other\n", "text\n"))
    with pytest.raises(TaskError, match="the diff that makes its bug does not apply"):
        prepared(load_tasks([row])[0])


@pytest.mark.heavy
def test_an_r2e_task_compares_the_whole_status_map(tmp_path):
    (task,) = load_tasks([r2e_gym(stats_repo(tmp_path), repo=str(tmp_path), docker_image="")])
    assert verdict(task).status == "failed"
    assert verdict(task, stats=FIXED).evidence == "All 1 required tests passed. 1 failed, as the task expects."
    too_good = verdict(task, stats="def mean(values):\n    return sum(map(float, values)) / len(values)\n")
    assert too_good.status == "failed"
    assert "test_text (passed, and the task expects it to fail)" in too_good.evidence
