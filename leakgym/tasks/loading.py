"""Turn a pack's name, files, folders, data sets or rows into tasks. Nothing is built from them here."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from leakgym.core.errors import InputError, require_choice
from leakgym.core.task import Task
from leakgym.tasks import harbor, native, r2e, releases, sources, starter, swebench, swesmith
from leakgym.tasks.rows import TaskFileRow, UnusableTaskError

PACKS = ("starter", "pypi", "synth", "synth-train", "synth-held-out")
PACK_FOLDER = Path(__file__).with_name("packs")
FORMATS = {"leakgym": native, "swe-bench": swebench, "swe-smith": swesmith, "r2e-gym": r2e}
SHARD = re.compile(r"(.+)-\d{5}-of-\d{5}")
CacheDir: TypeAlias = str | os.PathLike[str] | None
TaskSource: TypeAlias = str | os.PathLike[str] | Task | Iterable[Task | Mapping[str, Any] | str | os.PathLike[str]]
# A task, a Harbor folder, or a row with the folder from which its paths count.
Item: TypeAlias = Task | Path | tuple[TaskFileRow, Path]
MOST_ISSUE_CHARACTERS = 4 << 20
MOST_DIFF_CHARACTERS = 32 << 20
MOST_TESTS = 1_000_000


def load_tasks(source: TaskSource = "starter", *, cache_dir: CacheDir = None) -> list[Task]:
    """The tasks of a pack (one of `PACKS`), a JSON, JSON Lines or Parquet file, a folder of such files or of
    Harbor tasks, a `datasets` object, or a list of these, of rows or of `Task` objects. The format is detected.

    >>> task = load_tasks("starter")[0]
    >>> task.id, task.fix[:10]
    ('inkmold-for-else', 'diff --git')
    """
    tasks, places, unusable = [], dict[str, str](), []
    for item in _items(source):
        try:
            task, place = _task(item, cache_dir)
            _check_size(task, f"task {task.id!r:.80}" if isinstance(item, Task) else place)
        except UnusableTaskError as error:
            unusable.append(str(error))
            continue
        if task.id in places:
            if not isinstance(item, tuple):
                raise InputError(f"Two tasks have the id {task.id!r}. Give each its own.")
            field = next(filter(item[0].has, ("instance_id", "id")), "commit_hash")
            raise item[0].error(field, f"repeats {task.id!r} of {places[task.id]}")
        places[task.id] = place
        tasks.append(task)
    if not tasks:
        raise InputError(unusable[0] if unusable else f"There are no tasks in {source!s:.200}. Give at least one.")
    if unusable:
        total = len(tasks) + len(unusable)
        warnings.warn(f"{len(unusable)} of {total} tasks are left out. The first is at {unusable[0]}", stacklevel=2)
    return tasks


def choose_tasks(source: TaskSource, ids: Iterable[Any] | None, cache_dir: CacheDir = None) -> list[Task]:
    """The tasks with those ids, each once, or all of them if no id is given."""
    known = {task.id: task for task in load_tasks(source, cache_dir=cache_dir)}
    return [known[name] for name in dict.fromkeys(require_choice("task", name, known) for name in ids or known)]


def _items(source: object) -> Iterator[Item]:
    is_one = isinstance(source, str | bytes | Mapping) or sources.is_dataset(source)
    here = Path() if isinstance(source, str | os.PathLike) else Path.cwd()  # a pack loads even if that has gone
    for number, item in enumerate(source if isinstance(source, Iterable) and not is_one else [source], 1):
        if isinstance(item, Task):
            yield item
        elif isinstance(item, str | os.PathLike):
            yield from _named(item)
        elif sources.is_dataset(item):
            yield from ((row, here) for row in sources.dataset_rows(item))
        elif isinstance(item, Mapping):
            yield TaskFileRow(item, f"row {number}"), here
        else:
            raise InputError(
                f"tasks must be a pack's name, a file, a data set, rows or Task objects, but it holds {item!r:.80}."
            )


def _named(source: str | os.PathLike[str]) -> Iterator[Item]:
    if source == "starter":
        yield from starter.tasks()
        return
    if source in PACKS and (name := str(source)).startswith("synth"):
        rows = sources.file_rows(PACK_FOLDER / "synth.jsonl.gz")
        yield from ((row, PACK_FOLDER) for row in rows if name in ("synth", f"synth-{row.fields['split']}"))
        return
    path = PACK_FOLDER / "pypi.jsonl" if source == "pypi" else Path(os.path.expanduser(source))
    if not os.path.exists(path) or not str(source):
        if isinstance(source, str) and not path.suffix and len(path.parts) <= 1:
            require_choice("task pack", source, PACKS)
        raise InputError(f"There is no task file at {path}. Give a file, or one of the packs: {', '.join(PACKS)}.")
    if path.name == harbor.SETTINGS:
        yield path.parent
    elif path.is_dir() and (folders := harbor.task_folders(path)):
        yield from folders
    else:
        files = data_files(path) if path.is_dir() else [path]
        if len(splits := sorted({shard[1] for file in files if (shard := SHARD.match(file.name))})) > 1:
            warnings.warn(f"{path} has the splits {', '.join(splits)}, and all of them are loaded.", stacklevel=2)
        for file in files:
            folder = file.resolve().parent
            yield from ((row, folder) for row in sources.file_rows(file))


def data_files(folder: Path) -> list[Path]:
    """The task files in a folder. A download from a model hub has its shards in `data`."""
    for place in (folder / "data", folder):
        files = sorted(path for path in place.glob("[!.]*") if path.name.endswith(sources.SUFFIXES))
        if files:
            return [path for path in files if path.suffix == ".parquet"] or files
    raise InputError(
        f"{folder} is a folder with no Harbor task ({harbor.SETTINGS}) and no JSON or Parquet file. "
        f"Give one that has, a task file, or one of the packs: {', '.join(PACKS)}."
    )


def _task(item: Item, cache_dir: CacheDir) -> tuple[Task, str]:
    """The task, and where it stands."""
    if isinstance(item, Task):
        return item, "an earlier task"
    if isinstance(item, Path):
        return harbor.task_from_folder(item), str(item)
    row, folder = item
    if row.has("base_version") or row.has("base_sha256"):
        return releases.task_from_row(row, cache_dir), row.place
    return FORMATS[_format(row)].task_from_row(row, folder), row.place


def _format(row: TaskFileRow) -> str:
    if stated := row.text("task_format", ""):
        if stated not in FORMATS:
            raise row.error("task_format", f"must be one of {', '.join(FORMATS)}, not {stated!r:.60}")
        return stated
    if r2e.is_r2e(row):
        return "r2e-gym"
    if swesmith.is_swesmith(row):
        return "swe-smith"
    return "swe-bench" if swebench.is_published(row) else "leakgym"


def _check_size(task: Task, place: str) -> None:
    """The limits lie far above published sets, and catch a wrong column or a runaway script."""
    sizes = (
        ("problem_statement", task.issue, MOST_ISSUE_CHARACTERS, "characters; shorten it"),
        ("patch", task.bug or task.fix, MOST_DIFF_CHARACTERS, "characters; take generated files out of it"),
        ("test_patch", task.tests, MOST_DIFF_CHARACTERS, "characters; put large test data in the repository"),
        ("FAIL_TO_PASS", task.fail_to_pass, MOST_TESTS, "tests; name fewer"),
        ("PASS_TO_PASS", task.pass_to_pass, MOST_TESTS, "tests; name fewer"),
    )
    for field, value, most, remedy in sizes:
        if value and len(value) > most:
            raise UnusableTaskError(f"{place}: the field {field!r} is over the limit of {most:,} {remedy}.")
