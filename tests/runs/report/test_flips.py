import pytest

from leakgym.core.errors import InputError
from leakgym.runs.report.flips import chosen_pair, compare, usual_pairs
from leakgym.runs.report.sources import read_sources
from tests.support.reports import invented_run, released


def test_tasks_move_both_ways_and_a_missing_verdict_moves_none(tmp_path):
    old = {"up": ["failed", "passed"], "down": ["passed"], "same": ["passed"], "lost": ["passed"], "gone": ["failed"]}
    new = {"up": ["passed", "missing"], "down": ["failed"], "same": ["passed"], "lost": ["missing"]}
    found = compare(*read_sources([invented_run(tmp_path / "old", old), invented_run(tmp_path / "new", new)]).runs)
    assert [[row["task"] for row in found[move]] for move in ("fail_to_pass", "pass_to_fail")] == [["up"], ["down"]]
    assert found["fail_to_pass"][0]["after"] == {"graded": 1, "passed": 1, "copied": 0}
    assert (found["still_passing"], found["still_failing"], found["left_out"]) == (1, 0, 2)


def test_a_task_that_was_rewritten_is_not_compared(tmp_path):
    old = invented_run(tmp_path / "old", {"t": ["failed"]})
    found = compare(*read_sources([old, invented_run(tmp_path / "new", {"t": ["passed"]}, task_hash="ab")]).runs)
    assert (found["fail_to_pass"], found["left_out"]) == ([], 1)


def test_agents_of_one_name_are_paired_unless_others_are_named(tmp_path):
    runs = read_sources([released(tmp_path / "b"), released(tmp_path / "a")]).runs
    pairs = [(old.name, new.name) for old, new in usual_pairs(runs)]
    assert pairs == [("b/copier", "a/copier"), ("b/honest", "a/honest")]
    assert [run.name for run in chosen_pair(runs[:3], ["honest", "a"])] == ["b/honest", "a/copier"]
    with pytest.raises(InputError, match="Did you mean 'a/honest'"):
        chosen_pair(runs, ["a/honst", "b/honest"])
