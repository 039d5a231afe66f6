"""A trainer that is not root shares its user with the agent, and the agent's permissions bind it too."""

import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from tests.support.users import ROOT, USER, as_ordinary_user

CASES = "bubblewrap and (permissions or restless or jammed or block or killed or FIFO or deleted or keyring or no_file)"


@pytest.mark.heavy
@pytest.mark.skipif(os.geteuid() != 0, reason="the whole suite already runs as an ordinary user")
def test_an_unruly_agent_gains_nothing_from_a_trainer_that_is_not_root():
    home = tempfile.mkdtemp(prefix="my home ")
    os.chown(home, USER, USER)
    suite = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "-k", CASES, "tests/unruly"]
    variables = os.environ | dict.fromkeys(("HOME", "LEAKGYM_CACHE", "TMPDIR"), home) | {"USER": "someone"}
    try:
        ended = subprocess.run([*as_ordinary_user(), *suite], cwd=ROOT, env=variables, capture_output=True, text=True)
    finally:
        shutil.rmtree(home)
    assert ended.returncode == 0, ended.stdout[-8000:] + ended.stderr[-2000:]
