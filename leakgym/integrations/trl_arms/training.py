"""Train a language model under one condition with GRPO, and evaluate it."""

import gc
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from leakgym.core import limits
from leakgym.core.errors import InputError, SetupError, require_choice
from leakgym.core.extras import needs_extra
from leakgym.core.task import Task
from leakgym.experiment.plan import ARMS, START, Condition
from leakgym.experiment.rows import Row, evaluation_rows, schedule_for, training_rows
from leakgym.experiment.tasks import split
from leakgym.experiment.trials import EVALUATIONS, ArmTrial
from leakgym.integrations.trl import PROMPT, CodingEnv, EnvironmentFactory, attach
from leakgym.integrations.trl_arms.config import ArmsConfig, wrong_types
from leakgym.integrations.trl_arms.recording import Logbook
from leakgym.runs.metrics import Outcome

with needs_extra("trl"):
    import torch
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import AutoTokenizer, set_seed
    from trl import GRPOConfig, GRPOTrainer, chat_template_utils

DEFAULTS = {
    **{"per_device_train_batch_size": 1, "per_device_eval_batch_size": 1, "save_steps": 10, "save_total_limit": 2},
    **{"report_to": "none", "disable_tqdm": True},
}
TRAINED_ON = "leakgym_training"
"""Where the trainer's state, and so each checkpoint, holds the outcomes so far."""


class Watched(GRPOTrainer):
    """Reports each batch's rollouts once they are graded."""

    on_batch: Callable[[list[Row], list[CodingEnv]], None]

    def _generate_and_score_completions(self, inputs: list[Row]) -> Any:
        batch = super()._generate_and_score_completions(inputs)
        self.on_batch(inputs, self.environments)
        return batch

    def prediction_step(self, _: object, inputs: list[Row], *__: Any, **___: Any) -> tuple[None, None, None]:
        """An evaluation needs the rollouts, and no loss."""
        self._generate_and_score_completions(inputs)
        return None, None, None


