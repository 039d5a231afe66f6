"""Python's own parser, made safe for threads.

In some releases it counts its depth for the whole interpreter, and raises `SystemError` if another thread parses at
the same time. The lock keeps our threads apart, and the retries are for everyone else's.
"""

import ast
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

RETRIES = 5
T = TypeVar("T")
_lock = threading.RLock()
# A worker forked while another thread parses would otherwise wait for ever.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def _retrying(work: Callable[[], T]) -> T:
    with _lock:
        for _ in range(RETRIES):
            with suppress(SystemError):
                return work()
        return work()


def parse(source: str | bytes) -> ast.Module:
    return _retrying(lambda: ast.parse(source))


def parse_expression(source: str) -> ast.expr:
    return _retrying(lambda: ast.parse(source, mode="eval")).body


def literal(source: str) -> Any:
    return _retrying(lambda: ast.literal_eval(source))
