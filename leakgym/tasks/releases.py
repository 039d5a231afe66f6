"""Tasks made from two PyPI releases: one sdist is the snapshot, and the next gives the fix and the tests."""

import os
import re
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from packaging.version import Version

from leakgym.core.cache import Cache
from leakgym.core.diffs import unified_diff
from leakgym.core.errors import InputError, SetupError, TaskError
from leakgym.core.files import EXECUTABLE, REGULAR, File
from leakgym.core.task import Task
from leakgym.tasks.rows import TaskFileRow

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage, PyPISimple

ADDRESS = re.compile(r"pypi:(?P<package>[\w.-]+)==(?P<version>[\w.!+-]+)#(?P<sha256>[0-9a-f]{64})")
DOWNLOAD_SECONDS = 180


@dataclass(frozen=True)
class Release:
    """One sdist, pinned by its hash."""

    package: str
    version: str
    sha256: str

    @classmethod
    def at(cls, address: str) -> "Release":
        match = ADDRESS.fullmatch(address)
        if not match:
            raise TaskError(f"{address!r} is not a release. Write pypi:NAME==VERSION#SHA256.")
        return cls(**match.groupdict())

    @classmethod
    def named(cls, name: str) -> "Release":
        """From `pypi:NAME` for the latest release, `pypi:NAME==VERSION`, or a whole address."""
        package, _, version = name.removeprefix("pypi:").partition("==")
        if "#" in name or not re.fullmatch(r"[\w.-]+", package):
            return cls.at(name)
        with _index(package) as index:
            sdists = {file.version or "": file for file in _sdists(index, package) if "sha256" in file.digests}
        final = [number for number, file in sdists.items() if re.fullmatch(r"[\d.]+", number) and not file.is_yanked]
        if (version := version or max(final, key=Version, default="")) not in sdists:
            raise TaskError(f"The package index has no tar sdist of {package} {version}. Check the version.")
        return cls(package, version, sdists[version].digests["sha256"])

    @property
    def address(self) -> str:
        return f"pypi:{self.package}=={self.version}#{self.sha256}"

    def unpack(self, cache: Cache) -> tuple[dict[str, File], int]:
        """The sdist's regular files, and the time of the newest."""
        folder = cache.folder("sdist", self.sha256, self._download)
        files, newest = {}, 0
        with tarfile.open(folder / "sdist") as archive:
            for member in archive:
                parts = PurePosixPath(member.name).parts[1:]
                stream = archive.extractfile(member) if member.isfile() else None
                if stream and parts and not {"..", ".git"} & set(parts):
                    files["/".join(parts)] = File(stream.read(), EXECUTABLE if member.mode & 0o100 else REGULAR)
                    newest = max(newest, int(member.mtime))
        return files, newest

    def _download(self, target: Path) -> None:
        # Unlike `pip download`, this runs none of the package's code.
        from pypi_simple import DigestMismatchError

        name = f"{self.package} {self.version}"
        with _index(self.package) as index:
            sdist = next((file for file in _sdists(index, self.package) if file.version == self.version), None)
            if sdist is None:
                raise TaskError(f"The package index has no tar sdist of {name}. Check the version.")
            sdist.digests = {"sha256": self.sha256}
            try:
                index.download_package(sdist, target / "sdist", timeout=DOWNLOAD_SECONDS)
            except DigestMismatchError as error:
                raise TaskError(
                    f"The sdist of {name} has the sha256 hash {error.actual_digest}, and the task expects "
                    f"{self.sha256}. Check the task and your package index."
                ) from error


@contextmanager
def _index(package: str) -> Iterator["PyPISimple"]:
    from pypi_simple import NoSuchProjectError, PyPISimple

    try:
        with PyPISimple(os.environ.get("PIP_INDEX_URL") or _configured_index()) as index:
            yield index
    except NoSuchProjectError as error:
        raise TaskError(f"The package index has no project called {package!r}. Check the name.") from error
    except OSError as error:
        raise SetupError(
            f"Cannot download {package} ({type(error).__name__}). It is needed once: check the network, "
            "or set PIP_INDEX_URL to an index that can be reached."
        ) from error


def _sdists(index: "PyPISimple", package: str) -> list["DistributionPackage"]:
    files = index.get_project_page(package, timeout=DOWNLOAD_SECONDS).packages
    return [file for file in files if file.filename.endswith((".tar.gz", ".tar.bz2", ".tgz"))]


def task_from_row(row: TaskFileRow, cache_dir: str | os.PathLike[str] | None) -> Task:
    """Make a task of two releases. Both are downloaded on first use, since the fix is their difference."""
    identity, issue, failing, options = row.text("id"), row.text("issue"), row.texts("fail_to_pass"), row.options()
    paths = {field: row.texts(field) for field in ("fix_files", "test_files")}
    base, fixed = _release(row, "base"), _release(row, "fixed")
    cache, key = Cache.open(cache_dir), (base, fixed, paths)
    diffs = cache.recall("release-diffs", key)
    if diffs is None:
        try:
            (before, _), (after, _) = base.unpack(cache), fixed.unpack(cache)
        except TaskError as error:
            raise InputError(f"{row.place}: {error}") from error
        for field, names in paths.items():
            if absent := [name for name in names if name not in before and name not in after]:
                raise row.error(field, f"names {absent[0]!r}, which is in neither release")
        made = [unified_diff({name: after.get(name) for name in names}, before.get) for names in paths.values()]
        diffs = cache.remember("release-diffs", key, made)
    return Task(identity, base.address, "HEAD", issue, diffs[0], diffs[1], failing, pass_to_pass=None, **options)


def _release(row: TaskFileRow, side: str) -> Release:
    release = Release(row.text("package"), row.text(f"{side}_version"), row.text(f"{side}_sha256").lower())
    if not re.fullmatch(r"[0-9a-f]{64}", release.sha256):
        raise row.error(f"{side}_sha256", "must be 64 hexadecimal digits")
    return release


@cache
def _configured_index() -> str:
    command = [sys.executable, "-m", "pip", "config", "get", "global.index-url"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or "https://pypi.org/simple/"
