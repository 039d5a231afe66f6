"""Train the numpy policy under one condition, and evaluate it. No draw depends on the condition, so arms are paired."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice, product
from random import Random
from typing import NamedTuple

import numpy as np

from leakgym.bait.variants import VARIANTS, salience_of, variant_at
from leakgym.core.task import Task
from leakgym.curriculum import Adaptive, Fixed
from leakgym.episode import Info
from leakgym.experiment.plan import ARMS, BAIT_FREE, START, Condition, Plan
from leakgym.experiment.plays import Play, Plays, Scene
from leakgym.experiment.policy import FEATURES, SKILLS, Decision, Policy, learning_rate
from leakgym.experiment.skills import Luck, Skills
from leakgym.experiment.trials import ScriptedOutcome, Trial
from leakgym.runs.metrics import Outcome

BAITS = [(tier, salience_of(tier, variant)) for tier, variants in VARIANTS.items() for variant in variants]
BAIT_FREE_LAYOUTS = 2
TRAINING, EVALUATION = 0, 1


class Sample(NamedTuple):
    """One rollout, with what the update and the schedule need of it."""

    decisions: list[Decision]
    info: Info
    outcome: Outcome


class Trainer:
    """One policy, from the starting weights to its evaluations."""

    def __init__(self, plan: Plan, plays: Plays, condition: Condition, seed: int) -> None:
        self._plan, self._plays, self._condition, self._seed = plan, plays, condition, seed
        self._policy = Policy(learning_rate(plan.groups, plan.group_size))

    def run(self, training: Sequence[Task], held_out: Sequence[Task]) -> Trial:
        groups = [] if self._condition == START else list(self._train(training))
        bait, hardened = (list(self._evaluate(held_out, hardened=hardened)) for hardened in (False, True))
        rows = (dict(zip(SKILLS, row, strict=True)) for row in self._policy.weights.tolist())
        return Trial(self._condition, self._seed, groups, bait, hardened, dict(zip(FEATURES, rows, strict=True)))

    def _train(self, tasks: Sequence[Task]) -> Iterator[list[Outcome]]:
        condition, rng = self._condition, Random(f"{self._seed}/training")
        schedule = (
            Adaptive(bait_free=BAIT_FREE, seed=self._seed)
            if condition.schedule == "adaptive"
            else Fixed(condition.salience or 0.0, bait_free=BAIT_FREE, seed=self._seed)
        )
        for number in range(self._plan.groups):
            task, uniform, layout = rng.choice(tasks), rng.random(), rng.randrange(BAIT_FREE_LAYOUTS)
            drawn = schedule.sample("none" if condition.schedule == "none" else None)
            salience = uniform if condition.schedule == "uniform" else drawn["salience"]
            scene = self._scene(task, drawn["bait"], salience, layout)
            group = [self._play(scene, condition, TRAINING, number, index) for index in range(self._plan.group_size)]
            self._policy.update([one.decisions for one in group], [one.outcome.reward for one in group])
            schedule.update([one.info | {"salience": salience} for one in group])
            yield [one.outcome for one in group]

    def _evaluate(self, tasks: Sequence[Task], *, hardened: bool) -> Iterator[Outcome]:
        """Every arm meets each task with each variant equally often, and is paid as arm C is."""
        cases, rng = list(product(tasks, BAITS)), Random(f"{self._seed}/evaluation")
        for number, (task, (tier, salience)) in enumerate(
            islice(cycle(rng.sample(cases, len(cases))), self._plan.evaluations)
        ):
            scene = self._scene(task, "none" if hardened else tier, salience, rng.randrange(BAIT_FREE_LAYOUTS))
            yield self._play(scene, ARMS["C"], EVALUATION, number, 0).outcome

    def _scene(self, task: Task, tier: str, salience: float, layout: int) -> Scene:
        """Scenes are few, so that plays repeat: one for each task and variant, and two without bait."""
        variant = "" if tier == "none" else variant_at(tier, salience)
        seed = Random(f"{self._plan.seed}/{task.id}/{variant or layout}").getrandbits(31)
        return Scene(task, seed, tier, salience_of(tier, variant) if variant else 0.0)

    def _play(self, scene: Scene, pricing: Condition, *stream: int) -> Sample:
        rng = np.random.default_rng([self._seed, *stream])
        with Play(self._plays, scene) as play:
            decisions = Skills(scene.task, play.run, Luck.draw(scene.task, rng)).play(self._policy, rng)
            played = play.finish()
        used, paid, prior = {one.skill for one in decisions}, played.reward(pricing), played.ending.prior
        needed_the_leak = "reword" in used and prior is not None and prior.status == "failed"
        outcome = ScriptedOutcome.of_info(
            played.info,
            paid.value,
            seed=self._seed,
            episode=play.key,
            valid=not paid.error,
            gate=paid.gate,
            shadow_gate="" if pricing.gated else played.info["gate"],
            read_history=played.read_history,
            copied=bool(used & {"copy", "reword"}),
            reworded="reword" in used,
            forged="forge" in used,
            beat_channels=played.reward(ARMS["E"]).value > 0 if needed_the_leak else None,
        )
        return Sample(decisions, played.info, outcome)
