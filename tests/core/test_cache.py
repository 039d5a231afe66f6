import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from leakgym import SetupError
from leakgym.core.cache import Cache


@pytest.fixture
def cache(tmp_path):
    return Cache.open(tmp_path)


def test_callers_who_ask_at_once_share_one_build(cache):
    builds, together = [], threading.Barrier(4)

    def ask(_):
        together.wait()
        return cache.folder("thing", "key", builds.append)

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(ask, range(4)))) == 1
    assert len(builds) == 1


def test_a_failed_build_leaves_nothing_and_is_tried_again(cache):
    def fail(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.folder("thing", "key", fail)
    folder = cache.folder("thing", "key", lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.iterdir()] == ["whole"]


def test_opening_sweeps_an_abandoned_build_and_spares_a_running_one(tmp_path, cache):
    abandoned = cache.root / f"partial/thing-{'0' * 24}"
    abandoned.mkdir()

    def build(folder):
        Cache.open(tmp_path)
        (folder / "whole").touch()

    assert (cache.folder("thing", "key", build) / "whole").exists()
    assert not abandoned.exists()


def test_the_first_value_stands_and_a_damaged_one_is_replaced(cache):
    assert cache.recall("value", "key") is None
    assert [cache.remember("value", "key", [number]) for number in (1, 2)] == [[1], [1]]
    next(cache.root.glob("value-*/value.json")).write_bytes(b"")
    assert cache.recall("value", "key") is None
    cache.remember("value", "key", [3])
    assert cache.recall("value", "key") == [3]


def test_the_argument_wins_over_the_variable_and_only_the_owner_can_enter(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAKGYM_CACHE", str(tmp_path / "variable"))
    assert Cache.open().root.parent == tmp_path / "variable"
    assert Cache.open(tmp_path / "argument").root.parent == tmp_path / "argument"
    assert Cache.open().root.stat().st_mode & 0o077 == 0


def test_an_unusable_folder_is_named_with_the_remedy(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match=r"file/v2 as the cache.*LEAKGYM_CACHE"):
        Cache.open(tmp_path / "file")


def fill(folder):
    (folder / "inner/empty").mkdir(parents=True)
    (folder / "inner/file").write_text("content")
    (folder / "link").symlink_to("inner/file")


DAMAGE = {
    "a flipped byte": lambda folder: (folder / "inner/file").write_text("cOntent"),
    "a truncated file": lambda folder: (folder / "inner/file").write_text(""),
    "a deleted file": lambda folder: (folder / "link").unlink(),
    "a deleted folder": lambda folder: (folder / "inner/empty").rmdir(),
    "changed permissions": lambda folder: (folder / "inner/file").chmod(0o755),
    "a truncated seal": lambda folder: (folder.parent / "seals" / folder.name).write_text("{"),
    "a seal of another shape": lambda folder: (folder.parent / "seals" / folder.name).write_text("[[1, 2]]"),
    "a folder that became a link": lambda folder: (folder / "inner").symlink_to(
        (folder / "inner").rename(folder / "moved")
    ),
    "a deleted seal": lambda folder: (folder.parent / "seals" / folder.name).unlink(),
    "a deleted cache": lambda folder: shutil.rmtree(folder.parent),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_entry_is_built_again_and_whoever_relied_on_it_finds_out(cache, damage):
    folder = cache.folder("thing", "key", fill)
    receipt = cache.receipt(folder / "inner")
    time.sleep(0.02)  # file times tick coarsely
    assert receipt.is_sound()
    damage(folder)
    assert not receipt.is_sound() and not receipt.is_current()
    assert (cache.folder("thing", "key", fill) / "link").read_text() == "content"
    assert cache.receipt(folder).is_sound() and not receipt.is_sound()


def test_an_added_file_a_new_time_or_an_announced_change_is_no_damage(cache):
    folder = cache.folder("thing", "key", fill)
    (folder / "added").touch()
    (folder / "inner/file").touch()
    assert cache.receipt(folder).is_sound()
    with cache.changing(folder):
        (folder / "inner/file").write_text("changed")
    assert (cache.folder("thing", "key", fill) / "link").read_text() == "changed"


def test_a_value_that_is_still_json_after_damage_is_not_believed(cache):
    cache.remember("value", "key", [1])
    next(cache.root.glob("value-*/value.json")).write_text("[3]")
    assert cache.recall("value", "key") is None


def test_a_full_disk_is_named_with_the_remedy(cache):
    with pytest.raises(SetupError, match=r"A disk is full.*LEAKGYM_CACHE"):
        cache.folder("thing", "key", lambda _: Path("/dev/full").write_text("content"))


def test_scratch_outlives_a_sweep_while_in_use_and_not_a_killed_process(tmp_path):
    with Cache.open(tmp_path).scratch() as folder:
        Cache.open(tmp_path)
        assert folder.is_dir()
    code = "import os, sys; from leakgym.core.cache import Cache\nwith Cache.open(sys.argv[1]).scratch(): os._exit(0)"
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    assert len(list(folder.parent.iterdir())) == 1
    assert not list((Cache.open(tmp_path).root / "partial").iterdir())
