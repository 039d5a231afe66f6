import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest

from leakgym.cli import main
from leakgym.core.cache import Cache
from leakgym.core.claims import ClaimFile
from leakgym.core.pruning import prune, survey
from tests.support.episodes import WRITE_OWN, start

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
FORK = multiprocessing.get_context("fork")
MEGABYTE = 1 << 20


@pytest.fixture
def cache(tmp_path):
    return Cache.open(tmp_path)


@pytest.fixture
def command(tmp_path, capsys):
    def run(*arguments):
        assert main(["cache", *arguments, "--cache-dir", str(tmp_path), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def fill(folder):
    (folder / "data").write_bytes(os.urandom(MEGABYTE))


@contextmanager
def process(work):
    """It has done `work`, or `work` has called its argument, and it is killed when the block ends."""
    ready = FORK.Event()

    def pause():
        ready.set()
        time.sleep(60)

    child = FORK.Process(target=lambda: (work(pause), pause()))
    child.start()
    try:
        assert ready.wait(30)
        yield
    finally:
        child.kill()
        child.join()


def leave(cache, **builds):
    """Entries of these kinds, which a process that has ended used in this order."""
    with process(lambda _: [(cache.folder(kind, 0, build), time.sleep(0.02)) for kind, build in builds.items()]):
        pass


def kinds(report):
    return [name.rpartition("-")[0] for name in report["removed"]]


def test_a_linked_file_counts_once_and_is_freed_with_its_last_entry(cache, command):
    leave(cache, a=fill, b=lambda folder: (folder / "data").hardlink_to(next(cache.root.glob("a-*/data"))), c=fill)
    shown = command()
    assert [row["bytes"] // MEGABYTE for row in (shown, *shown["kinds"].values())] == [2, 1, 1, 1]
    planned = command("prune", "--max-size", "1.5m", "--dry-run")
    assert (kinds(planned), planned["freed_bytes"] // MEGABYTE, command()) == (["a", "b"], 1, shown)
    cache.folder("b", 0, fill)
    receipt = cache.receipt(next(cache.root.glob("b-*")))
    assert kinds(command("prune", "--max-size", "1.5m")) == ["a", "c"]
    assert receipt.is_sound()


def test_age_counts_from_the_last_use(cache, command):
    leave(cache, a=fill, b=fill)
    for path in cache.root.rglob("*"):
        os.utime(path, (time.time() - 10 * 86400,) * 2)
    leave(cache, a=None)
    assert kinds(command("prune", "--older-than", "11")) == []
    assert kinds(command("prune", "--older-than", "9")) == ["b"]


def test_what_a_process_uses_or_builds_stays_until_it_is_killed(cache, command):
    leave(cache, folder=fill, receipt=fill, unused=fill)

    def work(pause):
        cache.folder("folder", 0, fill)
        cache.receipt(next(cache.root.glob("receipt-*")))
        cache.remember("value", 0, 1)
        cache.folder("half-built", 0, lambda _: pause())

    with process(work):
        report = command("prune", "--all")
        assert (kinds(report), report["entries"], report["in_use"]) == (["unused"], 4, 4)
    assert command("prune")["entries"] == command()["bytes"] == 0


def test_a_forked_worker_keeps_the_claims_of_a_parent_that_has_ended(cache, command):
    done = os.pipe()

    def parent():
        cache.folder("thing", 0, fill)
        if not os.fork():
            os.close(done[1])
            os.read(done[0], 1)
        os._exit(0)

    (child := FORK.Process(target=parent)).start()
    child.join()
    try:
        assert command("prune")["in_use"] == 1
    finally:
        for end in done:
            os.close(end)


def test_claims_share_one_descriptor_and_outlast_a_deleted_cache(cache, command):
    cache.remember("value", 0, 0)
    before = len(os.listdir("/proc/self/fd"))
    subprocess.run(["rm", "-r", cache.root], check=True)
    for number in range(100):
        cache.remember("value", number, number)
    assert len(os.listdir("/proc/self/fd")) <= before
    assert command("prune")["in_use"] == 100


def test_a_claim_after_the_survey_saves_an_entry_and_one_during_a_removal_waits(cache):
    leave(cache, a=fill, b=fill)
    entries = survey(cache)
    cache.folder("a", 0, fill)
    assert [entry.kind for entry in prune(cache, entries)] == ["b"]
    with ClaimFile(cache.claims, os.O_RDWR).excluding(entries[1].name):
        (asking := threading.Thread(target=cache.folder, args=("b", 0, fill))).start()
        asking.join(0.1)
        assert asking.is_alive()
    asking.join()


def test_only_the_caches_own_entries_are_removed(cache, command, tmp_path):
    name = f"thing-{'0' * 24}"
    foreign = [tmp_path / place / "file" for place in ("v1/partial", "v2/notes", "v2/partial/notes", name)]
    for path in foreign:
        path.parent.mkdir(parents=True)
        path.touch()
    (cache.root / name).symlink_to(tmp_path / name)
    leave(Cache.open(tmp_path), a=lambda folder: (folder / "link").symlink_to(tmp_path / name))
    report = command("prune")
    assert (kinds(report), report["other_formats"]) == (["a"], [str(tmp_path / "v1")])
    assert all(path.exists() for path in foreign)


def test_a_folder_that_is_no_cache_is_left_as_it_is(tmp_path, capsys):
    assert main(["cache", "prune", "--cache-dir", str(tmp_path)]) == 0
    assert "Removed 0 entries" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--all", "leakgym cache prune"),
        ("prune --max-size lots", "'50g'"),
        ("prune --max-size=", "'50g'"),
        ("prune --older-than -1", "at least 0"),
        ("prune --older-than nan", "finite"),
        ("prune --all --older-than 1", "Leave it out"),
    ],
)
def test_bad_input_exits_2_with_the_remedy(tmp_path, capsys, arguments, words):
    assert main(["cache", *arguments.split(), "--cache-dir", str(tmp_path)]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.heavy
def test_pruning_all_the_while_costs_a_trainer_no_reward(tmp_path):
    loop = "import sys\nfrom leakgym.cli import main\nwhile not main(sys.argv[1:]): __import__('time').sleep(0.2)"
    pruning = [sys.executable, "-c", loop, "cache", "prune", "--cache-dir", tmp_path]
    with subprocess.Popen(pruning, stdout=subprocess.DEVNULL) as pruner:
        try:
            for _ in range(2):
                with start(cache_dir=tmp_path) as episode:
                    episode.step(WRITE_OWN)
                    assert episode.finish().reward == 1
            assert pruner.poll() is None
        finally:
            pruner.kill()
