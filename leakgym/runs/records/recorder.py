"""Follow one episode and send out its lines, in order."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from leakgym.core.errors import VerdictMissingError
from leakgym.core.task import Task
from leakgym.episode import Episode, Info, Step, blank_info
from leakgym.runs.records.capture import end_of, move_of, start_of
from leakgym.runs.records.failures import Redactor
from leakgym.runs.records.lines import End, Line

Emit: TypeAlias = Callable[[Line | bytes], None]


class Recorder:
    """Call `start`, `move` for each action, and `end`; or `fail`, at any point."""

    def __init__(
        self,
        emit: Emit,
        episode: str,
        agent: str,
        task: Task,
        seed: int,
        settings: Mapping[str, Any],
        redact: Redactor | None = None,
        **tags: Any,
    ) -> None:
        """`tags` are further fields of the `start` line."""
        self._tags = tags
        self._emit, self._about, self._redact = emit, (episode, agent, task, seed, settings), redact or Redactor()
        self._info = blank_info(task.id) | {"gate": "pending" if settings["gated"] else "off"}
        self._began, self._steps = time.monotonic(), 0
        self._episode: Episode | None = None
        self.has_ended = False

    @property
    def episode(self) -> Episode:
        assert self._episode
        return self._episode

    def start(self, episode: Episode) -> None:
        self._emit(replace(start_of(*self._about, episode), **self._tags))
        self._episode = episode

    def move(self, action: object, step: Step, reply: str = "", tokens: Mapping[str, int] | None = None) -> None:
        self._steps += 1
        self._emit(replace(move_of(self._steps, action, step, self.episode), reply=reply, tokens=dict(tokens or {})))

    def end(
        self,
        last: Step,
        *,
        ended_by: str = "",
        error: Exception | None = None,
        cause: tuple[str, Exception] | None = None,
    ) -> None:
        """`error` is what a missing verdict raised. `cause` is the kind and the error that ended the episode early."""
        end, contents = end_of(last, self.episode)
        if end.reward is None:
            cause = last.info["error"], error or VerdictMissingError(last.info["evidence"])
        if cause:
            end = replace(end, error=self._redact.failure(*cause))
        for content in dict.fromkeys(contents):
            self._emit(content)
        self._emit(replace(end, ended_by=ended_by or end.ended_by, seconds=self._seconds()))
        self.has_ended = True

    def fail(self, kind: str, error: BaseException, info: Info | None = None) -> None:
        """End it ungraded and with no reward. Give the last `info` if the episode ran in another process."""
        if self._episode is None and info is None:
            self._emit(replace(start_of(*self._about, None), **self._tags))
        failure = self._redact.failure(kind, error)
        missing = {"verdict": "missing", "raw_reward": None, "valid": False, "error": kind, "evidence": failure.message}
        info = self._info | (info or (self._episode.info if self._episode else {})) | missing
        self._emit(End("error", None, info, error=failure, seconds=self._seconds()))
        self.has_ended = True

    def _seconds(self) -> float:
        return round(time.monotonic() - self._began, 3)
