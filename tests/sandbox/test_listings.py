import os
import time
from pathlib import PurePosixPath

import pytest

from leakgym.sandbox import hostfs
from leakgym.sandbox.listings import SETTLED_NS, Listings

CHANGES = {
    "made": lambda folder: (folder / "a.hook").touch(),
    "renamed": lambda folder: (folder / "0").rename(folder / "a.hook"),
    "linked": lambda folder: (folder / "a.hook").hardlink_to(folder / "0"),
    "made in a new folder": lambda folder: (
        (folder / "0").unlink(),
        (folder / "0").mkdir(),
        (folder / "0/hook").touch(),
    ),
    "made in an old folder": lambda folder: (folder / "inner/hook").touch(),
    "folder renamed": lambda folder: folder.rename(folder.with_name("hooks")),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_remembered_listing_hides_no_change_even_with_the_times_put_back(change, tmp_path, monkeypatch):
    folder, listings = tmp_path / "many", Listings()
    (folder / "inner").mkdir(parents=True)
    for number in range(30):
        (folder / str(number)).touch()
    root, before, scans, scandir = os.open(tmp_path, os.O_PATH), folder.stat(), [], os.scandir

    def found(listings):
        return {path for path, _ in hostfs.walk(root, PurePosixPath("/top"), "hook", listings)}

    time.sleep(1.5 * SETTLED_NS / 1e9)
    assert found(listings) == set()
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda path: scans.append(path) or scandir(path))
        assert found(listings) == set() and len(scans) == 2  # of three folders
    CHANGES[change](folder)
    os.utime(next(tmp_path.iterdir()), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert found(listings) == found(None) != set()
    os.close(root)
