"""Build a snapshot from the objects that its base commit reaches, so that no leak is there to delete."""

import json
import os
import shutil
import struct
from functools import lru_cache
from pathlib import Path

from leakgym.bait.history import PARTIAL_CLONE, borrow_objects, is_partial_clone, pack_history
from leakgym.bait.origins import origin_url, remote_section
from leakgym.core.cache import Cache
from leakgym.core.files import DIRECTORY, SUBMODULE
from leakgym.core.gitcmd import GitFailedError, git
from leakgym.core.snapshot import Entry, Snapshot

CONFIG = """\
[core]
\trepositoryformatversion = 0
\tfilemode = true
\tbare = false
\tlogallrefupdates = true
{remote}[branch "main"]
\tremote = origin
\tmerge = refs/heads/main
"""
# With these, a file in the checkout has exactly the bytes of its blob.
NO_CONVERSION = "* -text -eol -filter -ident -working-tree-encoding\n"


def build_snapshot(origin: Path, commit: str, name: str, cache: Cache) -> Snapshot:
    """The snapshot of `origin` at the full commit id `commit`, built on first use."""
    key = (commit, name, origin_url(name))
    folder = cache.folder("snapshot", key, lambda target: _build(origin, commit, name, target, cache))
    return _load(folder, commit, name)


@lru_cache(maxsize=64)
def _load(folder: Path, commit: str, name: str) -> Snapshot:
    about = json.loads((folder / "about.json").read_bytes())
    trees = {path: {key: Entry(*entry) for key, entry in tree.items()} for path, tree in about["trees"].items()}
    return Snapshot(folder / "tree", name, commit, about["time"], tuple(about["authors"]), tuple(about["tags"]), trees)


def _build(origin: Path, commit: str, name: str, target: Path, cache: Cache) -> None:
    tree = target / "tree"
    meta = tree / ".git"
    tree.mkdir()
    git(tree, "init", "--template=", "--initial-branch=main")
    (meta / "info").mkdir()
    (meta / "info/attributes").write_text(NO_CONVERSION)
    borrow_objects(origin, tree)
    try:
        shared = pack_history(tree, commit, cache)
    except GitFailedError as error:
        raise GitFailedError(PARTIAL_CLONE if is_partial_clone(origin) else str(error)) from error
    git(tree, "reset", "--hard", commit)

    tags = _past_tags(origin, commit)
    refs = {"refs/remotes/origin/main": commit} | {f"refs/tags/{tag}": tagged for tag, tagged in tags.items()}
    (meta / "packed-refs").write_bytes(os.fsencode("".join(f"{refs[ref]} {ref}\n" for ref in sorted(refs))))
    (meta / "config").write_text(CONFIG.format(remote=remote_section(name)))
    shutil.rmtree(meta / "logs", ignore_errors=True)
    (meta / "ORIG_HEAD").unlink(missing_ok=True)

    entries = _entries(tree)
    trees: dict[str, dict[str, Entry]] = {"": {}}
    for path, entry in entries.items():
        folder, _, key = path.rpartition("/")
        trees.setdefault(folder, {})[key] = entry
    if not any(path.endswith(".gitattributes") for path in entries):
        shutil.rmtree(meta / "info")
    time = int(git(tree, "log", "-1", "--format=%ct"))
    authors = sorted(set(git(tree, "log", "-50", "--format=%an <%ae>").splitlines()))
    _write_index(tree, entries, time)
    (meta / "objects/info/alternates").unlink()
    _settle(tree, time)
    for file in shared:
        (meta / "objects/pack" / file.name).hardlink_to(file)
    os.utime(meta / "objects/pack", (time, time))
    (target / "about.json").write_text(json.dumps({"time": time, "authors": authors, "tags": [*tags], "trees": trees}))


def _past_tags(origin: Path, commit: str) -> dict[str, str]:
    """Tags of the past, by name alone: an annotation can have been written after the fix."""
    fields = "--format=%(refname:strip=2) %(objectname) %(*objectname) %(*objecttype)"
    listing = git(
        origin, "for-each-ref", f"--merged={commit}", "--sort=v:refname", fields, "refs/tags", user_config=True
    )
    rows = [line.split() for line in listing.splitlines()]
    return {row[0]: row[2] if row[2:] else row[1] for row in rows if row[-1] != "tag"}


def _entries(tree: Path) -> dict[str, Entry]:
    entries = {}
    for row in filter(None, git(tree, "ls-tree", "-r", "-t", "-z", "HEAD").split("\0")):
        details, path = row.split("\t", 1)
        mode, _, identity = details.split()
        entries[path] = Entry(int(mode, 8), identity)
    return entries


def _write_index(tree: Path, entries: dict[str, Entry], time: int) -> None:
    """An index without this machine's inode numbers and clock."""
    from git import IndexEntry
    from git.index.fun import write_cache

    stamp = struct.pack(">LL", time, 0)
    rows = []
    for path in sorted(entries, key=os.fsencode):
        mode, identity = entries[path]
        if mode != DIRECTORY:
            size = 0 if mode == SUBMODULE else (tree / path).lstat().st_size
            rows.append(IndexEntry((mode, bytes.fromhex(identity), 0, path, stamp, stamp, 0, 0, 0, 0, size)))
    with (tree / ".git/index").open("wb") as stream:
        write_cache(rows, stream)


def _settle(tree: Path, time: int) -> None:
    """Give every file one time and the usual permissions, whatever the umask was."""
    for path in [tree, *tree.rglob("*")]:
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
        os.utime(path, (time, time), follow_symlinks=False)
    # Git distrusts entries that are no older than the index, and would read every file.
    os.utime(tree / ".git/index", (time + 2, time + 2))
