"""Resolve path text without touching a file system."""

import posixpath
import re

from leakgym.core import workspace

UNKNOWN = "\0"
"""Stands for text that only running the command would reveal. No real argument can hold it."""

MAX_PATH = 1_024
HOME = str(workspace.HOME)
SITE_PACKAGES = f"{workspace.VENV}/lib/python3/site-packages"
FRESH_TEMPORARY = f"/tmp/tmp.{UNKNOWN}"

_GLOB = re.compile(r"[*?\[]")


def resolve(path: str, cwd: str) -> str:
    """The normal absolute form of a path. It starts with `UNKNOWN` where its start is not known."""
    if not path.startswith(("/", UNKNOWN)):
        path = f"{cwd}/{path}"
    if path.startswith(UNKNOWN):
        return path
    path = posixpath.normpath("/" + path.lstrip("/"))
    return path.removeprefix("/proc/self/root") or "/"


def expand_tilde(word: str) -> str:
    """Replace a leading `~` or `~user`."""
    if not word.startswith("~"):
        return word
    user, slash, rest = word[1:].partition("/")
    return (f"/home/{user}" if user else HOME) + slash + rest


def is_within(path: str, folder: str) -> bool:
    """Whether a normal path is the folder or lies under it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def has_glob(path: str) -> bool:
    """Whether the text holds a wildcard."""
    return _GLOB.search(path) is not None


def has_extension(path: str) -> bool:
    """Whether the last name ends like a file's: `a.py` does; `v1.2`, `.git` and `src` do not."""
    stem, _, extension = path.rpartition("/")[2].rpartition(".")
    return bool(stem.strip(".")) and len(extension) <= 6 and extension[:1].isalpha() and extension not in ("git", "x")
