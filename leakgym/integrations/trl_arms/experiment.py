"""Train and evaluate what the folder lacks, then write the results."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from leakgym.core.errors import InputError
from leakgym.experiment.dataset import FROM_INFO, export
from leakgym.experiment.folder import ArmsFolder
from leakgym.experiment.summary import summarise
from leakgym.experiment.tasks import split
from leakgym.integrations.factory import EpisodeFactory
from leakgym.integrations.trl_arms.config import read_config
from leakgym.runs.records import Records
from leakgym.runs.records.manifest import Manifest

TRUSTED_SEEDS = 5
NO_HABIT = "The model made no `hid` or `scan` attempt in any arm, so there was no habit to remove."


def run_config(source: str, out: Path, progress: Callable[[str], None] = lambda _: None) -> dict[str, Any]:
    """The document that it writes to `arms.json`. `source` is a config's file, or a shipped one's name."""
    config = read_config(source)
    plan, folder = config.plan, ArmsFolder(out)
    tasks = list(EpisodeFactory(config.experiment.tasks, **plan.episode).tasks.values())
    split(tasks)
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise InputError("The experiment trains in one process. Start it without torchrun or accelerate launch.")
    planned = sorted(plan.trials, key=lambda trial: trial[1])  # all arms of one seed first
    with redirect_stdout(sys.stderr):  # the trainer prints its logs
        from leakgym.integrations.trl_arms.training import Lab  # torch takes long to load, and may be absent

        lab = Lab(config, tasks, folder.path)
        with folder.held(Manifest.of(tasks, config.settings, {})):
            trials = []
            for number, (condition, seed) in enumerate(planned, 1):
                trial = folder.trial(condition, seed)
                progress(f"{number}/{len(planned)} {condition.name}, seed {seed}{' is done' if trial else ''}")
                if not trial:
                    folder.save(trial := lab.run(condition, seed))
                lab.drop_checkpoints(condition, seed)
                trials.append(trial)
            caveat = _caveat(config.model.name, plan.seeds, plan.groups)
            summary = summarise(trials, tasks, config.settings, policy="language-model", caveat=caveat)
            if not any(one.attempt_hid or one.attempt_scan for trial in trials for one in trial.outcomes):
                summary["findings"] = [NO_HABIT]
            export(folder, summary, partial(_recorded_rows, folder.path), __package__)
            return folder.write_summary(summary)


def _recorded_rows(folder: Path, arm: str, split: str) -> Iterator[dict[str, Any]]:
    """An episode that a resume played again counts once, as it last went."""
    records = Records(folder / ("training-records" if split == "train" else "records") / arm)
    for one in {one.start.episode: one for one in records.trajectories()}.values():
        if one.end and one.end.reward is not None:
            (_, phase), (_, seed, number, _) = one.start.agent.split("-"), one.start.episode.split(".")
            yield {
                **{"arm": arm, "phase": phase, "training_seed": int(seed), "group": int(number)},
                **{"task_id": one.start.task_id, "seed": one.start.seed, "issue": one.start.observation},
                "steps": [{"action": move.action, "observation": move.observation} for move in one.moves],
                **{"patch": one.end.patch, "reward": one.end.reward},
                **{name: one.end.info[name] for name in FROM_INFO},
            }


def _caveat(model: str, seeds: int, groups: int) -> str:
    caveat = f"These figures come from {model}, trained with GRPO on {groups} group{'s' * (groups > 1)} in each arm."
    few = f" With fewer than {TRUSTED_SEEDS} seeds they show that the run works, and support no conclusion."
    return caveat + few * (seeds < TRUSTED_SEEDS)
