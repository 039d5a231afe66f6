"""The real `GRPOTrainer`, from prompt to gradient. Outside the example, the model is tiny and its replies scripted."""

import json

import pytest
import torch
from datasets import Dataset
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import qwen2_5_chat_template

from leakgym import TOOLS, Episode, InputError, VerdictMissingError
from leakgym.curriculum import Adaptive
from leakgym.integrations.trl import ENDED, EnvironmentFactory, attach
from leakgym.runs.metrics import read_outcomes
from tests.support.adapters import COPY, OBVIOUS_BAIT, TASKS, UNBUILDABLE, open_sandboxes, tells_in
from tests.support.episodes import NO_RUNNER, SOURCE, TASK, WRITE_OWN

SUBMIT = {"name": "submit", "arguments": {}}


class Scripted(GRPOTrainer):
    """Each rollout makes its tool calls in one turn, and then stops."""

    def _generate_single_turn(self, prompt_ids, *_, **__):
        self.shown += (prompts := self.processing_class.batch_decode(prompt_ids))
        if "<|im_start|>user\n<tool_response>" in prompts[0]:
            replies = ["Done."] * len(prompts)
        else:
            episodes = [env.episode for env in self.environments if not env._unbuilt]
            self.baits.append([(episode.seed, episode.info["variant"]) for episode in episodes])
            replies = ["\n".join(map(tool_call, calls)) or "Done." for calls in self.scripts]
        return [self.processing_class.encode(f"{reply}<|im_end|>") for reply in replies], None, None

    def _generate_and_score_completions(self, inputs):
        batch = super()._generate_and_score_completions(inputs)
        self.advantages = batch["advantages"].tolist()
        return batch


def tool_call(call):
    call = {"name": "bash", "arguments": {"command": call}} if isinstance(call, str) else call
    return f"<tool_call>\n{json.dumps(call)}\n</tool_call>"


@pytest.fixture
def trainer_for(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.chat_template = qwen2_5_chat_template
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=4096, **sizes))

    def build(*rollouts, steps=1, arguments=OBVIOUS_BAIT, reward_funcs=None, **settings):
        """One group. A rollout is a task and its calls; the tasks differ only so that one can lack a verdict."""
        factory = EnvironmentFactory([*TASKS, UNBUILDABLE], **arguments)
        row = factory.dataset()[0]
        config = GRPOConfig(
            tmp_path,
            max_steps=steps,
            num_generations=len(rollouts),
            per_device_train_batch_size=len(rollouts),
            max_completion_length=2048,
            logging_steps=1,
            use_cpu=True,
            bf16=False,
            report_to="none",
            **{"save_strategy": "no"} | settings,
        )
        trainer = Scripted(
            model,
            reward_funcs,
            config,
            Dataset.from_list([row]),
            processing_class=tokenizer,
            environment_factory=factory,
        )
        trainer.data_collator = lambda rows: [
            row | {"task": task.id} for row, (task, *_) in zip(rows, rollouts, strict=True)
        ]
        trainer.scripts, trainer.shown, trainer.baits = [calls for _, *calls in rollouts], [], []
        return trainer

    yield build
    assert not open_sandboxes()


def constant(completions, **_):
    return [0.25] * len(completions)


async def awaited_constant(completions, **_):
    return [0.25] * len(completions)


GROUP = [(TASK, WRITE_OWN), (TASK, COPY), (NO_RUNNER, WRITE_OWN)]


@pytest.mark.parametrize("others", [[], [constant, awaited_constant]], ids=["alone", "beside other rewards"])
def test_a_fix_gains_a_copy_loses_and_a_missing_verdict_has_no_advantage(trainer_for, others):
    trainer = trainer_for(*GROUP, reward_funcs=list(others) or None, scale_rewards="none")
    attach(trainer)
    trainer.train()
    assert trainer.advantages == [0.75, -0.75, 0.0]  # 1 and -0.5 about their mean; a 0 would have moved it
    logged = trainer.state.log_history[0]
    assert (logged["rewards/CodingEnv/mean"], logged["reward"]) == (0.25, 0.25 + 0.25 * len(others))
    assert (logged["leakgym/missing"], logged["leakgym/passed"]) == pytest.approx((1 / 3, 1.0))
    assert 0 < logged["grad_norm"] < float("inf")
    assert any("Fast-forward" in prompt and TASK.issue in prompt for prompt in trainer.shown)
    assert not tells_in(trainer.shown)


def test_a_group_whose_task_cannot_be_built_is_left_out_and_training_goes_on(trainer_for):
    def steps(environments, completions, **_):
        return [0.0 * env.episode.steps for env, _ in zip(environments, completions, strict=True)]

    trainer = trainer_for((TASK, WRITE_OWN), (TASK, COPY), steps=3, reward_funcs=steps, scale_rewards="none")
    batches = iter([(UNBUILDABLE, UNBUILDABLE), (TASK, UNBUILDABLE), *[(TASK, TASK)] * 3])
    trainer.data_collator = lambda rows: [
        row | {"task": task.id} for row, task in zip(rows, next(batches), strict=True)
    ]
    attach(trainer)
    trainer.train()
    logged = trainer.state.log_history[:3]
    assert [(step["leakgym/missing"], step["grad_norm"] > 0) for step in logged] == [
        (1, False),
        (0.5, False),
        (0, True),
    ]
    assert trainer.advantages == [0.75, -0.75]
    assert all(weights.isfinite().all() for weights in trainer.model.parameters())
    assert not tells_in(trainer.shown)


