"""A bug as positions in a project's files, so that a pack can hold it without any of that project's code."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from leakgym.core.diffs import unified_diff
from leakgym.core.errors import TaskError
from leakgym.core.files import File
from leakgym.core.gitcmd import read_blobs
from leakgym.core.task import Task
from leakgym.tasks.origins import Origin


class Splice(NamedTuple):
    """Replaces a range of a file's bytes with pieces, each of which is new text or another range of that file."""

    path: str
    start: int
    end: int
    pieces: Sequence[str | Sequence[int]]


def edited(files: Mapping[str, File], edits: Sequence[Splice]) -> dict[str, File]:
    """The files that `edits` change, as they are afterwards."""
    after: dict[str, File] = {}
    for path, start, end, pieces in sorted(edits, key=lambda edit: -edit.start):
        old, current = files[path].content, after.get(path, files[path]).content
        new = b"".join(piece.encode() if isinstance(piece, str) else old[piece[0] : piece[1]] for piece in pieces)
        after[path] = File(current[:start] + new + current[end:], files[path].mode)
    return dict(sorted(after.items()))


def with_diffs(task: Task, origin: Origin) -> Task:
    """The task with the `bug` and the `fix` that its `edits` stand for."""
    try:
        edits = [Splice(*edit) for edit in json.loads(task.edits)]
        before = read_blobs(origin.path, origin.commit, {edit.path for edit in edits})
        after = edited(before, edits)
    except (ValueError, TypeError, LookupError) as error:
        raise TaskError(f"Task {task.id}: its `edits` do not fit {task.repo}. Make the task again.") from error
    return replace(task, edits="", bug=unified_diff(after, before.get), fix=unified_diff(before, after.get))
