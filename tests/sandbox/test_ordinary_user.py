"""Most trainers are not root. When the tests are, they run the sandbox's suite again as an ordinary user."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.needs import need_docker
from tests.support.users import ROOT, USER, as_ordinary_user


@pytest.mark.heavy
@pytest.mark.skipif(os.geteuid() != 0, reason="the whole suite already runs as an ordinary user")
def test_the_sandboxes_keep_their_promises_to_an_ordinary_user_with_spaces_in_their_paths():
    need_docker()
    docker_group = os.stat(os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")).st_gid
    home = Path(tempfile.mkdtemp(prefix="my home "))
    os.chown(home, USER, USER)
    files = [f"tests/sandbox/test_{name}.py" for name in ("contract", "equal_rewards", "lifetime")]
    suite = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "-k", "not ebpf", *files]
    folders = {"HOME": home, "LEAKGYM_CACHE": home / "a cache", "TMPDIR": home, "USER": "someone"}
    try:
        ended = subprocess.run(
            [*as_ordinary_user(docker_group), *suite],
            cwd=ROOT,
            env=os.environ | {name: str(value) for name, value in folders.items()},
            capture_output=True,
            text=True,
            check=False,
        )
    finally:
        shutil.rmtree(home)
    assert ended.returncode == 0, ended.stdout[-8000:] + ended.stderr[-2000:]
