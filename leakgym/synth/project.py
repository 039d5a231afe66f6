"""Find how a project's tests run: which packages they need, whether it must be built, and what they cover."""

import re
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name

from leakgym.core.cache import Cache
from leakgym.core.errors import InputError, SetupError, TaskError
from leakgym.core.files import SOURCE_ROOTS, SYMLINK, File
from leakgym.core.snapshot import Snapshot
from leakgym.core.task import Task
from leakgym.episode.backend import backend_for
from leakgym.episode.materials import snapshot_of
from leakgym.episode.settings import DEFAULTS
from leakgym.sandbox import Backend
from leakgym.synth.runs import ProbeJob, ProbeResult, ProbeRunner
from leakgym.tasks.origins import TEST_FILE, is_stale_copy

NOT_SOURCE = re.compile(
    r"(^|/)(\.[^/]+|tests?|testing|docs?|examples?|benchmarks?|scripts|_?vendor(ed)?)/|(^|/)(setup|conftest|noxfile)\.py$"
)
DECLARATIONS = re.compile(
    r"(pyproject\.toml|setup\.(py|cfg)|tox\.ini|PKG-INFO|Pipfile)|([\w/-]*/)?[\w.-]*requirements[\w./-]*\.(txt|in)"
)
REQUIREMENT = re.compile(
    r"""(?m)(?:^[ \t]*|["']|Requires-Dist: |deps *= *)([A-Za-z][\w.-]*)(?:\[[\w,-]+\])? *(?:["';#,]|[<>=~!(]|\r?$)"""
)
EXTRA = re.compile(r"""extra *== *["'][\w.-]+["']|["'][\w.-]+["']: *[\[(]|^[\w.-]+ *= *(?=\[|$)""", re.MULTILINE)
IMPORT = re.compile(r"(?m)^[ \t]*(?:import (\w+)|from (\w+)[\w.]* import )")
# Those that give tests fixtures or marks. Others only change how a run is reported or ordered.
PLUGINS = re.compile(r"pytest-(mock|asyncio|subtests|timeout|freezegun|freezer|benchmark|httpbin|datadir|regressions)")
DISTRIBUTIONS = {"attr": "attrs", "yaml": "pyyaml", "bs4": "beautifulsoup4", "PIL": "pillow", "sklearn": "scikit-learn"}
INSTALL = "pip install -e .[test,tests,testing]"
# The latest Python that had been out for a while in each year. Later projects run on ours.
PYTHONS = {2018: "3.6", 2019: "3.7", 2020: "3.8", 2021: "3.9", 2022: "3.10"}
SOUND_SHARE = 0.7


@dataclass(frozen=True)
class Project:
    """A project whose tests run. `task` has what its tasks share, and `survey` is a run of all tests with coverage."""

    task: Task
    snapshot: Snapshot
    backend: Backend
    survey: ProbeResult
    files: Mapping[str, File]
    sources: list[str]

    @property
    def works(self) -> bool:
        passed, failed = (len(self.survey.tests_that(outcome)) for outcome in ("passed", "failed"))
        files = len({test.partition("::")[0] for test in self.survey.outcomes})
        return passed > SOUND_SHARE * (passed + failed) and files > SOUND_SHARE * (files + len(self.survey.broken))