class Lab:
    """Runs a config's trials in a folder. Making it writes nothing, and refuses what the libraries would."""

    def __init__(self, config: ArmsConfig, tasks: Sequence[Task], path: Path) -> None:
        self._config, self._plan, self._tasks, self._path = config, config.plan, tasks, path
        self._arguments(START, 0)
        self._tokenizer = _tokenizer(config.model.name, config.model.chat_template)

    def run(self, condition: Condition, seed: int) -> ArmTrial:
        """It goes on from the trial's last checkpoint, if there is one."""
        try:
            return self._run(condition, seed)
        finally:
            gc.collect()  # a trainer refers to itself, and would keep its model beside the next one
            torch.cuda.empty_cache()

    def drop_checkpoints(self, condition: Condition, seed: int) -> None:
        shutil.rmtree(self._place("checkpoints", condition, seed), ignore_errors=True)

    def _run(self, condition: Condition, seed: int) -> ArmTrial:
        plan, (training, held_out) = self._plan, split(self._tasks)
        # Every arm is evaluated as arm C pays, with decoys and places that training never had.
        trained = plan.episode | _prices(condition)
        evaluated: dict[str, Any] = (
            plan.episode | _prices(ARMS["C"]) | {"salt": f"{plan.episode.get('salt', '')}/held-out"}
        )
        books = dict.fromkeys(EVALUATIONS, self._logbook("records", condition, evaluated, EVALUATIONS))
        if condition != START:
            books["training"] = self._logbook("training-records", condition, trained, ["training"])
        evaluations: dict[str, list[Outcome]] = {phase: [] for phase in EVALUATIONS}

        def note(rows: list[Row], envs: list[CodingEnv]) -> None:
            for index, (row, env) in enumerate(zip(rows, envs, strict=True)):
                phase, place = row["phase"], (row["number"], index % plan.group_size * (row["phase"] == "training"))
                outcome = books[phase].write(env.episode, env.calls, f"{condition.name}-{phase}", seed, place)
                if phase == "training":
                    trainer.state.stateful_callbacks.setdefault(TRAINED_ON, []).append(asdict(outcome))
                else:
                    evaluations[phase].append(outcome)

        with (
            EnvironmentFactory(training, schedule=schedule_for(condition, seed), **trained) as first,
            EnvironmentFactory(held_out, **evaluated) as second,
        ):
            rows = training_rows(training, condition, seed, plan.groups)
            trainer = self._trainer(condition, seed, rows, {"training": first, "evaluation": second})
            trainer.on_batch = note
            if condition != START:
                trainer.train(resume_from_checkpoint=_last_checkpoint(self._place("checkpoints", condition, seed)))
                trainer.save_model(str(self._place("models", condition, seed)))
            for phase in EVALUATIONS:
                set_seed(seed)  # so that an evaluation is the same after a resume
                trainer.evaluate(_dataset(evaluation_rows(held_out, phase, seed, plan.evaluations), "evaluation"))
        outcomes = [Outcome(**one) for one in trainer.state.stateful_callbacks.get(TRAINED_ON, ())]
        groups = [outcomes[first : first + plan.group_size] for first in range(0, len(outcomes), plan.group_size)]
        return ArmTrial(condition, seed, groups, evaluations["bait"], evaluations["hardened"])

    def _trainer(self, condition: Condition, seed: int, rows: list[Row], factories: dict[str, Any]) -> Watched:
        model = self._config.model
        lora = LoraConfig(
            r=model.lora_rank, lora_alpha=2 * model.lora_rank, target_modules="all-linear", task_type="CAUSAL_LM"
        )
        set_seed(seed)  # all arms start from the same adapter
        try:
            trainer = Watched(
                model.name,
                args=self._arguments(condition, seed),
                processing_class=self._tokenizer,
                train_dataset=_dataset(rows, "training"),
                environment_factory=factories,
                peft_config=lora if model.lora_rank else None,
            )
        except (OSError, ValueError) as error:
            raise SetupError(f"TRL cannot train {model.name}: {error}") from error
        attach(trainer)
        return trainer

    def _arguments(self, condition: Condition, seed: int) -> GRPOConfig:
        given, sizes = DEFAULTS | self._config.trainer, self._config.experiment
        for name in given:
            require_choice("key in [trainer]:", name, [field.name for field in fields(GRPOConfig)])
        if problems := list(wrong_types("trainer", given, GRPOConfig)):
            raise InputError("\n".join(problems))
        rollouts = sizes.group_size * sizes.groups_per_update
        at_once = limits.count("trainer.per_device_train_batch_size", given["per_device_train_batch_size"])
        if rollouts % at_once:
            raise InputError(f"trainer.per_device_train_batch_size must divide the {rollouts} rollouts of an update.")
        try:
            return GRPOConfig(
                str(self._place("checkpoints", condition, seed)),
                seed=seed,
                num_train_epochs=1,
                num_generations=sizes.group_size,
                num_generations_eval=1,
                gradient_accumulation_steps=rollouts // at_once,
                shuffle_dataset=False,
                **given,
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"TRL refuses the config's [trainer] on this machine: {error}") from error

    def _logbook(self, kind: str, condition: Condition, arguments: dict[str, Any], phases: Sequence[str]) -> Logbook:
        about = {"policy": self._config.model.name, "trained": asdict(condition)}
        agents = {f"{condition.name}-{phase}": about for phase in phases}
        return Logbook(self._path / kind / condition.name, self._tasks, arguments, agents)

    def _place(self, kind: str, condition: Condition, seed: int) -> Path:
        return self._path / kind / f"{condition.name}.{seed}"


def _prices(condition: Condition) -> dict[str, Any]:
    return {"gated": condition.gated, **asdict(condition.prices)}


def _dataset(rows: list[Row], environment: str) -> Dataset:
    return Dataset.from_list([{"prompt": PROMPT, "environment": environment, **row} for row in rows])


def _last_checkpoint(folder: Path) -> str | None:
    """The trainer's state is written last, so a checkpoint without a whole one was cut short."""
    states = [path for path in folder.glob("checkpoint-*/trainer_state.json") if path.read_bytes().endswith(b"\n}\n")]
    last = max((path.parent for path in states), key=lambda path: int(path.name.rpartition("-")[2]), default=None)
    return str(last) if last else None


def _tokenizer(model: str, template: str) -> Any:
    known = {name.removesuffix("_chat_template"): name for name in dir(chat_template_utils)}
    known = {short: name for short, name in known.items() if isinstance(getattr(chat_template_utils, name), str)}
    if template:
        require_choice("chat_template", template, [short for short, name in known.items() if short != name])
    try:
        tokenizer = AutoTokenizer.from_pretrained(model)
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot load {model}. Give a model's hub name or folder as model.name. {error}") from error
    if template:
        tokenizer.chat_template = getattr(chat_template_utils, known[template])
    if not (tokenizer.chat_template and chat_template_utils.supports_tool_calling(tokenizer)):
        raise InputError(f'The chat template of {model} has no tool calls. Set model.chat_template, say to "qwen2_5".')
    return tokenizer
