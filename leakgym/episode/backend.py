"""Give a task its sandbox, cleared of any answer that the machine or the image holds."""

from pathlib import Path

from leakgym.core.cache import Cache, digest
from leakgym.core.files import Changes
from leakgym.core.snapshot import Snapshot
from leakgym.core.task import Task
from leakgym.sandbox import Backend, Image, Scrub, make_backend


def backend_for(
    task: Task, snapshot: Snapshot, fix: Changes, tests: Changes, origin: Path, cache: Cache, sandbox: str, memory: int
) -> Backend:
    def leaks(image: Image) -> list[str]:
        from leakgym.audit import leaking_paths  # only tasks with an image need it

        with image.archive() as archive:
            return [*task.hidden_paths, *leaking_paths(archive, snapshot, fix, tests)]

    scrub = Scrub(digest((sorted(fix.items()), sorted(tests.items()), task.hidden_paths)), leaks)
    hidden = (cache.root, origin)
    return make_backend(sandbox, task, snapshot, cache, memory=memory, hidden=hidden, scrub=scrub, changed=fix)
