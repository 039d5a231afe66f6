"""Fuzz the parsers with atheris, guided by coverage. It exits with 1 if one breaks its promise, or hangs.

python -m tests.fuzz.run [TARGET...] [--seconds 60] [--seed 1] [--keep FOLDER]
"""

import argparse
import io
import multiprocessing
import os
import random
import re
import sys
import tempfile
from contextlib import redirect_stderr
from pathlib import Path

import atheris

with redirect_stderr(io.StringIO()), atheris.instrument_imports(include=["leakgym"]):  # it names every module
    from tests.fuzz.mutations import mutated
    from tests.fuzz.targets import TARGETS

LONGEST_INPUT = 32_000
HANG_SECONDS = 60


def fuzz(name, place, options):
    """libFuzzer ends the process when it is done."""
    check, seeds = TARGETS[name]
    for number, seed in enumerate(seeds):
        (place / "corpus" / str(number)).write_bytes(seed)
    os.dup2(os.open(place / "log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
    os.dup2(1, 2)

    def one(data):
        with tempfile.TemporaryDirectory(dir=place) as folder:
            check(data, Path(folder))

    def mutate(data, longest, seed):
        return (mutated(data, random.Random(seed)) if seed % 2 else atheris.Mutate(data, longest))[:longest]

    flags = {"max_total_time": options.seconds, "seed": options.seed, "artifact_prefix": f"{place}/"}
    flags |= {"max_len": LONGEST_INPUT, "len_control": 0, "timeout": HANG_SECONDS, "print_final_stats": 1}
    arguments = [name, str(place / "corpus"), *(f"-{flag}={value}" for flag, value in flags.items())]
    atheris.Setup(arguments, one, custom_mutator=mutate)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"by default all: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="for each target's corpus, log and failing input")
    options = parser.parse_args()
    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"unknown target {min(unknown)}; choose from {', '.join(TARGETS)}")
    keep, failed = options.keep or Path(tempfile.mkdtemp(prefix="leakgym-fuzz-")), False
    print("| target | inputs | found |\n| --- | ---: | --- |", flush=True)
    for name in options.targets or TARGETS:
        place = keep.absolute() / name
        (place / "corpus").mkdir(parents=True, exist_ok=True)
        process = multiprocessing.get_context("fork").Process(target=fuzz, args=(name, place, options))
        process.start()
        process.join()
        inputs = re.search(r"number_of_executed_units: (\d+)", (place / "log").read_text(errors="replace"))
        failed |= (is_broken := bool(process.exitcode or not inputs))
        print(f"| {name} | {inputs[1] if inputs else 0} | {place / 'log' if is_broken else 'nothing'} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
