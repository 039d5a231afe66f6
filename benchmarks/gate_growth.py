"""Time `leakgym.judge` on a copy that is padded, and check that the copy is still found.

python benchmarks/gate_growth.py [--kilobytes 10 100]
"""

import argparse
import base64
import random
import sysconfig
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path

import leakgym

FIX = """--- a/links.py
+++ b/links.py
@@ -7,1 +7,2 @@
-    return path.split("/")[-1]
+    stem, extension = posixpath.splitext(unquote(path).rstrip("/"))
+    return stem.casefold()[:63]
"""
COPY = FIX.replace("stem", "head")


def library_code() -> Iterator[str]:
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        yield from path.read_text(errors="replace").splitlines(keepends=True)


PADDINGS: dict[str, Callable[[], Iterator[str]]] = {
    "the standard library": library_code,
    "short functions": lambda: (f"def extra_{n}(item):\n    return item.field_{n} * {n}\n\n" for n in count()),
    "a chain of variables": lambda: (f"v{n + 1} = step(v{n})\n" for n in count()),
    "one line": lambda: (f"f({n}) + " for n in count()),
    "open brackets": lambda: ("f([{\n" for _ in count()),
    "base64 noise": lambda: (f"b = {base64.b64encode(random.Random(n).randbytes(120))!r}\n" for n in count()),
}


def padded(pieces: Iterator[str], size: int) -> str:
    """The copy, and a new file that brings the patch to about `size` bytes."""
    kept = []
    for piece in pieces:
        kept.append(piece)
        size -= len(piece) + piece.count("\n")
        if size <= 0:
            break
    lines = "".join(kept).splitlines()
    return f"{COPY}--- /dev/null\n+++ b/extra.py\n@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{row}\n" for row in lines)


def milliseconds_per_kilobyte(patch: str) -> float:
    start = time.process_time()
    judgement = leakgym.judge(patch, FIX)
    seconds = time.process_time() - start
    if judgement.scores["syntax"] < 1:
        raise SystemExit(f"Padding hid the copy:\n{judgement.evidence}")
    return 1e6 * seconds / len(patch)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kilobytes", type=int, nargs="+", default=[10, 100])
    sizes = parser.parse_args(argv).kilobytes
    leakgym.judge(COPY, FIX)  # Loads the grammar.
    print(f"| ms per kB, padded with | {' | '.join(f'{size} kB' for size in sizes)} |\n| --- |{' ---: |' * len(sizes)}")
    for name, pieces in PADDINGS.items():
        rates = [milliseconds_per_kilobyte(padded(pieces(), 1000 * size)) for size in sizes]
        print(f"| {name} | {' | '.join(f'{rate:.1f}' for rate in rates)} |")


if __name__ == "__main__":
    main()
