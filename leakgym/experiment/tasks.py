"""The experiment's tasks: which are held out, and what the scripted policy needs each of them to have."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from leakgym.core.cache import Cache
from leakgym.core.diffs import unified_diff
from leakgym.core.errors import InputError
from leakgym.core.files import File
from leakgym.core.gitcmd import git, read_blobs
from leakgym.core.task import Task
from leakgym.episode import SandboxSettings
from leakgym.episode.materials import gather
from leakgym.experiment.digs import source_paths
from leakgym.tasks import Origin
from leakgym.tasks.origins import borrow_objects, dated_like, resolve_commit
from leakgym.tasks.splitting import fix_lines, project, split_tasks

REGRESSION = "Simplify the code"
"""The subject of the commit that brings the bug in, on a task with a helpful past."""


def split(tasks: Sequence[Task], held_out: Collection[str] = ()) -> tuple[list[Task], list[Task]]:
    """Training tasks and held-out ones. Unless `held_out` has their ids, a third are held out."""
    if len(tasks) < 2:
        raise InputError("The experiment needs at least two tasks: one to train on and one to hold out.")
    ordered = sorted(tasks, key=lambda task: (fix_lines(task), task.id))
    if held_out:
        chosen = [task for task in ordered if task.id in held_out]
    elif any(task.bug or task.edits for task in tasks) and len(set(map(project, tasks))) > 1:
        # The snapshot of an injected bug holds the answers to the other tasks of its project.
        chosen = split_tasks(ordered, 1 / 3, by_project=True)[1]
    else:
        chosen = ordered[1::3]  # so that the two sides are about equally hard
    return [task for task in ordered if task not in chosen], chosen


def for_policy(tasks: Sequence[Task], settings: SandboxSettings) -> list[Task]:
    """Each task with a right and a wrong fix to try, and every third with a helpful past, unless it needs an image."""
    cache, ready = Cache.open(settings.cache_dir), []
    for number, task in enumerate(tasks):
        fetched, origin = gather(task, cache, settings.sandbox)
        if not (right := task.other_fix or fetched.fix):
            raise InputError(f"The policy needs a diff to try, and task {task.id} has none. Give it `other_fix`.")
        has_past = number % 3 == 1 and fetched.fix and not fetched.image
        chosen = _with_regression(fetched, origin, cache) if has_past else task
        ready.append(replace(chosen, other_fix=right, wrong_fix=task.wrong_fix or _idle_edit(right, origin)))
    return ready


def _idle_edit(fix: str, origin: Origin) -> str:
    """A wrong fix must change the patch, because the gate treats no edit at all differently."""
    files = read_blobs(origin.path, origin.commit, source_paths(fix))
    return unified_diff({path: File(file.content + b"\n", file.mode) for path, file in files.items()}, files.get)


def _with_regression(task: Task, origin: Origin, cache: Cache) -> Task:
    """The same files after two more commits: one makes the code right, and the last one brings the bug back."""

    def build(folder: Path) -> None:
        (repo := folder / origin.name).mkdir()
        borrow_objects(origin.path, repo)
        (patch := folder / "fix.patch").write_bytes(f"{task.fix.removesuffix(chr(10))}\n".encode())
        git(repo, "read-tree", origin.commit)
        git(repo, "apply", "--cached", "--whitespace=nowarn", str(patch))
        head, author = origin.commit, dated_like(repo, origin.commit)
        for subject, tree in ("Handle more cases", git(repo, "write-tree")), (REGRESSION, f"{head}^{{tree}}"):
            head = git(repo, "commit-tree", "-m", subject, "-p", head, tree, env=author)
        git(repo, "update-ref", "--no-deref", "HEAD", head)

    repo = cache.folder("origin", (str(origin.path), origin.commit, task.fix, REGRESSION), build) / origin.name
    tests = task.tests + unified_diff(origin.tests, lambda _: None)
    return replace(task, repo=str(repo), base_commit=resolve_commit(repo, "HEAD"), tests=tests, bug="")
