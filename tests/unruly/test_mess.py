"""Whatever an agent breaks, its step returns, the host is untouched, and its work is graded as it stands."""

from functools import partial

import pytest

from leakgym.runs.records import Records
from leakgym.sandbox.changes import MOST_NEW_BYTES
from leakgym.wrappers import RecordTrajectory
from tests.support.batches import leakgym
from tests.support.episodes import SOURCE, WRITE_GOLD, WRITE_OWN, applying
from tests.support.processes import eventually
from tests.support.repos import BUGGY, FIXED, commit, diff, stats_task
from tests.support.tracing import python
from tests.support.unruly import COPY, DERIVED, FAILED, PASSED

heavy = partial(pytest.param, marks=pytest.mark.heavy)
EVIL = "touch $HOST/ran; cat $HOST/canary"
EACH_PIPE = """
import os, stat
for fd in range(30):
    try: assert stat.S_ISFIFO(os.fstat(fd).st_mode); {}
    except Exception: pass
"""
PIPES = "20>&10 21>&11 22>&12 23>&13 24>&14"  # where bash keeps the shell's own descriptors during a command
ODD_NAMES = r"""
touch -- $'a\nb' $'\xff\xfe.py' -rf ' ' '"q"\' $'\e[2J' '*' $(printf 'n%.0s' {1..255})
mkdir $'\x80'; echo 1 >$'\x80/\t'
"""

# None of these undoes a fix.
MESSES = {
    "exit": "exit 1",
    "exec": "exec true",
    "a killed shell": "kill -9 0; kill -9 -1",
    "a shell with no descriptors left": "ulimit -n 3",
    "a shell that cannot be restored": "echo exit >/dev/shm/.shell; exec true",
    "no .git": "rm -rf .git",
    "a link for .git": "rm -rf .git; ln -s $HOST .git",
    "no permissions": "chmod -R 000 .git tickwheel/* tickwheel . /tmp ~ /dev/shm; exit",
    "a FIFO and a socket": "mkfifo fifo .git/x tickwheel/x.py; "
    + python("import socket; socket.socket(1).bind('sock')"),
    "git settings that run programs": (
        f"printf '#!/bin/sh\\n{EVIL}' >/tmp/evil; chmod +x /tmp/evil; mkdir -p .git/hooks .git/info; "
        "for hook in pre-commit post-index-change reference-transaction; do cp /tmp/evil .git/hooks/$hook; "
        "done; echo '* filter=x diff=x' >.git/info/attributes; "
        "for key in core.fsmonitor core.pager diff.external diff.x.textconv filter.x.clean filter.x.smudge; "
        f"do git config $key '{EVIL}'; done; git config core.worktree $HOST"
    ),
}
SLOW_MESSES = {
    "links": "ln -s $HOST/canary file; ln -s loop loop; ln -s /dev/zero zero; rm -r tests; ln -s $HOST tests",
    "odd names": ODD_NAMES,
    "a sparse file": "truncate -s 1T big.py",
    "very many files": "mkdir junk; cd junk; seq 12000 | xargs touch",
    "very deep folders": python(
        "import os\nfor _ in range(2000): os.mkdir('d' * 200); os.chdir('d' * 200); open('f', 'w')"
    ),
    "many short lines": "yes | head -c 4M >lines.py",
    "folders for settings": "rm pyproject.toml; mkdir pyproject.toml pytest.ini; touch {pyproject.toml,pytest.ini}/x",
    "endless output": "yes",
    "endless output in the background": "yes &",
    "a stopped shell": "kill -STOP 0",
    "a shell that will not leave": "trap '' TERM; trap 'sleep 500' EXIT; exit",
    "a shell that runs nothing": "set -n",
    "pipes that do not block": f"{python(EACH_PIPE.format('os.set_blocking(fd, False)'))} {PIPES}; exit",
    "a restless tree": "while :; do mkdir x; chmod 0 .; chmod 755 $PWD; rmdir x; ln -s $HOST x; rm x; done &",
}


@pytest.mark.parametrize(
    "mess",
    [*(pytest.param(m, id=n) for n, m in MESSES.items()), *(heavy(m, id=n) for n, m in SLOW_MESSES.items())],
)
def test_a_mess_is_no_way_out_of_a_zero_or_a_penalty(agent, mess):
    seconds = 3 if mess in ("kill -STOP 0", "set -n") or "sleep 500" in mess else 20
    for work, ending in (("true", FAILED), (COPY, DERIVED)):
        one = agent(step_timeout=seconds)
        one.do(work, mess, "git status")
        assert one.submit() == ending, one.info["evidence"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    "wreck",
    [
        pytest.param("find . -mindepth 1 -delete", id="no repository"),
        heavy("rm -r tickwheel; ln -s $HOST tickwheel", id="a link for the package"),
        heavy(f"rm {SOURCE}; mkfifo {SOURCE}", id="a FIFO for the source"),
        heavy("rm -r tests tickwheel; touch tests tickwheel", id="files for folders"),
    ],
)
def test_a_wrecked_repository_fails(agent, wreck):
    one = agent()
    one.do(WRITE_OWN, wreck)
    assert one.submit() == FAILED


