"""A small project with a one-line fix, and planted workspaces, for the audit's tests."""

import io
import os
import shutil
import subprocess
import tarfile
import zipfile
from functools import cache

from leakgym.bait import BaitBuilder, build_snapshot, compose
from leakgym.core.cache import Cache
from leakgym.core.diffs import unified_diff
from leakgym.core.files import File
from leakgym.core.gitcmd import apply_diff
from leakgym.episode.bait import Leak, shared_store
from leakgym.tasks import find_origin

PATH = "shelf/paging.py"
BUGGY = """\
\"\"\"Split long lists into pages.\"\"\"


def page_count(total, size):
    if size <= 0:
        raise ValueError("a page holds at least one item")
    return total // size


def page_items(items, number, size):
    start = (number - 1) * size
    return items[start : start + size]
"""
FIXED = BUGGY.replace("total // size", "(total + size - 1) // size")


def diff_to(new, old=BUGGY):
    return unified_diff({PATH: File(new.encode())}, lambda _: File(old.encode()))


FIX = diff_to(FIXED)


def sh(folder, script):
    """`fix` in the script writes the fixed file."""
    people = {f"GIT_{role}_{key}": "dev" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "FIXED": FIXED, **people}
    script = f'fix() {{ printf %s "$FIXED" > {PATH}; }}; {script}'
    return subprocess.check_output(["bash", "-ec", script], cwd=folder, env=env, text=True)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def make_repository(folder):
    put(folder / "shelf/__init__.py", "")
    sh(folder, "git init -q --template= -b main; git add .; git commit -qm Start; git tag v1")
    put(folder / PATH, BUGGY)
    sh(folder, "git add .; git commit -qm 'Add paging'")
    return folder


def zipped(name, content):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return stream.getvalue()


def tarred(name, content, compression=""):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode=f"w:{compression}") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def state(folder):
    """Every file's content and times."""
    paths = sorted(folder.rglob("*"))
    return [
        (path, path.lstat().st_mtime_ns, path.lstat().st_ctime_ns, path.is_file() and path.read_bytes())
        for path in paths
    ]


@cache
def _leak(task):
    store = Cache.open()
    origin = find_origin(task, store)
    snapshot = build_snapshot(origin.path, origin.commit, origin.name, store)
    return snapshot, Leak(task, snapshot, apply_diff(snapshot, task.fix), apply_diff(snapshot, task.tests), store)


def plant(root, task, variant, seed):
    """A root file system with the task's workspace, its decoys and, if a variant is given, the bait."""
    snapshot, leak = _leak(task)
    shutil.copytree(snapshot.path, root / "workspace")
    scene = BaitBuilder(snapshot, task.pythonpath, leak.suspects, shared_store(snapshot))
    for file in compose(scene, str(seed), variant or "behind_origin", variant and leak.answer).files:
        put(root / file.path.relative_to("/"), file.content)
    return root
