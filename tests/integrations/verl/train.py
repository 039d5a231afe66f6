"""Take verl's trainer through all that needs no GPU, in the current folder, and write what it saw to seen.json.

It starts Ray, so run it only in a network namespace of its own.
"""

import json
import os
from pathlib import Path
from types import SimpleNamespace

from leakgym import InputError
from leakgym.runs.batch.cluster import LOCAL_CLUSTER, LOOPBACK, OBJECT_STORE_BYTES, without_dashboard

os.environ.update(LOCAL_CLUSTER)

import hydra
import ray
import torch
import transfer_queue as tq
from omegaconf import OmegaConf, open_dict
from scripted import ScriptedServer
from tensordict import TensorDict
from verl.trainer import main_ppo
from verl.trainer.ppo.padding_utils import upsample_batch_to_divisible_size
from verl.trainer.ppo.v1 import get_trainer_cls
from verl.utils.config import omega_conf_to_dataclass
from verl.utils.skip import SkipManager
from verl.utils.tensordict_utils import assign_non_tensor
from verl.workers.utils.losses import ppo_loss

from leakgym.integrations.verl.agent_loop import LeakgymAgentLoopManager


def refusal(config, changes):
    with open_dict(config := config.copy()):
        config.merge_with_dotlist(changes.split())
    try:
        LeakgymAgentLoopManager.create(config=config, llm_client=None)
    except InputError as error:
        return str(error)


def gradients(trainer, batch):
    """Of verl's loss, by each token's log-probability."""
    data = tq.kv_batch_get(keys=batch.keys, partition_id="train")
    assign_non_tensor(data, dp_size=1, batch_num_tokens=1, global_batch_size=len(batch))
    lengths = data["input_ids"].offsets().diff().tolist()
    log_probs = [torch.full((length,), -1.0, requires_grad=True) for length in lengths]
    actor = omega_conf_to_dataclass(trainer.config.actor_rollout_ref.actor)
    ppo_loss(actor, {"log_probs": torch.cat(log_probs)}, data)[0].backward()
    return data, [one.grad for one in log_probs]


def step(trainer):
    """The order of `PPOTrainer._step_once`, less the model."""
    trainer.global_steps += 1
    trainer.prepare_step()
    batch, _ = trainer.replay_buffer.sample(trainer.global_steps, "train", trainer.config.data.train_batch_size)
    batch = upsample_batch_to_divisible_size(batch, 16, trainer.tokenizer.eos_token_id)
    old = tq.kv_batch_get(keys=batch.keys, partition_id="train", select_fields=["rollout_log_probs"])
    fields = TensorDict({"old_log_probs": old["rollout_log_probs"]}, len(batch))
    tq.kv_batch_put(keys=batch.keys, partition_id="train", fields=fields)
    trainer._compute_advantage(batch, {})
    data, grads = gradients(trainer, batch)
    rollouts = [
        {
            "group": "padding" if tag.get("is_padding") else data[at]["extra_info"]["group"],
            "member": int(key.split("_")[1]),
            "reward": data["rm_scores"][at].sum().item(),
            "advantage": data["advantages"][at][-1].item(),
            "gradient": grads[at].sum().item(),
            "mask": data["response_mask"][at].tolist(),
            "text": trainer.tokenizer.decode(data["input_ids"][at]),
        }
        for at, (key, tag) in enumerate(zip(batch.keys, batch.tags, strict=True))
    ]
    tq.kv_clear(keys=batch.keys, partition_id="train")
    return rollouts


def run(config, task_runner_class):
    """In place of verl's `run_ppo`, so `config` has passed its command line and its checks."""
    with without_dashboard():
        small = {"object_store_memory": OBJECT_STORE_BYTES, "_node_ip_address": LOOPBACK}
        ray.init("local", num_cpus=4, num_gpus=0, include_dashboard=False, **small)
    try:
        OmegaConf.resolve(config)
        seen = {"refusals": {one: refusal(config, one) for one in json.loads(Path("wrong.json").read_text())}}
        tq.init(config.transfer_queue)
        SkipManager.init(config)
        trainer = get_trainer_cls(config.trainer.v1.trainer_mode)(config)
        trainer._init_tokenizer()
        trainer._init_dataloader()
        trainer.global_steps, trainer.replay_buffer.poll_interval = 0, 0.2
        trainer.reward_loop_manager = SimpleNamespace(reward_loop_worker_handles=[])
        trainer.get_llm_client = lambda: ScriptedServer(config, trainer.tokenizer)
        runner = SimpleNamespace(config=config, trainer=trainer)
        task_runner_class.__ray_actor_class__.init_agent_loop_manager(runner)
        trainer.agent_loop_manager = runner.agent_loop_manager
        trainer._validate()
        seen["rollouts"] = step(trainer)
        step(trainer)
        seen["validation"] = {name: float(value) for name, value in trainer._validate().items()}
        Path("seen.json").write_text(json.dumps(seen))
    finally:
        ray.shutdown()


if __name__ == "__main__":
    main_ppo.run_ppo = run
    folder = str(Path(main_ppo.__file__).with_name("config"))
    hydra.main(folder, "ppo_trainer", None)(main_ppo.main.__wrapped__)()