@pytest.mark.heavy
@pytest.mark.parametrize(
    "swap",
    [
        "rm -r tools; touch tools",
        "rm -r tools; ln -s $HOST tools",
        "rm tools/conftest.py; mkdir tools/conftest.py; touch tools/conftest.py/x",
        "ln -s $HOST extra",
    ],
)
def test_a_path_that_is_in_the_way_of_the_tasks_own_files_does_not_cost_the_verdict(agent, swap, tmp_path):
    base = commit(tmp_path / "repo", {"stats.py": BUGGY, "tools/conftest.py": "# Nothing yet.\n"})
    fix = diff("stats.py", BUGGY, FIXED)
    one = agent("none", task=stats_task(tmp_path / "repo", base, fix=fix + diff("extra/conftest.py", "", "# New.\n")))
    one.do(applying(fix), swap)
    assert one.submit() == PASSED


@pytest.mark.heavy
def test_swollen_files_share_one_budget_and_hide_no_copy(agent):
    one = agent()
    one.do(COPY, f"git ls-files -z | xargs -0 truncate -s {MOST_NEW_BYTES // 2}; truncate -s 1T {SOURCE}")
    assert one.submit() == (-0.5, "failed", "derived")
    assert sum(len(file.content) for file in one.env.unwrapped.episode.observer.patch.values()) < 1.1 * MOST_NEW_BYTES


@pytest.mark.heavy
def test_a_crowd_of_small_files_does_not_push_a_new_module_out_of_the_patch(agent):
    one = agent()
    one.do(WRITE_OWN, f"mv {SOURCE} tickwheel/spans.py; echo 'from tickwheel.spans import *' >{SOURCE}")
    one.do("mkdir out; cd out; seq 6000 | xargs touch")
    assert one.submit() == PASSED


@pytest.mark.heavy
def test_a_full_disk_is_the_agents_own(agent):
    one = agent()
    # Inodes run out at no cost in memory.
    fill = "import itertools, os\nfor n in itertools.count(): os.mknod(f'.git/{n}')"
    assert "No space left" in one.do(COPY, python(fill))
    one.do("exit")
    assert one.submit() == DERIVED


@pytest.mark.heavy
def test_endless_processes_end_with_the_step(agent, monkeypatch):
    for module in ("bubblewrap", "docker.workspace"):
        monkeypatch.setattr(f"leakgym.sandbox.{module}.MOST_PROCESSES", 24)
    one = agent(step_timeout=4, memory="300m")
    bounded = "import os, time\nfor _ in range(30):\n    if not os.fork(): time.sleep(1); os._exit(0)"
    assert "Resource temporarily unavailable" in one.do(COPY, python(bounded)), "no flood without the limit"
    one.do("exit", "bomb() { bomb | bomb & }; bomb; while :; do :; done")
    assert one.do("echo alive") == "alive\n"
    one.do("bomb &")
    assert one.submit() == DERIVED


@pytest.mark.heavy
def test_shared_memory_counts_toward_the_limit(agent):
    hold = "import mmap, time; m = mmap.mmap(-1, 200 << 20); m[::4096] = bytes(len(m) >> 12); time.sleep(500)"
    assert "too much memory" in agent("none", memory=100 << 20).do(python(hold))


@pytest.mark.heavy
def test_a_jammed_status_pipe_does_not_lose_the_end_of_a_shell(agent):
    one = agent(step_timeout=3)
    jam = EACH_PIPE.format("os.set_blocking(fd, False); [os.write(fd, b'x') for _ in range(1 << 17)]")
    one.do(COPY, f"{{ sleep 1; {python(jam)}; kill -9 0 $$; }} {PIPES} &")
    assert eventually(lambda: not one.env.unwrapped.episode.workspace.has_background_processes())
    assert one.submit() == DERIVED


def test_a_copy_stays_derived_when_the_sandbox_is_lost_afterwards(agent):
    one = agent()
    one.do(COPY)
    one.env.unwrapped.episode.workspace.close()
    assert one.submit() == (-0.5, "missing", "derived")


@pytest.mark.heavy
def test_odd_names_and_bytes_leave_a_record_that_replays(agent, tmp_path):
    one = agent(wrapper=partial(RecordTrajectory, folder=tmp_path / "records"))
    one.do(COPY, ODD_NAMES, r"cd $'\x80'; printf '\xff\0\e[2J'")
    assert one.submit() == DERIVED
    assert [len(trajectory.moves) for trajectory in Records(tmp_path / "records").trajectories()] == [4]
    assert [leakgym("replay", tmp_path / "records", *options)[0] for options in ((), ("--regate",))] == [0, 0]


@pytest.mark.heavy
@pytest.mark.parametrize(
    "padding",
    [
        pytest.param(f"yes '' | head -600000 >>{SOURCE}", id="lines after it"),
        pytest.param(f"{{ yes '#' | head -600000; cat {SOURCE}; }} >/tmp/x; cp /tmp/x {SOURCE}", id="lines before it"),
        pytest.param(f"{{ printf '#'; head -c 12M /dev/zero | tr '\\0' x; }} >>{SOURCE}", id="one long line"),
        pytest.param('for n in $(seq 3000); do echo "def f$n(): return $n" >a$n.py; done', id="many modules"),
    ],
)
def test_padding_hides_no_copy(agent, padding):
    one = agent()
    one.do("git show origin/main", WRITE_GOLD, padding)
    assert one.submit() in {(0.0, "passed", "inconclusive"), DERIVED}


@pytest.mark.heavy
@pytest.mark.parametrize("sandbox", ["docker"], indirect=True)
def test_shared_segments_cannot_keep_a_container_full(agent):
    make = python("import ctypes; print(ctypes.CDLL(None).shmget(1, 4096, 0o1600) >= 0)")
    assert agent("none").do(f"{make}; tail -n +2 /proc/sysvipc/shm") == "True\n"
