"""Run a task's `install` once, and keep what it made beside the snapshot and the runtime."""

import filecmp
import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from leakgym.core.cache import Cache
from leakgym.core.errors import TaskError
from leakgym.core.files import MACHINE_CODE, File
from leakgym.core.gitcmd import write_file
from leakgym.core.installing import SCRIPT, TOOLS, install_files
from leakgym.core.snapshot import Build, Snapshot
from leakgym.core.task import Task
from leakgym.core.workspace import VENV
from leakgym.sandbox.building.builder import Builder, BuildFailedError, uv_program
from leakgym.sandbox.building.interpreter import BASE
from leakgym.sandbox.building.runtime import Runtime, RuntimeSpec, finish, remove_copies
from leakgym.sandbox.building.sharing import open_to_all, regular_files, share
from leakgym.sandbox.system import GITCONFIG

BUILD_VERSION = 1


def with_submodules(snapshot: Snapshot, submodules: Mapping[str, Snapshot], cache: Cache) -> Snapshot:
    """Each submodule's files stand at its path, without its history. An outer one comes before those inside it."""

    def build(target: Path) -> None:
        _link_tree(snapshot.path, target / "tree")
        for path, inner in submodules.items():
            _link_tree(inner.path, target / "tree" / path, ".git")

    if not submodules:
        return snapshot
    key = (snapshot.path.parent.name, [(path, inner.commit) for path, inner in submodules.items()])
    return replace(snapshot, build=Build(cache.folder("build", key, build) / "tree"))


def build_project(
    task: Task, snapshot: Snapshot, runtime: Runtime, spec: RuntimeSpec, own_modules: Mapping[str, str], cache: Cache
) -> tuple[Snapshot, Runtime]:
    """The snapshot and the runtime as `install` leaves them."""

    def build(target: Path) -> None:
        tree, built, start = target / "tree", replace(runtime, path=target / "venv"), time.monotonic()
        shutil.copytree(snapshot.checkout, tree, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        shutil.copytree(runtime.path, built.path, symlinks=True)
        before = {path: path.stat().st_ctime_ns for path in regular_files(built.path)}
        for path in regular_files(tree):  # so that a read shows as a new access time
            os.utime(path, ns=(0, path.stat().st_mtime_ns))
        # One for each project, so that no build can spoil the packages of another.
        builder = Builder(spec.bubblewrap, cache, cache.folder("downloads", snapshot.name, lambda _: None))
        try:
            _install(task, snapshot, tree, built, spec, builder)
        except BuildFailedError as error:
            raise TaskError(
                f"Task {task.id}: its `install` failed. Correct that, or `requires`, `python` or `as_of`.\n{error}"
            ) from error
        seconds = time.monotonic() - start
        _keep_only_files(target)
        read = {str(path.relative_to(tree)) for path in regular_files(tree) if path.stat().st_atime_ns}
        about = {"seconds": seconds, "inputs": sorted(read & snapshot.files.keys())}
        remove_copies(built, own_modules)
        new_files = [path for path in regular_files(built.path) if before.get(path) != path.stat().st_ctime_ns]
        finish(built, new_files, builder.for_interpreter(runtime.interpreter, built.path))
        share(built.path, cache)
        (target / "about.json").write_text(json.dumps(_keep_products(snapshot, tree) | about))

    inputs = (snapshot.checkout.parent.name, str(snapshot.workdir), runtime.key, sorted(own_modules.items()))
    folder = cache.folder("build", (BUILD_VERSION, inputs, task.install, task.requires, task.as_of), build)
    about = json.loads((folder / "about.json").read_bytes())
    made = Build(folder / "tree", frozenset(about.pop("products")), **about)
    return replace(snapshot, build=made), replace(runtime, path=folder / "venv")


def _install(task: Task, snapshot: Snapshot, tree: Path, runtime: Runtime, spec: RuntimeSpec, builder: Builder) -> None:
    workdir, library = str(snapshot.workdir), runtime.interpreter.library
    uv = [uv_program(), "pip", "install", "--quiet", f"--python={VENV}/bin/python", *spec.date_options]
    with builder.cache.scratch() as tools:
        for file in install_files(task.install, [*uv, f"--constraints={TOOLS}/requires.txt"]):
            write_file(tools / file.path.name, File(file.content, file.mode))
        constraints = [re.sub(r"\[.*?\]", "", requirement) for requirement in task.requires if "/" not in requirement]
        (tools / "requires.txt").write_text("\n".join(constraints))
        (tools / "gitconfig").write_text(f"{GITCONFIG}[safe]\n\tdirectory = *\n")  # another user may own the files
        read_only = {
            str(TOOLS): tools,
            "/etc/gitconfig": tools / "gitconfig",
            f"{workdir}/.git": snapshot.path / ".git",
        }
        read_only |= {f"{BASE}/lib": library} if library else {}
        writable = {workdir: tree, VENV: runtime.path}
        builder = replace(builder, read_only=read_only, writable=writable, variables=runtime.variables)
        builder.run("bash", "-c", SCRIPT, cwd=workdir)


def _keep_only_files(target: Path) -> None:
    """Delete special files that a build left, since a FIFO would hang whoever reads the cache."""
    for parent, folders, names in os.walk(target):
        for path in (Path(parent, name) for name in (*folders, *names)):
            if path.is_symlink():
                continue
            if path.is_dir():
                path.chmod(0o755)
            elif not path.is_file():
                path.unlink()


def _keep_products(snapshot: Snapshot, tree: Path) -> dict[str, object]:
    """List what the build made, and hard-link the rest. Bytecode is deleted, since it could hide a patch's change."""
    for folder in list(tree.rglob("__pycache__")):
        if not (snapshot.checkout / folder.relative_to(tree)).exists():
            shutil.rmtree(folder, ignore_errors=True)
    open_to_all(tree)
    products, files, compiled = sorted(_new_paths(snapshot.checkout, tree)), [], []
    for path in regular_files(tree):
        name = str(path.relative_to(tree))
        if (old := snapshot.checkout / name).is_file() and not old.is_symlink() and filecmp.cmp(old, path, False):
            path.unlink()
            path.hardlink_to(old)
            continue
        os.utime(path, (snapshot.time + 1, snapshot.time + 1))
        if name not in snapshot.files:
            files.append(name)
            with path.open("rb") as stream:
                compiled += [name] if stream.read(8).startswith(MACHINE_CODE) else []
    if compiled and not (snapshot.checkout / "build").exists():
        products.append("build")  # where an agent's own `build_ext` works
    _link_tree(snapshot.path / ".git", tree / ".git")
    patterns = "".join("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) + "\n" for path in products)
    write_file(tree / ".git/info/exclude", File(os.fsencode(patterns)))
    (tree / ".git/info").chmod(0o755)
    for parent, _, _ in os.walk(tree):
        os.utime(parent, (snapshot.time, snapshot.time))
    return {"products": products, "files": sorted(files), "compiled": sorted(compiled)}


def _new_paths(before: Path, after: Path, prefix: str = "") -> Iterator[str]:
    """The outermost paths that only `after` has."""
    for path in after.iterdir():
        if not os.path.lexists(before / path.name):
            yield prefix + path.name
        elif path.is_dir() and not path.is_symlink():
            yield from _new_paths(before / path.name, path, f"{prefix}{path.name}/")


def _link_tree(source: Path, target: Path, *without: str) -> None:
    shutil.copytree(source, target, True, shutil.ignore_patterns(*without), os.link, dirs_exist_ok=True)
