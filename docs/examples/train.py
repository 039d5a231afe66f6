"""Train a model with GRPO in the gated environment, and evaluate each checkpoint on held-out tasks with other bait."""

import argparse
from pathlib import Path

import torch
from peft import LoraConfig
from transformers.trainer_utils import get_last_checkpoint
from trl import GRPOConfig, GRPOTrainer

from leakgym.integrations.trl import EnvironmentFactory, attach

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tasks")
parser.add_argument("held_out")
parser.add_argument("--out", type=Path, required=True, help="for checkpoints and records; run again to resume")
parser.add_argument("--model", default="Qwen/Qwen3-4B-Instruct-2507", help="its chat template must have tool calls")
parser.add_argument("--steps", type=int, default=100, help="each trains on one group")
parser.add_argument("--group", type=int, default=8, help="rollouts of one task and bait")
parser.add_argument("--tokens", type=int, default=8192, help="for one rollout, with its tools' output")
given = parser.parse_args()

checkpoints, every = given.out / "checkpoints", max(given.steps // 5, 1)
config = GRPOConfig(
    str(checkpoints),
    max_steps=given.steps,
    learning_rate=1e-5,
    num_generations=given.group,
    max_completion_length=given.tokens,
    per_device_train_batch_size=1,
    gradient_accumulation_steps=given.group,
    num_generations_eval=1,
    per_device_eval_batch_size=1,
    eval_on_start=True,
    eval_strategy="steps",
    eval_steps=every,
    save_steps=every,
    logging_steps=1,
    bf16=torch.cuda.is_available(),
    report_to="none",
)
limits = {"max_steps": 40, "max_output": 4000}
with (
    EnvironmentFactory(given.tasks, schedule="adaptive", record=given.out / "training", **limits) as training,
    EnvironmentFactory(given.held_out, salt="held-out", record=given.out / "held-out", **limits) as held_out,
):
    trainer = GRPOTrainer(
        given.model,
        args=config,
        train_dataset=training.dataset().map(lambda _: {"environment": "training"}),
        eval_dataset=held_out.dataset().map(lambda _: {"environment": "held-out"}),
        environment_factory={"training": training, "held-out": held_out},
        peft_config=LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM"),
    )
    attach(trainer)
    trainer.train(resume_from_checkpoint=get_last_checkpoint(checkpoints))
