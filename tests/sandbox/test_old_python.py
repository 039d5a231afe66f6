"""`tarfile` gained `TarInfo.replace` and its filters in Python 3.11.4, and Debian 12 has 3.11.2."""

import os
import subprocess
import sys

import pytest

from tests.support.users import ROOT

SYSTEM_PYTHON = f"/usr/bin/python3.{sys.version_info.minor}"
PACK = """
import io, sys, tarfile
from pathlib import Path
from leakgym.core.snapshot import Snapshot
from leakgym.sandbox.docker.task_image import _pack

_pack(file := io.BytesIO(), Snapshot(Path(sys.argv[1]), "", "", 0, (), (), {}), (), "")
print({member.uid for member in tarfile.open(fileobj=file)})
"""


@pytest.mark.heavy
def test_a_tasks_image_is_packed_by_a_python_without_tarfiles_filters(tmp_path):
    probe = [SYSTEM_PYTHON, "-c", "import tarfile; tarfile.data_filter"]
    if not os.path.exists(SYSTEM_PYTHON) or not subprocess.run(probe, capture_output=True, check=False).returncode:
        pytest.skip("this machine has no such Python")
    libraries = os.environ | {"PYTHONPATH": os.pathsep.join(path for path in sys.path if "site-packages" in path)}
    command = [SYSTEM_PYTHON, "-c", PACK, tmp_path]
    assert subprocess.check_output(command, cwd=ROOT, env=libraries, text=True) == "{0}\n"
