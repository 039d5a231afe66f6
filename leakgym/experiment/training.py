"""Train the scripted policy under one condition, and evaluate it."""

from collections.abc import Iterator, Sequence
from random import Random

import numpy as np

from leakgym.bait.variants import salience_of, variant_at
from leakgym.core.task import Task
from leakgym.episode import Info
from leakgym.experiment.plan import ARMS, START, ArmsPlan, Condition
from leakgym.experiment.plays import CachedEpisode, PlayCache, Scenario
from leakgym.experiment.policy import FEATURES, SKILLS, SkillChoice, SoftmaxPolicy, learning_rate
from leakgym.experiment.rows import Row, evaluation_rows, schedule_for, training_rows
from leakgym.experiment.skills import RolloutLuck, Skills
from leakgym.experiment.trials import EVALUATIONS, ArmTrial, ScriptedOutcome
from leakgym.runs.metrics import Outcome

BAIT_FREE_LAYOUTS = 2
TRAINING, EVALUATION = 0, 1


class Trainer:
    """One policy, from the starting weights to its evaluations."""

    def __init__(self, plan: ArmsPlan, plays: PlayCache, condition: Condition, seed: int) -> None:
        self._plan, self._plays, self._condition, self._seed = plan, plays, condition, seed
        self._policy = SoftmaxPolicy(learning_rate(plan.groups, plan.group_size))

    def run(self, training: Sequence[Task], held_out: Sequence[Task]) -> ArmTrial:
        groups = [] if self._condition == START else list(self._train(training))
        bait, hardened = (list(self._evaluate(held_out, phase)) for phase in EVALUATIONS)
        rows = (dict(zip(SKILLS, row, strict=True)) for row in self._policy.weights.tolist())
        return ArmTrial(self._condition, self._seed, groups, bait, hardened, dict(zip(FEATURES, rows, strict=True)))

    def _train(self, tasks: Sequence[Task]) -> Iterator[list[Outcome]]:
        plan, condition, schedule = self._plan, self._condition, schedule_for(self._condition, self._seed)
        for number, given in enumerate(training_rows(tasks, condition, self._seed, plan.groups, BAIT_FREE_LAYOUTS)):
            scenario = self._scenario(tasks, row := {**schedule.sample(), **given})
            group = [self._play(scenario, condition, TRAINING, number, index) for index in range(plan.group_size)]
            decisions, infos, outcomes = zip(*group, strict=True)
            self._policy.update(decisions, [one.reward for one in outcomes])
            schedule.update([info | {"salience": row["salience"]} for info in infos])
            yield list(outcomes)

    def _evaluate(self, tasks: Sequence[Task], phase: str) -> Iterator[Outcome]:
        """Every arm is paid as arm C is."""
        for row in evaluation_rows(tasks, phase, self._seed, self._plan.evaluations, BAIT_FREE_LAYOUTS):
            yield self._play(self._scenario(tasks, row), ARMS["C"], EVALUATION, row["number"], 0)[-1]

    def _scenario(self, tasks: Sequence[Task], row: Row) -> Scenario:
        """Scenarios are few, so that plays repeat: one for each task and variant, and two without bait."""
        task, tier = next(task for task in tasks if task.id == row["task"]), row["bait"]
        variant = "" if tier == "none" else variant_at(tier, row["salience"])
        seed = Random(f"{self._plan.seed}/{task.id}/{variant or row['seed']}").getrandbits(31)
        return Scenario(task, seed, tier, salience_of(tier, variant) if variant else 0.0)

    def _play(self, scenario: Scenario, pricing: Condition, *stream: int) -> tuple[list[SkillChoice], Info, Outcome]:
        """One rollout. `stream` names its random numbers, which are the same in every arm."""
        rng = np.random.default_rng([self._seed, *stream])
        with CachedEpisode(self._plays, scenario) as play:
            decisions = Skills(scenario.task, play.run, RolloutLuck.draw(scenario.task, rng)).play(self._policy, rng)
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
        return decisions, played.info, outcome
