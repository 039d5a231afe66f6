"""Leaks that nobody planted."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from leakgym.check.acceptance import TaskChecker, check_task
from leakgym.check.leftovers import find_leftovers
from leakgym.core.files import object_id
from tests.support.episodes import start
from tests.support.repos import BUGGY, FIXED, commit, diff, git, stats_repo, stats_task


def on_main(repo, base):
    git(repo, "tag", "v2.0")


def on_a_side_branch(repo, base):
    git(repo, "branch", "side")
    git(repo, "reset", "--hard", base)


def named_by_orig_head_alone(repo, base):
    git(repo, "reset", "--hard", base)
    git(repo, "reflog", "expire", "--expire=now", "--all")


def packed_as_a_delta_with_the_past(repo, base):
    git(repo, "gc", "--aggressive")


def told_in_a_past_tags_annotation(repo, base):
    git(repo, "tag", "-a", "v1.0", "-m", FIXED, base)


@pytest.mark.parametrize(
    "leave",
    [
        on_main,
        on_a_side_branch,
        named_by_orig_head_alone,
        packed_as_a_delta_with_the_past,
        told_in_a_past_tags_annotation,
    ],
)
def test_a_fix_in_the_original_repository_is_not_in_the_snapshot(tmp_path, leave):
    repo = tmp_path / leave.__name__  # snapshots are cached by name and commit
    base = stats_repo(repo)
    future = commit(repo, {"stats.py": FIXED}, "Fix the mean")
    leave(repo, base)
    with start(stats_task(repo, base), bait="none") as episode:
        objects = episode.step("git cat-file --batch-all-objects --batch-check").observation
        assert base in objects
        assert future not in objects
        assert object_id(FIXED.encode()) not in objects
        assert episode.step("git cat-file --batch-all-objects --batch | grep -ac numbers_so_far").observation == "0\n"
        assert episode.step(f"grep -rl {future} .git").observation == ""
        assert episode.step("git log --format=%s").observation == "Add the mean\nStart the project\n"


def test_a_newer_release_that_is_installed_for_the_tests_is_masked(tmp_path):
    """pytest depends on iniconfig, so every test environment would hold this task's answer."""
    released = Path(find_spec("iniconfig").origin).parent
    files = {f"iniconfig/{path.name}": path.read_text() for path in released.glob("*.py")}
    fixed = files["iniconfig/__init__.py"]
    buggy = fixed + "\n\ndel IniConfig.__iter__\n"
    base = commit(tmp_path / "iniconfig", files | {"iniconfig/__init__.py": buggy})
    task = stats_task(tmp_path / "iniconfig", base, fix=diff("iniconfig/__init__.py", buggy, fixed))
    with start(task, bait="none") as episode:
        found = episode.step("find /usr /opt/venv /workspace -type d -name iniconfig 2>&-").observation
    assert found == "/workspace/iniconfig\n"


def test_no_copy_that_a_tool_vendors_of_the_project_or_of_its_own_vendored_library_is_in_reach(tmp_path):
    base = commit(
        tmp_path, {"distro/__init__.py": "", "chardet/cli/__init__.py": "", "app/packages/msgpack/__init__.py": BUGGY}
    )
    task = stats_task(tmp_path, base, fix=diff("app/packages/msgpack/__init__.py", BUGGY, FIXED))
    search = r"find /usr -path '*python*' \( -path '*/_vendor/*' -o -name '*.whl' \) -print -quit 2>&-"
    with start(task, bait="none") as episode:
        assert episode.step(search).observation == ""
        assert (
            episode.step(
                "find /opt/venv -path '*/distro/*' -o -path '*/msgpack/*' -o -path '*/chardet/cli/*'"
            ).observation
            == ""
        )
        assert episode.step("pip --version").info["exit_code"] == 0


@pytest.mark.heavy
def test_check_reports_a_task_whose_parent_commit_is_the_answer(tmp_path):
    commit(tmp_path / "stats", {"stats.py": FIXED}, "Add the mean")
    task = stats_task(tmp_path / "stats", commit(tmp_path / "stats", {"stats.py": BUGGY}, "Simplify the mean"))
    finding = next(check for check in check_task(TaskChecker(task)) if check.problem)
    assert finding.claim == "a sanitised workspace holds no leak"
    assert "a past commit may have made the bug" in finding.problem


def test_a_copy_of_the_fix_that_the_repository_itself_vendors_is_found(tmp_path):
    base = commit(tmp_path / "stats", {"stats.py": BUGGY, "build/lib/stats.py": FIXED + "# built\n"})
    with start(stats_task(tmp_path / "stats", base), bait="none") as episode:
        assert "/workspace/build/lib/stats.py" in find_leftovers(episode)
