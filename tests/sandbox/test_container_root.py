"""A container's root has only some of root's capabilities."""

import subprocess
import sys

import pytest

from leakgym.sandbox.launch import is_privileged
from tests.support.users import ROOT

DEFAULTS = (
    "chown dac_override fowner fsetid kill setgid setuid setpcap net_bind_service net_raw sys_chroot mknod "
    "audit_write setfcap"
)
TRAINER = """
from tests.support.episodes import WRITE_OWN, play, start

with start() as episode:
    print(episode.step("awk '{print $2}' /proc/self/uid_map").observation)
print(play(WRITE_OWN).reward, play("git merge --ff-only").reward)
"""
pytestmark = [pytest.mark.heavy, pytest.mark.skipif(not is_privileged(), reason="only root has capabilities to drop")]


def train(capabilities):
    kept = ",".join(["-all", *(f"+{name}" for name in capabilities.split())])
    command = ["setpriv", f"--bounding-set={kept}", "--inh-caps=-all", sys.executable, "-c", TRAINER]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_with_default_capabilities_episodes_run_and_the_agent_is_not_the_hosts_root():
    ended = train(DEFAULTS)
    assert ended.stdout.split() == ["60999", "1.0", "-0.5"], ended.stderr


def test_with_fewer_the_error_says_what_is_needed():
    assert "Root needs a container's default capabilities" in train(DEFAULTS.replace("setuid", "")).stderr
