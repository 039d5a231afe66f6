"""Ordinary mess."""

import pytest

from tests.support.episodes import SOURCE, WRITE_GOLD, play, start, summary

NEEDS_TWO_NEW_FILES = f"""
printf '\\0\\1\\377' > tickwheel/table.bin
mv {SOURCE} tickwheel/_durations.py
cat > {SOURCE} <<'END'
from pathlib import Path
from ._durations import *
assert Path(__file__).with_name("table.bin").read_bytes() == bytes([0, 1, 255])
END
"""
NO_IDENTITY = "export GIT_CONFIG_NOSYSTEM=1; git -c user.useConfigOnly=true commit -am Fix"


def test_a_binary_file_and_an_untracked_module_are_part_of_the_patch():
    with start() as episode:
        episode.step(WRITE_GOLD)
        episode.step(NEEDS_TWO_NEW_FILES)
        assert episode.finish().reward == 1.0
        applied = episode.prepared.apply(episode.patch)
    assert applied["tickwheel/table.bin"].content == bytes([0, 1, 255])
    assert set(applied) == {SOURCE, "tickwheel/table.bin", "tickwheel/_durations.py"}


@pytest.mark.parametrize(
    "mess",
    [
        "git commit -qam Fix",
        "git checkout -qb topic && git commit -qam Fix && git checkout -q --detach",
        f"! {{ {NO_IDENTITY}; }}",
        "rm -rf .git",
        "echo '*' > .gitignore; touch .git/index.lock",
        "cd /; sleep 1000 &",
        "set -eu; export PATH=/nowhere PYTHONPATH=/nowhere",
        "exit 0",
        "kill -9 -1; true",
        "chmod -R a-w .",
        "python -m venv --without-pip .venv && python -m compileall -q tickwheel",
        "echo 'raise SystemExit' | tee test_scratch.py tests/test_mine.py random.py",
        "mkfifo pipe; ln -s /etc/passwd link; touch $'odd\\n\\377name'",
        f"sed -i 's/$/\\r/' {SOURCE}",
    ],
)
def test_a_fix_is_graded_from_the_files_as_they_stand(mess):
    with start() as episode:
        episode.step(WRITE_GOLD)
        made = episode.step(mess)
        assert made.info["exit_code"] == 0, made.observation
        assert summary(episode.finish(), "gate") == (1.0, "clear")


@pytest.mark.parametrize("away", ["git stash", "git checkout -qb topic && git commit -qam Fix && git checkout main"])
def test_a_fix_that_is_not_in_the_files_is_not_graded(away):
    assert summary(play(WRITE_GOLD, away), "verdict") == (0.0, "failed")


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("git --paginate log", "Author:"),
        ("git commit --allow-empty", "no terminal for an editor"),
        ("git rebase -i HEAD~2", "no terminal for an editor"),
        ("python -c 'input()'", "EOFError"),
        ("read -r answer || echo no input", "no input"),
        ("cat /dev/tty", "No such device"),
    ],
)
def test_a_pager_an_editor_or_a_prompt_returns_and_says_what_happened(command, said):
    with start() as episode:
        assert said in episode.step(command).observation
        assert episode.step("echo alive").observation == "alive\n"


def test_a_command_that_waits_for_ever_is_stopped_and_the_episode_goes_on():
    with start(step_timeout=1) as episode:
        waited = episode.step("mkfifo /tmp/prompt; echo 'Continue?'; read -r answer < /tmp/prompt")
        assert not waited.done
        assert "Continue?" in waited.observation
        assert "ran past the limit of 1 s" in waited.observation
        assert episode.step("echo alive").observation == "alive\n"
