"""What the eBPF tracer needs of a machine, and what to do where that is missing."""

import os
import platform
import shutil
from pathlib import Path

from leakgym.core.errors import SetupError
from leakgym.core.linux import has_sys_admin, kernel_version

OLDEST_LINUX = (6, 12)
FALLBACK = "Or use tracer='inotify', which needs no privilege."


def require_ebpf() -> None:
    if problem := _problem():
        raise SetupError(f"The eBPF tracer {problem}. {FALLBACK}")


def _problem() -> str:
    if platform.system() != "Linux" or kernel_version() < OLDEST_LINUX:
        return f"needs Linux 6.12 or later, and this is {platform.system()} {platform.release()}. Use a newer kernel"
    if os.geteuid() != 0 or not has_sys_admin():
        return "needs root with CAP_SYS_ADMIN. Run the trainer with sudo, or start its container with --privileged"
    if not shutil.which("bpftrace"):
        return "needs bpftrace, which is not on PATH. Install it, for example with: sudo apt-get install bpftrace"
    if not Path("/sys/kernel/btf/vmlinux").exists():
        return "needs /sys/kernel/btf/vmlinux. Use a kernel built with CONFIG_DEBUG_INFO_BTF=y"
    return ""
