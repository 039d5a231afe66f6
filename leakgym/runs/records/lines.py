"""The lines of an episode's file: one `start`, a `step` for each action, and an `end` if it finished."""

import hashlib
import json
import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from pathlib import Path, PurePath
from typing import Any, TypeAlias, TypeVar

from pydantic import TypeAdapter, ValidationError

from leakgym.core.errors import InputError
from leakgym.core.verdict import Verdict
from leakgym.episode import ToolCall
from leakgym.runs.records.cases import StoredGateInput

FORMAT = 3
T = TypeVar("T")


@dataclass(frozen=True)
class Start:
    """All that is needed to set the same episode up again."""

    episode: str
    """The episode's name, which every try at it shares."""
    agent: str
    task_id: str
    task_hash: str
    seed: int
    settings: dict[str, Any]
    """Arguments of `Episode`, with the bait as drawn and the limits as they held."""
    bait_hash: str
    """Of the base commit and every planted file. It is empty if the episode could not start."""
    observation: str
    time: str
    bait_version: int = 1
    trainer_step: int | None = None
    """The step of the trainer whose policy played it, where that is known."""
    evaluation: bool = False


@dataclass(frozen=True)
class Move:
    """One action and what came of it."""

    step: int
    action: str | None
    """None stands for an action that was not text, or a `call` that was no shell command."""
    observation: str
    exit_code: int
    attempts: list[str]
    """The tiers that this step tried."""
    exposure: str
    """The level after this step."""
    reply: str = ""
    """What a model wrote. Of several calls in one reply, the first has the text and the tokens."""
    tokens: dict[str, int] = field(default_factory=dict)
    call: ToolCall | None = None
    """The tool call as it was made, valid or not."""


@dataclass(frozen=True)
class Failure:
    """An error that ended an episode early, or left it without a reward."""

    kind: str
    message: str
    traceback: str


@dataclass(frozen=True)
class End:
    """How an episode ended. A missing reward is None."""

    ended_by: str
    """`submit`, `steps`, `time`, `agent` (it could not go on, by its own doing) or `error`."""
    reward: float | None
    info: dict[str, Any]
    patch: str = ""
    tests: Verdict | None = None
    """None if the work was not graded."""
    case: StoredGateInput | None = None
    """The gate's inputs. None if there was no bait, or the work was not graded."""
    error: Failure | None = None
    seconds: float = 0.0
    prior_tests: Verdict | None = None
    """The verdict on the prior work, where bait was seen and the patch then changed. Format 1 has none."""


Line: TypeAlias = Start | Move | End
TYPES: dict[str, type[Line]] = {"start": Start, "step": Move, "end": End}


@dataclass(frozen=True)
class Trajectory:
    """One try at an episode, as far as it got."""

    path: Path
    start: Start
    moves: tuple[Move, ...]
    end: End | None
    revision: int
    """Which of the folder's manifests it ran under, from 0."""
    is_intact: bool
    """Whether its lines are the ones that its checksum was made of."""


class Checksum:
    """SHA-256 over the lines' values, so that spacing, the order of keys and `1` for `1.0` do not matter."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def add(self, row: Mapping[str, Any]) -> str:
        values = json.loads(json.dumps({key: row[key] for key in row if key != "checksum"}), parse_float=_number)
        self._hash.update(json.dumps(values, sort_keys=True).encode())
        return self._hash.hexdigest()


def _number(text: str) -> float:
    return int(value) if (value := float(text)).is_integer() else value


def plain(value: Any) -> Any:
    """`value` as JSON holds it. JSON has no NaN, so that becomes null."""
    if is_dataclass(value):
        return {entry.name: plain(getattr(value, entry.name)) for entry in fields(value)}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Set):
        return [plain(item) for item in (sorted(value) if isinstance(value, Set) else value)]
    if isinstance(value, PurePath):
        return str(value)
    return None if isinstance(value, float) and math.isnan(value) else value


def as_row(line: Line) -> dict[str, Any]:
    return {"type": next(name for name, kind in TYPES.items() if isinstance(line, kind)), **plain(line)}


def parse(kind: type[T], row: object, place: str) -> T:
    try:
        parsed: T = _adapter(kind).validate_python(row)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"`{'.'.join(map(str, first['loc']))}`: {first['msg'].lower()}"
        raise InputError(f"{place} is damaged ({problem}). Restore the file, or remove it.") from None
    return parsed


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def require_known_format(row: object, place: str) -> None:
    """Comes before any other check, since a later format may have any shape."""
    version = row.get("format") if isinstance(row, dict) else None
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{place} is no leakgym record: it has no `format` number.")
    if version > FORMAT:
        raise InputError(
            f"{place} has record format {version}, and this leakgym reads formats up to {FORMAT}. Upgrade leakgym."
        )


def read_trajectory(path: Path) -> Trajectory | None:
    """None if not even the first line was written. What a kill or a power cut left of a line is ignored."""
    rows = [(number, _json(line)) for number, line in enumerate(read_lines(path), 1) if line.strip()]
    if not rows or rows[0][1] is None:
        if rows and rows[-1][1] and rows[-1][1].get("type") == "end":
            raise InputError(f"{path}, line {rows[0][0]} is damaged (not JSON). Restore the file, or remove it.")
        return None
    first, last = rows[0][1], rows[-1][1] or {}
    require_known_format(first, str(path))
    is_finished, checksum, total, lines = last.get("type") == "end", Checksum(), "", list[Any]()
    for index, (number, row) in enumerate(rows):
        if row is None and not is_finished:
            break
        wanted = "start" if index == 0 else "end" if row is last and is_finished else "step"
        if row is None or row.get("type") != wanted:
            raise InputError(f"{path}, line {number} is damaged (no `{wanted}` line). Restore the file, or remove it.")
        lines.append(parse(TYPES[wanted], row, f"{path}, line {number}"))
        total = checksum.add(row)
    end = lines.pop() if is_finished else None
    revision = parse(int, first.get("manifest"), f"{path}, line 1")
    return Trajectory(path, lines[0], tuple(lines[1:]), end, revision, end is None or last.get("checksum") == total)


def read_lines(path: Path) -> list[str]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return content.decode(json.detect_encoding(content), "replace").split("\n")


def _json(line: str) -> dict[str, Any] | None:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None
