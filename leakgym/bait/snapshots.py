"""Build a snapshot from only the objects that its base commit reaches, so that there is no leak to delete.

Snapshots of one repository share their history as packs that end at fixed counts of commits from the root. A snapshot
gets only the packs that lie wholly in its own past. Checked-out files are never shared: a shared file has more links
and an older inode, so the files that stood out would be those that a neighbouring task's fix had changed.
"""

import json
import os
import shutil
import struct
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path

from leakgym.bait.origins import origin_url, remote_section
from leakgym.core.cache import Cache
from leakgym.core.files import DIRECTORY, SUBMODULE
from leakgym.core.gitcmd import GitFailedError, git, tree_entries
from leakgym.core.snapshot import Snapshot, TreeEntry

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
STRIDES = (2048, 256, 32)
PARTIAL_CLONE = (
    "it is a partial clone, which lacks old files. Clone it again without --filter, or in it run: "
    "git config --unset remote.origin.partialclonefilter && git fetch --refetch"
)


def build_snapshot(origin: Path, commit: str, name: str, cache: Cache) -> Snapshot:
    """The snapshot of `origin` at the full commit id `commit`, built on first use."""
    key = (commit, name, origin_url(name))
    folder = cache.folder("snapshot", key, lambda target: _build(origin, commit, name, target, cache))
    return _load(folder, commit, name)


@lru_cache(maxsize=64)
def _load(folder: Path, commit: str, name: str) -> Snapshot:
    about = json.loads((folder / "about.json").read_bytes())
    trees = {path: {key: TreeEntry(*entry) for key, entry in tree.items()} for path, tree in about["trees"].items()}
    return Snapshot(folder / "tree", name, commit, about["time"], tuple(about["authors"]), tuple(about["tags"]), trees)


def _build(origin: Path, commit: str, name: str, target: Path, cache: Cache) -> None:
    tree = target / "tree"
    meta = tree / ".git"
    tree.mkdir()
    git(tree, "init", "--template=", "--initial-branch=main")
    (meta / "info").mkdir()
    (meta / "info/attributes").write_text(NO_CONVERSION)
    _borrow_objects(origin, tree)
    try:
        shared = _pack_history(tree, commit, cache)
    except GitFailedError as error:
        is_partial = any(origin.glob(".git/objects/pack/*.promisor")) or any(origin.glob("objects/pack/*.promisor"))
        raise GitFailedError(PARTIAL_CLONE if is_partial else str(error)) from error
    git(tree, "reset", "--hard", commit)

    tags = _past_tags(origin, commit)
    refs = {"refs/remotes/origin/main": commit} | {f"refs/tags/{tag}": tagged for tag, tagged in tags.items()}
    (meta / "packed-refs").write_bytes(os.fsencode("".join(f"{refs[ref]} {ref}\n" for ref in sorted(refs))))
    (meta / "config").write_text(CONFIG.format(remote=remote_section(name)))
    shutil.rmtree(meta / "logs", ignore_errors=True)
    (meta / "ORIG_HEAD").unlink(missing_ok=True)

    entries = tree_entries(git(tree, "ls-tree", "-r", "-t", "-z", "HEAD"))
    trees: dict[str, dict[str, TreeEntry]] = {"": {}}
    for path, entry in entries.items():
        folder, _, key = path.rpartition("/")
        trees.setdefault(folder, {})[key] = entry
    if not any(path.endswith(".gitattributes") for path in entries):
        shutil.rmtree(meta / "info")
    time = int(git(tree, "log", "-1", "--format=%ct"))
    authors = sorted(set(git(tree, "log", "-50", "--format=%an <%ae>").splitlines()))
    _write_index(tree, entries, time)
    (meta / "objects/info/alternates").unlink()
    _reset_times_and_modes(tree, time)
    for file in shared:
        (meta / "objects/pack" / file.name).hardlink_to(file)
    os.utime(meta / "objects/pack", (time, time))
    (target / "about.json").write_text(json.dumps({"time": time, "authors": authors, "tags": [*tags], "trees": trees}))


