"""Any program as an agent: it reads a JSON line with an observation, and writes one with an action."""

import json
import math
import os
import selectors
import signal
import subprocess
import time
from contextlib import ExitStack, suppress
from typing import IO, Any

from leakgym.episode import Step, ToolCall
from leakgym.runs.batch.policy import AgentError, AgentStoppedError, Decision
from leakgym.runs.config.schema import AgentSection
from leakgym.runs.records.failures import Redactor

PROTOCOL = 1
ALWAYS_PASSED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR")
MOST_LINE_BYTES = 16 << 20
KEPT_ERROR_BYTES = 1 << 16
PARTING_SECONDS = 2.0
# This shell leads the program's process group and kills it when its own input closes, so also if the run is killed.
WARDEN = ("/bin/sh", "-c", "read _; kill -s KILL 0")


class ProgramAgent:
    """One process for one episode. It is told no seed, salt, task id, `info` or reward."""

    seconds_lost = 0.0

    def __init__(self, agent: AgentSection, redact: Redactor) -> None:
        assert agent.command
        self._timeout, self._redact = agent.timeout, redact
        self._step, self._output, self._errors = 0, bytearray(), bytearray()
        names = (*ALWAYS_PASSED, *agent.env, *agent.secret_env)
        with ExitStack() as cleanup:
            warden = cleanup.enter_context(subprocess.Popen(WARDEN, stdin=subprocess.PIPE, env={}, process_group=0))
            try:
                self._process = subprocess.Popen(
                    agent.command,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    cwd=agent.directory,
                    env={"PYTHONUNBUFFERED": "1"} | {name: os.environ[name] for name in names if name in os.environ},
                    process_group=warden.pid,
                )
            except OSError as error:
                raise AgentError("agent_start", f"Cannot start {agent.command[0]}: {error.strerror}.") from error
            cleanup.enter_context(self._process)
            cleanup.callback(self._process.kill)  # it may have left the group
            cleanup.callback(os.killpg, warden.pid, signal.SIGKILL)
            self._cleanup = cleanup.pop_all()
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._stdin, self._stdout, self._stderr = self._process.stdin, self._process.stdout, self._process.stderr
        for stream in (self._stdin, self._stdout, self._stderr):
            os.set_blocking(stream.fileno(), False)

    def act(self, last: Step, seconds_left: float = math.inf) -> Decision | None:
        seen = {"observation": last.observation, "exit_code": last.info["exit_code"]}
        message = {"version": PROTOCOL, "step": self._step, **seen}
        self._step += 1
        line = self._exchange(f"{json.dumps(message)}\n".encode(), min(self._timeout, seconds_left))
        if not line:
            if seconds_left < self._timeout:
                return None
            advice = "Flush standard output after each line, or raise `timeout`."
            raise self._error("agent_timeout", f"It gave no action within {self._timeout:g} s. {advice}")
        answer: Any = None
        with suppress(ValueError, RecursionError):
            answer = self._redact(json.loads(line))
        match answer:
            case {"action": str(action)}:
                return Decision(action, str(answer.get("reply", "")))
            case {"call": {"name": str(name)} as call}:
                redacted = self._redact.call(ToolCall.of(name, call.get("arguments")))
                return Decision(redacted, str(answer.get("reply", "")))
            case {"outage": str(problem)}:
                raise AgentError("agent_outage", f"The agent's program reported an outage: {problem}")
        rule = 'Each line must be like {"action": "ls"}; send logs to standard error.'
        raise self._error("agent_protocol", f"{rule} It wrote: {line.decode(errors='replace')}")

    def close(self) -> None:
        """Closing its input tells the program that the episode is over. It gets a moment to save its own state."""
        with self._cleanup, suppress(subprocess.TimeoutExpired):
            self._stdin.close()
            self._process.wait(PARTING_SECONDS)

    def _exchange(self, unsent: bytes, seconds: float) -> bytes:
        """Its next line, or nothing in time. All pipes are served at once, so no full one can hang the run."""
        deadline = time.monotonic() + seconds
        with selectors.DefaultSelector() as selector:
            selector.register(self._stdin, selectors.EVENT_WRITE)
            selector.register(self._stdout, selectors.EVENT_READ, self._output)
            selector.register(self._stderr, selectors.EVENT_READ, self._errors)
            while not (line := b"" if unsent else self._next_line()):
                if len(self._output) > MOST_LINE_BYTES:
                    raise self._error("agent_protocol", f"It wrote a line of over {MOST_LINE_BYTES} bytes.")
                if (left := deadline - time.monotonic()) <= 0:
                    break
                if not unsent and self._stdout not in selector.get_map():
                    raise self._ended()
                for key, _ in selector.select(min(left, 3600)):
                    if key.fileobj is self._stdin:
                        unsent = _send(self._stdin, unsent)
                        is_over = not unsent
                    else:
                        key.data.extend(piece := os.read(key.fd, 1 << 16))
                        is_over = not piece
                        if is_over and key.fileobj is self._stdout:
                            self._output.extend(b"\n")  # its last line may lack one
                    if is_over:
                        selector.unregister(key.fileobj)
                del self._errors[:-KEPT_ERROR_BYTES]
        return line

    def _next_line(self) -> bytes:
        while (end := self._output.find(b"\n")) >= 0:
            line = bytes(self._output[:end]).strip()
            del self._output[: end + 1]
            if line:
                return line
        return b""

    def _ended(self) -> AgentStoppedError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(PARTING_SECONDS)
        status = self._process.returncode
        how = "closed its output" if status is None else f"ended with status {status}"
        return self._error("agent_crashed", f'It {how} before it sent {{"action": "submit"}}.')

    def _error(self, kind: str, problem: str) -> AgentStoppedError:
        self._errors += self._stderr.read(KEPT_ERROR_BYTES) or b""
        said = self._errors.decode(errors="replace").strip()
        errors = f"\nIts errors:\n{said}" if said else ""
        return AgentStoppedError(kind, f"The agent's program failed. {problem}{errors}")


def _send(stream: IO[bytes], unsent: bytes) -> bytes:
    try:
        return unsent[stream.write(unsent) or 0 :]
    except BrokenPipeError:
        return b""
