"""Let training go on past a task that cannot be built, but not past a machine on which none can."""

import logging

from leakgym.core.resources import remedy_for
from leakgym.episode.info import Step, blank_info, missing_step

MOST_UNBUILT_IN_A_ROW = 32

log = logging.getLogger("leakgym")


class UnbuiltTasks:
    """The tasks that could not be built since an episode last started, of `total`."""

    def __init__(self, total: int) -> None:
        self._most, self._tasks = min(MOST_UNBUILT_IN_A_ROW, total), set[str]()

    def skip(self, task_id: str, error: Exception) -> Step:
        """The last step of its episode. Raises `error` if the machine is at fault."""
        self._tasks.add(task_id)
        if remedy_for(error):
            raise error
        if len(self._tasks) >= self._most:
            error.add_note(f"None of the last {len(self._tasks)} tasks could be built. Run `leakgym check`.")
            raise error
        log.warning("Task %s cannot be built, and is left out: %s", task_id, error)
        return missing_step(blank_info(task_id), "cannot_build", error)

    def clear(self) -> None:
        self._tasks.clear()
