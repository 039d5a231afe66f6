"""What an agent's sandbox and a build's sandbox have in common."""

from collections.abc import Iterator
from pathlib import Path

SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32")
# Where a tool keeps its own copy of a library, which may be a later release of the task's project.
VENDOR_FOLDERS = ("_vendor", "_vendored", "vendor", "vendored", "third_party", "thirdparty", "extern")
VENDOR_PACKAGES = (*VENDOR_FOLDERS, "packages")
# The snapshot's index has no inode numbers, and without these settings git would read every file again.
GITCONFIG = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n"


def system_arguments(root: str = "") -> Iterator[str]:
    """bubblewrap's arguments that mount the host's programs and libraries read-only below `root`."""
    for name in SYSTEM:
        if Path("/", name).is_symlink():
            yield from ("--symlink", str(Path("/", name).readlink()), f"{root}/{name}")
        else:
            yield from ("--ro-bind-try", f"/{name}", f"{root}/{name}")
