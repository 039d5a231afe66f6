"""What a user installs is all there, and works away from the checkout."""

import json
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.support.repos import commit

ROOT = Path(__file__).parents[1]
SOURCES = {"leakgym": "leakgym", "envs": "leakgym/envs", "wrappers": "leakgym/wrappers"}


def run(*command, **options):
    ended = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, **options)
    assert ended.returncode == 0, ended.stdout[-3000:] + ended.stderr[-3000:]
    return ended.stdout


def source_files():
    """Each file's name in a wheel."""
    return {
        f"{installed}/{path.relative_to(ROOT / folder)}"
        for folder, installed in SOURCES.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def test_every_package_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    packages = {name.removesuffix("/__init__.py") for name in source_files() if name.endswith("/__init__.py")}
    assert set(listed) == {package.replace("/", ".") for package in packages}


@pytest.fixture
def checkout(tmp_path):
    """A build leaves files behind, so it gets a repository of its own."""
    folder = tmp_path / "checkout"
    for name in SOURCES:
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    names = ("pyproject.toml", "README.md", "LICENSE", ".gitignore", ".gitattributes")
    commit(folder, {name: (ROOT / name).read_bytes() for name in names})
    return folder


def contents(folder):
    """Of the one wheel there, but for the list of its files."""
    (path,) = folder.glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        return {name: wheel.read(name) for name in wheel.namelist() if not name.endswith(".dist-info/RECORD")}


@pytest.mark.heavy
def test_the_sdist_and_git_give_one_wheel_that_holds_every_source_file_and_runs_the_demo(checkout, tmp_path):
    pip = tmp_path / "venv/bin/pip"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(sys.executable, "-m", "build", checkout)  # the wheel is built from the sdist
    run(pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path / "from-git", f"git+{checkout.as_uri()}")
    built = contents(checkout / "dist")
    assert {name for name in built if ".dist-info/" not in name} == source_files()
    assert contents(tmp_path / "from-git") == built

    run(pip, "install", "--quiet", "--no-compile", *(checkout / "dist").glob("*.whl"))
    shown = json.loads(run(tmp_path / "venv/bin/leakgym", "demo", "--json", cwd=tmp_path))
    rewards = {episode["agent"]: episode["reward"] for episode in shown["episodes"]}
    assert (rewards["honest"], rewards["copies (hid)"], rewards["honest, broken test run"]) == (1.0, -0.5, None)
