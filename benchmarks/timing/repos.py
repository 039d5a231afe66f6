"""Tasks on large repositories, and plain copies for the peers."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shlex import quote

from leakgym import Task
from leakgym.core.diffs import unified_diff
from leakgym.core.files import File
from leakgym.core.gitcmd import git
from leakgym.episode import SandboxSettings
from leakgym.episode.prepared import PreparedTask, prepare

DJANGO = "pypi:Django==5.2#1a47f7a7a3d43ce64570d350e008d2949abe8c7e21737b351b6a1611277c6d89"
FILES_IN_FOLDER = 25
FIX = b'''def initials(name):
    """The first letter of each word."""
    letters = []
    for word in name.split():
        letters.append(word[0].upper())
    return "".join(letters)
'''
TEST = "from {module} import initials\n\n\ndef test_initials():\n    assert initials('a b') == 'AB'\n"


def django() -> Task:
    return _task("django", DJANGO, "HEAD", "django.utils.initials", requires=("asgiref", "sqlparse"))


def generated(folder: Path, files: int) -> Task:
    """A repository with that many files, and half as many commits."""

    def entry(index: int, version: int) -> str:
        text = "".join(f"def f{line}(x):\n    return x + {index * line + version}\n\n\n" for line in range(60))
        return f"M 644 inline lib/part{index // FILES_IN_FOLDER}/m{index}.py\ndata {len(text)}\n{text}\n"

    def commit(number: int, entries: str) -> str:
        return f"commit refs/heads/main\ncommitter a <a@example.com> {1_700_000_000 + number} +0000\ndata 0\n{entries}"

    history = [commit(0, "".join(entry(index, 0) for index in range(files)))]
    history += [commit(number, entry(number, 1)) for number in range(1, files // 2)]
    folder.mkdir()
    git(folder, "init", "--initial-branch=main")
    subprocess.run(["git", "fast-import", "--quiet"], input="".join(history).encode(), cwd=folder, check=True)
    return _task(f"generated-{files}", str(folder), git(folder, "rev-parse", "main"), "lib.initials")


def _task(name: str, repo: str, commit: str, module: str, **options: tuple[str, ...]) -> Task:
    def adding(path: str, content: bytes) -> str:
        return unified_diff({path: File(content)}, lambda _: None)

    fix, tests = (
        adding(f"{module.replace('.', '/')}.py", FIX),
        adding("checks/test_initials.py", TEST.format(module=module).encode()),
    )
    failing = ("checks/test_initials.py::test_initials",)
    return Task(name, repo, commit, f"Add {module}.initials(name).", fix, tests, failing, **options)


def warmed(task: Task, sandbox: str) -> PreparedTask:
    """With all that is built once, and cached, behind it."""
    prepared = prepare(task, SandboxSettings(sandbox))
    _ = prepared.leak.suspects
    prepared.verify(prepared.fix)
    return prepared


def applying(diff: str) -> str:
    return f"printf %s {quote(diff)} | git apply"


@contextmanager
def plain_copy(prepared: PreparedTask) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        repo = Path(shutil.copytree(prepared.snapshot.path, Path(scratch, "repo"), symlinks=True))
        git(repo, "update-index", "--refresh")
        yield repo
