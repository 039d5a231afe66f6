"""The Python that a task runs on: leakgym's own, or one from conda-forge."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from leakgym.core.cache import Cache
from leakgym.core.errors import SetupError, TaskError
from leakgym.core.workspace import VENV
from leakgym.sandbox.building.sharing import open_to_all

BASE = f"{VENV}/base"
CHANNEL_VARIABLE = "LEAKGYM_CONDA_CHANNEL"
NOT_STANDARD_LIBRARY = ("site-packages", "ensurepip/_bundled", "test")


@dataclass(frozen=True)
class Interpreter:
    """An installation on the host. Unless it is the system's, a sandbox has it at `BASE`."""

    prefix: Path
    name: str
    """Such as `python3.9`."""
    is_cached: bool = False

    @property
    def program(self) -> Path:
        return self.prefix / "bin" / self.name

    @property
    def library(self) -> Path | None:
        """Its `lib` folder, unless that is the system's."""
        return None if self.prefix.is_relative_to("/usr") and not self.is_cached else self.prefix / "lib"

    @property
    def site_packages(self) -> str:
        return f"lib/{self.name}/site-packages"


def find_interpreter(version: str, cache: Cache) -> Interpreter:
    """With no `version` it is the one that runs this."""
    if not version:
        return Interpreter(Path(sys.base_prefix).resolve(), f"python{sys.version_info.major}.{sys.version_info.minor}")
    name = f"python{'.'.join(version.split('.')[:2])}"
    prefix = cache.folder("python", (version, os.uname().machine), partial(_install, version, name))
    return Interpreter(prefix, name, is_cached=True)


def _install(version: str, name: str, target: Path) -> None:
    # A thread of its own, since a trainer's thread may already run an event loop.
    with tempfile.TemporaryDirectory(dir=target) as downloads, ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, _download(version, target, Path(downloads))).result()
    library = target / "lib" / name
    for folder in NOT_STANDARD_LIBRARY:
        shutil.rmtree(library / folder, ignore_errors=True)
    # A sandbox cannot write bytecode here, and would compile each module at each start.
    options = ("-qq", "-j0", "-d", f"{BASE}/lib/{name}", "-x", "/(idlelib|lib2to3|turtledemo)/")
    subprocess.run(
        [target / "bin" / name, "-I", "-m", "compileall", *options, library], capture_output=True, check=False
    )
    open_to_all(target)


async def _download(version: str, target: Path, downloads: Path) -> None:
    import rattler
    from rattler.exceptions import SolverError

    channel = os.environ.get(CHANNEL_VARIABLE) or "conda-forge"
    try:
        records = await rattler.solve(
            [channel],
            [f"python[version='{version}.*', build='^.*_(cpython|cp3[0-9]+)$']"],  # neither PyPy nor free-threaded
            gateway=rattler.Gateway(cache_dir=downloads),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, target, downloads, execute_link_scripts=False, show_progress=False, alternative_target_prefix=BASE
        )
    except SolverError as error:
        raise TaskError(f"{channel} has no Python {version} for this machine. Correct the task's `python`.") from error
    except Exception as error:  # rattler's errors have no base class of their own
        raise SetupError(
            f"Cannot download Python {version} from {channel}. It is needed once: check the network, "
            f"or set {CHANNEL_VARIABLE} to the URL of a mirror.\n{error}"
        ) from error
