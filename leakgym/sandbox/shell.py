"""A persistent shell, driven through pipes."""

import os
import secrets
import select
import shlex
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath

from leakgym.core.errors import SandboxDiedError
from leakgym.core.workspace import HOME, SETUP_SECONDS, CommandResult

MOST_OUTPUT_BYTES = 256 << 20
PIPE_BYTES = 1 << 16
MEMORY_CHECK_SECONDS = 0.25
GRACE_SECONDS = 1.0
REPEAT_KILL_SECONDS = 0.1
KILL_SECONDS = 60.0
START_SECONDS = 600.0
START_TRIES = 3
KILLED = 128 + signal.SIGKILL
# Some versions of unshare cannot pass a child's SIGKILL on. They say this, and exit with 1.
UNSHARE_SAW_A_KILL = b"unshare: sigprocmask unblock failed"
NO_SHELL = (
    "The sandbox cannot start a shell, most likely for a limit on processes or namespaces. Close some envs, or raise "
    "`ulimit -u`, the cgroup's pids.max, or the sysctls user.max_user_namespaces, max_pid_namespaces and "
    "max_mnt_namespaces."
)

# One line, so that errors say "line 1" at every step. The inner loop absorbs a stray `break`. What the
# exit trap saves lets the next shell go on after `exit`, `set -e` or a time limit.
DRIVER = (
    "exec 2>/dev/null; {limits}; umask 022; "
    """trap '{{ unset __token __size __command; declare -p; declare -f; printf "cd %q" "$PWD"; }} """
    """>/dev/shm/.shell 2>/dev/null' EXIT; """
    "while TMOUT=0 IFS=' ' builtin read -r __token __size && "
    'TMOUT=0 LC_ALL=C IFS= builtin read -rN "$__size" __command; do '
    'for __size in 1; do builtin eval -- "$__command" </dev/null >&4 2>&4 3>&- 4>&-; done; '
    """builtin printf '\\n%s done %d %s\\n' "$__token" "$?" "${{PWD:-/}}" >&3; builtin set +e; done\n"""
)
RESTORE = '__saved=$(</dev/shm/.shell); : >/dev/shm/.shell; eval "$__saved"; unset __saved'


@cache
def script(*names: str) -> str:
    return "".join((Path(__file__).parent / name).read_text() for name in names)


@dataclass(frozen=True)
class Startup:
    """How each shell begins."""

    workdir: PurePosixPath
    memory: int
    processes: int | None
    setup: str
    fixed: bool = True
    """Whether a shell starts without reading any file of the agent's. In an image, `PATH` may lead to some."""
    prepare: Callable[[], None] = lambda: None
    """Runs on the host before each shell."""

    @property
    def limits(self) -> str:
        limits = f"ulimit -u {self.processes or 'hard'} -d {self.memory >> 10} -c 0"
        return f"{{ {limits}; echo 1000 >/proc/self/oom_score_adj; }} 2>/dev/null"

    @property
    def driver(self) -> bytes:
        return DRIVER.format(limits=self.limits).encode()


@dataclass(frozen=True)
class Pipes:
    """The host's ends. It keeps the reading end of `commands` too, to drop what a dead shell left unread."""

    commands: int
    unread: int
    requests: int
    status: int
    output: int


