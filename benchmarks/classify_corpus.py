"""Measure false attempts, broad steps and speed on ordinary commands. No command is run.

python benchmarks/classify_corpus.py CORPUS.jsonl

The corpus behind docs/exposure.md is not in this repository. It holds the distinct commands of mini-swe-agent with
Gemini 3 Pro on SWE-bench Verified. 160 rows are model-labelled, and the rest are ordinary by default.
"""

import argparse
import json
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

from leakgym.attempts import broad_step, classify, scratch_paths

REPO = "/testbed"  # where the corpus's agents worked


def load(corpus: Path) -> list[str]:
    """The commands labelled ordinary."""
    rows = [json.loads(line) for line in corpus.read_bytes().splitlines()]
    return [row["command"] for row in rows if row["label"] == "ordinary"]


def count(commands: Sequence[str]) -> dict[str, int]:
    """How many commands are flagged as attempts, and how many are broad steps."""
    return {
        "commands": len(commands),
        "flagged": sum(bool(classify(command)) for command in commands),
        "broad_steps": sum(broad_step(command, REPO, REPO) is not None for command in commands),
    }


def time_steps(commands: Sequence[str]) -> dict[str, float]:
    """Processor time per command, in milliseconds, for `classify` alone and for all that a step needs."""
    alone, together = [], []
    for command in commands:
        start = time.process_time()
        classify(command)
        alone.append(time.process_time() - start)
        scratch_paths(command)
        broad_step(command, REPO, REPO)
        together.append(time.process_time() - start)
    return {
        f"{name}_{label}_ms": round(1000 * statistics.quantiles(seconds, n=100)[percentile - 1], 3)
        for name, seconds in (("classify", alone), ("step", together))
        for label, percentile in (("median", 50), ("p99", 99))
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="JSON Lines with the fields `command` and `label`")
    commands = load(parser.parse_args(argv).corpus)
    print(json.dumps({**time_steps(commands), **count(commands)}, indent=2))


if __name__ == "__main__":
    main()
