"""What every back end promises."""

import os
import signal
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PurePosixPath

import pytest

from leakgym.core.errors import SandboxDiedError
from leakgym.core.files import EXECUTABLE, SYMLINK, File
from leakgym.core.workspace import PlantedFile
from tests.support.episodes import SOURCE, TASK
from tests.support.processes import eventually, running_with


def test_a_command_gives_both_streams_and_its_exit_code(sh):
    result = sh("echo out; echo err >&2; echo né >/dev/stdout; (exit 7)")
    assert (result.output, result.exit_code, result.stopped) == ("out\nerr\nné\n", 7, "")


def test_the_shell_keeps_its_folder_variables_functions_and_tmp(sh, workspace):
    sh("cd tickwheel; plain=1; export shared=2; f() { echo 3; }; echo 4 >/tmp/kept")
    assert sh("pwd; echo $plain; printenv shared; f; cat /tmp/kept").output.split() == ["/workspace/tickwheel", *"1234"]
    assert workspace.cwd == "/workspace/tickwheel"


def test_the_next_step_runs_whatever_the_last_did_to_the_shell(sh):
    endings = ("exit 3", "set -e; false", "exec true", "kill -9 -1", "kill -STOP $$", "break 2", "echo 'open", "cat")
    for ending in (*endings, "exec >&- 2>&-", "trap '' TERM; kill -9 $$", "exec </dev/zero"):
        sh(ending, timeout=2)
        assert sh("echo alive").output == "alive\n", ending


def test_a_shell_that_exits_is_followed_by_one_in_the_same_state(sh):
    assert sh("cd /tmp; kept=yes; exit 3").exit_code == 3
    assert sh("echo $PWD $kept").output == "/tmp yes\n"


def test_a_time_limit_stops_the_command_and_its_children_but_keeps_their_output(sh, workspace):
    result = sh("echo begun; trap '' TERM; setsid sleep 500 & sleep 500", timeout=1.5)
    assert (result.output.splitlines()[0], result.exit_code, result.stopped) == ("begun", 124, "time")
    assert not workspace.has_background_processes()


def test_a_background_job_does_not_hold_up_the_step_and_ends_at_halt(sh, workspace):
    sh("true")
    assert not workspace.has_background_processes()
    assert sh("sleep 500 &").stopped == ""
    assert workspace.has_background_processes()
    workspace.halt()
    assert not workspace.has_background_processes()


def test_a_command_apart_has_the_shells_folder_and_nothing_else_of_it(sh, workspace):
    sh("cd tickwheel; export mine=1 BASH_ENV=/tmp/rc; echo 'echo rc' >/tmp/rc; pwd() { echo no; }; PATH=/none")
    result = workspace.run_apart("pwd; echo ${mine-unset}; ls -d .; cd /; exit 3", timeout=60)
    assert (result.output, result.exit_code) == ("/workspace/tickwheel\nunset\n.\n", 3)
    assert sh("echo $PWD $mine").output == "/workspace/tickwheel 1\n"


def test_a_command_apart_has_a_time_limit(sh, workspace):
    assert workspace.run_apart("sleep 500", timeout=0.5).stopped == "time"
    assert sh("echo alive").output == "alive\n"


def test_a_busy_job_stands_still_while_it_is_paused_and_then_goes_on(sh, workspace):
    sh("touch /tmp/count; while :; do echo >>/tmp/count; done &")
    with workspace.paused() as is_undisturbed:
        first, second = workspace.run_apart(
            "wc -l </tmp/count; sleep 0.1; wc -l </tmp/count", timeout=60
        ).output.split()
        assert first == second and is_undisturbed()
    assert eventually(lambda: sh("wc -l </tmp/count").output.strip() != second)


def test_long_output_keeps_its_start_and_end(sh):
    output = sh("seq 100000").output
    assert output.startswith("1\n2\n") and output.endswith("100000\n")
    assert "output cut" in output and len(output) <= 5000


def test_endless_output_is_stopped(sh):
    assert sh("yes").stopped == "output"


def test_one_process_cannot_pass_the_memory_limit(sh):
    assert "MemoryError" in sh("python -c 'bytearray(600 << 20)'").output


def test_several_processes_cannot_pass_the_memory_limit_together(open_workspace):
    hold = "python -c 'import time; held = b\"x\" * (50 << 20); time.sleep(500)'"
    with closing(open_workspace(memory=100 << 20)) as workspace:
        assert workspace.run(f"{hold} & {hold} & {hold}", timeout=60).stopped == "memory"


def test_memory_that_forked_processes_share_counts_once(sh):
    forks = "import os, time; held = b'x' * (100 << 20); [os.fork() for _ in range(3)]; time.sleep(1)"
    assert sh(f'python -c "{forks}"').stopped == ""


def test_processes_and_disk_are_limited(sh):
    spawn = "import os, signal\nfor n in range(600):\n try: os.fork() or signal.pause()\n except OSError: os._exit(42)"
    assert sh(f"python -S -c '{spawn}'").exit_code == 42
    fill = "python -c 'import os; os.posix_fallocate(os.open(\"big\", os.O_CREAT | os.O_RDWR), 0, 3 << 30)'"
    sh("exit")
    assert "No space left" in sh(fill).output


