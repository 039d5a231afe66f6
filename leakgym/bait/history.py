"""Pack a commit's past in pieces that other snapshots of the repository share.

A piece ends at a fixed count of commits from the root, so a snapshot gets only pieces that lie wholly in its own past.
"""

import os
from functools import partial
from itertools import pairwise
from pathlib import Path

from leakgym.core.cache import Cache
from leakgym.core.gitcmd import GitFailedError, git

STRIDES = (2048, 256, 32)
PARTIAL_CLONE = (
    "it is a partial clone, which lacks old files. Clone it again without --filter, or in it run: "
    "git config --unset remote.origin.partialclonefilter && git fetch --refetch"
)


def borrow_objects(origin: Path, repository: Path) -> None:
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


def pack_history(repository: Path, commit: str, cache: Cache) -> list[Path]:
    """Pack the latest commits into `repository`. Returns the files of the shared pieces, which hold all the others."""
    meta = repository / ".git"
    line, ends, count = git(repository, "rev-list", "--first-parent", "--reverse", commit).split(), [""], 0
    for stride in STRIDES:
        while count + stride < len(line):
            count += stride
            ends.append(line[count - 1])
    roots = _keep_own_shallow_roots(meta / "shallow", repository, commit)
    pieces = [cache.folder("history", (span, roots), partial(_piece, repository, *span)) for span in pairwise(ends)]
    _pack(repository, ends[-1], commit, meta / "objects/pack")
    return [file for piece in pieces for file in piece.glob("pack-*")]


def is_partial_clone(origin: Path) -> bool:
    return any(origin.glob(".git/objects/pack/*.promisor")) or any(origin.glob("objects/pack/*.promisor"))


def _keep_own_shallow_roots(listing: Path, repository: Path, commit: str) -> list[str]:
    if not listing.exists():
        return []
    roots = sorted(set(listing.read_text().split()) & set(git(repository, "rev-list", commit).split()))
    listing.write_text("".join(f"{root}\n" for root in roots)) if roots else listing.unlink()
    return roots


def _piece(repository: Path, after: str, end: str, target: Path) -> None:
    name = _pack(repository, after, end, target)
    (target / f"pack-{name}.keep").touch()  # or an agent's `git commit` would soon repack all of them
    time = int(git(repository, "log", "-1", "--format=%ct", end))
    for file in target.iterdir():
        file.chmod(0o644)
        os.utime(file, (time, time))


def _pack(repository: Path, after: str, end: str, folder: Path) -> str:
    """One thread gives the same bytes on every build. A lone commit is packed anew, so that no file stands out."""
    is_alone = not git(repository, "log", "-1", "--format=%P", end)
    options = ("--revs", "--quiet", "--threads=1", "--delta-base-offset", *["--no-reuse-object"] * is_alone)
    revisions = f"{end}\n^{after}\n" if after else f"{end}\n"
    return git(repository, "pack-objects", *options, str(folder / "pack"), stdin=revisions)
