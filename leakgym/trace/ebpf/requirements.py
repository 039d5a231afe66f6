"""What the eBPF tracer needs of a machine, and what to do where that is missing."""

import os
import platform
import re
import shutil
from pathlib import Path

from leakgym.core.errors import SetupError

OLDEST_LINUX = (6, 12)
CAP_SYS_ADMIN = 21
FALLBACK = "Or use tracer='inotify', which needs no privilege."


def require_ebpf() -> None:
    if problem := _problem():
        raise SetupError(f"The eBPF tracer {problem}. {FALLBACK}")


def _problem() -> str:
    release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    if platform.system() != "Linux" or release < OLDEST_LINUX:
        return f"needs Linux 6.12 or later, and this is {platform.system()} {platform.release()}. Use a newer kernel"
    if os.geteuid() != 0 or not _capabilities() >> CAP_SYS_ADMIN & 1:
        return "needs root with CAP_SYS_ADMIN. Run the trainer with sudo, or start its container with --privileged"
    if not shutil.which("bpftrace"):
        return "needs bpftrace, which is not on PATH. Install it, for example with: sudo apt-get install bpftrace"
    if not Path("/sys/kernel/btf/vmlinux").exists():
        return "needs /sys/kernel/btf/vmlinux. Use a kernel built with CONFIG_DEBUG_INFO_BTF=y"
    return ""


def _capabilities() -> int:
    fields = dict(line.partition(":")[::2] for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields["CapEff"], 16)
