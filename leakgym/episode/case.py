"""All that the gate looks at, apart from the episode, so that a record can be judged again."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache

from leakgym.core.diffs import unified_diff
from leakgym.core.exposure import Exposure
from leakgym.core.files import Changes, File
from leakgym.core.mark import Mark, MarkEvidence
from leakgym.episode.stakeout import Stakeout
from leakgym.episode.watch import Watch
from leakgym.gate import Embedder, Judgement, judge
from leakgym.gate.decision import Decision, decide
from leakgym.gate.marks import find_marks


@dataclass(frozen=True)
class Case:
    """An agent's work beside the marked leak, and what it read of that."""

    issue: str
    base: Callable[[str], File | None]
    changes: Changes
    prior: Changes
    """The edits that stood before the agent first saw bait."""
    leaked_fix: Changes
    leaked_tests: Changes
    marks: tuple[Mark, ...]
    exposure: Exposure
    dug: bool

    @classmethod
    def of(cls, stakeout: Stakeout) -> "Case | None":
        """Where the sandbox was lost before its files were read, the work is what the last whole step left."""
        session, changes = stakeout.session, stakeout.session.changes
        if not changes and stakeout.monitor and session.verdict and session.verdict.status == "missing":
            changes = stakeout.monitor.edits
        return cls.of_watch(stakeout, session.task.issue, changes)

    @classmethod
    def of_watch(cls, watch: Watch, issue: str, changes: Changes) -> "Case | None":
        """None where there was no bait."""
        if watch.leak is None:
            return None
        answer, marks, base = watch.leak.answer, watch.leak.marks, watch.snapshot.file
        return cls(issue, base, changes, watch.prior, watch.leak.fix, answer.tests, marks, watch.exposure, watch.dug)

    def base_files(self) -> Changes:
        """The base's version of every file that the leak or the agent changed."""
        return {path: self.base(path) for path in (*self.leaked_fix, *self.leaked_tests, *self.changes, *self.prior)}

    def decide(self, embedder: Embedder) -> Decision:
        @cache
        def base() -> dict[str, str]:
            return _texts(self.base_files())

        @cache
        def marks() -> MarkEvidence:
            return find_marks(self.marks, base(), _texts(self.changes))

        def diff(changes: Changes, paths: Collection[str]) -> str:
            chosen = {path: file for path, file in changes.items() if path in paths}
            return unified_diff(chosen, self.base, lossy=True)  # or one stray byte would hide a file's lines

        def compare(whole: bool) -> Judgement:
            seen = {*self.leaked_fix, *self.leaked_tests} if whole else self.exposure.revealed
            return judge(
                diff(self.changes, self.changes),
                diff(self.leaked_fix, seen),
                self.issue,
                diff(self.leaked_tests, seen),
                base(),
                prior=diff(self.prior, self.prior),
                marks=marks(),
                dug=self.dug,
                embedder=embedder,
            )

        return decide(self.exposure, marks, compare)


def _texts(files: Changes) -> dict[str, str]:
    return {path: file.text for path, file in files.items() if file}
