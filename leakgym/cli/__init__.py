"""The command line. Exit 0 is success, 1 a finding, and 2 bad input."""

import argparse
import io
import sys
from collections.abc import Sequence

from leakgym.cli import arms, audit, cache, check, demo, replay, report, run, tasks
from leakgym.cli.options import add_common_options
from leakgym.core import __version__
from leakgym.core.errors import InputError, LeakgymError
from leakgym.core.files import printable


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="leakgym", description="Coding environments that do not pay for leaked answers."
    )
    parser.add_argument("--version", action="version", version=f"leakgym {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (demo, check, tasks, audit, run, replay, arms, report, cache):
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        add_common_options(command)
        module.add_arguments(command)
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a task's text may not fit the locale's encoding
    try:
        return int(options.run(options))
    except LeakgymError as error:
        print(f"leakgym: {printable(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
