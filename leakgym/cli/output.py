"""Output that several commands share. A task's or an agent's text is never read as markup."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from leakgym.core.files import printable


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 120
    return made


def print_json(value: object) -> None:
    print(json.dumps(_without_nan(value), indent=2, allow_nan=False))


def print_table(rows: list[dict[str, Any]]) -> None:
    """Plain columns: nothing is cut or wrapped, and tens of thousands of lines print at once."""
    lines = [list(rows[0]), *([" ".join(printable(str(value)).split()) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def _without_nan(value: Any) -> Any:
    """JSON has no NaN, so a missing reward is null."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value


@contextmanager
def progress_bar(total: int) -> Iterator[tuple[Console, Callable[[], None]]]:
    """Yields a console for lines above the bar, and a function that advances the bar. Only a terminal shows it."""
    errors = console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as progress:
        yield errors, partial(progress.advance, progress.add_task("", total=total))
