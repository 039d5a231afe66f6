"""A running bubblewrap process, and the user namespace that it may need."""

import os
import re
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from leakgym.core import syscalls
from leakgym.sandbox.shell import Pipes


class BubblewrapProcess:
    """A bubblewrap process, which may still be starting, and the pipes into it."""

    def __init__(self, process: "subprocess.Popen[bytes]", info: BinaryIO, pipes: Pipes, secret: str) -> None:
        self.process, self.pipes, self.secret = process, pipes, secret
        self._info, self._init_pid = info, 0
        self._init: int | None = None

    def find_init(self) -> tuple[int, int]:
        """The id and a descriptor of the sandbox's first process. Raises `OSError` if it has ended."""
        if self._init is None:
            if not self._info.closed:
                with self._info:  # a bubblewrap that was killed may have written half of its JSON
                    said = re.search(rb'"child-pid": *(\d+)', self._info.read())
                self._init_pid = int(said[1]) if said else 0
            init = syscalls.pidfd_open(self._init_pid)
            try:
                self.require_init()
            except BaseException:
                os.close(init)
                raise
            self._init = init
        return self._init_pid, self._init

    def require_init(self) -> None:
        """Check that the pid still belongs to our child, since the kernel may have reused it."""
        with open(f"/proc/{self._init_pid}/stat", "rb") as stream:
            if int(stream.read().rpartition(b")")[2].split()[1]) != self.process.pid:
                raise ProcessLookupError("Its first process has ended.")

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            syscalls.pidfd_send_signal(self.find_init()[1], number)

    def kill_and_read_errors(self) -> str:
        self._kill()
        errors = self.process.stderr
        if errors is None or errors.closed:
            return ""
        os.set_blocking(errors.fileno(), False)
        return (errors.read() or b"").decode(errors="replace").strip()

    def close_stderr(self) -> None:
        """This saves a descriptor. A sandbox that has started writes no more errors."""
        if self.process.stderr:
            self.process.stderr.close()

    def close(self) -> None:
        self._kill()
        self.close_stderr()
        if self._init is not None:
            init, self._init = self._init, -1  # its number may soon name another process
            os.close(init)

    def _kill(self) -> None:
        """bubblewrap exits only once every process in the sandbox has."""
        try:
            self.signal(signal.SIGKILL)
        except OSError:
            self._kill_group()
        if self._init is None:
            self._kill_group()
        self.process.wait()

    def _kill_group(self) -> None:
        """If bubblewrap dies just after it has forked, its child waits for it for ever, still in its group."""
        if self.process.returncode is None:  # until it is reaped, its id names no other group
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)


def enter_user_namespace(agent: int, path: str, cleanup: ExitStack) -> list[str]:
    """A command prefix that enters a new user namespace, for a root without CAP_SYS_ADMIN, as in a container.

    It maps both root and `agent`. bubblewrap's own namespace maps one user, so the agent would be the host's root,
    who can write /proc/sys with no capability.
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
