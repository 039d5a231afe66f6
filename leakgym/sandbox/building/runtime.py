"""The Python environment in which a task's commands and tests run, built once."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from leakgym.core.cache import Cache
from leakgym.core.errors import SetupError
from leakgym.core.workspace import VENV
from leakgym.sandbox.building.builder import Builder, BuildFailedError, uv_program
from leakgym.sandbox.building.interpreter import BASE, Interpreter, find_interpreter
from leakgym.sandbox.building.sharing import open_to_all, regular_files, share
from leakgym.sandbox.system import VENDOR_PACKAGES

# The last releases that still install old projects. No task's date makes them older than `TOOLS_DATE`.
PIP, SETUPTOOLS = "pip<=24.0", "setuptools<80"
TOOLS, TOOLS_DATE = ("pip", "setuptools", "wheel", "poetry-core", "flit-core"), "2024-02-04"
FILE_TIME = 1_500_000_000
BASE_FOLDER = BASE.removeprefix(f"{VENV}/")
COMPILE = f"""\
import py_compile, sys
mode = [py_compile.PycInvalidationMode.UNCHECKED_HASH] if sys.version_info >= (3, 7) else []
for name in sys.stdin.read().splitlines():
    py_compile.compile(sys.argv[1] + name, None, "{VENV}/" + name, False, -1, *mode)
"""


@dataclass(frozen=True)
class RuntimeSpec:
    """What a task asks for. Packages are built in `bubblewrap`, where the machine has it."""

    requires: tuple[str, ...] = ()
    python: str = ""
    as_of: str = ""
    has_build_tools: bool = False
    bubblewrap: str = ""

    @property
    def wanted(self) -> list[str]:
        own = [PIP, "pytest" if self.python or self.as_of else f"pytest=={version('pytest')}"]
        own += [SETUPTOOLS, "wheel"] if self.has_build_tools or self.python or self.as_of else []
        named = set(map(_name, self.requires))
        return sorted({*self.requires, *(requirement for requirement in own if _name(requirement) not in named)})

    @property
    def date_options(self) -> list[str]:
        if not self.as_of:
            return []
        tools = (f"--exclude-newer-package={name}={max(self.as_of, TOOLS_DATE)}" for name in TOOLS)
        return [f"{option}T23:59:59Z" for option in (f"--exclude-newer={self.as_of}", *tools)]


@dataclass(frozen=True)
class Runtime:
    """A virtual environment that works when mounted at `VENV`, whatever the host calls its folders."""

    path: Path
    interpreter: Interpreter

    @property
    def key(self) -> str:
        """The name of its entry in the cache."""
        return self.path.parent.name if self.path.name == "venv" else self.path.name

    @property
    def site(self) -> Path:
        return self.path / self.interpreter.site_packages

    @property
    def cached(self) -> tuple[Path, ...]:
        return (self.path, self.interpreter.prefix) if self.interpreter.is_cached else (self.path,)

    @property
    def variables(self) -> dict[str, str]:
        variables = {"PATH": f"{VENV}/bin:/usr/local/bin:/usr/bin:/bin", "VIRTUAL_ENV": VENV}
        if self.interpreter.is_cached:
            return variables | {"PYTHONTZPATH": "/usr/share/zoneinfo"}
        return variables | ({"LD_LIBRARY_PATH": f"{VENV}/lib"} if self.interpreter.library else {})

    @property
    def modules(self) -> frozenset[str]:
        """Every top-level name that can be imported without the repository."""
        standard = (self.interpreter.prefix / "lib" / self.interpreter.name).glob("*.py")
        return frozenset(
            {entry.name.split(".")[0] for entry in (*self.site.iterdir(), *standard)} | sys.stdlib_module_names
        )

    def without(self, own_modules: Mapping[str, str], cache: Cache) -> "Runtime":
        """This runtime with no released copy of `own_modules`, which maps each module to its path in a sandbox."""
        if not (copies := _copies(self.site, own_modules)):
            return self

        def build(target: Path) -> None:
            shutil.copytree(self.path, target, symlinks=True, dirs_exist_ok=True)
            remove_copies(replace(self, path=target), own_modules)
            share(target, cache)

        key = (self.key, sorted((str(path.relative_to(self.site)), place) for path, place in copies.items()))
        return replace(self, path=cache.folder("runtime", key, build))


def build_runtime(spec: RuntimeSpec, cache: Cache) -> Runtime:
    """Install pytest, pip and what the task requires. Dates that resolve to the same versions share a runtime."""
    interpreter = find_interpreter(spec.python, cache)
    identity = interpreter.prefix.name if interpreter.is_cached else (str(interpreter.prefix), sys.version)

    def builder(target: Path | None) -> Builder:
        downloads = cache.folder("downloads", None, lambda _: None)
        return Builder(spec.bubblewrap, cache, downloads).for_interpreter(interpreter, target)

    def uv(action: str, requirements: Iterable[str], *options: str, target: Path | None = None) -> str:
        common = ("--quiet", f"--python={interpreter.program}", *spec.date_options, *options)
        try:
            return builder(target).run(uv_program(), "pip", action, *common, "-", stdin="\n".join(requirements))
        except BuildFailedError as error:
            date = f" as of {spec.as_of}" if spec.as_of else ""
            raise SetupError(
                f"Cannot install {', '.join(spec.wanted)} for {interpreter.name}{date}. Check the task's `requires`, "
                f"`python` and `as_of`, and that a package index can be reached; this is needed once.\n{error}"
            ) from error

    pins = spec.wanted
    if spec.as_of and (pins := cache.recall("pins", key := (identity, spec.wanted, spec.as_of))) is None:
        pins = cache.remember("pins", key, uv("compile", spec.wanted, "--no-header", "--no-annotate").splitlines())

    def build(target: Path) -> None:
        runtime = Runtime(target, interpreter)
        uv("install", pins, f"--target={runtime.site}", "--requirements", target=target)
        _make_environment(runtime)
        finish(runtime, regular_files(target), builder(target))
        share(target, cache)

    return Runtime(cache.folder("runtime", (identity, pins), build), interpreter)


def finish(runtime: Runtime, new_files: Iterable[Path], builder: Builder) -> None:
    """Compile new modules, since a sandbox cannot keep their bytecode. `builder` has the runtime at the host's path."""
    modules = []
    for path in new_files:
        os.utime(path, (FILE_TIME, FILE_TIME))
        name = path.relative_to(runtime.path)
        modules += [str(name)] if path.suffix == ".py" and "tests" not in name.parts else []
    builder.run(runtime.interpreter.program, "-S", "-c", COMPILE, f"{runtime.path}/", stdin="\n".join(modules))
    open_to_all(runtime.path)


