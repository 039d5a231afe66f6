"""Run a command as a user who is not root."""

import os
import stat
import sys
from pathlib import Path

USER = 4321
ROOT = Path(__file__).parents[2]


def as_ordinary_user(group=USER):
    """The start of a command. It is empty if the tests already run as such a user."""
    if os.geteuid() != 0:
        return []
    view = ["bwrap", "--dev-bind", "/", "/", *opened_up(Path(sys.base_prefix).resolve(), ROOT, Path(sys.prefix))]
    return [*view, "--cap-add", "ALL", "setpriv", f"--reuid={USER}", f"--regid={USER}", f"--groups={group}"]


def opened_up(*folders):
    """bubblewrap's arguments for a private view in which anyone can reach `folders`."""
    closed = {p for folder in folders for p in (folder, *folder.parents) if not p.stat().st_mode & stat.S_IXOTH}
    covers = [word for parent in sorted(closed) for word in ("--tmpfs", parent)]
    shown = [folder for folder in folders if closed & set(folder.parents)]
    return [*covers, *(word for folder in shown for word in ("--dir", folder, "--bind", folder, folder))]
