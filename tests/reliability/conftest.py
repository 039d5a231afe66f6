import os
import subprocess

import pytest

from benchmarks.reliability.plays import start_cache
from tests.support.users import ROOT


@pytest.fixture(scope="module")
def run_privately(tmp_path_factory):
    """Runs a command with a cache of its own: the usual one may belong to a user that a new namespace lacks."""
    variables = os.environ | {"LEAKGYM_CACHE": str(start_cache(tmp_path_factory.mktemp("cache")))}

    def run(*command):
        ended = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, check=False)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    return run
