"""The record of one program run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Invocation:
    """A program that a command would run, with wrappers such as `sudo` and `xargs` taken off."""

    program: str
    """The last name of the program's path."""
    arguments: tuple[str, ...]
    cwd: str
    reads: tuple[str, ...] = ()
    """Files redirected to its input."""
    writes: tuple[str, ...] = ()
    """Files that its output is redirected to."""
    piped: bool = False
    reads_environment: bool = False
    """Its input is the listing of `env` or the like."""
