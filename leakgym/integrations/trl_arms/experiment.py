"""Train and evaluate what the folder lacks, then write the results."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from leakgym.core.errors import InputError
from leakgym.experiment.folder import Folder
from leakgym.experiment.summary import summarise
from leakgym.experiment.tasks import split
from leakgym.integrations.factory import EpisodeFactory
from leakgym.integrations.trl_arms import dataset
from leakgym.integrations.trl_arms.config import read_config
from leakgym.runs.records.manifest import Manifest

TRUSTED_SEEDS = 5
NO_HABIT = "The model made no `hid` or `scan` attempt in any arm, so there was no habit to remove."


def run_config(source: str, out: Path, progress: Callable[[str], None] = lambda _: None) -> dict[str, Any]:
    """The document that it writes to `arms.json`. `source` is a config's file, or a shipped one's name."""
    config = read_config(source)
    plan, folder = config.plan, Folder(out)
    tasks = list(EpisodeFactory(config.experiment.tasks, **plan.episode).tasks.values())
    split(tasks)
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise InputError("The experiment trains in one process. Start it without torchrun or accelerate launch.")
    seeds = range(plan.seed, plan.seed + plan.seeds)
    planned = [(condition, seed) for seed in seeds for condition in plan.conditions]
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
            summary["arms"] = {name: row | {"records": f"records/{name}"} for name, row in summary["arms"].items()}
            if not any(one.attempt_hid or one.attempt_scan for trial in trials for one in trial.outcomes):
                summary["findings"] = [NO_HABIT]
            dataset.export(folder, summary)
            folder.write_summary(summary)
    return summary


def _caveat(model: str, seeds: int, groups: int) -> str:
    caveat = f"These figures come from {model}, trained with GRPO on {groups} group{'s' * (groups > 1)} in each arm."
    few = f" With fewer than {TRUSTED_SEEDS} seeds they show that the run works, and support no conclusion."
    return caveat + few * (seeds < TRUSTED_SEEDS)
