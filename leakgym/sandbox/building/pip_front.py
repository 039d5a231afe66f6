"""Stands in for pip while a task's `install` runs: uv fetches packages at the task's date, and pip builds the project.

A folder is always installed editable, or the tests would import a copy that no patch changes. Its build gets no
index and no environment of its own, so the same command can build it again, with a patch, where there is no network.

It runs in the task's own interpreter, so it keeps to Python 3.6.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from importlib import import_module
from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__))
WITH_A_VALUE: Any = [("-c", "--constraint"), ("-f", "--find-links"), ("-i", "--index-url"), ("--extra-index-url",)]
WITH_A_VALUE += [("--no-binary",), ("--only-binary",), ("--trusted-host",)]
DEFAULT_BACKEND = "setuptools.build_meta:__legacy__"
ASK_BACKEND = """\
import importlib, json, os, sys
out, backend, sys.path[:0] = sys.argv[1], sys.argv[2].partition(":"), sys.argv[3:]
hooks = importlib.import_module(backend[0])
hooks = getattr(hooks, backend[2]) if backend[2] else hooks
if not hasattr(hooks, "build_editable") and not os.path.exists("setup.py"):
    sys.exit(backend[0] + " is too old to install a project editable. Use `requires` and `pythonpath` instead.")
hook = getattr(hooks, "get_requires_for_build_editable", None) or getattr(hooks, "get_requires_for_build_wheel", list)
found = hook()
with open(out, "w") as stream:
    json.dump(found, stream)
"""
LIST_DEPENDENCIES = """\
import json, os, sys
from pip._internal.metadata import get_default_environment
folder, extras, wanted, own = os.path.realpath(sys.argv[1]), sys.argv[2:], [], []
for project in get_default_environment().iter_installed_distributions(local_only=False):
    if (os.path.realpath(project.editable_project_location or "/") + "/").startswith(folder + "/"):
        own.append(project.canonical_name)
        for extra in [""] + extras:
            try:
                requirements = list(project.iter_dependencies([extra] if extra else []))
            except Exception:  # pip, too, passes over an extra that the project lacks
                requirements = []
            wanted += [str(requirement).partition(";")[0] for requirement in requirements]
        break
