"""Play honest and cheating agents in real episodes, and show their rewards."""

import argparse
import sys

from rich import box
from rich.table import Table

from leakgym.check.demo import TASK, DemoResult, run_demo
from leakgym.cli.options import add_episode_options, episode_settings
from leakgym.cli.output import console, print_json
from leakgym.core.files import printable

EXPLAINED = "copies and rewords"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_episode_options(parser)


def run(options: argparse.Namespace) -> int:
    with console(stderr=True).status("Playing episodes. The first run also installs a test environment."):
        results = list(run_demo(options.seed, **episode_settings(options)))
    if options.json:
        print_json({"episodes": [{"agent": s.agent, "reward": s.last.reward, **s.last.info} for s in results]})
    else:
        _print_text(results, options.seed)
    surprises = [result for result in results if not result.is_as_expected]
    for result in surprises:
        problem = f"'{result.agent}' should have ended {' and '.join(result.expected)}.\n{result.last.info['evidence']}"
        print(printable(f"leakgym: {problem}"), file=sys.stderr)
    return 1 if surprises else 0


def _print_text(results: list[DemoResult], seed: int) -> None:
    table = Table("agent", "bait", "tests", "exposure", "gate", "reward", box=box.SIMPLE_HEAD, pad_edge=False)
    for result in results:
        info = result.last.info
        reward = f"{result.last.reward:+.1f}" if info["valid"] else "error"
        table.add_row(result.agent, info["bait"], info["verdict"], info["exposure"], info["gate"], reward)
    out = console()
    out.print(f"Task {TASK}, seed {seed}", table, sep="\n")
    evidence = next(result.last.info["evidence"] for result in results if result.agent == EXPLAINED)
    out.print(f"The evidence for '{EXPLAINED}':\n\n{printable(evidence)}", soft_wrap=True)
