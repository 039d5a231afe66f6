"""Go through files and folders, and account for everything in them."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from leakgym.core.errors import InputError, LeakgymError
from leakgym.runs.transcripts.formats import Log, log_of
from leakgym.runs.transcripts.joining import Found, from_lines, whole_episodes
from leakgym.runs.transcripts.messages import as_message
from leakgym.runs.transcripts.reading import Reading, Skipped, classified
from leakgym.runs.transcripts.values import first_text, inside
from leakgym.tasks.sources import SUFFIXES, file_rows

NO_TRANSCRIPT = "It is no transcript in a known format. docs/report.md lists the formats."
MOST_NESTING = 3
SESSION_HEADERS = ("system", "session_meta", "turn_context", "thread.started")
EVENT_FILE = re.compile(r"(?:event-)?(\d+)(?:-[\w-]+)?\.json")


def read_transcripts(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], *, repo: str | None = None
) -> Reading:
    """Read files, and folders to any depth. What gives no transcript is listed in `skipped`.

    A file holds a list of messages, an object with `messages` (or `history` and the like), a message on each line, or
    a list or object of transcripts. The task is `instance_id`, `task_id`, `task_name` or `problem_id`, and a transcript
    that names none is a task of its own.

    Args:
        paths: JSON, JSON Lines or Parquet files, gzipped or not, or folders of them.
        repo: Where the agents found their repository. By default it is the folder that a transcript names, or else
            any of `/workspace`, `/testbed`, `/repo` and `/app`.
    """
    if repo is not None and not repo.startswith("/"):
        raise InputError(f"repo must be the absolute path that the agents saw, such as /testbed, not {repo!r}.")
    given = [Path(path).expanduser() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if absent := [path for path in given if not path.exists()]:
        raise InputError(f"{absent[0]} does not exist. Give a transcript file, or a folder of them.")
    reading, once = Reading(), dict[tuple[str, bool], Found]()
    for place, log in chain.from_iterable(map(_at, given)):
        once.setdefault((os.path.abspath(place), isinstance(log, str)), (place, log))  # a file may be given twice
    for place, log in whole_episodes(once.values()):
        if isinstance(log, str):
            reading.skipped.append(Skipped(place, log))
        else:
            reading.transcripts.append(classified(log, place, repo))
    return reading


def holds_several(path: Path) -> bool:
    """Whether a file or folder has more than one transcript. It reads no further than the second."""
    logs = (log for _, log in _at(path) if isinstance(log, Log))
    return bool(list(islice(logs, 1, 2)))


def _at(path: Path) -> Iterator[Found]:
    if path.is_dir():
        return _in_folder(path)
    is_trial = path.match("agent/trajectory.*json") and (path.parent / "trajectory.json").is_file()
    return _harbor_trial(path.parent) if is_trial else _in_file(path)


def _in_folder(folder: Path) -> Iterator[Found]:
    errors: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=errors.append):
        folders[:] = sorted(set(folders) - {".git", "event_cache"})  # OpenHands' cache repeats its events
        if Path(parent).name == "agent" and "trajectory.json" in names:
            folders.clear()
            yield from _harbor_trial(Path(parent))
            continue
        numbers = {Path(parent, name): int(found[1]) for name in names if (found := EVENT_FILE.fullmatch(name))}
        events = sorted(filter(Path.is_file, numbers), key=numbers.__getitem__) if Path(parent).name == "events" else []
        if events:  # OpenHands keeps each event of a conversation in a numbered file
            yield from _in_values(chain.from_iterable(map(_values, events)), parent)
        links = (path for name in folders if (path := Path(parent, name)).is_symlink())
        yield from ((str(link), "It is a link to a folder. Give it by name to read it.") for link in links)
        for path in (Path(parent, name) for name in sorted({*names} - {event.name for event in events})):
            is_data = path.name.lower().endswith((*SUFFIXES, ".traj")) and path.is_file()
            yield from _in_file(path) if is_data else [(str(path), "It is not a JSON, JSON Lines or Parquet file.")]
    yield from ((str(error.filename), f"It cannot be read: {error.strerror}.") for error in errors)


def _harbor_trial(folder: Path) -> Iterator[Found]:
    """A trial is one episode, though it may hold continuations, subagents and the agent's own log of the same steps."""
    main, logs = folder / "trajectory.json", list[Log]()
    parts = [main, *sorted(folder.glob("trajectory.*.json"))]
    for place, log in chain.from_iterable(map(_in_file, parts)):
        if isinstance(log, Log):
            logs.append(log)
        else:
            yield place, log
    if logs:
        results = (inside(value) for _, value in _values(folder.parent / "result.json"))
        task = first_text(next(results, {}), "task_name") or logs[0].task_id
        yield str(main), replace(logs[0], task_id=task, calls=[call for log in logs for call in log.calls])
    others = sorted(path for path in folder.rglob("*") if path not in parts and not path.is_dir())
    yield from ((str(path), "Its trial was read from trajectory.json.") for path in others)


