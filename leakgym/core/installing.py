"""The scripts that run a task's `install`, both for its first build and for a rebuild with a patch."""

import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import PurePosixPath

from leakgym.core.files import EXECUTABLE
from leakgym.core.workspace import PlantedFile

TOOLS = PurePosixPath("/tmp/build-tools")
SCRIPT = f"""\
export PATH="{TOOLS}:$PATH" PYTHONPATH={TOOLS} PYTHONDONTWRITEBYTECODE=1 PIP_DISABLE_PIP_VERSION_CHECK=1
bash -e -o pipefail {TOOLS}/install.sh"""


def install_files(install: str, uv: Sequence[str] = ()) -> list[PlantedFile]:
    """The files that `SCRIPT` needs. `uv` is the command that installs packages; without it none is fetched."""
    pip = b'#!/bin/sh\nexec python -m pip "$@"\n'
    only_pip = b'#!/bin/sh\n[ "$1" = pip ] || { echo "Of uv, a build has only: uv pip" >&2; exit 2; }\nexec "$@"\n'
    return [
        PlantedFile(TOOLS / "install.sh", install.replace("\r\n", "\n").encode(errors="replace")),
        PlantedFile(TOOLS / "uv.json", json.dumps(list(uv)).encode()),
        PlantedFile(TOOLS / "pip.py", (files("leakgym") / "sandbox/building/pip_front.py").read_bytes()),
        PlantedFile(TOOLS / "pip", pip, EXECUTABLE),
        PlantedFile(TOOLS / "pip3", pip, EXECUTABLE),
        PlantedFile(TOOLS / "uv", only_pip, EXECUTABLE),
    ]