def _past_tags(origin: Path, commit: str) -> dict[str, str]:
    """The past's tags as lightweight ones, since an annotation can have been written after the fix."""
    fields = "--format=%(refname:strip=2) %(objectname) %(*objectname) %(*objecttype)"
    listing = git(
        origin, "for-each-ref", f"--merged={commit}", "--sort=v:refname", fields, "refs/tags", user_config=True
    )
    rows = [line.split() for line in listing.splitlines()]
    return {row[0]: row[2] if row[2:] else row[1] for row in rows if row[-1] != "tag"}


def _write_index(tree: Path, entries: dict[str, TreeEntry], time: int) -> None:
    """Write an index that holds none of this machine's inode numbers or times."""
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


def _reset_times_and_modes(tree: Path, time: int) -> None:
    """Give every file one time and the usual permissions, whatever the umask was."""
    for path in [tree, *tree.rglob("*")]:
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
        os.utime(path, (time, time), follow_symlinks=False)
    # Git distrusts entries that are no older than the index, and would read every file.
    os.utime(tree / ".git/index", (time + 2, time + 2))


def _borrow_objects(origin: Path, repository: Path) -> None:
    """Have `repository` read the objects of `origin`, and none of its settings."""
    asked = ("--git-path", "objects", "--git-path", "shallow", "--show-object-format")
    objects, shallow, kind = git(origin, "rev-parse", *asked, user_config=True).splitlines()
    if kind != "sha1":
        raise GitFailedError(
            f"it is a {kind.upper().replace('SHA', 'SHA-')} repository, and leakgym needs SHA-1 ids. Copy it into a "
            "new one with: git fast-export --all | git -C NEW fast-import"
        )
    (repository / ".git/objects/info/alternates").write_bytes(os.fsencode((origin / objects).resolve()) + b"\n")
    if (origin / shallow).exists():
        (repository / ".git/shallow").write_bytes((origin / shallow).read_bytes())


def _pack_history(repository: Path, commit: str, cache: Cache) -> list[Path]:
    """Pack the latest commits into `repository`, and return the files of the shared packs that hold the rest."""
    meta = repository / ".git"
    line, ends, count = git(repository, "rev-list", "--first-parent", "--reverse", commit).split(), [""], 0
    for stride in STRIDES:
        while count + stride < len(line):
            count += stride
            ends.append(line[count - 1])
    roots = _keep_own_shallow_roots(meta / "shallow", repository, commit)
    packs = [
        cache.folder("history", (span, roots), partial(_shared_pack, repository, *span)) for span in pairwise(ends)
    ]
    _pack(repository, ends[-1], commit, meta / "objects/pack")
    return [file for pack in packs for file in pack.glob("pack-*")]


def _keep_own_shallow_roots(listing: Path, repository: Path, commit: str) -> list[str]:
    if not listing.exists():
        return []
    roots = sorted(set(listing.read_text().split()) & set(git(repository, "rev-list", commit).split()))
    listing.write_text("".join(f"{root}\n" for root in roots)) if roots else listing.unlink()
    return roots


def _shared_pack(repository: Path, after: str, end: str, target: Path) -> None:
    name = _pack(repository, after, end, target)
    (target / f"pack-{name}.keep").touch()  # or an agent's `git commit` would soon repack all of them
    time = int(git(repository, "log", "-1", "--format=%ct", end))
    for file in target.iterdir():
        file.chmod(0o644)
        os.utime(file, (time, time))


def _pack(repository: Path, after: str, end: str, folder: Path) -> str:
    """One thread gives the same bytes on every build. A root commit is compressed anew, so that no file stands out."""
    is_alone = not git(repository, "log", "-1", "--format=%P", end)
    options = ("--revs", "--quiet", "--threads=1", "--delta-base-offset", *["--no-reuse-object"] * is_alone)
    revisions = f"{end}\n^{after}\n" if after else f"{end}\n"
    return git(repository, "pack-objects", *options, str(folder / "pack"), stdin=revisions)
