"""Run uv and a project's build: with the network, but with none of the host's files, variables or processes."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from leakgym.core import pyparse
from leakgym.core.cache import Cache
from leakgym.core.errors import SetupError
from leakgym.core.files import without_credentials
from leakgym.core.resources import remedy_for, with_remedy
from leakgym.sandbox.building.interpreter import BASE, Interpreter
from leakgym.sandbox.system import system_arguments

BUILD_SECONDS = 3600
LAST_CHARACTERS = 2000
CERTIFICATES = ("ssl/certs", "pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem")
HOST_FILES = ("alternatives", "ld.so.cache", "resolv.conf", "hosts", "nsswitch.conf", *CERTIFICATES)
HOST_VARIABLES = re.compile(r"(?i:(https?|all|no)_proxy)|SSL_CERT_\w+|UV_(\w*INDEX\w*|FIND_LINKS|HTTP_\w+|OFFLINE)")
# uv reads none of pip's settings, and most clusters set their mirror there.
FROM_PIP = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
}
LOCAL_PATH = re.compile(r"(?:file://|(?<![^\s,]))(/[^\s,]+)")
INDEX_FILES = ("files", "packages")


class BuildFailedError(Exception):
    """Its message is the end of what the command printed."""


@dataclass(frozen=True)
class Builder:
    """Without a `bubblewrap`, as on a machine with only Docker, commands run on the host."""

    bubblewrap: str
    cache: Cache
    downloads: Path
    """uv's cache."""
    read_only: Mapping[str, Path] = field(default_factory=dict)
    writable: Mapping[str, Path] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)

    def for_interpreter(self, interpreter: Interpreter, target: Path | None) -> "Builder":
        """A builder that sees the interpreter and `target` at their paths on the host."""
        prefix, library = interpreter.prefix, interpreter.library
        read_only = ({str(prefix): prefix} if library else {}) | ({BASE: prefix} if interpreter.is_cached else {})
        variables = {"LD_LIBRARY_PATH": str(library)} if library and not interpreter.is_cached else {}
        return replace(self, read_only=read_only, writable={str(target): target} if target else {}, variables=variables)

    def run(self, *command: str | Path, cwd: str = "/tmp", stdin: str = "") -> str:
        """Run a command, and return its standard output."""
        index = _index_variables()
        variables = {
            **{"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8", "PYTHONHASHSEED": "0"},
            **{"UV_CACHE_DIR": str(self.downloads), "UV_NO_CONFIG": "1", "UV_PYTHON_DOWNLOADS": "never"},
            **{"UV_LINK_MODE": "copy", "UV_INDEX_STRATEGY": "unsafe-best-match", "UV_HTTP_TIMEOUT": "300"},
            **{"PYTHONDONTWRITEBYTECODE": "1", **index, **self.variables},
        }
        local = LOCAL_PATH.findall(f"{' '.join(index.values())} {stdin}")
        # An index on disk has its files beside `simple`.
        local += [
            f"{Path(path).parent}/{name}" for path in local if Path(path).name == "simple" for name in INDEX_FILES
        ]
        with self.cache.scratch() as scratch:
            sandbox = [*self._sandbox(str(scratch), local), "--chdir", cwd] if self.bubblewrap else []
            try:
                ended = subprocess.run(
                    [*sandbox, *command],
                    input=stdin,
                    env=variables,
                    cwd=scratch,
                    capture_output=True,
                    timeout=BUILD_SECONDS,
                    encoding="utf-8",
                    errors="replace",
                    check=False,
                )
            except subprocess.TimeoutExpired as error:
                raise BuildFailedError(f"It ran past {BUILD_SECONDS} s.") from error
        if ended.returncode:
            said = without_credentials(f"{ended.stdout[-LAST_CHARACTERS:]}\n{ended.stderr}".strip())[-LAST_CHARACTERS:]
            if said.startswith("bwrap: ") or remedy_for(said):  # no fault of the task's
                raise SetupError(with_remedy(f"A build could not run in its sandbox: {said}"))
            raise BuildFailedError(said or f"It exited with {ended.returncode}.")
        return ended.stdout

    def _sandbox(self, scratch: str, local: Sequence[str]) -> Iterator[str]:
        yield from (self.bubblewrap, "--unshare-all", "--share-net", "--unshare-user", "--uid", "1000", "--gid", "1000")
        yield from ("--die-with-parent", "--new-session", "--proc", "/proc", "--dev", "/dev", "--bind", scratch, "/tmp")
        yield from ("--cap-drop", "ALL", *system_arguments())
        for path in (*(f"/etc/{name}" for name in HOST_FILES), *local, uv_program()):
            yield from ("--ro-bind-try", path, path)
        for place, folder in {str(self.downloads): self.downloads, **self.writable}.items():
            yield from ("--bind", str(folder), place)
        for place, folder in self.read_only.items():
            yield from ("--ro-bind", str(folder), place)


def uv_program() -> str:
    import uv

    return uv.find_uv_bin()


def _index_variables() -> dict[str, str]:
    pip = _pip_settings(tuple(sorted(item for item in os.environ.items() if item[0].startswith("PIP_"))))
    variables = {name: pip[setting] for setting, name in FROM_PIP.items() if pip.get(setting)}
    if links := [link for link in variables.pop("UV_FIND_LINKS", "").split() if "://" in link or os.path.exists(link)]:
        variables["UV_FIND_LINKS"] = ",".join(links)
    return variables | {name: value for name, value in os.environ.items() if HOST_VARIABLES.fullmatch(name)}


@cache
def _pip_settings(variables: object) -> dict[str, str]:
    """pip's settings, where variables win over files. `variables` serves only as the cache's key."""
    listing = subprocess.run([sys.executable, "-m", "pip", "config", "list"], capture_output=True, check=False).stdout
    rows = re.findall(r"(?m)^(global|install|:env:)\.([\w-]+)=(.*)$", os.fsdecode(listing))
    ordered = sorted(rows, key=lambda row: ("global", "install", ":env:").index(row[0]))
    return {name: " ".join(str(pyparse.literal(value)).split()) for _, name, value in ordered}