class OutputBuffer:
    """The start and end of a stream of any length."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.total = 0
        self._head = self._tail = b""

    def add(self, chunk: bytes) -> None:
        self.total += len(chunk)
        room = max(4 * self.limit - len(self._head), 0)
        self._head += chunk[:room]
        keep = 2 * self.limit
        self._tail = (chunk if len(chunk) >= keep else self._tail + chunk)[-keep:] if keep else b""

    @property
    def is_cut(self) -> bool:
        return self.total > len(self._head) or len(self._head.decode(errors="replace")) > self.limit

    def text(self) -> str:
        head = self._head.decode(errors="replace")
        if not self.is_cut:
            return head
        notice = f"\n[output cut: {self.total} bytes in all]\n"
        keep = max(self.limit - len(notice), 2) // 2
        return head[:keep] + notice + self._tail.decode(errors="replace")[-keep:]


class Shell:
    """Runs one command at a time, and starts a new shell when the last one has ended."""

    def __init__(
        self,
        pipes: Pipes,
        secret: str,
        startup: Startup,
        notify: Callable[[int], None],
        over_memory: Callable[[], bool],
    ) -> None:
        self.cwd = str(startup.workdir)
        self.running = False
        self.is_abandoned = False
        """Another thread sets it to end the command that runs."""
        self._pipes, self._secret, self._startup = pipes, secret.encode(), startup
        self._notify, self._over_memory = notify, over_memory
        self._ran_before = self._was_killed = False
        self._unsent = self._unsent_request = self._status = b""
        for descriptor in (pipes.commands, pipes.requests, pipes.unread, pipes.status, pipes.output):
            os.set_blocking(descriptor, False)

    def await_ready(self, init: int) -> None:
        """`init` is a descriptor of the sandbox's first process."""
        deadline, ended = time.monotonic() + START_SECONDS, select.poll()
        ended.register(init, select.POLLIN)
        while self._await(b"", OutputBuffer(0), time.monotonic() + GRACE_SECONDS) is None:
            if ended.poll(0) or time.monotonic() > deadline:
                raise SandboxDiedError("The sandbox did not start.")

    def run(self, command: str, timeout: float, max_output: int, extra: Callable[[], float] = float) -> CommandResult:
        """Once `timeout` has passed, `extra` says how many more seconds the command has earned so far."""
        if not (self.running and self._ran_before):
            self._start()
        result = self._run(command, timeout, max_output, extra)
        if not (self.running or result.stopped) and (self._unsent or self._discard_unread()):
            self._start()  # the shell had died while idle, and never read the command
            return replace(self._run(command, timeout, max_output, extra), replaced=True)
        return result

    def run_apart(self, script: str, timeout: float, max_output: int) -> CommandResult | None:
        """Run `script` beside the shell, with none of its state. None if the shell has ended, and taken it along."""
        if not self.running:
            return None
        start = (
            f"{self._startup.limits}; HOME={HOME}; export LANG=C.UTF-8 TZ=UTC; cd -- {shlex.quote(self.cwd)} || exit"
        )
        line = f"{start}\n{script}".replace("\\", "\\\\").replace("\n", "\\n")
        self._send_request(f"{line}\n".encode())
        result = self._collect(b"", timeout, max_output, lambda: self._notify(signal.SIGURG))
        return result if result.stopped or self.running else None

    def request(self) -> None:
        """Ask for a shell without waiting for it."""
        self._discard_unread()
        self._startup.prepare()
        self._unsent, self.running = self._startup.driver, True
        self._send_request(b"\n")

    def stop(self, output: OutputBuffer | None = None, *, gently: bool = False) -> None:
        """End the shell and all that it started. Asked gently, it saves its variables first."""
        output = output or OutputBuffer(0)
        deadline = time.monotonic() + KILL_SECONDS
        while self.running:
            if time.monotonic() > deadline:
                raise SandboxDiedError("The sandbox's processes could not be ended.")
            self._notify(signal.SIGUSR1 if gently else signal.SIGUSR2)
            self._await(b"", output, time.monotonic() + (GRACE_SECONDS if gently else REPEAT_KILL_SECONDS))
            gently = False

    def _start(self) -> None:
        setup = [(self._startup.setup, SETUP_SECONDS)] if self._startup.setup else []
        # A shell that was killed saved nothing, but its folder is known.
        restore = [(f"cd -- {shlex.quote(self.cwd)}; {RESTORE}", 5 * GRACE_SECONDS)] if self._ran_before else []
        # The agent can make either of them end a shell, and then the next goes without.
        for opening in (setup + restore, setup, []):
            self._await_a_shell()
            self._ran_before = True
            for command, seconds in opening:
                if self.running:
                    self._run(command, seconds, 0)
            if self.running:
                break

    def _await_a_shell(self) -> None:
        """Get a shell that answers. Nothing of the agent's runs yet, so a failure is the machine's."""
        for _ in range(START_TRIES):
            if not self.running:
                self.request()
            self._run(":", SETUP_SECONDS, 0)
            if self.running:
                return
        if self._startup.fixed or not self._ran_before:
            raise SandboxDiedError(NO_SHELL)
        self.request()

    def _run(self, command: str, timeout: float, max_output: int, extra: Callable[[], float] = float) -> CommandResult:
        token, body = secrets.token_hex(8).encode(), (command or ":").encode()
        self._unsent += b"%s %d\n%s" % (token, len(body), body)
        return self._collect(token, timeout, max_output, extra=extra)

    def _collect(
        self,
        token: bytes,
        timeout: float,
        most: int,
        prompt: Callable[[], None] = lambda: None,
        extra: Callable[[], float] = float,
    ) -> CommandResult:
        output, deadline, stopped, code = OutputBuffer(most), time.monotonic() + timeout, "", None
        due = deadline
        try:
            while code is None:
                prompt()
                code = self._await(token, output, min(deadline, time.monotonic() + MEMORY_CHECK_SECONDS))
                if code is None and time.monotonic() >= deadline:
                    deadline = due + extra()
                if code is None and (stopped := self._passed_limit(output, deadline)):
                    self.stop(output, gently=True)
                    code = 124 if stopped == "time" else 137
        except BaseException as error:
            # After Ctrl-C the command must not go on, and print or read during a later step.
            if not isinstance(error, SandboxDiedError):
                with suppress(SandboxDiedError, OSError):
                    self.stop(gently=True)
            raise
        finally:
            # A background job may write for ever, so take only what a pipe can hold.
            with suppress(BlockingIOError):
                output.add(os.read(self._pipes.output, 16 * PIPE_BYTES))
        killed = code == KILLED and not (self.running or stopped)
        return CommandResult(output.text(), code, stopped, killed, is_cut=output.is_cut)

    def _passed_limit(self, output: OutputBuffer, deadline: float) -> str:
        if time.monotonic() >= deadline or self.is_abandoned:
            return "time"
        return "output" if output.total > MOST_OUTPUT_BYTES else "memory" if self._over_memory() else ""

    def _await(self, token: bytes, output: OutputBuffer, deadline: float) -> int | None:
        """Move bytes until the command or the shell ends, and return its exit code."""
        pipes, poller = self._pipes, select.poll()
        poller.register(pipes.status, select.POLLIN)
        poller.register(pipes.output, select.POLLIN)
        while True:
            if self._unsent:
                with suppress(BlockingIOError):
                    self._unsent = self._unsent[os.write(pipes.commands, self._unsent[:PIPE_BYTES]) :]
            self._send_request()
            poller.register(pipes.requests, select.POLLOUT if self._unsent_request else 0)
            poller.register(pipes.commands, select.POLLOUT if self._unsent else 0)
            ready = dict(poller.poll(max(deadline - time.monotonic(), 0) * 1000))
            if pipes.output in ready:
                with suppress(BlockingIOError):
                    output.add(os.read(pipes.output, PIPE_BYTES))
            if pipes.status in ready and (code := self._read_status(token)) is not None:
                return code
            if time.monotonic() >= deadline:
                return None

    def _send_request(self, more: bytes = b"") -> None:
        """Send what fits. The sandbox reads a script only after a signal, so a write that waited would never end."""
        self._unsent_request += more
        try:
            if self._unsent_request:
                self._unsent_request = self._unsent_request[os.write(self._pipes.requests, self._unsent_request) :]
        except BlockingIOError:
            pass
        except BrokenPipeError as error:
            raise SandboxDiedError("The sandbox was killed.") from error

    def _read_status(self, token: bytes) -> int | None:
        chunk = os.read(self._pipes.status, PIPE_BYTES)
        if not chunk:
            raise SandboxDiedError("The sandbox was killed.")
        *lines, rest = (self._status + chunk).split(b"\n")
        self._status, code = rest[-PIPE_BYTES:], None
        for line in lines:
            # The agent can write here too, so a line counts only with its token or the secret.
            if self._secret in line:
                self.running &= self._secret + b" ended" not in line
                status, self._was_killed = KILLED if self._was_killed else int(line.split()[-1]), False
                code = status if code is None else code
            elif line.startswith(UNSHARE_SAW_A_KILL):
                self._was_killed = True
            elif token and line.startswith(token + b" done "):
                number, _, folder = line.removeprefix(token + b" done ").partition(b" ")
                self.cwd = folder.decode(errors="replace") or self.cwd
                code = int(number[:3]) if number.isdigit() else 1
        return code

    def _discard_unread(self) -> bool:
        """Drop the input that a dead shell left unread, and return whether there was any."""
        unread = b""
        with suppress(BlockingIOError):
            unread = os.read(self._pipes.unread, 16 * PIPE_BYTES)
        return bool(unread)
