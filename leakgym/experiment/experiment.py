"""The whole experiment with the scripted policy: train and evaluate what the folder lacks, then write the results."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

from leakgym.bait import BAIT_VERSION
from leakgym.core.task import Task
from leakgym.episode import Settings
from leakgym.experiment import dataset, recording
from leakgym.experiment.folder import ArmsFolder
from leakgym.experiment.plan import ARMS, ArmsPlan, Condition
from leakgym.experiment.plays import PlayCache
from leakgym.experiment.summary import summarise
from leakgym.experiment.tasks import for_policy, split
from leakgym.experiment.training import Trainer
from leakgym.experiment.trials import ArmTrial
from leakgym.experiment.workers import workers
from leakgym.runs.records import Records
from leakgym.runs.records.folder import RecordError
from leakgym.runs.records.lines import plain
from leakgym.runs.records.manifest import Manifest

POLICY_VERSION = 2
"""Rises when a change to the policy or its skills would give other trials."""
RECORDS = {"evaluation": "records", "training": "training-records"}


@dataclass(frozen=True)
class ScriptedExperiment:
    """Its figures depend on the plan and the tasks alone."""

    plan: ArmsPlan
    tasks: Sequence[Task]
    path: Path
    cache_dir: str | None = None

    def run(self, jobs: int = 1, progress: Callable[[str], None] = lambda _: None) -> dict[str, Any]:
        """The document that it writes to `arms.json`."""
        tasks = [*chain(*self._sides)]  # first, so that a mistake leaves no folder with its settings
        folder, versions = ArmsFolder(self.path), {"policy_version": POLICY_VERSION, "bait_version": BAIT_VERSION}
        settings, planned = plain(asdict(self.plan)) | versions, self.plan.trials
        with folder.held(Manifest.of(self.tasks, settings, {})), workers(jobs) as each, closing(self._plays()) as plays:
            waiting = [partial(self._train, *job) for job in planned if not _is_whole(folder.trial(*job), plays)]
            done = len(planned) - len(waiting)
            verb = "Resuming" if done else "Starting"
            progress(f"{verb} in {folder.path}: {done} of {len(planned)} trials are done.")
            for number, name in enumerate(each(waiting), done + 1):
                progress(f"{number}/{len(planned)} {name}")
            progress("Writing the records, the summary and the dataset.")
            recorded = each([partial(self._record, arm, kind) for kind in RECORDS for arm in ARMS.values()])
            trials = [self._trial(*job) for job in planned]
            summary = summarise(trials, self.tasks, settings, held_out=self.plan.held_out)
            dataset.export(folder, summary, partial(dataset.played_rows, trials, tasks, plays), __package__)
            counts, differing = zip(*recorded, strict=True)
            summary["played_afresh"] = {"episodes": sum(counts), "differing": sorted(chain(*differing))}
            return folder.write_summary(summary)

    @cached_property
    def _sides(self) -> list[list[Task]]:
        """The training tasks and the held-out ones, as the policy plays them."""
        settings = Settings.of(self.plan.episode | {"cache_dir": self.cache_dir}).sandbox
        return [for_policy(side, settings) for side in split(self.tasks, self.plan.held_out)]

    def _plays(self) -> PlayCache:
        return PlayCache(ArmsFolder(self.path).path / "plays.sqlite", self.plan.episode | {"cache_dir": self.cache_dir})

    def _trial(self, condition: Condition, seed: int) -> ArmTrial:
        if not (trial := ArmsFolder(self.path).trial(condition, seed)):
            raise RecordError(f"A trial in {self.path} was changed during the run. Run the same command to go on.")
        return trial

    def _train(self, condition: Condition, seed: int) -> str:
        with closing(self._plays()) as plays:
            ArmsFolder(self.path).save(Trainer(self.plan, plays, condition, seed).run(*self._sides))
        return f"{condition.name}, seed {seed}"

    def _record(self, arm: Condition, kind: str) -> tuple[int, list[str]]:
        records = Records(self.path / RECORDS[kind] / arm.name)
        with closing(self._plays()) as plays:
            return recording.record(self._trial(arm, self.plan.seed), [*chain(*self._sides)], plays, records, kind)


def _is_whole(trial: ArmTrial | None, plays: PlayCache) -> bool:
    """Whether a trial is done and its plays are still stored, since the records and the dataset need them."""
    if trial is None:
        return False
    return all(map(plays.get, {one.episode for one in trial.outcomes if one.verdict != "missing"}))
