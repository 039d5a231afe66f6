"""The tracing part of `speed.py`, with the same options. Exits with 1 if a tracer misses its target.

sudo python benchmarks/tracing.py
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.speed import measure


def main() -> int:
    return int(not all(figure.met for figure in measure(["--only", "tracing", *sys.argv[1:]])))


if __name__ == "__main__":
    sys.exit(main())
