"""An image for tasks that name none, made from this machine's own tools so that no registry is needed."""

import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

from leakgym.core.cache import Cache
from leakgym.core.workspace import VENV
from leakgym.sandbox.building import Runtime
from leakgym.sandbox.docker.client import docker_client
from leakgym.sandbox.docker.images import Image, cached_image, owned_by_root
from leakgym.sandbox.system import SYSTEM

TOOLS = """
[ awk base64 basename bash bzip2 cat chmod chown chroot cmp comm cp cut date dd df diff dirname du echo egrep env expr
false fgrep find git grep gunzip gzip head hostname id install kill less ln ls make md5sum mkdir mkfifo mktemp mv nl
nohup nproc od paste patch printenv printf ps pwd readlink realpath rev rm rmdir sed seq setsid sh sha1sum sha256sum
sleep sort split stat strings tac tail tar tee test timeout touch tr tree true truncate uname uniq unzip wc which
whoami xargs xxd xz yes zcat
""".split()  # noqa: SIM905
SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/usr/sbin"
NOT_STANDARD_LIBRARY = frozenset({"site-packages", "dist-packages", "_bundled", "test", "idlelib"})


def tools_image(runtime: Runtime, cache: Cache) -> Image:
    """Common shell tools, git, and `runtime` with its interpreter."""

    def build(tag: str) -> None:
        with tempfile.NamedTemporaryFile(dir=cache.root) as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                _fill(archive, runtime)
            file.flush()
            name, _, version = tag.partition(":")
            changes = [f"ENV {variable}={value}" for variable, value in runtime.variables.items()]
            docker_client().api.import_image_from_file(file.name, name, version, changes)

    return cached_image("tools", (runtime.key, TOOLS), cache, build)


def _fill(archive: tarfile.TarFile, runtime: Runtime) -> None:
    def if_used(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        name = Path(member.name).name
        is_unused = ".opt-" in name or name.startswith("config-3") or name in NOT_STANDARD_LIBRARY
        return None if is_unused and not member.name.startswith(f"{VENV[1:]}/lib/") else owned_by_root(member)

    def add(source: Path, name: Path) -> None:
        archive.add(source, str(name).lstrip("/"), filter=if_used)

    for name in SYSTEM:
        if Path("/", name).is_symlink():
            add(Path("/", name), Path(name))
    add(runtime.path, Path(VENV))
    interpreter, own_library = runtime.interpreter.program, runtime.interpreter.library
    standard_library = runtime.interpreter.prefix / "lib" / interpreter.name
    programs = [Path(found) for tool in TOOLS if (found := shutil.which(tool, path=SYSTEM_PATH))]
    needed = _libraries([*programs, interpreter, *standard_library.glob("lib-dynload/*.so")])
    if own_library:
        add(standard_library, Path(VENV, "base/lib", interpreter.name))
        for library in [library for library in needed if library.is_relative_to(own_library)]:
            add(library.resolve(), Path(VENV, "base/lib", library.name))
            needed.remove(library)
    else:
        add(standard_library, standard_library)
        programs.append(interpreter)
    extras = [path for path in map(Path, ("/etc/ld.so.cache", "/usr/lib/locale/C.utf8")) if path.exists()]
    for path in sorted({path.parent.resolve() / path.name for path in (*programs, *needed, *extras)}):
        add(path.resolve(), path)
    for helper in ("git-upload-pack", "git-receive-pack"):
        link = tarfile.TarInfo(f"usr/bin/{helper}")
        link.type, link.linkname = tarfile.SYMTYPE, shutil.which("git", path=SYSTEM_PATH) or "git"
        archive.addfile(link)
    for folder in ("tmp", "root", "usr/share/git-core/templates"):
        member = tarfile.TarInfo(folder)
        member.type, member.mode = tarfile.DIRTYPE, 0o1777 if folder == "tmp" else 0o755
        archive.addfile(member)


def _libraries(programs: Iterable[Path]) -> set[Path]:
    listing = subprocess.run(["ldd", *map(str, programs)], capture_output=True, text=True, check=False).stdout
    return {Path(os.path.normpath(path)) for path in re.findall(r"(/.*) \(0x", listing)}
