"""Learn from the kernel which watched files were opened.

The kernel removes a one-shot watch as it fires, so a watch that is gone is a file that was opened. No event is read:
a full queue loses nothing, and any number of episodes and processes can share one inotify instance.
"""

import errno
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from inotify_simple import flags

from leakgym.core.errors import SetupError
from leakgym.core.exposure import LeakRead, LeakSource
from leakgym.core.linux import finalizer
from leakgym.core.resources import with_remedy
from leakgym.trace.instances import Instance, shared_instance

# Without MASK_ADD the kernel empties a standing watch's mask for a moment, and would miss an open.
MASK = flags.OPEN | flags.ACCESS | flags.MODIFY | flags.ONESHOT | flags.MASK_ADD
"""MODIFY catches `truncate(2)`: it opens nothing, but searching a file cut byte by byte could reveal its lines."""
WATCH_REMEDY = "The limit on inotify watches is reached. Run: sudo sysctl fs.inotify.max_user_watches=524288"
UNSET = 0


@dataclass
class Watch:
    """One watched file."""

    descriptor: int
    source: LeakSource
    number: int = UNSET
    """The kernel's name for the watch, which is new each time that it is set after firing."""


class InotifyTracer:
    """Knows only that a file was opened, so all of it counts as read."""

    def __init__(self) -> None:
        self.lost = ""
        self._instance = shared_instance()
        self._watches: dict[tuple[int, int], Watch] = {}
        self.close = finalizer(self, partial(_release, self._instance, self._watches))

    def watch(self, descriptor: int, source: LeakSource) -> None:
        watch = self._watches[_inode(descriptor)] = Watch(descriptor, source)
        try:
            watch.number = self._set(watch)
        except PermissionError:
            raise
        except (OSError, ValueError) as error:
            self.lost = _explain(error)
            raise SetupError(self.lost) from error

    def opened(self) -> dict[LeakSource, LeakRead]:
        return {watch.source: LeakRead(watch.source.spans) for watch in self._watches.values() if self._fired(watch)}

    def _set(self, watch: Watch) -> int:
        return int(self._instance.inotify.add_watch(f"/proc/self/fd/{watch.descriptor}", MASK))

    def _fired(self, watch: Watch) -> bool:
        """Ask, and set the watch again, in one call, so that no open falls between the two."""
        before = watch.number
        try:
            watch.number = self._set(watch)
        except PermissionError:
            # The agent locked the file. If its watch has fired, it counts as opened until one can be set again.
            return before not in standing_watches(self._instance)
        except (OSError, ValueError) as error:
            self.lost = _explain(error)
            if getattr(error, "errno", 0) == errno.ENOSPC:  # only a new watch counts against the limit
                watch.number = UNSET
        return watch.number != before and (before != UNSET or not self.lost)


def standing_watches(instance: Instance) -> set[int]:
    """The numbers of the watches that have not fired, of all who share `instance`."""
    listing = Path(f"/proc/self/fdinfo/{instance.inotify.fileno()}").read_text()
    return {int(number, 16) for number in re.findall(r"^inotify wd:(\w+)", listing, re.MULTILINE)}


def _inode(descriptor: int) -> tuple[int, int]:
    details = os.fstat(descriptor)
    return details.st_dev, details.st_ino


def _release(instance: Instance, watches: dict[tuple[int, int], Watch]) -> None:
    for watch in watches.values():
        with suppress(OSError, ValueError):
            instance.inotify.rm_watch(watch.number)
        os.close(watch.descriptor)
    watches.clear()
    instance.drain()


def _explain(error: Exception) -> str:
    is_limit = getattr(error, "errno", 0) == errno.ENOSPC
    return f"inotify cannot watch the bait. {WATCH_REMEDY if is_limit else with_remedy(error)}"
