"""Past a number of processes with an inotify instance, the next borrows one although it could have its own."""

import subprocess
import sys

LENDER = """
import subprocess, sys
from leakgym.trace.instances import ENOUGH_LENDERS, Instance
held = [Instance() for _ in range(ENOUGH_LENDERS)]
sys.exit(subprocess.run([sys.executable, "-c", *sys.argv[1:]]).returncode)
"""
BORROWER = """
import os, sys
from pathlib import Path
from leakgym.core.exposure import LeakSource
from leakgym.trace.inotify import InotifyTracer
from leakgym.trace.instances import shared_instance
bait, tracer = Path(sys.argv[1]), InotifyTracer()
tracer.watch(os.open(bait, os.O_PATH), LeakSource(bait, frozenset(), (), True))
before = len(tracer.opened())
bait.read_bytes()
print(type(shared_instance().inotify).__name__, before, len(tracer.opened()))
"""


def test_a_process_that_never_had_an_instance_of_its_own_traces_with_a_borrowed_one(tmp_path):
    (bait := tmp_path / "bait").touch()
    apart = ["unshare", "--user", "--map-root-user", "--net"]  # from the machine's other lenders
    ended = subprocess.run(
        [*apart, sys.executable, "-c", LENDER, BORROWER, bait], capture_output=True, text=True, check=False
    )
    assert (ended.stdout, ended.stderr) == ("Borrowed 0 1\n", "")
