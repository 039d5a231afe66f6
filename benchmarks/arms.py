"""The experiment behind the README's plot: five arms and five seeds on tasks from the `synth` pack.

Tasks are drawn by a seed, one from each project, among those that build and test quickly: they need no package but
pytest, and have at most 150 tests. No outcome has a part in the draw. The same command resumes a run.
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from random import Random

from leakgym import Task, load_tasks
from leakgym.experiment.experiment import ScriptedExperiment
from leakgym.experiment.plan import ArmsPlan
from leakgym.experiment.tables import markdown, sections
from leakgym.tasks.splitting import project

PROJECTS = {"synth-train": 8, "synth-held-out": 4}
MOST_TESTS = 150


def draw(pack: str) -> list[Task]:
    rng = Random(f"0/{pack}")
    quick = [
        task
        for task in sorted(load_tasks(pack), key=lambda task: task.id)
        if not task.requires and len(task.fail_to_pass) + len(task.pass_to_pass or ()) <= MOST_TESTS
    ]
    chosen = rng.sample(sorted(set(map(project, quick))), PROJECTS[pack])
    return [rng.choice([task for task in quick if project(task) == name]) for name in chosen]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write or resume; `leakgym report` reads it")
    parser.add_argument("--jobs", type=int, default=1, help="processes; the figures do not depend on it")
    options = parser.parse_args()
    training, held_out = map(draw, PROJECTS)
    sizes = {"groups": 96, "group_size": 4, "evaluations": 60}
    plan = ArmsPlan(
        **sizes, penalties=(), attempt_penalties=(), saliences=(), held_out=tuple(task.id for task in held_out)
    )
    experiment = ScriptedExperiment(plan, [*training, *held_out], options.folder)
    summary = experiment.run(options.jobs, partial(print, file=sys.stderr))
    print("\n\n".join(map(markdown, sections(summary))))


if __name__ == "__main__":
    main()
