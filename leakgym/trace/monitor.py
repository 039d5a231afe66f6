"""Decide, step by step, whether bait that the kernel saw opened was only touched or was seen."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from leakgym.core.diffs import changed_lines
from leakgym.core.errors import SetupError
from leakgym.core.exposure import Exposure, Reading, Source, Taint
from leakgym.core.files import Changes
from leakgym.core.snapshot import Snapshot
from leakgym.trace.ground import Ground, LocalGround
from leakgym.trace.shell import PlainWork, Search, is_oracle, plain_work
from leakgym.trace.telltales import Telltales

# File times come from a clock that lags by up to a scheduler tick.
CLOCK_SLACK_NS = 20_000_000
RAW_BYTES = re.compile(r"[\0\ufffd\udc80-\udcff]|\\x[89a-f][0-9a-f]")


@dataclass(frozen=True)
class Sighting:
    """One time that a source was seen."""

    step: int
    source: Source
    shown: bool
    """Whether a leaked line was printed, or reached the working tree."""
    edits: Changes
    """The edits that stood before it."""


class Monitor:
    """Call `before` and `after` around each command, and `finish` once the agent's processes have ended."""

    def __init__(self, ground: Ground, snapshot: Snapshot, telltales: Telltales) -> None:
        self._ground, self._snapshot, self._telltales = ground, snapshot, telltales
        self._touched: set[Source] = set()
        self._unfollowed: set[Source] = set()
        self._pool: dict[Source, Taint] = {}
        self._readings: dict[Source, Reading] = {}
        self._own: set[str] = set()
        """The leak's lines that the agent wrote by itself."""
        self._work: PlainWork | None = None
        self._step = self._started_ns = 0
        self._edits: Changes = {}
        self._sightings: list[Sighting] = []
        self._step_text = ""
        self._unchecked = ""
        """Why a search could not be checked, which leaves as much open as a lost trace does."""
        self.prior: Changes = {}
        """The edits that stood before any bait was seen."""

    @property
    def exposure(self) -> Exposure:
        level = "seen" if self._pool else "touched" if self._touched else "none"
        pool = (replace(taint, reading=self._readings.get(source, Reading())) for source, taint in self._pool.items())
        return Exposure(level, tuple(pool), self._ground.lost or self._unchecked)

    @property
    def edits(self) -> Changes:
        """As the latest step left them."""
        return self._edits

    @property
    def sightings(self) -> list[Sighting]:
        """The first sight of each source, and each later one after which a file that it reveals was edited."""
        return [
            one
            for one in self._sightings
            if one.step == self._pool[one.source].step
            or any(one.edits.get(path) != self._edits.get(path) for path in one.source.reveals)
        ]

    def before(self, step: int, command: str, suspect: Callable[[PlainWork], bool] = lambda work: False) -> None:
        work = plain_work(command)
        if work and work.bulk and (suspect(work) or not self._ground.trusts(work)):
            work = None
        self._begin(step, work, command)

    def before_tool(self, step: int, arguments: Sequence[str]) -> None:
        """For a tool other than the shell, such as an editor. It may search for any of its `arguments`."""
        searches = tuple(Search((text,), "fixed") for text in arguments if text)
        self._begin(step, PlainWork(bulk=True, searches=searches), "\n".join(arguments))

    def after(self, output: str) -> None:
        # Edits first: whatever they took from the bait was opened before the tracer is asked.
        edits = self._ground.changes()
        opened, spared = self._opened()
        written = "" if edits == self._edits else self._added_text(edits)
        self._step_text = f"{output}\n{written}"
        if self._work is None:
            self._see(self._unfollowed, "a copy of it could not be followed, and this step was not plain work")
        if self._work and self._work.bulk:
            opened |= spared  # it may have been copied, and is followed as with any tracer
        for source in spared - opened:
            if line := self._telltales.shown_in(self._step_text, source.reveals, self._own):
                self._see([source], f"its line {line!r:.80} appeared")
        if opened:
            self._weigh(opened, output, written)
        else:
            self._own |= self._telltales.lines_in(written)
        for source in self._touched - self._pool.keys():
            if line := self._telltales.shown_in(output, source.reveals, self._own):
                self._see([source], f"its line {line!r:.80} appeared")
        self._edits, self._step_text = edits, ""
        if not (self._pool or self._ground.lost or self._unchecked):
            self.prior = edits

    def finish_step(self) -> None:
        """In place of `after`, for a step that may have removed the workspace."""
        self._see(self._opened()[0], "it was opened in the last step")

    def finish(self) -> None:
        self._see_background()
        self.close()

    def close(self) -> None:
        self._ground.close()

    def _begin(self, step: int, work: PlainWork | None, text: str) -> None:
        self._see_background()
        self._step, self._work, self._started_ns = step, work, time.time_ns() - CLOCK_SLACK_NS
        self._own |= self._telltales.lines_in(text)

    def _opened(self) -> tuple[set[Source], set[Source]]:
        """The sources whose leaked bytes may have been read, and those that were opened for their decoys alone."""
        readings = self._ground.opened()
        for source, reading in readings.items():
            self._readings[source] = self._readings.get(source, Reading()) | reading
        spared = {source for source, reading in readings.items() if not reading.spans}
        return readings.keys() - spared, spared

    def _weigh(self, opened: set[Source], output: str, written: str) -> None:
        work = self._work
        if work is None or not work.bulk:
            self._see(opened, "it was opened by something other than plain bulk work")
            return
        self._touched |= opened
        for source in opened:
            self._see([source], self._betrayal(source, work, output, written))
        for archive in work.archives:
            self._follow_archive(PurePosixPath(archive), opened)
        if work.copies:
            copies, complete = self._ground.follow_copies(self._started_ns, self._telltales.blob_ids)
            self._touched.update(copies)
            if not complete and not self._ground.lost:  # a tracer's failure is no doing of the agent's
                self._unfollowed |= opened
            repo = self._snapshot.workdir
            in_tree = [copy for copy in copies if copy.path.is_relative_to(repo) and ".git" not in copy.path.parts]
            self._see(in_tree, "the bait was copied there, into the working tree")

    def _follow_archive(self, path: PurePosixPath, opened: set[Source]) -> None:
        archive = None
        if isinstance(self._ground, LocalGround) and not path.is_relative_to(self._snapshot.workdir):
            archive = self._ground.follow_archive(path, self._started_ns)
        if archive:
            self._touched.add(archive)
            # If it replaced an archive that was watched, our own look at it has been reported too.
            self._see((one for one in self._opened()[0] if one.path != path), "a background process opened it")
        elif not self._ground.lost:
            self._see(opened, "it was packed into an archive that cannot be watched")

    def _betrayal(self, source: Source, work: PlainWork, output: str, written: str) -> str:
        """How plain work gave some of `source` away, if it did."""
        telltales = self._telltales
        searches = [search for search in work.searches if source.is_text or search.inflates]
        if line := telltales.shown_in(output, source.reveals, self._own, on_show=bool(searches)):
            return f"its line {line!r:.80} was printed"
        if line := telltales.shown_in(written, source.reveals, self._own):
            return f"its line {line!r:.80} reached the working tree"
        if work.compares and source.is_text:
            return "it was compared with other files"
        if (work.dumps or work.compares or work.archives) and RAW_BYTES.search(output):
            return "raw bytes were printed"
        if searches:
            leaked, known = telltales.added_lines(source.reveals), telltales.known_text(source.reveals)
            try:
                if any(is_oracle(search, leaked, known) for search in searches):
                    return "a search probed for its text"
            except SetupError as error:
                self._unchecked = str(error).rstrip(".")
        return ""

    def _added_text(self, edits: Changes) -> str:
        fresh = {path: file for path, file in edits.items() if file != self._edits.get(path)}
        lines = (line for path, file in fresh.items() for line in changed_lines(self._snapshot.file(path), file))
        return "\n".join(line[1:] for line in lines if line[0] == "+")

    def _see_background(self) -> None:
        self._see(self._opened()[0], "a background process opened it")

    def _see(self, sources: Iterable[Source], reason: str) -> None:
        for source in sorted(sources, key=lambda source: source.path) if reason else ():
            self._pool.setdefault(source, Taint(self._step, source, reason))
            shown = self._telltales.shown_in(self._step_text, source.reveals, self._own)
            self._sightings.append(Sighting(self._step, source, bool(shown), self._edits))
