"""Where a report goes. It replaces an earlier report, and nothing else."""

import os
from contextlib import suppress
from pathlib import Path

from leakgym.core.errors import InputError

IN_A_FOLDER = {"page": "report.html", "json": "report.json", "figures": "figures.csv", "episodes": "episodes.csv"}
SIGNS = {
    "page": b'<meta name="generator" content="leakgym report">',
    "json": b'"kind": "report"',
    "figures": b'"section","source","name","metric"',
    "episodes": b'"run","episode","task","kind"',
}


def places(out: str, plot: str | None) -> dict[str, Path]:
    """`out` is a folder, or the name of a page beside which the other files go."""
    path = Path(out).expanduser()
    if path.suffix.lower() in (".html", ".htm"):
        chosen = {"page": path, "json": path.with_suffix(".json")}
        chosen |= {part: path.with_suffix(f".{part}.csv") for part in ("figures", "episodes")}
    else:
        chosen = {part: path / name for part, name in IN_A_FOLDER.items()}
    for part, file in chosen.items():
        if os.path.lexists(file) and SIGNS[part] not in _start_of(file):
            raise InputError(f"{file} is not part of a report, and would be overwritten. Give another --out.")
    if plot is not None:
        chosen["plot"] = Path(plot).expanduser()
        if chosen["plot"].suffix.lower() not in (".svg", ".png"):
            raise InputError(f"--plot needs a name that ends in .svg or .png, not {plot!r}.")
    for file in chosen.values():
        if blocker := next((one for one in file.parents if os.path.exists(one) and not one.is_dir()), None):
            raise InputError(f"{blocker} is a file, and a folder is needed there. Give another path.")
    return chosen


def write(path: Path, content: bytes) -> None:
    """The file is replaced in one step, so a reader never sees half of it."""
    partial = path.with_name(f".{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose a place that you can write to.") from error


def _start_of(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return stream.read(1000)
    return b""
