"""A user namespace for a root that lacks CAP_SYS_ADMIN, as in a container with default capabilities."""

import os
import subprocess
from contextlib import ExitStack
from functools import cache
from pathlib import Path

CAP_SYS_ADMIN = 21


@cache
def has_sys_admin() -> bool:
    status = dict(line.split(b":", 1) for line in Path("/proc/self/status").read_bytes().splitlines())
    return bool(int(status[b"CapEff"], 16) >> CAP_SYS_ADMIN & 1)


def enter_new(agent: int, path: str, cleanup: ExitStack) -> list[str]:
    """The start of a command that runs in a new user namespace, in which root and `agent` are themselves.

    bubblewrap's own has one user. The agent would then be the host's root, who can write /proc/sys with no capability.
    """
    pipe, command = subprocess.PIPE, ["unshare", "--user", "sh", "-c", "echo; read line"]
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env={"PATH": path}, start_new_session=True
    ) as holder:
        assert holder.stdout and holder.stderr
        try:
            if not holder.stdout.readline():
                raise PermissionError(holder.stderr.read().decode(errors="replace").strip())
            for name in ("uid_map", "gid_map"):
                Path(f"/proc/{holder.pid}/{name}").write_text(f"0 0 1\n{agent} {agent} 1\n")
            namespace = os.open(f"/proc/{holder.pid}/ns/user", os.O_RDONLY)
            cleanup.callback(os.close, namespace)
        finally:
            holder.kill()  # a worker that was forked meanwhile may keep its input open
    # By name, so that the sandbox inherits no descriptor of it.
    return ["nsenter", f"--user=/proc/{os.getpid()}/fd/{namespace}", "--preserve-credentials", "--"]
