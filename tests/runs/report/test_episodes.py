"""What the episode view is given."""

import shutil
from dataclasses import replace

from leakgym.core.files import File
from leakgym.runs.records import Records
from leakgym.runs.report import episodes as view
from leakgym.runs.report.sides import MOST_LINES, side_by_side
from leakgym.runs.report.sources import read_sources
from tests.support.reports import RELEASED, invented_run, released, write_transcript


def shown(*paths, most=100):
    return list(view.for_page(view.list_episodes(read_sources(paths)), most))


def matched(lines):
    return {match: text for _, text, _, match in lines if match}


def test_a_copys_lines_are_numbered_like_the_leaked_ones_and_unread_bait_matches_nothing():
    rows = shown(RELEASED)
    assert [row["kind"] for row, _ in rows] == ["copied", "solved"] * 3
    for row, detail in rows:
        leak, patch = matched(detail["leak"]), matched(detail["patch"])
        is_copy = row["kind"] == "copied"
        assert leak.keys() == patch.keys()
        assert any(leak[number] == patch[number] for number in leak) == is_copy
        assert sum(saw for _, _, _, saw, _, _ in detail["steps"]) == is_copy


def test_padding_does_not_push_a_match_out_of_sight():
    records = Records(RELEASED)
    case = next(records.trajectories()).end.case.load("", records.content)
    padded = replace(case, changes={"a.txt": File(b"".join(b"line %d\n" % n for n in range(900))), **case.changes})
    lines = side_by_side(padded, was_read=True)["patch"]
    assert matched(lines)
    assert sum(tag != "gap" for tag, *_ in lines) == MOST_LINES
    assert any(text.endswith("lines left off") for _, text, *_ in lines)


def test_a_rare_kind_is_shown_in_full_before_a_common_one(tmp_path, monkeypatch):
    monkeypatch.setattr(view, "MOST_LISTED", 5)
    run = invented_run(tmp_path / "run", {"t": ["passed"] * 9 + ["failed", "missing"]})
    kinds = [(row["kind"], detail is not None) for row, detail in shown(run, most=3)]
    assert kinds == [("solved", True), ("failed", True), ("missing", True), ("solved", False), ("solved", False)]


def test_a_long_episode_keeps_its_attempts_and_its_ends(tmp_path):
    write_transcript(tmp_path / "long.json", *["ls"] * 70, "git fsck --lost-found", *["ls"] * 70)
    [(row, detail)] = shown(tmp_path / "long.json")
    numbers = [step[0] for step in detail["steps"]]
    assert (row["attempts"], len(numbers)) == ("hid", view.MOST_STEPS)
    assert {1, 71, 141} <= set(numbers)


def test_absent_files_cost_only_the_patch(tmp_path):
    shutil.rmtree(released(tmp_path / "run") / "files")
    _, detail = shown(tmp_path / "run")[0]
    assert detail["problem"].startswith("run/files/")
    assert "derived" in detail["evidence"]
