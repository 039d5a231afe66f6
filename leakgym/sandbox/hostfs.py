"""The host's way into files that an agent controls: no symlink is followed and no FIFO is opened."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath

from leakgym.core.files import SYMLINK
from leakgym.core.resources import suppress_file_errors
from leakgym.core.workspace import PlantedFile

MOST_FILE_BYTES = 64 << 20
MOST_DEPTH = 48
NAME_ONLY = os.O_PATH | os.O_NOFOLLOW | os.O_CLOEXEC


def by_descriptor(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"


@contextmanager
def entered(parent: int, name: str, flags: int = 0) -> Iterator[int]:
    descriptor = os.open(name, NAME_ONLY | flags, dir_fd=parent)
    try:
        with readable(descriptor):
            yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def readable(descriptor: int) -> Iterator[int]:
    """Make the file readable during the block, even if the agent took its permissions away."""
    mode = os.fstat(descriptor).st_mode
    needed = 0o500 if stat.S_ISDIR(mode) else 0o400 if stat.S_ISREG(mode) else 0
    locked = mode & needed != needed and os.geteuid() != 0
    try:
        if locked:
            os.chmod(by_descriptor(descriptor), mode | needed)
        yield descriptor
    finally:
        if locked:
            with suppress(OSError):
                os.chmod(by_descriptor(descriptor), mode)


def pin(root: int, path: PurePosixPath) -> int:
    """A new descriptor that names `path` under `root`."""
    descriptor = os.dup(root)
    for name in _names(path):
        try:
            child = os.open(name, NAME_ONLY, dir_fd=descriptor)
        finally:
            os.close(descriptor)
        descriptor = child
    return descriptor


def read(root: int, path: PurePosixPath, most: int | None = None) -> bytes:
    """The whole file, or its first `most` bytes."""
    first, *rest = _names(path)
    with entered(root, first, os.O_DIRECTORY if rest else 0) as descriptor:
        if rest:
            return read(descriptor, PurePosixPath(*rest), most)
        details = os.fstat(descriptor)
        if not stat.S_ISREG(details.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", str(path))
        if most is None and details.st_size > MOST_FILE_BYTES:
            raise OSError(errno.EFBIG, "File too large", str(path))
        with open(by_descriptor(descriptor), "rb") as stream:
            return stream.read(details.st_size if most is None else most)


def walk(folder: int, path: PurePosixPath) -> Iterator[tuple[PurePosixPath, os.stat_result]]:
    """Everything but folders below `folder`, which is shown as `path`. Raises OSError where some cannot be listed."""
    if len(path.parts) > MOST_DEPTH:
        raise OSError(errno.ELOOP, "Folders are nested too deeply", str(path))
    with readable(folder):
        for entry in list(os.scandir(by_descriptor(folder))):
            if entry.is_dir(follow_symlinks=False):
                with entered(folder, entry.name, os.O_DIRECTORY) as inner:
                    yield from walk(inner, path / entry.name)
            else:
                with suppress_file_errors():  # a background job may be removing it
                    yield path / entry.name, entry.stat(follow_symlinks=False)


def write(root: int, files: Iterable[PlantedFile], owner: int) -> None:
    """Write in the order of the paths, so that inode numbers tell nothing. Folders get their newest file's time."""
    opened: list[tuple[str, int]] = []
    newest: dict[int, int] = {}

    def leave(depth: int) -> None:
        while len(opened) > depth:
            _, descriptor = opened.pop()
            with suppress(KeyError, OSError):  # the root's own folders are read-only
                time = newest.pop(descriptor)
                os.utime(by_descriptor(descriptor), (time, time))
            os.close(descriptor)

    try:
        for file in sorted(files, key=lambda planted: planted.path.parts):
            *folders, name = _names(file.path)
            for depth, folder in enumerate(folders):
                if depth >= len(opened) or opened[depth][0] != folder:
                    leave(depth)
                    opened.append((folder, _make_folder(opened[-1][1] if opened else root, folder, owner)))
            leave(len(folders))
            _write_one(opened[-1][1] if opened else root, name, file, owner)
            if file.mtime is not None:
                newest.update({descriptor: max(file.mtime, newest.get(descriptor, 0)) for _, descriptor in opened})
    finally:
        leave(0)


def _names(path: PurePosixPath) -> list[str]:
    names = [name for name in path.parts if name.strip("/")]
    if not names or ".." in names:
        raise OSError(errno.EINVAL, "A path in a workspace must name a file, without '..'", str(path))
    return names


def _make_folder(parent: int, name: str, owner: int) -> int:
    try:
        return os.open(name, NAME_ONLY | os.O_DIRECTORY, dir_fd=parent)
    except FileNotFoundError:
        os.mkdir(name, dir_fd=parent)
    descriptor = os.open(name, NAME_ONLY | os.O_DIRECTORY, dir_fd=parent)
    os.chmod(by_descriptor(descriptor), 0o755)
    os.chown(by_descriptor(descriptor), owner, owner)
    return descriptor


def _write_one(folder: int, name: str, file: PlantedFile, owner: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)
    times = None if file.mtime is None else (file.mtime, file.mtime)
    if file.mode == SYMLINK:
        os.symlink(file.content, name, dir_fd=folder)
        os.chown(name, owner, owner, dir_fd=folder, follow_symlinks=False)
        os.utime(name, times, dir_fd=folder, follow_symlinks=False)
        return
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=folder)
    try:
        os.fchmod(descriptor, file.mode & 0o777)
        unwritten = memoryview(file.content)
        while unwritten:
            unwritten = unwritten[os.write(descriptor, unwritten) :]
        os.fchown(descriptor, owner, owner)
        os.utime(descriptor, times)
    finally:
        os.close(descriptor)
