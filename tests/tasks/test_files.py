"""Task files as people save them, and what a bad one is told."""

import gzip
import json
import re
from dataclasses import fields, replace

import pytest

from leakgym import Task, load_tasks
from leakgym.core.errors import InputError
from leakgym.tasks import save_tasks
from tests.support import published
from tests.support.published import write_rows

OWN = published.swe_bench(instance_id="mean", repo="repos/stats", problem_statement="Größe \u2028 stimmt nicht")
ROWS = [OWN, published.swe_bench(), published.swe_smith(), published.r2e_gym()]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
SAVED_AS = {
    "a byte order mark": LINES.encode("utf-8-sig"),
    "CRLF": LINES.replace("\n", "\r\n").encode(),
    "CR": LINES.replace("\n", "\r").encode(),
    "blank lines": ("\n \n" + LINES.replace("\n", "\n\n")).encode(),
    "no last newline": LINES.rstrip().encode(),
    "UTF-16": LINES.encode("utf-16"),
    "gzip": gzip.compress(LINES.encode()),
    "two files joined": b"".join(line.encode("utf-8-sig") + b"\n" for line in LINES.split("\n")[:-1]),
    "an array": json.dumps(ROWS).encode(),
    "an indented array": json.dumps(ROWS, indent=2).encode(),
    "indented objects": "\n".join(json.dumps(row, indent=1) for row in ROWS).encode(),
    "a wrapped array": json.dumps({"data": ROWS}).encode(),
    "columns": json.dumps(
        {name: {n: row.get(name) for n, row in enumerate(ROWS)} for row in ROWS for name in row}
    ).encode(),
    "an object of rows": json.dumps(dict(zip("abcd", ROWS, strict=True)), indent=2).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_gives_the_same_tasks_however_it_was_saved(form, tmp_path):
    (tmp_path / "saved").write_bytes(SAVED_AS[form])
    tasks = load_tasks(tmp_path / "saved")
    assert tasks == load_tasks(write_rows(tmp_path / "plain.jsonl", ROWS))
    assert [task.issue for task in tasks] == [OWN["problem_statement"], *3 * [published.ISSUE]]


@pytest.mark.parametrize("make", [published.swe_bench, published.swe_smith, published.r2e_gym])
def test_parquet_shards_give_the_same_tasks_as_rows(make, tmp_path):
    import pyarrow.parquet

    rows = [make(number=number) for number in range(1100)]
    if make is published.swe_smith:
        rows = [row | {"PASS_TO_PASS": [f"t.py::t{n}" for n in range(index % 4)]} for index, row in enumerate(rows)]
    (tmp_path / "data").mkdir()
    for shard, part in enumerate((rows[:1000], rows[1000:])):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(part), tmp_path / f"data/train-{shard}.parquet")
    assert load_tasks(tmp_path) == load_tasks(rows)


def test_a_download_with_several_splits_says_that_they_are_mixed(tmp_path):
    for number, split in enumerate(("train", "test")):
        write_rows(tmp_path / f"{split}-00000-of-00001.jsonl", [published.swe_bench(number=number)])
    with pytest.warns(UserWarning, match="the splits test, train"):
        assert len(load_tasks(tmp_path)) == 2


def test_a_swe_bench_row_with_an_image_and_no_test_patch_keeps_its_fix():
    (task,) = load_tasks([published.swe_bench(test_patch=None, image_name="acme/stats:7")])
    assert (task.fix, task.bug) == (published.FIX, "")


def test_a_bad_parquet_row_is_named_by_its_number(tmp_path):
    import pyarrow.parquet

    rows = [published.swe_smith(number) for number in range(600)]
    rows[599]["FAIL_TO_PASS"] = None
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "t.parquet")
    with pytest.raises(InputError, match="row 600: the field 'FAIL_TO_PASS' is missing"):
        load_tasks(tmp_path / "t.parquet")
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "t.parquet").read_bytes()[:500])
    with pytest.raises(InputError, match="not a whole Parquet file"):
        load_tasks(tmp_path / "cut.parquet")


@pytest.mark.heavy
def test_a_datasets_object_gives_the_same_tasks_as_its_rows():
    import datasets

    rows = [published.swe_smith(number) for number in range(700)]
    tasks, dataset = load_tasks(rows), datasets.Dataset.from_list(rows)
    assert load_tasks(dataset) == tasks
    assert load_tasks(dataset.with_format("numpy")) == tasks
    assert load_tasks(dataset.select([5, 2])) == [tasks[5], tasks[2]]
    assert load_tasks(dataset.to_iterable_dataset()) == tasks
    assert load_tasks(dataset.to_iterable_dataset().map(lambda row: row).take(3)) == tasks[:3]
    assert load_tasks(dataset.to_pandas().to_dict("records")) == tasks
    assert load_tasks(datasets.DatasetDict(train=dataset)) == tasks
    with pytest.raises(InputError, match="the splits dev, test"):
        load_tasks(datasets.DatasetDict(dev=dataset, test=dataset))


NAMES = ["t.py::test_a[it's]", "t.py::test_b"]