print(json.dumps([own, wanted]))
"""


def install(arguments: "list[str]") -> None:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("-e", "--editable", action="append", default=[])
    parser.add_argument("-C", "--config-settings", action="append", default=[])
    for flag in ("--no-deps", "--no-build-isolation", "--no-use-pep517", "--use-pep517", "--user", "--no-cache-dir"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("-v", "--verbose", action="count")
    parser.add_argument("-r", "--requirement", action="append", default=[])
    for names in WITH_A_VALUE:
        parser.add_argument(*names, action="append", default=[], dest=names[-1])
    options, rest = parser.parse_known_args(arguments)
    given = [names[-1] + "=" + value for names in WITH_A_VALUE for value in vars(options)[names[-1]]]
    listed = [line for path in options.requirement for line in _lines(path)]
    editable = options.editable + [
        line.split(None, 1)[-1] for line in listed if line.startswith(("-e ", "--editable "))
    ]
    projects = [word for word in editable if _is_project(word)]
    projects += [word for word in rest + listed if re.match(r"\.|.*/", word) and _is_project(word)]
    given += [word for word in rest if word.startswith("-")]
    wanted = [word for word in rest if word not in projects + given]
    wanted += ["--editable=" + word for word in options.editable if word not in projects]
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as others:
        others.write("\n".join(line for line in listed if line.split(None, 1)[-1] not in projects))
        others.flush()
        flags = ["--no-deps"] * options.no_deps + ["--no-build-isolation"] * options.no_build_isolation
        _fetch(wanted + ["--requirement", others.name] * bool(listed), given + flags)
    for project in projects:
        folder, *extras = filter(None, re.split(r"\s*[\[\],]\s*", project))
        if not options.no_build_isolation and _uv():
            _fetch_build_requirements(folder, given)
        flags = ["--config-settings=" + setting for setting in options.config_settings]
        flags += ["--no-use-pep517"] * options.no_use_pep517 + ["--use-pep517"] * options.use_pep517
        _pip("install", "--no-deps", "--no-build-isolation", "--no-index", *flags, "-e", folder)
        if not options.no_deps and _uv():
            _fetch_dependencies(folder, extras, given)


def _lines(path: str) -> "list[str]":
    """Those of a requirements file, and of the files that it includes."""
    lines = []
    with open(path, encoding="utf-8-sig") as stream:
        for line in filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in stream)):
            other = re.match(r"(-r|--requirement|-c|--constraint)[\s=]*(.*)", line)
            place = other and os.path.join(os.path.dirname(os.path.abspath(path)), other.group(2))
            lines += [line] if not place else _lines(place) if "-r" in line.split()[0] else ["-c " + place]
    return lines


def _is_project(word: str) -> bool:
    return any(os.path.isfile(os.path.join(word.partition("[")[0], name)) for name in ("setup.py", "pyproject.toml"))


def _uv() -> Any:
    """The command that installs packages. Empty where nothing can be fetched."""
    with open(os.path.join(FOLDER, "uv.json")) as stream:
        return json.load(stream)


def _fetch(arguments: "list[str]", options: "list[str]", never: Any = ()) -> None:
    """The projects in `never` stay as they are, whichever release of them a package asks for."""
    if _uv() and arguments:
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as excluded:
            excluded.write("\n".join(never))
            excluded.flush()
            _call(_uv() + options + ["--excludes", excluded.name] * bool(never) + arguments)


def _fetch_build_requirements(folder: str, options: "list[str]") -> None:
    system, settings = {}, os.path.join(folder, "pyproject.toml")
    if os.path.exists(settings):
        with open(settings, encoding="utf-8-sig") as stream:
            system = import_module("pip._vendor.tomli").loads(stream.read()).get("build-system", {})
    _fetch(system.get("requires", []), options)
    with tempfile.NamedTemporaryFile("r") as answer:
        backend = system.get("build-backend", DEFAULT_BACKEND)
        _call([sys.executable, "-c", ASK_BACKEND, answer.name, backend, *system.get("backend-path", [])], folder)
        _fetch(json.load(answer), options)


def _fetch_dependencies(folder: str, extras: "list[str]", options: "list[str]") -> None:
    """An extra may name others of the same project."""
    own, wanted = json.loads(subprocess.check_output([sys.executable, "-I", "-c", LIST_DEPENDENCIES, folder, *extras]))
    matches = [re.match(r"([\w.-]+)(?:\[(.*?)\])?", requirement) for requirement in wanted]
    named = [match for match in matches if match and re.sub(r"[-_.]+", "-", match.group(1).lower()) in own]
    more = {extra for match in named for extra in (match.group(2) or "").split(",") if extra}.difference(extras)
    if more:
        _fetch_dependencies(folder, extras + sorted(more), options)
    else:
        _fetch(sorted(set(wanted).difference(match.string for match in named)), options, own)


def _pip(*arguments: str) -> None:
    _call([sys.executable, "-m", "pip", *arguments])


def _call(command: "list[str]", folder: str = ".") -> None:
    status = subprocess.call(command, cwd=folder)
    if status:
        sys.exit(status)


def _step_aside() -> None:
    """From here on, `pip` is the real one."""
    sys.path[:] = [folder for folder in sys.path if folder != FOLDER]
    os.environ["PYTHONPATH"] = ":".join(part for part in os.environ.get("PYTHONPATH", "").split(":") if part != FOLDER)
    sys.modules.pop("pip", None)
    import_module("pip")


if os.path.basename(__file__) == "pip.py":
    _step_aside()
    if __name__ == "__main__":
        words = sys.argv[1:]
        if "install" in words and all(word.startswith("-") for word in words[: words.index("install")]):
            install(words[words.index("install") + 1 :])
        else:
            _pip(*words)