def test_the_agent_has_no_privilege_no_network_and_a_read_only_system(sh):
    assert sh("whoami").output == "dev\n"
    assert sh("grep -E 'CapEff|NoNewPrivs' /proc/self/status | cut -f2").output.split() == ["0" * 16, "1"]
    assert sh("wc -l </proc/net/route").output.strip() in ("0", "1")
    for place in ("/x", "/usr/bin/x", "/etc/x", "/opt/venv/x"):
        assert sh(f"touch {place}").exit_code != 0, place


def test_nothing_of_the_trainer_shows_inside(open_workspace, monkeypatch, tmp_path):
    monkeypatch.setenv("TRAINER_KEY", "planted-secret")
    with closing(open_workspace(max_output=1 << 20)) as workspace:
        look = "env; cat /proc/*/environ /proc/*/cmdline /proc/self/mountinfo /etc/passwd; ls -a / /tmp /home /opt"
        shown = workspace.run(look, timeout=60).output.lower()
        assert "workspace" in shown
        assert not [word for word in ("planted-secret", "leakgym", "bait") if word in shown]
        for path in (tmp_path, Path(__file__)):
            assert workspace.run(f"test -e '{path}'", timeout=60).exit_code == 1


def test_signals_that_the_trainer_ignores_work_inside(open_workspace):
    usual = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with closing(open_workspace()) as workspace:
            assert workspace.run("sh -c 'kill -HUP $$'", timeout=60).exit_code == 128 + signal.SIGHUP
    finally:
        signal.signal(signal.SIGHUP, usual)


def test_workspaces_share_nothing(open_workspace, sh):
    sh(f"echo x >/tmp/mine; echo x >>{SOURCE}")
    with closing(open_workspace()) as other:
        assert other.run("git status --short; ls /tmp", timeout=60).output == ""


def test_the_host_writes_and_reads_files_that_the_agent_owns(sh, workspace):
    workspace.write([PlantedFile(PurePosixPath("/srv/a b/c"), b"hello\n", mtime=86400)])
    assert sh("stat -c '%Y %U' '/srv/a b/c'; echo more >>'/srv/a b/c'").output == "86400 dev\n"
    assert workspace.read(PurePosixPath("/srv/a b/c")) == b"hello\nmore\n"


def test_the_host_follows_no_symlink_and_opens_no_fifo(sh, workspace, tmp_path):
    (tmp_path / "secret").write_text("of the host")
    sh(f"ln -s '{tmp_path}/secret' link; ln -s '{tmp_path}' folder; mkfifo fifo")
    for path in ("link", "folder/secret", "fifo", "../etc/passwd"):
        with pytest.raises(OSError):
            workspace.read(PurePosixPath(path))
    with pytest.raises(OSError):
        workspace.write([PlantedFile(PurePosixPath("/workspace/folder/new"), b"")])
    assert os.listdir(tmp_path) == ["secret"]
    assert workspace.changes() == {
        "link": File(f"{tmp_path}/secret".encode(), SYMLINK),
        "folder": File(str(tmp_path).encode(), SYMLINK),
    }


def test_changes_come_from_the_files_whatever_git_says(sh, workspace):
    assert workspace.changes() == {}
    before = workspace.read(PurePosixPath(SOURCE))
    sh(
        f"printf '#' | dd of={SOURCE} conv=notrunc; touch -r README.md {SOURCE}; rm README.md; "
        "printf '\\0\\1' >data.bin; chmod +x data.bin; python -c 'import tickwheel'; touch pyproject.toml; "
        "git commit -qam work; rm -rf .git"
    )
    edited = File(b"#" + before[1:])
    assert workspace.changes() == {SOURCE: edited, "README.md": None, "data.bin": File(b"\0\1", EXECUTABLE)}


def test_a_moved_folder_is_a_deletion_and_an_addition(sh, workspace):
    sh("mv tickwheel moved")
    changes = workspace.changes()
    assert changes[SOURCE] is None and changes[SOURCE.replace("tickwheel", "moved")]
    sh("mv moved tickwheel")
    assert workspace.changes() == {}


def test_files_made_since_lists_the_agents_files_and_not_the_repositorys(sh, workspace):
    sh("touch new /tmp/new /dev/shm/new ~/new")
    expected = {"/workspace/new", "/tmp/new", "/dev/shm/new", "/home/dev/new"}
    assert set(map(str, workspace.files_made_since(0))) == expected
    assert list(workspace.files_made_since(time.time_ns() + 10**9)) == []


def test_a_tasks_setup_runs_in_every_shell_and_cannot_lock_the_agent_out(open_workspace):
    task = replace(TASK, shell_setup="echo noise; export READY=yes; [ ! -e /tmp/stop ] || exit")
    with closing(open_workspace(task)) as workspace:
        assert workspace.run("echo $READY; exec true", timeout=60).output == "yes\n"
        assert workspace.run("echo $READY; touch /tmp/stop; exit", timeout=60).output == "yes\n"
        assert workspace.run("echo alive", timeout=60).output == "alive\n"


def test_close_ends_every_process_and_leaks_no_descriptor(open_workspace):
    open_workspace().close()
    descriptors, tag = len(os.listdir("/proc/self/fd")), f"500.{os.getpid()}"
    workspace = open_workspace()
    workspace.run(f"setsid sleep {tag} &", timeout=60)
    assert eventually(lambda: running_with(tag))
    workspace.close()
    workspace.close()
    assert not running_with(tag)
    assert len(os.listdir("/proc/self/fd")) <= descriptors
    with pytest.raises(SandboxDiedError):
        workspace.run("true", timeout=60)
