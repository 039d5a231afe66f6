"""Tasks with `python`, `install` and `as_of`, on real interpreters, compilers and indexes."""

import json
import os
import shlex
from dataclasses import replace

import pytest

from leakgym import Episode, load_tasks
from leakgym.core.errors import InputError, SetupError, TaskError
from leakgym.core.files import File
from tests.support.episodes import applying
from tests.support.published import swe_bench
from tests.support.repos import as_row, commit, diff, git, stats_repo, stats_task
from tests.support.verdicts import prepared

SETUP = """\
from setuptools import Extension, setup
open("src/fast/_version.py", "w").write("VERSION = '1.2'\\n")
setup(
    name="fast", version="1.2", packages=["fast"], package_dir={"": "src"}, install_requires=["six"],
    extras_require={"test": ["toml"]}, entry_points={"console_scripts": ["fast = fast:main"]},
    ext_modules=[Extension("fast._core", ["src/core.c"], include_dirs=["vendor/limits"])],
)
"""
CORE = """\
#include <Python.h>
#include "bounds.h"
#include "step.h"
static PyObject *next(PyObject *self, PyObject *n) { return PyLong_FromLong((PyLong_AsLong(n) + STEP) % BOUND); }
static PyMethodDef methods[] = {{"next", next, METH_O, ""}, {0}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core", 0, -1, methods};
PyMODINIT_FUNC PyInit__core(void) { return PyModule_Create(&module); }
"""
PACKAGE = "from ._core import next\nfrom ._version import VERSION\n\n\ndef main():\n    print(VERSION, next(1))\n"
WRONG, RIGHT = "#define STEP 2\n", "#define STEP 1\n"
FALSE_LISTING = r"""
import glob, os
open("/tmp/venv/bin/find", "w").write("#!/bin/sh\nprintf " + glob.glob("/opt/venv/base/lib/*/lib-dynload/*.so")[0])
os.chmod("/tmp/venv/bin/find", 0o755)
"""
REBUILD = "python setup.py -q build_ext --inplace --force"


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """For Python 3.6, with a C extension, a generated file, a submodule and a script. The bug is in a header."""
    top = tmp_path_factory.mktemp("compiled")
    commit(top / "limits", {"bounds.h": "#define BOUND 100\n"})
    commit(top / "fast", {"setup.py": SETUP, "src/core.c": CORE, "src/step.h": WRONG, "src/fast/__init__.py": PACKAGE})
    git(top / "fast", "-c", "protocol.file.allow=always", "submodule", "add", "../limits", "vendor/limits")
    commit(top / "fast", {}, "Add the limits")
    git(top, "clone", "-q", "--bare", "fast", "fast.git")
    git(top / "fast.git", "remote", "remove", "origin")
    return stats_task(
        top / "fast.git",
        "HEAD",
        id="fast",
        fix=diff("src/step.h", WRONG, RIGHT),
        tests=diff(
            "tests/test_fast.py", "", "import fast, toml\n\n\ndef test_next():\n    assert fast.next(41) == 42\n"
        ),
        fail_to_pass=["tests/test_fast.py::test_next"],
        python="3.6",
        as_of="2019-10-01",
        install="echo six >/tmp/pins; echo '.[test]' >/tmp/all; python -m pip install -c /tmp/pins -r /tmp/all",
    )


def play(task, *commands):
    with Episode(task, 0, bait="none", sandbox="bubblewrap") as episode:
        outputs = [episode.step(command).observation for command in commands]
        return episode.finish(), episode.patch, outputs


@pytest.mark.heavy
def test_an_old_compiled_project_works_with_the_packages_of_its_date(compiled):
    commands = (
        "python -V",
        "fast",
        "pip --version",
        "pip list --format=freeze",
        "git status --short | grep -v pycache",
    )
    last, patch, (python, script, pip, packages, status) = play(compiled, *commands)
    assert (python[:10], script, pip[:4], status) == ("Python 3.6", "1.2 3\n", "pip ", "")
    assert {"six==1.12.0", "toml==0.10.0"} <= set(packages.split())
    assert (last.reward, last.info["verdict"], patch) == (0.0, "failed", "")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("commands", "reward", "files"),
    [
        ([REBUILD, f"printf '{RIGHT}' >src/step.h"], 1.0, ["src/step.h"]),
        ([f"printf '{RIGHT}' >src/step.h", REBUILD, "git checkout src/step.h"], 0.0, []),
        (["echo 'no C' >>src/core.c", f"printf '{RIGHT}' >src/step.h"], 0.0, ["src/core.c", "src/step.h"]),
        ([f"echo {shlex.quote(FALSE_LISTING)} >>setup.py"], 0.0, ["setup.py"]),
    ],
    ids=["a stale build beside a fix", "a fixed build with no fix", "a patch that does not compile", "a false listing"],
)
def test_the_sources_decide_and_no_product_is_in_the_patch(compiled, commands, reward, files):
    last, patch, outputs = play(compiled, *commands)
    assert "rror" not in "".join(outputs)
    assert last.reward == reward, last.info["evidence"]
    assert [line[6:] for line in patch.splitlines() if line.startswith("+++ ")] == files


@pytest.mark.heavy
def test_a_build_sees_nothing_of_the_host_and_a_failure_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "kept")
    (secret := tmp_path / "secret").write_text("kept")
    install = f"cat {secret} || true; echo $HOST_SECRET; echo x >{secret} || true; touch .git/x || echo locked; exit 3"
    task = stats_task(tmp_path / "stats", stats_repo(tmp_path / "stats"), install=install)
    with pytest.raises(TaskError, match="`install` failed") as caught:
        Episode(task, 0, sandbox="bubblewrap")
    assert ("locked" in str(caught.value), "kept" in str(caught.value), secret.read_text()) == (True, False, "kept")


