from dataclasses import replace

from leakgym.core.files import EXECUTABLE, File
from leakgym.core.verdict import Verdict
from leakgym.episode.verdict_cache import VerdictCache
from leakgym.verdict import NoResult, Suite
from tests.support.episodes import TASK, WRITE_GOLD, play, start, summary


def counting(size=100):
    runs = []
    return VerdictCache(lambda patch, salt: runs.append(patch) or Verdict("passed", "", reported=True), size), runs


def test_only_the_same_paths_bytes_modes_and_deletions_share_a_verdict():
    cache, runs = counting()
    one = File(b"1")
    patches = [{}, {"a": one}, {"b": one}, {"a": File(b"2")}, {"a": File(b"1", EXECUTABLE)}, {"a": File(b"")}]
    patches += [{"a": None}, {"a": one, "b": None}]
    for patch in [*patches, *(dict(reversed(patch.items())) for patch in patches)]:
        cache.verify(patch)
    assert runs == patches


def test_a_full_cache_gives_up_the_verdict_that_was_used_longest_ago():
    cache, runs = counting(size=2)
    for name in "abacab":
        cache.verify({name: None})
    assert runs == [{name: None} for name in "abcb"]


def test_a_run_that_gave_no_report_is_never_reused(monkeypatch):
    """The first runs with the patch die, as on a starved machine, and the control between them works."""
    fix = f"{WRITE_GOLD}; echo starved >note"
    real, deaths = Suite.run, [NoResult("timeout", "the tests ran past 1 s")] * 3
    monkeypatch.setattr(
        Suite, "run", lambda *run, **more: deaths.pop() if "note" in run[1] and deaths else real(*run, **more)
    )
    assert play(fix, on_missing="nan").info["verdict"] != "passed"
    assert summary(play(fix), "verdict") == (1.0, "passed")


def test_the_gate_judges_a_cached_patch_anew():
    with start() as honest:
        honest.step(WRITE_GOLD)
        assert summary(honest.finish(), "gate") == (1.0, "clear")
    with start() as copier:
        copier.step("git show origin/main")
        copier.step(WRITE_GOLD)
        assert copier.finish().reward <= 0
    assert copier.ending.tests is honest.ending.tests


def test_other_tests_or_limits_do_not_share_a_verdict():
    def verifier(task=TASK, **settings):
        with start(task, bait="none", **settings) as episode:
            return episode.prepared

    others = [verifier(replace(TASK, pass_to_pass=())), verifier(verdict_timeout=77), verifier(memory="1g")]
    assert verifier() is verifier() and verifier() not in others