def survey(given: Task, cache: Cache, sandbox: str, seconds: int) -> Project:
    """Find the first way to run the tests that works well, or else the best. The fields of `given` are kept."""
    try:
        _, origin, snapshot = snapshot_of(given, cache, sandbox)
    except TaskError as error:
        raise InputError(
            f"Cannot use {given.repo}. Give a git repository's path or URL, or pypi:NAME.\n{error}"
        ) from error
    kept = (path for path in snapshot.sorted_paths if not is_stale_copy(path, snapshot.name))
    files = {path: file for path in kept if (file := snapshot.file(path)) and file.mode != SYMLINK}
    tests = [path for path in files if TEST_FILE.search(path) and not re.match(r"\.|docs?/|examples?/", path)]
    if not tests:
        raise InputError(
            f"{given.repo} has no file such as test_*.py in its commit. Commit tests that run with pytest."
        )
    given = replace(given, base_commit="HEAD" if given.repo.startswith("pypi:") else origin.commit)
    tried, problem = list[Project](), ""
    for task in _ways_to_run(given, snapshot, files):
        try:
            backend = backend_for(task, snapshot, {}, {}, origin.source, cache, sandbox, int(DEFAULTS["memory"]))
        except (TaskError, SetupError) as error:
            problem = problem or str(error)
            continue
        with closing(ProbeRunner(backend)) as runner:
            [run] = runner.run([ProbeJob(tests, seconds, watch="lines", sources=_sources(files))])
        tried.append(Project(task, snapshot, backend, run, files, _sources(files)))
        if tried[-1].works or not (run.outcomes or run.broken):
            break
    best = max(tried, key=lambda project: len(project.survey.tests_that("passed")), default=None)
    if best is None or not best.survey.tests_that("passed"):
        causes = (why for one in tried for why in one.survey.broken)
        said = problem or next(causes, f"They fail or take more than --timeout, {seconds} s.")
        raise InputError(f"No test of {given.repo} passes. It may need --requires, --install or --python.\n{said}")
    return best


def _ways_to_run(given: Task, snapshot: Snapshot, files: Mapping[str, File]) -> Iterator[Task]:
    """With its declared packages; then also installed; then with the Python and the packages of the commit's date."""
    roots = [root for root in SOURCE_ROOTS if any(re.fullmatch(rf"{root}/.*\.py", path) for path in files)]
    roots = [root for root in roots if f"{root}/__init__.py" not in files]
    task = replace(given, pythonpath=given.pythonpath or (*roots, "."))
    task = replace(task, requires=(*given.requires, *_requirements(files, given)))
    if task.requires and not task.as_of:  # or a later release could break its tasks
        task = replace(task, as_of=time.strftime("%Y-%m-%d", time.gmtime(time.time() - 86400)))
    yield task
    if not task.install and files.keys() & {"setup.py", "pyproject.toml"}:
        yield (task := replace(task, install=INSTALL))
        if task.requires != given.requires:  # an optional package may be what cannot be had
            yield replace(task, requires=given.requires)
    made = time.gmtime(snapshot.time)
    if not (given.python or given.as_of):
        python = PYTHONS.get(max(made.tm_year, min(PYTHONS)), "")
        yield replace(task, python=python, as_of=time.strftime("%Y-%m-%d", made))


def _requirements(files: Mapping[str, File], given: Task) -> list[str]:
    """The packages that the project both declares and imports, so that no guessed name is ever installed."""
    code = [path for path in files if path.endswith(".py") and re.search(r"(^|/)(test|conftest)", path)]
    code += _sources(files)
    own = {part.removesuffix(".py") for path in files if path.endswith(".py") for part in path.split("/")[:2]}
    imported = {first or second for path in code for first, second in IMPORT.findall(files[path].text)}
    modules = imported - own - sys.stdlib_module_names - {"pytest", "pip", "setuptools"}
    names = {canonicalize_name(DISTRIBUTIONS.get(module, module)) for module in modules}
    wanted = {f"{prefix}{name}" for name in names for prefix in ("", "py", "python-")}
    texts = (EXTRA.sub("", file.text) for path, file in files.items() if DECLARATIONS.fullmatch(path))
    declared = {canonicalize_name(name) for text in texts for name in REQUIREMENT.findall(text)}
    declared -= {canonicalize_name(re.split(r"[^\w.-]", requirement)[0]) for requirement in given.requires}
    return sorted(name for name in declared if name in wanted or PLUGINS.fullmatch(name))


def _sources(files: Mapping[str, File]) -> list[str]:
    return [path for path in files if path.endswith(".py") and not (NOT_SOURCE.search(path) or TEST_FILE.search(path))]
