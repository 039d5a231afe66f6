"""`import leakgym` loads next to nothing, and every name is still there."""

import subprocess
import sys

import pytest

import leakgym
from leakgym.episode.settings import BAITS
from leakgym.ids import IDS


def test_importing_registers_the_ids_and_loads_nothing_that_gymnasium_does_not():
    code = (
        "import sys, gymnasium; before = set(sys.modules); import leakgym\n"
        "new = [name for name in set(sys.modules) - before if name.split('.')[0] not in sys.stdlib_module_names]\n"
        "print(*sorted(new))\n"
        "print(gymnasium.spec('leakgym/Gated-v0').name, leakgym.wrappers.PlantBait.__name__)"
    )
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert said == "leakgym leakgym.ids\nGated PlantBait\n"


def test_every_public_name_resolves_and_no_other():
    assert [getattr(getattr(leakgym, name), "__name__", "TOOLS") for name in leakgym.__all__] == leakgym.__all__
    assert set(leakgym.__all__) <= set(dir(leakgym))
    with pytest.raises(AttributeError, match="no attribute 'Episod'"):
        _ = leakgym.Episod


def test_the_general_ids_allow_every_bait():
    assert IDS["leakgym/Gated-v0"][0] == IDS["leakgym/Leaky-v0"][0] == BAITS


def test_threads_can_be_the_first_to_use_different_names():
    code = """
import threading, time
from importlib.machinery import SourceFileLoader
import gymnasium, leakgym

half_way = threading.Event()

def create_module(loader, spec):
    if spec.name == "leakgym.envs":  # its lock is taken, and it is not yet in sys.modules
        half_way.set()
        time.sleep(0.5)

SourceFileLoader.create_module = create_module
other = threading.Thread(target=lambda: half_way.wait() and leakgym.PlantBait)
other.start()
gymnasium.make("leakgym/Gated-v0")
other.join()
"""
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False, timeout=300)
    assert (said.returncode, said.stderr) == (0, "")
