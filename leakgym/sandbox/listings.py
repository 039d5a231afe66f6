"""Folders' entries, remembered while the kernel shows them unchanged. The trace asks before each search."""

import os
import re
import time

# File times tick coarsely, so a file or folder this young may change again and keep its time.
SETTLED_NS = 50_000_000
LEAST_PASSED_OVER = 16
MOST_KEPT_NAMES = 64
MOST_LISTINGS = 2000

Listing = tuple[list[str], list[str]]


class Listings:
    """Every entry that is made, renamed or removed moves its folder's change time, which no program can set."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], tuple[tuple[int, int, int], Listing]] = {}

    def of(self, folder: int, path: os.PathLike[str], matching: str) -> Listing:
        """The folders in it, and the other names whose path holds the regular expression `matching`."""
        now, details, prefix = time.time_ns(), os.fstat(folder), f"{path}/"
        key, version = (prefix, matching), (details.st_dev, details.st_ino, details.st_ctime_ns)
        if (known := self._known.get(key)) and known[0] == version:
            return known[1]
        entries, matches = list(os.scandir(f"/proc/self/fd/{folder}")), re.compile(matching).search
        folders: list[str] = []
        files: list[str] = []
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.name)
            elif matches(prefix + entry.name):
                files.append(entry.name)
        kept = len(folders) + len(files)
        is_worth_it = kept <= min(MOST_KEPT_NAMES, len(entries) - LEAST_PASSED_OVER)
        if is_worth_it and now - details.st_ctime_ns > SETTLED_NS and len(self._known) < MOST_LISTINGS:
            self._known[key] = (version, (folders, files))
        return folders, files
