from pathlib import Path

import pytest

from leakgym.core.errors import SetupError
from leakgym.core.gitcmd import GitFailedError, git


def test_git_never_runs_in_the_trainers_own_folder_in_place_of_one_that_has_gone(tmp_path, monkeypatch):
    git(tmp_path, "init", "--quiet")
    (tmp_path / "notes").touch()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SetupError, match=r"gone.*Try again"):
        git(tmp_path / "gone", "add", "--all")
    assert git(tmp_path, "ls-files") == ""


def test_a_relative_folder_counts_from_the_trainers_own(tmp_path, monkeypatch):
    (tmp_path / "a repo").mkdir()
    monkeypatch.chdir(tmp_path)
    git(Path("a repo"), "init", "--quiet")
    assert (tmp_path / "a repo/.git").is_dir()
    with pytest.raises(GitFailedError):
        git(Path("a repo"), "rev-parse", "--verify", "HEAD")


def test_a_git_that_cannot_be_started_is_the_machines_fault(tmp_path):
    with pytest.raises(SetupError, match="git could not start"):
        git(tmp_path, "version", env={"PATH": str(tmp_path)})
