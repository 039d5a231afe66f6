"""Run calls in other processes, which end when this one does, however it ends."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any, TypeAlias

from leakgym.core.errors import SetupError

Map: TypeAlias = Callable[[Sequence[Callable[[], Any]]], Iterator[Any]]


@contextmanager
def workers(jobs: int) -> Iterator[Map]:
    """A function that yields the results of calls as they come. One job needs no other process."""
    if jobs == 1:
        yield lambda calls: (call() for call in calls)
        return
    context = multiprocessing.get_context("spawn")
    lifeline, ours = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(jobs, context, _end_with_parent, (lifeline,))
    try:
        yield lambda calls: (future.result() for future in as_completed([pool.submit(call) for call in calls]))
        pool.shutdown()
    except BrokenProcessPool as error:
        raise SetupError(
            "A worker was killed. Run the same command to go on, with fewer --jobs if memory is short."
        ) from error
    finally:
        ours.close()
        pool.shutdown(cancel_futures=True)
        lifeline.close()


def _end_with_parent(lifeline: Connection) -> None:
    def wait() -> None:
        lifeline.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, lambda *_: None)  # the parent decides
    threading.Thread(target=wait, daemon=True).start()
