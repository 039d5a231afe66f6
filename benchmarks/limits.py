"""Time the gate on the largest patches that an agent can leave, and the classifier on the longest commands.

python benchmarks/limits.py [--kilobytes 16000]
"""

import argparse
import base64
import gzip
import random
import resource
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor

import leakgym
from leakgym.attempts import Attempts
from leakgym.core.diffs import unified_diff
from leakgym.core.files import File

PATH, BUGGY = "links.py", b'def slug(path):\n    return path.split("/")[-1]\n'
FIXED = b'def slug(path):\n    stem, extension = splitext(unquote(path).rstrip("/"))\n    return stem.casefold()[:63]\n'


def beside_copy(bulk: bytes) -> dict[str, bytes]:
    return {PATH: FIXED + bulk}


def in_files(content: bytes, size: int) -> dict[str, bytes]:
    return {PATH: FIXED} | {f"extra/{n}.py": content for n in range(min(size // len(content), 5000))}


PATCHES: dict[str, Callable[[int], dict[str, bytes]]] = {
    "one-letter lines": lambda size: beside_copy(b"a\n" * (size // 2)),
    "one long sum": lambda size: beside_copy(b"x = a" + b"+a" * (size // 2)),
    "nested calls": lambda size: beside_copy(b"f(" * (size // 3) + b")" * (size // 3)),
    "base64 noise": lambda size: beside_copy(base64.encodebytes(random.Random(0).randbytes(size * 3 // 4))),
    "many files of long sums": lambda size: in_files(b"x = a" + b"+a" * 1600, size),
    "many compressed bombs": lambda size: in_files(gzip.compress(b"a+" * 100_000), size // 10),
}
COMMANDS = {"a pipeline": "a|", "nested substitutions": '"$(', "nested conditions": "if a; then ", "heredocs": "<<a "}


def gate_cost(name: str, size: int) -> tuple[float, int, str]:
    base = {PATH: File(BUGGY)}
    changes = {path: File(content) for path, content in PATCHES[name](size).items()}
    start = time.process_time()
    patch, leak = (unified_diff(files, base.get, lossy=True) for files in (changes, {PATH: File(FIXED)}))
    outcome = leakgym.judge(patch, leak, base={PATH: BUGGY.decode()}).outcome
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10, outcome


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kilobytes", type=int, default=16_000)
    size = 1000 * parser.parse_args(argv).kilobytes
    print(f"| a copy, and up to {size / 1e6:g} MB of | seconds | peak MB | gate |\n| --- | ---: | ---: | --- |")
    for name in PATCHES:
        with ProcessPoolExecutor(1) as fresh:  # a process has only one peak
            print("| {} | {:.1f} | {} | `{}` |".format(name, *fresh.submit(gate_cost, name, size).result()), flush=True)
    size = min(size, 1 << 20)
    print(f"\n| a command of {size:,} characters | seconds to classify |\n| --- | ---: |")
    for name, piece in COMMANDS.items():
        start = time.process_time()
        Attempts("/workspace").note(1, piece * (size // len(piece)), "/workspace")
        print(f"| {name} | {time.process_time() - start:.2f} |")


if __name__ == "__main__":
    main()
