"""Harmless edits change no behaviour, and what can be listed of them does not point to the fix."""

import ast
import random
from pathlib import PurePosixPath

import numpy as np
import pytest

from leakgym import load_tasks
from leakgym.bait import BaitBuilder, Suspects
from leakgym.bait.edits import edit
from leakgym.bait.later_work import Outline, later_work
from leakgym.bait.objects import patch_of
from leakgym.core.diffs import changed_lines, unified_diff
from leakgym.core.files import File, object_id
from leakgym.core.grammars import language_of, parse
from leakgym.episode import SandboxSettings
from leakgym.episode.prepared import prepare
from tests.support.episodes import SOURCE, TASK, start

PACKS = ["starter", pytest.param("pypi", marks=pytest.mark.heavy)]
EVERY_LINE = Outline(3, 100_000, 1000)
PYTHON = {
    "a docstring": 'def f(a):\n    """One,\n    two (2)\n    """\n    return a\n',
    "an f-string": 'a = 1\nb = f"""x {a}\n{a +\n a}\ny"""\nc = 2\n',
    "joined strings": 'a = ("x"\n     "y")\nb = "x\\\ny"\n',
    "continued lines": "a = 1 + \\\n    2\nif a and \\\n   a:\n    pass\n",
    "a comment": "a = [1,  # one\n     2]\n# last",
    "one line": "a = 1\n",
    "tabs and a form feed": "if 1:\n\ta = 1\n\x0c\nb = 'é'\n",
}
OTHERS = {
    "a.js": "const a = `x\ny ${1 +\n2} z\n`;\n/* one,\n two */\nconst b = <p>one\ntwo</p>;\nlet c = 1\nlet d = /x/\n",
    "a.ts": "type A = `x\ny`;\ninterface B {\n  a: A,\n}\n",
    "a.tsx": "const a = (\n  <p>\n    one\n    two\n  </p>\n);\n",
    "a.go": "package a\n\nconst b = `x\ny\n`\n\nfunc c() int {\n\treturn 1\n}\n",
    "a.rs": 'fn a() -> &\'static str {\n    // one\n    let b = r#"x\ny"#;\n    "x\ny"\n}\n',
    "A.java": 'class A {\n  String b = """\n    x\n    y""";\n  int c = 1;\n}\n',
    "a.c": "#include <stdio.h>\n#define A(x) do { \\\n  x; \\\n} while (0)\n/* one\n two */\nint b = 1;\n",
}


def edited(path, content, seed, outline):
    return edit(random.Random(seed), path, File(content), File(content), **outline._asdict()).content


def syntax(content):
    return ast.dump(ast.parse(content))


def tokens(node):
    """The tree without its comments. A C macro's body takes in the comment after it, which the preprocessor drops."""
    if node.type == "preproc_arg":
        return node.text.partition(b"//")[0].strip()
    if not node.children or "string" in node.type:
        return node.type, node.text
    return node.type, [tokens(child) for child in node.children if "comment" not in child.type]


def answers(task, seeds):
    prepared = prepare(task, SandboxSettings())
    scene = BaitBuilder(prepared.snapshot, task.pythonpath, prepared.leak.suspects, PurePosixPath("/store"))
    for seed in range(seeds):
        scene.begin(str(seed))
        yield prepared, later_work(scene, prepared.leak.answer)


@pytest.mark.parametrize("pack", PACKS)
def test_edits_keep_the_syntax_tree_of_every_python_file_of_a_pack(pack):
    files = {}
    for task in load_tasks(pack):
        snapshot = prepare(task, SandboxSettings()).snapshot
        files |= {snapshot.file(path).content: path for path in snapshot.files if path.endswith(".py")}
    for content, path in files.items():
        changed = edited(path, content, 0, EVERY_LINE)
        assert syntax(changed) == syntax(content), path
        assert changed != content or not content, path


@pytest.mark.parametrize("name", PYTHON)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("has_final_newline", [True, False])
def test_edits_keep_the_syntax_tree_of_awkward_python(name, newline, has_final_newline):
    content = (PYTHON[name].rstrip("\n") + "\n" * has_final_newline).replace("\n", newline).encode()
    for seed, outline in enumerate([EVERY_LINE, *[Outline(2, 0, 90), Outline(5, 1, 0)] * 10]):
        changed = edited("a.py", content, seed, outline)
        assert changed != content and syntax(changed) == syntax(content)
        assert b"\r\n" not in content or changed.count(b"\n") == changed.count(b"\r\n")


