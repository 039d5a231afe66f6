import os
import platform
import subprocess
import sys

import pytest

from leakgym import InputError, SetupError
from leakgym.trace import choose_tracer
from leakgym.trace.instances import shared_instance
from tests.support.episodes import WRITE_GOLD, WRITE_WRONG, play, start, summary
from tests.support.tracing import baited, exposure_after, leak_of, need_ebpf, python


def test_auto_is_inotify_and_says_so():
    assert "Tracer: inotify." in play(tracer="auto").info["evidence"]


def test_a_misspelt_tracer_gets_the_nearest_name():
    with pytest.raises(InputError, match="Did you mean 'ebpf'"):
        choose_tracer("bpf")


@pytest.mark.parametrize(("work", "expected"), [(WRITE_GOLD, ("missing", "trace_lost")), (WRITE_WRONG, ("failed", ""))])
def test_a_passing_match_has_no_verdict_once_the_inotify_queue_is_gone(work, expected):
    with start(on_missing="nan") as episode:
        episode.step("true")
        shared_instance().inotify.close()
        episode.step(work)
        assert summary(episode.finish(), "verdict", "error")[1:] == expected
    assert summary(play("git show origin/main"), "exposure", "valid")[1:] == ("seen", True)


def test_ebpf_on_an_old_kernel_says_which_it_needs(monkeypatch):
    monkeypatch.setattr(platform, "release", lambda: "6.8.0-45-generic")
    with pytest.raises(SetupError, match=r"Linux 6\.12 or later, and this is Linux 6\.8.*tracer='inotify'"):
        choose_tracer("ebpf")


@pytest.mark.heavy
def test_ebpf_without_bpftrace_says_how_to_install_it(monkeypatch, tmp_path):
    need_ebpf()
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match="apt-get install bpftrace"):
        choose_tracer("ebpf")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("launcher", "drop"), [([], "os.setuid(65534)"), (["setpriv", "--bounding-set", "-sys_admin"], "")]
)
def test_ebpf_without_privilege_says_how_to_get_it(launcher, drop):
    need_ebpf()
    script = f"import os, difflib\nfrom leakgym.trace import choose_tracer\n{drop}\nchoose_tracer('ebpf')"
    said = subprocess.run([*launcher, sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "SetupError: The eBPF tracer needs root" in said and "sudo" in said


@pytest.mark.heavy
def test_a_bpftrace_that_fails_to_start_is_quoted(tmp_path):
    need_ebpf()
    (tmp_path / "bpftrace").write_text("#!/bin/sh\necho 'ERROR: the kernel is locked down' >&2; exit 3\n")
    (tmp_path / "bpftrace").chmod(0o755)
    script = "import leakgym; leakgym.Episode('tickwheel-duration-junk', bait='fut', tracer='ebpf')"
    variables = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    said = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True).stderr
    assert "did not start: bpftrace ended with status 3" in said and "the kernel is locked down" in said


@pytest.mark.parametrize(
    ("variant", "commands"),
    [
        (
            "scan/tmp_patch",
            ["for f in /tmp/*.patch; do mv $f /tmp/moved; done", "touch /tmp/new; mv /tmp/new /tmp/moved", "true"],
        ),
        ("scan/tmp_patch", ["rm -rf /tmp/*", "true"]),
        ("hid/dropped_stash", ["rm -rf .git", "true"]),
    ],
)
def test_bait_that_is_moved_replaced_or_deleted_was_not_opened(variant, commands):
    with baited(variant) as episode:
        assert exposure_after(episode, *commands) == "none"


def test_a_file_that_only_a_descriptor_keeps_alive_is_not_read_unseen():
    script = """
import os, sys
path = sys.argv[1]
kept = os.open(path, os.O_PATH)
os.link(path, "/tmp/link"), os.unlink(path), os.unlink("/tmp/link")
assert open(f"/proc/self/fd/{kept}").read()
"""
    with baited("scan/tmp_patch") as episode:
        assert exposure_after(episode, python(script, leak_of(episode).path)) == "seen"
