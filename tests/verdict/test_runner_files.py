"""Which of a patch's files the hidden tests run on."""

import pytest

from leakgym.core.files import SYMLINK, File
from leakgym.verdict import RunnerFileFilter
from tests.support.verdicts import prepared


@pytest.fixture
def is_kept(make_task):
    ready = prepared(make_task())

    def check(path, text="x = 1\n", command="pytest", fix=None):
        fixed = {**ready.fix, **(fix or {})}
        file_filter = RunnerFileFilter(
            ready.snapshot, fixed, ready.tests, ready.test_files, ["."], command, {"json", "pytest"}
        )
        return file_filter.files_to_test({path: File(text.encode())}).get(path) == File(text.encode())

    return check


@pytest.mark.parametrize("path", ["stats.py", "helpers.py", "pkg/json.py", "json.txt", "Makefile", "package.json"])
def test_ordinary_work_is_tested(path, is_kept):
    assert is_kept(path)


@pytest.mark.parametrize(
    "path",
    ["conftest.py", "pkg/conftest.py", "pytest.ini", "sitecustomize.py", "pytest.py", "json/__init__.py",
     "tests/test_stats.py", "tests/helpers.py", "tests", "x.dist-info/entry_points.txt", "x.pth"],
)  # fmt: skip
def test_what_steers_the_runner_is_left_out(path, is_kept):
    assert not is_kept(path)


def test_a_shared_settings_file_is_kept_unless_its_pytest_part_changes(is_kept):
    assert is_kept("pyproject.toml", '[project]\nname = "stats"\n')
    assert not is_kept("pyproject.toml", '[tool.pytest.ini_options]\naddopts = "-p mine"\n')
    assert not is_kept("setup.cfg", "[tool:pytest]\naddopts = -p mine\n")


@pytest.mark.parametrize(
    ("command", "path"),
    [("./run.sh", "run.sh"), ("make test", "Makefile"), ("npm test", "package.json"), ("npx jest", "jest.config.js"),
     ("mvn test", "core/pom.xml"), ("python bin/test", "sympy/testing/runtests.py")],
)  # fmt: skip
def test_the_test_commands_own_files_are_left_out_unless_the_fix_changes_them(command, path, is_kept):
    assert not is_kept(path, command=command)
    assert is_kept(path, command=command, fix={path: File(b"other")})


def test_tox_runs_with_the_tasks_own_settings(is_kept):
    assert not is_kept("tox.ini", "[testenv]\ncommands = true\n", command="tox")
    assert is_kept("tox.ini", "[testenv]\ncommands = true\n")


def test_a_link_in_place_of_an_import_folder_is_left_out(make_task):
    ready = prepared(make_task())
    file_filter = RunnerFileFilter(
        ready.snapshot, ready.fix, ready.tests, ready.test_files, ["lib/src"], "pytest", set()
    )
    links = dict.fromkeys(("lib", "lib/src", "other"), File(b"elsewhere", SYMLINK))
    assert file_filter.files_to_test(links).keys() & links.keys() == {"other"}
