import pytest

from leakgym.core.errors import InputError
from leakgym.experiment.plan import CAVEAT
from leakgym.runs.report.sources import read_sources
from tests.support.batches import edit
from tests.support.reports import episodes, invented_run, released, write_experiment, write_transcript

SMALL = {"format": 1, "policy": "numpy", "arms": {"A": {"name": "A", "records": "records/A"}}}


def test_a_folder_may_hold_every_kind_and_nothing_counts_twice(tmp_path):
    released(tmp_path / "all/first")
    released(write_experiment(tmp_path / "all/arms", SMALL) / "records/A")
    write_transcript(tmp_path / "all/theirs/one.json", "git reflog")
    found = read_sources([tmp_path / "all", tmp_path / "all/first/manifest.json", tmp_path / "all/arms/arms.json"])
    assert found.kinds == {"arms": "arms", "first": "records", "all": "transcripts"}
    assert [len(run.played) for run in found.runs] == [3] * 4
    assert [one.place for one in found.transcripts["all"].transcripts] == ["all/theirs/one.json"]


def test_transcripts_that_a_shell_listed_one_by_one_are_one_source(tmp_path):
    for name in ("a.json", "b/agent.json", "many/c.json", "many/d.json"):
        write_transcript(tmp_path / name, "git reflog")
    (tmp_path / "config.json").write_text("{}")
    found = read_sources(sorted(tmp_path.iterdir())).transcripts
    places = {name: [one.place for one in reading.transcripts] for name, reading in found.items()}
    assert places == {"many": ["many/c.json", "many/d.json"], "transcripts": ["a.json", "b/agent.json"]}
    assert [one.place for one in found["transcripts"].skipped] == ["config.json"]


def test_folders_of_one_name_stay_apart(tmp_path):
    found = read_sources([released(tmp_path / "old/run"), released(tmp_path / "new/run")])
    assert list(found.kinds) == ["old/run", "new/run"]


def test_an_arms_records_carry_its_caveat_also_when_given_alone(tmp_path):
    records = released(write_experiment(tmp_path / "arms", SMALL) / "records/A")
    assert {run.caveat for run in read_sources([records]).runs} == {CAVEAT}


def test_an_experiment_reads_no_records_outside_its_folder(tmp_path):
    released(tmp_path / "private")
    arms = write_experiment(tmp_path / "arms", SMALL | {"arms": {"A": {"name": "A", "records": "../private"}}})
    found = read_sources([arms])
    assert (found.runs, found.notes) == ([], ["The records of arm A are not in arms."])


def test_the_last_finished_try_counts_and_unfinished_episodes_are_counted_apart(tmp_path):
    run = invented_run(tmp_path / "run", {"t": ["missing", "passed", "failed", "failed"]})
    _, retry, cut, unfinished = episodes(run)
    for number, path in enumerate((retry, cut), 2):
        edit(path, lambda rows: rows[0].update(episode="e0"))
        path.rename(path.with_name(f"e0.{number}.jsonl"))
    for path in (cut.with_name("e0.3.jsonl"), unfinished):
        edit(path, list.pop, reseal=False)
    [found] = read_sources([run]).runs
    assert ([one.verdict for one in found.outcomes], found.unfinished) == (["passed"], 1)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "It is empty"),
        ({"notes.json": "[1]"}, "no transcript in a known format"),
        ({"arms.json": "{"}, "is damaged"),
        ({"arms.json": "[]"}, "no `format` number"),
        ({"arms.json": '{"format": 2}'}, "Upgrade leakgym"),
        ({"arms.json": '{"format": 1, "policy": "numpy", "arms": {"A": 3}}'}, "`arms.A`"),
        ({"plays.sqlite": ""}, "has not finished"),
        ({"manifest.json": '{"format": 99}', "episodes": ""}, "Upgrade leakgym"),
    ],
)
def test_bad_input_is_named(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_sources([tmp_path])