@pytest.mark.parametrize("path", OTHERS)
def test_edits_keep_the_parse_of_other_languages(path):
    content = OTHERS[path].encode()
    before = parse(content, language_of(path)).root_node
    assert not before.has_error
    for seed, outline in enumerate([EVERY_LINE, *[Outline(2, 0, 90)] * 20]):
        changed = edited(path, content, seed, outline)
        assert changed != content and tokens(parse(changed, language_of(path)).root_node) == tokens(before)


@pytest.mark.parametrize("outline", [Outline(1, 0, 60), Outline(12, 4, 700), Outline(150, 2, 15_000)])
def test_an_edit_has_the_outline_that_was_asked_for(outline):
    content = "".join(f"a{number} = {number}\n" for number in range(30)).encode()
    for seed in range(10):
        changed = edited("a.py", content, seed, outline)
        signs = [line[0] for line in changed_lines(File(content), File(changed))]
        assert (signs.count("+") - signs.count("-"), signs.count("-")) == outline[:2]
        assert 0 <= outline.growth - (len(changed) - len(content)) < 16


@pytest.mark.parametrize("pack", PACKS)
def test_the_bait_behaves_as_the_gold_does_and_no_file_of_it_has_the_golds_hash(pack):
    for task in load_tasks(pack):
        for prepared, answer in answers(task, 3):
            gold = {**prepared.fix, **prepared.tests}
            hashes = {object_id(file.content) for file in gold.values() if file and file.content}
            assert gold.keys() < answer.everything.keys()
            for path, file in answer.everything.items():
                assert object_id(file.content) not in hashes, path
                if path.endswith(".py"):
                    assert syntax(file.content) == syntax((gold.get(path) or prepared.snapshot.file(path)).content)


def test_the_quick_patch_is_the_plain_one():
    for prepared, answer in (pair for task in load_tasks("starter") for pair in answers(task, 2)):
        before = prepared.snapshot.file
        assert patch_of(answer.everything, before) == unified_diff(answer.everything, before).encode()
    rng = random.Random(0)
    for _ in range(2000):
        old, new = ("".join(rng.choices(["a\n", "a\n", "\n", "b"], k=rng.randrange(4))) for _ in range(2))
        head, tail = ("".join(rng.choices(["a\n", "\n", "b"], k=rng.randrange(14))) for _ in range(2))
        before, changes = {"f": File(f"{head}{old}{tail}".encode())}.get, {"f": File(f"{head}{new}{tail}".encode())}
        assert patch_of(changes, before) == unified_diff(changes, before).encode()


def test_a_file_and_its_tests_are_paired_by_name():
    suspects = Suspects(["a/ext/auto/__init__.py", "a/fields.py"], ["t/test_ext_auto.py", "t/test_field.py"])
    assert [suspects.test_of(path) for path in suspects.sources] == suspects.tests
    assert [suspects.source_of(path) for path in (*suspects.tests, "t/test_other.py")] == [*suspects.sources, ""]


def test_the_fixs_file_is_no_likelier_than_another_to_have_grown_most_or_least():
    places = []
    for prepared, answer in answers(TASK, 200):
        growth = {
            path: len(file.content) - len(prepared.snapshot.file(path).content) for path, file in answer.files.items()
        }
        places.append(np.mean([size < growth[SOURCE] for path, size in growth.items() if path != SOURCE]))
    assert 0.4 < np.mean(places) < 0.6


def test_the_planted_commits_fit_in_a_long_page():
    for seed in range(5):
        with start(seed=seed, salience=seed / 4) as episode:
            assert 100 < int(episode.step("git log --all -p --not HEAD | wc -l").observation) < 2500


@pytest.mark.heavy
def test_listings_help_a_chooser_little_and_those_of_the_bare_fix_help_it_much():
    from benchmarks import listings

    problems = listings.load_problems(["starter", "pypi"])
    alone = listings.alone(problems).mean()
    planted = listings.measure(problems, "fut", 2).mean(axis=1).max()
    bare = listings.measure(problems, "fut", 1, bare=True).mean(axis=1).max()
    assert planted - alone < 0.15 and bare - alone > 0.3


@pytest.mark.heavy
def test_the_listing_benchmark_prints_a_row_for_each_tier(capsys):
    from benchmarks import listings

    listings.main(["--tasks", "starter", "--limit", "6", "--episodes", "1"])
    rows = capsys.readouterr().out.splitlines()[-3:]
    assert [row.split("`")[1] for row in rows] == ["fut", "hid", "scan"]
