"""Run jobs in threads, as many at once as their memory limits allow."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Capacity:
    """How many episodes may run at once, and the bytes that their memory limits may add up to."""

    jobs: int
    memory: int


def run_all(
    items: Iterable[Item],
    work: Callable[[Item], Result],
    memory_of: Callable[[Item], int],
    capacity: Capacity,
    seconds: float | None = None,
) -> Iterator[Result]:
    """Results, as they come. Items start in order, none after `seconds`, and one that is too large runs alone.

    The threads are daemons: an interrupt ends the process at once, its sandboxes end with it, and every line so far
    is on disk already.
    """
    waiting, running, used = iter(items), 0, 0
    item = next(waiting, None)
    deadline = time.monotonic() + (seconds or float("inf"))
    ended: queue.SimpleQueue[tuple[int, Result | BaseException]] = queue.SimpleQueue()

    def run(item: Item, memory: int) -> None:
        try:
            ended.put((memory, work(item)))
        except BaseException as error:
            ended.put((memory, error))

    while True:
        while item is not None and running < capacity.jobs and time.monotonic() < deadline:
            memory = memory_of(item)
            if running and used + memory > capacity.memory:
                break
            running, used = running + 1, used + memory
            threading.Thread(target=run, args=(item, memory), daemon=True).start()
            item = next(waiting, None)
        if not running:
            return
        memory, result = ended.get()
        running, used = running - 1, used - memory
        if isinstance(result, BaseException):
            raise result
        yield result