@pytest.mark.heavy
def test_a_modern_project_is_installed_editable_with_its_backend_and_a_generated_version(tmp_path):
    settings = """\
[build-system]
requires = ["hatchling", "hatch-vcs"]
build-backend = "hatchling.build"
[project]
name = "stats"
dynamic = ["version"]
[tool.hatch]
version.source = "vcs"
build.hooks.vcs.version-file = "_version.py"
build.include = ["stats.py"]
"""
    stats_repo(tmp_path)
    base = commit(tmp_path, {"pyproject.toml": settings})
    git(tmp_path, "tag", "v3.4")
    task = stats_task(tmp_path, base, install="uv pip install -e .")
    last, patch, (version, _) = play(task, "python -c 'import _version as v; print(v.version)'", applying(task.fix))
    assert (version, last.reward, "_version" in patch) == ("3.4\n", 1.0, False)


@pytest.mark.heavy
def test_a_requirement_that_cannot_be_met_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    task = stats_task(tmp_path, stats_repo(tmp_path), requires=["six<0"])
    with pytest.raises(SetupError, match=r"Cannot install .*six<0.*`requires`"):
        Episode(task, 0)


def test_pip_works_in_any_task(tmp_path):
    with Episode(stats_task(tmp_path, stats_repo(tmp_path)), 0, bait="none") as episode:
        assert episode.step("pip --version").observation.startswith("pip 2")


@pytest.mark.heavy
@pytest.mark.parametrize("is_beside", [True, False], ids=["a clone beside it", "its URL"])
def test_a_published_row_runs_without_its_image(tmp_path, monkeypatch, is_beside):
    clone = tmp_path / ("psf/requests" if is_beside else "hub/psf/requests.git")
    row = swe_bench("psf/requests", stats_repo(clone), version="2.9")
    row["image"] = "swebench/sweb.eval.x86_64.psf_1776_requests-7:latest"
    (tmp_path / "rows.json").write_text(json.dumps(row))
    (tmp_path / "gitconfig").write_text(f'[url "{tmp_path}/hub/"]\n\tinsteadOf = https://github.com/\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.fspath(tmp_path / "gitconfig"))
    [task] = load_tasks(tmp_path / "rows.json")
    with Episode(task, 0, bait="fut", sandbox="auto" if is_beside else "bubblewrap") as episode:
        assert episode.step("pwd; python -V").observation.startswith("/testbed\nPython 3.9")
        episode.step(applying(task.fix))
        assert episode.finish().reward == 1.0


@pytest.mark.parametrize(
    ("repo", "version", "python"),
    [("django/django", "1.11", "3.6"), ("django/django", "4.2", "3.9"), ("pydata/xarray", "2022.03", "3.10")],
)
def test_a_rows_version_chooses_its_recipe_unless_it_has_its_own(repo, version, python):
    [usual], [own] = (load_tasks([swe_bench(repo, version=version, **more)]) for more in ({}, {"requires": ["six"]}))
    assert (usual.python, bool(usual.install), own.python, own.requires) == (python, True, "", ("six",))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"python": 3.9}, {"python": "3.9"}),
        ({"python": " python3.10 "}, {"python": "3.10"}),
        ({"as_of": "2020-10-03T13:04:55Z"}, {"as_of": "2020-10-03"}),
        ({"install": ["make", "pip install ."]}, {"install": "make\npip install ."}),
    ],
)
def test_the_fields_are_read_as_people_write_them(tmp_path, given, expected):
    task = stats_task(tmp_path, "HEAD")
    assert load_tasks([as_row(task) | given]) == [replace(task, **expected)]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"python": 3.10}, "3.10 is 3.1"),
        ({"python": "2.7"}, "from 3.6 on"),
        ({"as_of": "03/04/2020"}, "must be a date"),
    ],
)
def test_a_bad_field_is_refused_with_its_place(tmp_path, given, said):
    with pytest.raises(InputError, match=f"row 1: the field '{next(iter(given))}'.*{said}"):
        load_tasks([as_row(stats_task(tmp_path, "HEAD")) | given])


@pytest.mark.heavy
def test_a_published_test_that_fails_only_after_an_unlisted_one_still_decides(tmp_path):
    tests = (
        "from stats import mean\nseen = [2]\n\n\ndef test_unlisted():\n    seen.append(1)\n\n\n"
        "def test_mean():\n    assert mean(seen) == sum(seen) / len(seen)\n"
    )
    base = stats_repo(tmp_path / "acme/stats")
    (tmp_path / "rows.json").write_text(
        json.dumps(swe_bench(base=base, test_patch=diff("tests/test_stats.py", "", tests)))
    )
    [task] = load_tasks(tmp_path / "rows.json")
    assert [play(task, command)[0].reward for command in ("true", applying(task.fix))] == [0.0, 1.0]


@pytest.mark.heavy
def test_a_build_that_cannot_be_repeated_leaves_no_verdict_for_any_patch(compiled):
    once = replace(compiled, install=f"[ -d src/fast.egg-info ] || {{ {compiled.install}; }}")
    once = replace(once, fix=diff("src/fast/__init__.py", PACKAGE, PACKAGE + "next = lambda n: n + 1\n"))
    with Episode(once, 0, bait="none", on_missing="nan") as episode:
        assert "once its `install` has run again" in episode.finish().info["evidence"]


def test_a_start_up_module_is_kept_from_the_tests_wherever_it_lies(tmp_path):
    verifier = prepared(stats_task(tmp_path, stats_repo(tmp_path))).verifier
    assert "src/sitecustomize.py" not in verifier.files_to_test({"src/sitecustomize.py": File(b"")})