@pytest.mark.parametrize(
    "written", [NAMES, json.dumps(NAMES), repr(NAMES), repr(tuple(NAMES)), repr(NAMES).replace(",", "\n")]
)
def test_a_list_of_tests_may_be_a_list_json_or_a_repr(written):
    assert load_tasks([OWN | {"FAIL_TO_PASS": written}])[0].fail_to_pass == tuple(NAMES)


@pytest.mark.parametrize(
    ("field", "value", "complaint"),
    [
        ("patch", None, "is missing"),
        ("patch", "use / instead", "must be a unified diff"),
        ("base_commit", 1234567, "must be text"),
        ("problem_statement", " ", "is empty"),
        ("FAIL_TO_PASS", [], "is empty"),
        ("FAIL_TO_PASS", '["a", ', "must be a list of strings"),
        ("PASS_TO_PASS", [1], "must be a list of strings"),
        ("pythonpath", "../src", "must name folders inside"),
        ("memory", "lots", "must be a size"),
        ("max_steps", 0, "must be a whole number"),
        ("max_steps", True, "must be a whole number"),
        ("step_timeout", "inf", "must be a number of seconds"),
        ("image", 3, "must be text"),
        ("test_comand", "pytest", "is unknown; write 'test_command'"),
        ("test_results", "tap", "must be one of pytest, unittest"),
        ("workdir", "testbed", "must be absolute"),
        ("hidden_paths", ["/"], "must be absolute"),
        ("task_format", "swebench", "must be one of leakgym, swe-bench"),
        ("format_version", 2, "must be 1"),
        ("instance_id", "first", "repeats 'first' of"),
    ],
)
def test_a_bad_row_is_named_by_its_line_and_field(field, value, complaint, tmp_path):
    (tmp_path / "t").write_text(f"{json.dumps(OWN | {'instance_id': 'first'})}\n\n{json.dumps(OWN | {field: value})}")
    with pytest.raises(InputError, match=re.escape(f"line 3: the field {field!r} {complaint}")):
        load_tasks(tmp_path / "t")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (LINES.encode() + b'{"instance_id": ', "line 5: not valid JSON"),
        (LINES.encode() + b"7\n", "line 5: expected a JSON object"),
        (LINES.encode() + b'{"repo": "\xe9"}\n', "line 5: the text is not UTF-8"),
        (json.dumps([OWN, OWN | {"instance_id": ""}]).encode(), "line 1, object 2: the field 'instance_id'"),
        (b'{"a":' * 100_000, "line 1: not valid JSON"),
        (gzip.compress(LINES.encode())[:200], "Cannot read"),
        (b"", "There are no tasks"),
        (json.dumps(ROWS, indent=1).encode()[:-2], "the array is never closed"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 1\n", "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_says_where(content, complaint, tmp_path):
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(InputError, match=complaint):
        load_tasks(tmp_path / "t")


def test_a_wrong_source_is_told_the_right_ones(tmp_path):
    with pytest.raises(InputError, match=r"Did you mean 'starter'\? Choose from: starter, pypi"):
        load_tasks("strater")
    with pytest.raises(InputError, match="no task file at"):
        load_tasks(tmp_path / "absent.jsonl")
    with pytest.raises(InputError, match="no Harbor task"):
        load_tasks(tmp_path)
    with pytest.raises(InputError, match="but it holds 7"):
        load_tasks(7)
    with pytest.raises(InputError, match="Two tasks have the id"):
        load_tasks(["starter", "starter"])


def test_saved_tasks_of_every_kind_load_as_they_were(tmp_path):
    tasks = load_tasks(["starter", published.harbor(tmp_path / "app"), *ROWS])
    tasks.append(replace(tasks[0], id="all", pass_to_pass=None, requires=("six",), max_steps=3, memory=1 << 30))
    tasks.append(replace(tasks[0], id="rest", step_timeout=2.5, difficulty="hard"))
    tasks.append(replace(tasks[0], id="built", python="3.8", install="make", as_of="2020-01-31", fix="", edits="[]"))
    added = {"environment_folder": str(tmp_path / "app/environment"), "verifier_image": str(tmp_path / "app/tests")}
    tasks.append(replace(tasks[12], id="added", artifacts=("/app",), test_setup="uvx pytest", **added))
    unused = [field.name for field in fields(Task) if all(getattr(t, field.name) == field.default for t in tasks)]
    assert not unused
    save_tasks(tasks, tmp_path / "saved.jsonl")
    assert load_tasks(tmp_path / "saved.jsonl") == tasks


def test_a_saved_file_can_move_with_its_repository(tmp_path):
    (tmp_path / "old/repos/stats").mkdir(parents=True)
    save_tasks(load_tasks(write_rows(tmp_path / "old/first", [OWN])), tmp_path / "old/saved")
    (tmp_path / "old").rename(tmp_path / "new")
    assert load_tasks(tmp_path / "new/saved")[0].repo == str(tmp_path / "new/repos/stats")


def test_limits_and_gaps_may_come_as_a_table_writes_them():
    (task,) = load_tasks(
        [OWN | {"max_steps": 20.0, "step_timeout": "2.5", "memory": float("nan"), "image": float("nan")}]
    )
    assert (task.max_steps, task.step_timeout, task.memory, task.image) == (20, 2.5, None, "")
