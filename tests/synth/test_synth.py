import gzip
import json
import py_compile
from collections import Counter
from dataclasses import replace

import pytest

from leakgym import Episode, load_tasks
from leakgym.check.acceptance import EVERY_VARIANT, TaskChecker, check_task
from leakgym.check.audits import audit_task
from leakgym.cli import main
from leakgym.tasks import split_tasks
from leakgym.tasks.loading import PACK_FOLDER
from leakgym.tasks.splitting import project
from tests.support.repos import commit, stats_repo

MONEY = """\
def split(total, people):
    if people <= 0:
        raise ValueError("nobody to pay")
    share = total // people
    shares = [share] * people
    for index in range(total - share * people):
        shares[index] += 1
    return shares
"""
WORDS = """\
def initials(name, dotted=False):
    letters = [word[0].upper() for word in name.split()]
    if dotted:
        return ".".join(letters) + "."
    return "".join(letters)
"""
TESTS = """\
import pytest

from shop.money import split
from shop.words import initials


@pytest.mark.parametrize(("total", "people", "shares"), [(6, 2, [3, 3]), (7, 2, [4, 3]), (5, 3, [2, 2, 1])])
def test_split(total, people, shares):
    assert split(total, people) == shares


def test_nobody():
    with pytest.raises(ValueError):
        split(1, 0)


def test_initials():
    assert initials("ada king") == "AK"


def test_dotted_initials():
    assert initials("ada king", dotted=True) == "A.K."


def test_the_package_loads():
    import shop
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The repository's past, its bytecode and its `build` folder all hold the original code."""
    top = tmp_path_factory.mktemp("synth")
    sources = {"src/shop/__init__.py": "", "src/shop/money.py": MONEY, "src/shop/words.py": WORDS}
    commit(top / "shop", sources | {"tests/test_shop.py": TESTS, "build/lib/shop/money.py": MONEY})
    py_compile.compile(top / "shop/src/shop/words.py")
    commit(top / "shop", {})
    for name, more in {"tasks": ["--jobs=2"], "recipes": ["--recipes", "--jobs=1"]}.items():
        assert main(["tasks", "synth", f"{top}/shop", "--limit=14", f"--out={top}/{name}.jsonl", *more]) == 0
    return load_tasks(top / "tasks.jsonl"), load_tasks(top / "recipes.jsonl")


@pytest.mark.heavy
def test_tasks_are_varied_and_their_issues_tell_a_symptom_but_not_the_fix(made):
    tasks, recipes = made
    assert [task.id for task in tasks] == [recipe.id for recipe in recipes]
    assert len({task.fix for task in tasks}) == 14
    assert {task.fix.count("diff --git") for task in tasks} == {1, 2}
    for task in tasks:
        assert task.fail_to_pass and task.pass_to_pass and task.difficulty in ("easy", "medium", "hard")
        assert "split(" in task.issue or "initials(" in task.issue
        restored = [line[1:].strip() for line in task.fix.splitlines() if line.startswith("+ ")]
        assert not [line for line in restored if line in task.issue]
        assert len(task.fail_to_pass) > 1 or "right behaviour" not in task.issue


@pytest.mark.heavy
def test_every_fix_passes_and_a_recipe_gives_the_same_task_with_no_leak(made):
    for task, recipe in zip(*made, strict=True):
        with Episode(recipe, 0, bait="none") as episode:
            assert (recipe.fix, episode.prepared.task.fix) == ("", task.fix)
            assert episode.prepared.verifier.expectations().deciding == list(task.fail_to_pass)
            files = "src/shop/__init__.py src/shop/money.py src/shop/words.py"
            assert episode.step("git rev-list --count HEAD; git ls-files").observation.split() == ["1", *files.split()]
            assert len(set(episode.step(f"stat -c '%h %Y' {files}").observation.splitlines())) == 1
    assert {report.status for _, report in audit_task(made[0][0])} == {"clean"}


@pytest.mark.heavy
def test_a_task_of_the_pack_passes_check_and_audit():
    task = load_tasks("synth-held-out")[0]
    assert [check for check in check_task(TaskChecker(task), EVERY_VARIANT[::5], warns=False) if check.problem] == []
    assert {report.status for _, report in audit_task(task)} == {"clean"}


def test_the_pack_loads_with_no_download_and_is_split_by_project(tmp_path):
    tasks = load_tasks("synth", cache_dir=tmp_path)
    assert not list(tmp_path.iterdir())
    assert len(tasks) >= 2000 and len(Counter(map(project, tasks))) >= 40
    rows = [json.loads(line) for line in gzip.decompress((PACK_FOLDER / "synth.jsonl.gz").read_bytes()).splitlines()]
    assert all(row["license"] and row["difficulty"] and row["edits"] and not row["patch"] for row in rows)
    train, held_out = ({row["repo"] for row in rows if row["split"] == side} for side in ("train", "held-out"))
    assert train and held_out and not train & held_out
    assert {task.repo for task in split_tasks(tasks, by_project=True)[1]} == held_out


def test_edits_that_do_not_fit_and_a_repository_without_tests_are_refused(tmp_path, capsys):
    stats_repo(tmp_path)
    assert main(["tasks", "synth", str(tmp_path)]) == 2
    assert "no file such as test_*.py" in capsys.readouterr().err
    task = replace(load_tasks("starter")[0], repo=tmp_path, base_commit="HEAD", edits='[["absent.py", 0, 1, []]]')
    with pytest.raises(ValueError, match="`edits` do not fit"):
        Episode(task, 0)
