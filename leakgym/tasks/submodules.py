"""Find the repositories of a commit's submodules."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urljoin

from leakgym.core.cache import Cache
from leakgym.core.errors import TaskError
from leakgym.core.files import SUBMODULE
from leakgym.core.gitcmd import GitFailedError, git
from leakgym.core.snapshot import Snapshot
from leakgym.core.task import Task
from leakgym.tasks.origins import Origin, find_origin


def find_submodules(task: Task, origin: Origin, snapshot: Snapshot, cache: Cache) -> Iterator[tuple[str, Origin]]:
    """From the clone's own copies if it has them, or else from their URLs. One that cannot be had stays empty."""
    listing = ""
    if ".gitmodules" in snapshot.files:
        with suppress(GitFailedError):
            listing = git(snapshot.path, "config", "--null", "--file=.gitmodules", "--list")
    settings = dict(row.partition("\n")[::2] for row in listing.split("\0"))
    for key, path in settings.items():
        folder, _, name = path.rstrip("/").rpartition("/")
        entry = snapshot.trees.get(folder, {}).get(name)
        if not key.endswith(".path") or entry is None or entry.mode != SUBMODULE:
            continue
        section, problem = key.removesuffix(".path"), "It has no URL."
        own = [path, *(f"{modules}/{section.partition('.')[2]}" for modules in (".git/modules", "modules"))]
        local = [str(origin.source / place) for place in own if (origin.source / place).is_dir()]
        for place in [*local, *_addresses(settings.get(f"{section}.url", ""), task.repo, origin.source)]:
            try:
                yield path.rstrip("/"), find_origin(replace(task, repo=place, base_commit=entry.object_id), cache)
                break
            except TaskError as error:
                problem = str(error)
        else:
            warnings.warn(f"The submodule {path} of task {task.id} stays empty. {problem}", stacklevel=2)


def _addresses(url: str, repo: str, clone: Path) -> Iterator[str]:
    """A relative URL counts from the repository's remote, or from the repository itself."""
    if not url.startswith(("./", "../")):
        yield from filter(None, [url])
        return
    with suppress(GitFailedError):
        repo = git(clone, "config", "remote.origin.url", user_config=True)
    host, colon, path = ("", "", repo) if "://" in repo else repo.rpartition(":")
    yield host + colon + urljoin(path.rstrip("/") + "/", url)