def remove_copies(runtime: Runtime, own_modules: Mapping[str, str]) -> None:
    """Delete released copies. A tool that vendors the project, as pip does, gets links to the repository instead."""
    for path, place in _copies(runtime.site, own_modules).items():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
        if path.parent != runtime.site and path.name == Path(place).name:
            path.symlink_to(place)


def _make_environment(runtime: Runtime) -> None:
    target, interpreter, scripts = runtime.path, runtime.interpreter, runtime.path / "bin"
    (runtime.site / ".lock").unlink(missing_ok=True)
    (runtime.site / "bin").rename(scripts)
    for script in regular_files(scripts):
        # The installer writes the interpreter's path, over three lines if it is long or has a space.
        shebang = rb"\A#!(/bin/sh\n'''exec'.*\n' '''|.*python.*)\n"
        script.write_bytes(re.sub(shebang, f"#!{VENV}/bin/python\n".encode(), script.read_bytes()))

    program = interpreter.program
    if library := interpreter.library:
        for folder in ("bin", "lib"):
            (target / BASE_FOLDER / folder).mkdir(parents=True)
        shutil.copy(program, target / BASE_FOLDER / "bin")
        for headers in interpreter.prefix.glob(f"include/{interpreter.name}*"):
            shutil.copytree(headers, target / BASE_FOLDER / "include" / headers.name)
        for shared in library.glob(f"lib{interpreter.name}*.so.*"):
            (target / "lib" / shared.name).symlink_to(f"../{BASE_FOLDER}/lib/{shared.name}")
        program = Path(BASE, "bin", interpreter.name)
    for name in ("python", "python3", interpreter.name):
        (scripts / name).symlink_to(program)
    (scripts / "activate").write_text(f'export VIRTUAL_ENV={VENV} PATH="{VENV}/bin:$PATH"\n')
    (target / "pyvenv.cfg").write_text(f"home = {program.parent}\ninclude-system-site-packages = false\n")


def _copies(site: Path, modules: Mapping[str, str]) -> dict[Path, str]:
    vendors = [folder for name in VENDOR_PACKAGES for folder in site.glob(f"*/{name}")]
    vendors += [inner for outer in vendors for name in VENDOR_PACKAGES for inner in outer.glob(f"*/{name}")]
    return {
        path: place
        for folder in [site, *vendors]
        for module, place in modules.items()
        for path in [folder / module, *folder.glob(f"{module}.*"), *_bytecode(folder / module)]
        # A build may leave links to the host's files.
        if path.exists() and path.resolve() == path and path.suffix not in (".pth", ".egg-link")
    }


def _bytecode(module: Path) -> Iterable[Path]:
    return module.parent.glob(f"__pycache__/{module.name}.*")


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement.strip().lower())[0]
