"""The host's programs and libraries, which every sandbox has."""

from collections.abc import Iterator
from pathlib import Path

SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32")


def system_arguments(root: str = "") -> Iterator[str]:
    """bubblewrap's arguments that show them read-only below `root`."""
    for name in SYSTEM:
        if Path("/", name).is_symlink():
            yield from ("--symlink", str(Path("/", name).readlink()), f"{root}/{name}")
        else:
            yield from ("--ro-bind-try", f"/{name}", f"{root}/{name}")
