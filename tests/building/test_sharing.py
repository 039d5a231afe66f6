"""Tasks of one repository share what lies in the past of both, and nothing that tells of a fix."""

import json

import pytest

from leakgym import load_tasks
from leakgym.bait import build_snapshot
from leakgym.cli import main
from leakgym.core.cache import Cache
from leakgym.core.errors import TaskError
from leakgym.episode.materials import snapshot_of
from leakgym.sandbox.building import Runtime
from leakgym.sandbox.building.interpreter import Interpreter
from leakgym.sandbox.building.sharing import share
from tests.support.repos import as_row, commit, git, stats_repo, stats_task


@pytest.mark.parametrize("vendor", ["_vendor", "_vendored", "third_party", "packages"])
def test_a_tools_vendored_copy_of_the_project_is_replaced_by_the_repositorys(tmp_path, vendor):
    runtime = Runtime(tmp_path / "venv", Interpreter(tmp_path, "python3.11"))
    (runtime.site / "tool" / vendor).mkdir(parents=True)
    (runtime.site / "tool" / vendor / "stats.py").write_text("the fix")
    cleaned = runtime.without({"stats": "/workspace/stats.py"}, Cache.open(tmp_path / "cache"))
    assert str((cleaned.site / "tool" / vendor / "stats.py").readlink()) == "/workspace/stats.py"


def long_history(folder, count):
    git(folder.parent, "init", "-q", "--initial-branch=main", folder.name)
    stream = "".join(
        f"commit refs/heads/main\ncommitter A <a@b> {1700000000 + n} +0000\ndata 0\n"
        f"M 644 inline count\ndata {len(str(n))}\n{n}\nM 644 inline same\ndata 1\nx\n"
        for n in range(count)
    )
    git(folder, "fast-import", "--quiet", stdin=stream.encode())
    return git(folder, "rev-list", "--reverse", "main").split()


def test_snapshots_share_packs_and_each_holds_exactly_its_own_past(tmp_path):
    commits, cache = long_history(tmp_path / "long", 330), Cache.open(tmp_path / "cache")
    paths = {n: build_snapshot(tmp_path / "long", commits[n], "long", cache).path for n in (329, 288, 287, 255, 31)}
    for number, path in paths.items():
        held = git(path, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split()
        assert set(held) == set(
            git(tmp_path / "long", "rev-list", "--objects", "--no-object-names", commits[number]).split()
        )
        assert git(path, "fsck", "--no-progress") == ""
        assert {(path / name).stat().st_nlink for name in ("count", "same")} == {1}
    packs = [{pack.stat().st_ino for pack in paths[n].glob(".git/objects/pack/*.pack")} for n in (329, 288)]
    assert len(packs[0] & packs[1]) == 2


def test_equal_files_are_stored_once_and_damage_to_one_does_not_spread(tmp_path):
    cache, files = Cache.open(tmp_path / "cache"), [tmp_path / name / "module.py" for name in "abc"]
    for file in files:
        file.parent.mkdir()
        file.write_text("sound")
    share(files[0].parent, cache)
    share(files[1].parent, cache)
    assert files[0].samefile(files[1])
    files[0].write_text("wrong")
    share(files[2].parent, cache)
    assert files[2].read_text() == "sound"


def test_a_sha256_repository_and_a_blobless_clone_are_refused_by_name(tmp_path):
    git(tmp_path, "init", "-q", "--object-format=sha256", "wide")
    stats_repo(tmp_path / "wide")
    stats_repo(tmp_path / "whole")
    commit(tmp_path / "whole", {"README.md": "changed"})
    git(tmp_path / "whole", "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", "--filter=blob:none", f"file://{tmp_path}/whole", "thin")
    for name, said in {"wide": "SHA-256 repository", "thin": "partial clone"}.items():
        with pytest.raises(TaskError, match=said):
            snapshot_of(stats_task(tmp_path / name, "HEAD"), Cache.open(tmp_path / "cache"), "auto")


def test_prepare_lists_what_failed_and_why_and_writes_the_rest(tmp_path, capsys):
    task = stats_task(tmp_path / "stats", stats_repo(tmp_path / "stats"))
    rows = [as_row(task), as_row(task) | {"instance_id": "lost", "base_commit": "f" * 40}]
    rows.append(as_row(task) | {"instance_id": "mute", "test_command": "no-such-runner"})
    (tmp_path / "tasks.json").write_text(json.dumps(rows))
    status = main(["tasks", "prepare", f"{tmp_path}/tasks.json", "--json", "--jobs=2", f"--out={tmp_path}/ready.jsonl"])
    report = json.loads(capsys.readouterr().out)
    assert (status, report["tasks"], report["ready"]) == (1, 3, 1)
    assert [(row["task"], row["stage"]) for row in report["failed"]] == [("lost", "build"), ("mute", "tests")]
    assert "cannot find the commit" in report["failed"][0]["reason"]
    assert load_tasks(tmp_path / "ready.jsonl") == [task]
