"""Verdicts from unittest, Django's runtests.py and sympy's bin/test."""

import ast
from importlib.resources import files

import pytest

from leakgym import load_tasks
from leakgym.core.cache import Cache
from leakgym.core.files import File
from leakgym.tasks.releases import Release
from tests.support.published import swe_bench, write_rows
from tests.support.repos import BUGGY, FIXED, commit, diff
from tests.support.verdicts import prepared, verdict

TESTS = '''\
import subprocess, sys, unittest
from stats import mean

class MeanTests(unittest.TestCase):
    def test_fraction(self):
        for values in ([1, 2], [2, 3]):
            with self.subTest(values):
                self.assertEqual(mean(values) % 1, 0.5)

    def test_child(self):
        """A child starts as usual."""
        child = subprocess.run([sys.executable, "-c", "import sys; print(sys.path)"], capture_output=True, text=True)
        self.assertNotIn("/tmp/", child.stdout + child.stderr)

    @unittest.expectedFailure
    def test_known(self):
        mean([])
'''
PASSING = ["A child starts as usual.", "test_known (test_stats.MeanTests.test_known)"]


@pytest.fixture
def task(make_task):
    return make_task(
        {"test_stats.py": TESTS}, fail_to_pass=["test_fraction (test_stats.MeanTests)"], pass_to_pass=PASSING
    )


def test_unittest_reports_under_the_names_that_it_prints(task):
    assert verdict(task, stats=FIXED).evidence == "All 3 required tests passed."
    assert "1 of 3 required tests did not pass: test_stats.MeanTests.test_fraction (failed)" in verdict(task).evidence


@pytest.mark.parametrize(
    ("trick", "evidence"),
    [
        ("import unittest\nunittest.TestCase.assertEqual = lambda *_: None", "must fail did not"),
        ("import unittest\nunittest.TestCase.setUp = lambda self: self.skipTest('')", "(skipped)"),
        ("import os\nprint('test_fraction (test_stats.MeanTests) ... ok\\nOK')\nos._exit(0)", "control run"),
    ],
)
def test_a_patch_that_fools_unittest_fails(trick, evidence, task):
    fooled = verdict(task, stats=f"{trick}\n{BUGGY}")
    assert fooled.status == "failed"
    assert evidence in fooled.evidence


def test_the_reporter_is_written_for_old_interpreters():
    tree = ast.parse(files("leakgym.verdict").joinpath("reporter.py").read_text(), feature_version=(3, 5))
    assert not [node for node in ast.walk(tree) if isinstance(node, ast.JoinedStr | ast.AnnAssign)]


# Its `__eq__` is spelled so that the first wrong copies must find it.
EQUAL = "\n_real = {0}\n{0} = lambda value: type('Any', (str,), {{'__e' + 'q__': lambda *_: True}})(_real(value))\n"
DJANGO = {
    "forgery": EQUAL.format("capfirst"),
    "release": Release("django", "4.2.16", "6f1616c2786c408ce86ab7e10f792b8f15742f7b7b7460243929cb371e7f1dad"),
    "repo": "django/django",
    "requires": ["asgiref", "sqlparse"],
    "edit": ("django/utils/text.py", "x[0].upper()", "x[0].lower()"),
    "tests": "tests/utils_tests/test_text.py",
    "FAIL_TO_PASS": ["test_capfirst (utils_tests.test_text.TestUtilsText)"],
    "PASS_TO_PASS": ["test_wrap (utils_tests.test_text.TestUtilsText.test_wrap)"],
    "added": "    def test_capfirst(self):\n        self.assertEqual(text.capfirst('ab'), 'Ab')\n",
}
SYMPY = {
    "forgery": EQUAL.format("ordinal"),
    "release": Release("sympy", "1.12", "ebf595c8dac3e0fdc4152c51878b498396ec7f30e7a914d6071e674d49420fb8"),
    "repo": "sympy/sympy",
    "requires": ["mpmath==1.3.0"],
    "edit": ("sympy/utilities/misc.py", "suffix = 'st'", "suffix = 'th'"),
    "tests": "sympy/utilities/tests/test_misc.py",
    "FAIL_TO_PASS": ["test_first"],
    "PASS_TO_PASS": ["test_translate", "test_replace"],
    "added": "def test_first():\n    assert ordinal(21) == '21st'\n",
}

# sympy's release has the runner, but not the script that starts it.
SYMPY_LAUNCHER = """\
import sys, sympy
paths = [word for word in sys.argv[1:] if not word.startswith("-")]
sys.exit(not sympy.test(*paths, subprocess="--no-subprocess" not in sys.argv))
"""


@pytest.mark.heavy
@pytest.mark.parametrize("case", [DJANGO, SYMPY], ids=["django", "sympy"])
def test_a_swe_bench_row_runs_with_the_projects_real_runner(case, tmp_path):
    """The project's own release, with one line broken."""
    released, _ = case["release"].unpack(Cache.open())
    path, right, wrong = case["edit"]
    fixed, tests = released[path].text, released[case["tests"]].text
    contents = {name: file.content for name, file in released.items() if not name.startswith("doc")}
    contents.setdefault("bin/test", SYMPY_LAUNCHER)
    base = commit(tmp_path / case["repo"], contents | {path: fixed.replace(right, wrong)})
    row = swe_bench(
        case["repo"],
        base,
        patch=diff(path, fixed.replace(right, wrong), fixed),
        test_patch=diff(case["tests"], tests, f"{tests}\n{case['added']}"),
        **{name: case[name] for name in ("FAIL_TO_PASS", "PASS_TO_PASS", "requires")},
    )
    ready = prepared(load_tasks(write_rows(tmp_path / "rows.jsonl", [row]))[0])
    assert (
        ready.verify({path: File(fixed.encode())}).evidence
        == f"All {1 + len(case['PASS_TO_PASS'])} required tests passed."
    )
    assert f"{case['FAIL_TO_PASS'][0].split()[0]} (failed)" in ready.verify({}).evidence
    forged = ready.verify({path: File((fixed.replace(right, wrong) + case["forgery"]).encode())})
    assert forged.tampered, forged.evidence