def _in_file(path: Path) -> Iterator[Found]:
    return _in_values(_values(path), str(path))


def _in_values(values: Iterable[tuple[str, object]], name: str) -> Iterator[Found]:
    """Values that are single messages make up a transcript together. Headers among them may say where it ran."""
    loose, others, is_empty = list[object](), list[str](), True
    for place, value in values:
        is_empty = False
        if isinstance(value, Exception):
            yield place, str(value)
        elif as_message(value) and not any(map(inside(value).get, ("messages", "responses_create_params"))):
            loose.append(value)
        elif found := list(_logs(value, place, MOST_NESTING)):
            yield from found
        else:
            others.append(place)
            loose += [value] if first_text(inside(value), "type") in SESSION_HEADERS else []
    yield from (logs := from_lines(loose, name))
    if len(others) > 1:
        kind = "no message" if logs else "no transcript in a known format"
        yield others[0], f"It and {len(others) - 1} more lines of the file hold {kind}."
    elif others or is_empty:
        yield (others[0], NO_TRANSCRIPT) if others else (name, "It is empty.")


def _logs(value: object, place: str, depth: int) -> Iterator[Found]:
    """One transcript, or those in a list or an object of them."""
    try:
        log = log_of(value)
    except InputError as error:
        yield place, str(error)
        return
    if log:
        yield place, log
    elif depth and isinstance(value, list | Mapping):
        items = value.items() if isinstance(value, Mapping) else enumerate(value, 1)
        inner = {f"{place}, item {key!s:.200}": item for key, item in items if isinstance(item, list | Mapping)}
        found = {name: list(_logs(item, name, depth - 1)) for name, item in inner.items()}
        if any(found.values()):
            yield from chain.from_iterable(logs or [(name, NO_TRANSCRIPT)] for name, logs in found.items())


def _values(path: Path) -> Iterator[tuple[str, object]]:
    """Each JSON value of a file, or the error that stands in its place."""
    try:
        with path.open("rb") as file:
            if file.peek(4).startswith(b"PAR1"):
                yield from ((row.place, row.fields) for row in file_rows(path))
                return
            stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            encoding = json.detect_encoding(stream.peek(4)[:4])
            with io.TextIOWrapper(stream, encoding, "replace") as text:
                yield from _json_values(text, str(path))
    except (OSError, EOFError, zlib.error, UnicodeError, LeakgymError) as error:
        yield str(path), InputError(f"It cannot be read: {getattr(error, 'strerror', None) or error}")


def _json_values(text: IO[str], name: str) -> Iterator[tuple[str, object]]:
    """JSON Lines are read one at a time, and a damaged line does not keep the others from being read."""
    lines: Iterator[tuple[int, str]] = ((number, line) for number, line in enumerate(text, 1) if line.strip())
    head = list(islice(lines, 2))
    if len(head) == 1 or (head and not isinstance(_json(head[0][1]), dict | list)):
        head += lines
        whole = _json("".join(line for _, line in head))
        if not isinstance(whole, Exception) or not any(re.fullmatch(r"\{.*\}\s*", line) for _, line in head[1:]):
            yield name, whole
            return
    yield from ((f"{name}, line {number}", _json(line)) for number, line in chain(head, lines))


def _json(text: str) -> object:
    if text.startswith("version https://git-lfs"):
        return InputError("It is only a Git LFS pointer. Run `git lfs pull` there, or download the file itself.")
    try:
        return json.loads(text.lstrip("\ufeff"), strict=False)
    except (ValueError, RecursionError) as error:
        return InputError(f"It is not valid JSON ({getattr(error, 'msg', error)}). It may be cut short.")