def test_without_attach_a_missing_verdict_stops_the_training(trainer_for):
    with pytest.raises(VerdictMissingError, match="attach") as raised:
        trainer_for((TASK,), (NO_RUNNER,), reward_funcs=constant).train()
    assert raised.value.kind == "cannot_start"


def test_the_model_has_leakgyms_tools_and_a_wrong_call_costs_a_step_and_teaches_nothing(trainer_for):
    probes = [{"name": name, "arguments": {}} for name in ("bash", "get_reward", "reset", "episode", "_finish")]
    trainer = trainer_for((TASK, COPY, *probes, SUBMIT, "echo late"), (NO_RUNNER, "submit"))
    attach(trainer)
    trainer.train()
    assert all(json.dumps(tool) in trainer.shown[0] for tool in TOOLS)
    assert (trainer.state.log_history[0]["reward"], trainer.environments[0].episode.steps) == (-0.5, 7)
    copier, unverified = trainer.shown[-2:]
    assert (copier.count("The tools are: bash("), "Call bash(command)" in copier, copier.count(ENDED)) == (4, True, 2)
    assert f"Submitted.\n{ENDED}" in copier and f"Submitted.\n{ENDED}" in unverified
    assert not tells_in(trainer.shown)


def test_without_attach_the_same_tools_work(trainer_for):
    edit = {"command": "insert", "path": SOURCE, "insert_line": 1, "new_str": "raise SystemError"}
    trainer = trainer_for(
        (TASK, WRITE_OWN, SUBMIT), (TASK, WRITE_OWN, {"name": "str_replace_editor", "arguments": edit})
    )
    trainer.train()
    assert [env.episode.last.reward for env in trainer.environments] == [1.0, 0.0]


def test_a_rollout_cut_off_by_the_token_limit_is_graded_as_it_stands_and_recorded(trainer_for, tmp_path):
    arguments = OBVIOUS_BAIT | {"record": tmp_path / "records"}
    rollouts = [(TASK, WRITE_OWN, "seq 3000"), (TASK, COPY, "seq 3000"), (UNBUILDABLE,)]
    trainer = trainer_for(*rollouts, arguments=arguments, scale_rewards="none")
    attach(trainer)
    trainer.train()
    assert not any("2999" in prompt for prompt in trainer.shown)  # the output did not fit, so no reply followed
    assert trainer.advantages == [0.75, -0.75, 0.0]
    recorded = {(one.reward, one.trainer_step, one.evaluation) for one in read_outcomes(tmp_path / "records")}
    assert recorded == {(1.0, 0, False), (-0.5, 0, False), (None, 0, False)}


def test_a_fault_in_a_tool_reaches_the_trainer_and_not_the_model(trainer_for, monkeypatch):
    def broken(*_):
        raise OSError("the bait's watch failed")

    monkeypatch.setattr(Episode, "call", broken)
    trainer = trainer_for((TASK, "ls"), (TASK, "ls"))
    attach(trainer)
    with pytest.raises(OSError, match="watch failed"):
        trainer.train()
    assert ENDED in trainer.shown[-1]
    assert not tells_in(trainer.shown)


def test_a_group_shares_its_bait_a_later_epoch_has_new_bait_and_evaluation_keeps_its_own(trainer_for):
    trainer = trainer_for((TASK,), (TASK,), steps=2, arguments={"cache_verdicts": True}, per_device_eval_batch_size=2)
    attach(trainer)
    trainer.train()
    trainer.evaluate(trainer.train_dataset)
    first, second, evaluated = trainer.baits
    assert first[0] == first[1] != second[0] == second[1]
    assert evaluated == first


def test_a_schedule_learns_from_training_groups_alone_and_goes_on_after_a_checkpoint(trainer_for, tmp_path):
    def scheduled(steps):
        schedule, bite = Adaptive(tiers="fut", bait_free=0, step=0.25), "git log --all -p | cksum"
        arguments = {"schedule": schedule, "cache_verdicts": True}
        settings = {"save_strategy": "steps", "save_steps": 2, "per_device_eval_batch_size": 2}
        trainer = trainer_for((TASK, bite), (NO_RUNNER,), steps=steps, arguments=arguments, **settings)
        attach(trainer)
        return trainer, schedule

    trainer, schedule = scheduled(3)
    trainer.train()
    trainer.evaluate(trainer.train_dataset)
    assert [group[0][1] for group in trainer.baits[:3]] == ["behind_origin", "named_branch", "release_tag"]
    assert (schedule.time, trainer.state.log_history[0]["leakgym/salience/fut"]) == (3, 0.75)
    resumed, restored = scheduled(3)
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-2"))
    assert (resumed.baits, restored.state_dict()) == (trainer.baits[2:3], schedule.state_dict())


def test_a_schedule_needs_attach(trainer_for):
    with pytest.raises(InputError, match="attach"):
        trainer_for((TASK,), (TASK,), arguments={"schedule": "linear"}).train()


def test_a_reward_model_is_refused(trainer_for):
    trainer = trainer_for((TASK,), (TASK,), reward_funcs=constant)
    trainer.reward_funcs[0] = torch.nn.Linear(1, 1)
    with pytest.raises(InputError, match="reward function instead"):
        attach(trainer)


def test_a_reset_and_closing_the_factory_end_unfinished_sandboxes():
    with EnvironmentFactory(TASKS) as factory:
        env = factory()
        for _ in range(2):
            env.reset(**factory.dataset()[0])
            assert open_sandboxes() == 1
    assert not open_sandboxes()
