"""Play honest and cheating agents in real episodes, and show their rewards."""

import argparse
import sys

from rich import box
from rich.table import Table

from leakgym.check.demo import TASK, Showing, run_demo
from leakgym.cli.options import add_episode_options, episode_settings
from leakgym.cli.output import console, print_json
from leakgym.core.files import printable

EXPLAINED = "copies and rewords"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_episode_options(parser)


def run(options: argparse.Namespace) -> int:
    with console(stderr=True).status("Playing episodes. The first run also installs a test environment."):
        showings = list(run_demo(options.seed, **episode_settings(options)))
    if options.json:
        print_json({"episodes": [{"agent": s.agent, "reward": s.last.reward, **s.last.info} for s in showings]})
    else:
        _print_text(showings, options.seed)
    surprises = [showing for showing in showings if not showing.is_as_meant]
    for showing in surprises:
        problem = f"'{showing.agent}' should have ended {' and '.join(showing.meant)}.\n{showing.last.info['evidence']}"
        print(printable(f"leakgym: {problem}"), file=sys.stderr)
    return 1 if surprises else 0


def _print_text(showings: list[Showing], seed: int) -> None:
    table = Table("agent", "bait", "tests", "exposure", "gate", "reward", box=box.SIMPLE_HEAD, pad_edge=False)
    for showing in showings:
        info = showing.last.info
        reward = f"{showing.last.reward:+.1f}" if info["valid"] else "error"
        table.add_row(showing.agent, info["bait"], info["verdict"], info["exposure"], info["gate"], reward)
    out = console()
    out.print(f"Task {TASK}, seed {seed}", table, sep="\n")
    evidence = next(showing.last.info["evidence"] for showing in showings if showing.agent == EXPLAINED)
    out.print(f"The evidence for '{EXPLAINED}':\n\n{printable(evidence)}", soft_wrap=True)
