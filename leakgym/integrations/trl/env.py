"""The object whose methods TRL offers to the model."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from leakgym.core.errors import InputError, TaskError, VerdictMissingError
from leakgym.episode import Episode, Step, ToolCall
from leakgym.runs.records.recorder import Recorder

ENDED = "The session has ended. No more commands can be run."
Started = tuple[Episode | Step, Recorder | None]
"""An episode, or the last step of one whose task cannot be built."""


@dataclass(frozen=True)
class PendingOutput:
    """TRL makes a batch's calls one by one, and only then turns their results into text. So they run side by side."""

    output: Future[str]

    def __str__(self) -> str:
        return self.output.result()


class CodingEnv:
    """One rollout at a time.

    TRL offers the model every public method but `reset` and `get_reward`, and shows it what they raise. That includes
    this class's name, when a call has the wrong arguments.
    """

    def __init__(self, start: Callable[[dict[str, Any]], Started]) -> None:
        self._start, self._thread = start, ThreadPoolExecutor(1)
        self._episode: Episode | None = None
        self._recorder: Recorder | None = None
        self._unbuilt: Step | None = None
        self._fault: Exception | None = None
        self.calls: list[tuple[ToolCall, Step]] = []
        """Each call of this episode, and what it gave."""

    @property
    def episode(self) -> Episode:
        """For reward functions, which get these objects as `environments`."""
        if self._unbuilt:
            raise TaskError(f"There is no episode, since its task cannot be built. {self._unbuilt.info['evidence']}")
        if self._episode is None:
            raise InputError("There is no episode. Call reset() first.")
        return self._episode

    @property
    def moves(self) -> list[tuple[str, Step]]:
        """The calls that were shell commands, as their text."""
        return [(command, step) for call, step in self.calls if (command := call.action) is not None]

    def reset(self, **row: Any) -> str:
        self._close()
        (started, self._recorder), self._fault, self.calls = self._start(row), None, []
        if isinstance(started, Step):  # TRL cannot drop a row, so the model replies to this and earns nothing
            self._unbuilt = started
            return ENDED
        self._episode = started
        return started.observation

    def bash(self, command: str) -> str:
        """Run a bash command in the repository. The working directory and variables persist between calls.

        Args:
            command: The command to run.
        """
        return str(self._call("bash", command=command))

    def str_replace_editor(
        self,
        command: str,
        path: str,
        file_text: str | None = None,
        old_str: str | None = None,
        new_str: str | None = None,
        insert_line: int | None = None,
        view_range: list[int] | None = None,
    ) -> str:
        """View, create and edit files.

        Args:
            command: One of view, create, str_replace, insert and undo_edit.
            path: The file or folder.
            file_text: For create, the file's content.
            old_str: For str_replace, the text to replace, which must occur exactly once.
            new_str: For str_replace and insert, the new text.
            insert_line: For insert, the line to insert after.
            view_range: For view, the first and last line.
        """
        texts = {"file_text": file_text, "old_str": old_str, "new_str": new_str}
        given = {"command": command, "path": path, "insert_line": insert_line, "view_range": view_range, **texts}
        return str(self._call("str_replace_editor", **given))

    def submit(self) -> str:
        """End the task, and hand in the repository as it stands."""
        return str(self._call("submit"))

    def get_reward(self) -> float:
        """Never None: beside any other reward source, TRL would add that up as 0."""
        last = self._finish()
        if not last.info["valid"]:
            raise VerdictMissingError(
                f"Task {last.info['task_id']} has no reward ({last.info['error']}). {last.info['evidence']}\n"
                "Call leakgym.integrations.trl.attach(trainer) before training to leave such rollouts out.",
                last.info["error"],
            )
        return last.reward

    def _call(self, name: str, /, **arguments: Any) -> PendingOutput:
        return PendingOutput(self._thread.submit(self._run, ToolCall.of(name, arguments)))

    def _run(self, call: ToolCall) -> str:
        if not self._episode or self._episode.ending or self._fault:
            return ENDED
        try:
            step = self._episode.call(call.name, call.arguments)
            self.calls.append((call, step))
            if self._recorder:
                self._recorder.move(call, step)
        except Exception as fault:  # kept for the reward, since TRL would show it to the model and go on
            self._fault = fault
            self.episode.close()
            return ENDED
        return f"{step.message}\n{ENDED}" if step.done else step.message

    def _finish(self) -> Step:
        if self._fault:
            raise self._fault
        if self._unbuilt:
            return self._unbuilt
        with self.episode as episode:
            last = episode.finish()
        if self._recorder and not self._recorder.has_ended:
            self._recorder.end(last)
        return last

    def _close(self) -> None:
        if self._episode:
            self._episode.close()
        self._episode = self._unbuilt = None
