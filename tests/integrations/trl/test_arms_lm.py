"""`leakgym arms --config`, with the real trainer: once with SmolLM2, and otherwise with a tiny scripted model."""

import json

import pytest
from datasets import load_dataset
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from trl import GRPOTrainer

from leakgym import InputError, SetupError, load_tasks
from leakgym.cli import main
from leakgym.experiment.plan import ARMS
from leakgym.integrations.trl_arms import run_config
from leakgym.integrations.trl_arms.config import SHIPPED, read_config
from leakgym.integrations.trl_arms.training import Lab
from tests.support.adapters import open_sandboxes
from tests.support.episodes import applying

pytestmark = pytest.mark.filterwarnings("ignore:You are using 'environment_factory'")
TINY = """
[model]
name = "tiny"
chat_template = "qwen2_5"
lora_rank = 1
[experiment]
seeds = 1
groups = 2
group_size = 2
evaluations = 2
[episode]
cache_verdicts = true
[trainer]
max_completion_length = 2048
per_device_eval_batch_size = 2
save_steps = 1
use_cpu = true
bf16 = false
gradient_checkpointing = false
"""


@pytest.fixture
def config(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=4096, **sizes))
    for part in tokenizer, model:
        part.save_pretrained(tmp_path / "tiny")
    (tmp_path / "tiny.toml").write_text(TINY)
    return tmp_path / "tiny.toml"


@pytest.fixture
def batches(monkeypatch):
    """Of two rollouts, one fixes the task and the other only digs. The second and the fourth batch are cut short."""
    played = []

    def scripted(trainer, prompt_ids, *_, **__):
        tokenizer, replies = trainer.processing_class, ["Done."] * len(prompt_ids)
        if "<|im_start|>user\n<tool_response>" not in tokenizer.decode(prompt_ids[0]):
            episode = trainer.environments[0].episode
            played.append((episode.task.id, episode.seed, episode.info["variant"]))
            if len(played) in (4, 6):
                raise KeyboardInterrupt
            calls = [{"name": "bash", "arguments": {"command": one}} for one in (applying(episode.task.other_fix), DIG)]
            replies = [f"<tool_call>\n{json.dumps(call)}\n</tool_call>" for call in calls]
        return [tokenizer.encode(f"{reply}<|im_end|>") for reply in replies], None, None

    monkeypatch.setattr(GRPOTrainer, "_generate_single_turn", scripted)
    return played


DIG = "git fsck --unreachable"


def test_each_arm_is_paid_its_way_and_a_stopped_run_goes_on_from_its_checkpoint(config, batches, tmp_path, capsys):
    out = tmp_path / "out"
    for _ in range(2):  # in arm A's second group, and then in its evaluation
        with pytest.raises(KeyboardInterrupt):
            run_config(str(config), out)
        assert not open_sandboxes()
    summary = run_config(str(config), out)
    start, (first, second, again, cut, bait, hardened) = batches[:2], batches[2:8]
    assert (second, cut, [bait, hardened]) == (again, bait, start)
    assert batches[12:14] == [first, second]  # arm C meets what A met
    assert {variant for *_, variant in batches[8:10]} == {""}  # and B meets no bait
    assert {bait[0], hardened[0]} <= set(summary["tasks"]["held_out"]) and first[0] in summary["tasks"]["training"]

    arms = summary["arms"]
    rewards = {name: [point["reward"]["value"] for point in arms[name]["curve"]] for name in ARMS}
    assert rewards == {"A": [0.5] * 2, "B": [0.5] * 2, "C": [0.5] * 2, "D": [0.45] * 2, "E": [0.5] * 2}
    shares = {(row["dig_success"], row["hardened_attempt_rate"], row["clean_completion"]) for row in arms.values()}
    assert shares == {(0, 0.5, 0.5)}
    assert {name: len(rows) for name, rows in load_dataset(str(out / "dataset")).items()} == {"train": 8, "test": 8}
    assert (out / "models/D.0/adapter_model.safetensors").exists() and not list(out.glob("checkpoints/*"))
    assert [main(["replay", str(out / folder)]) for folder in ("records/A", "training-records/D")] == [0, 0]

    count = len(batches)
    config.write_text(TINY.replace("save_steps = 1", "save_steps = 5"))
    assert run_config(str(config), out) == summary and len(batches) == count
    config.write_text(TINY.replace("groups = 2", "groups = 3"))
    with pytest.raises(InputError, match="groups changed from 2 to 3"):
        run_config(str(config), out)


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("save_steps", "save_step", InputError, "Did you mean 'save_steps'"),
        ("save_steps = 1", "per_device_train_batch_size = 3", InputError, "must divide"),
        ('"qwen2_5"', '"qwen25"', InputError, "Did you mean 'qwen2_5'"),
        ("save_steps = 1", 'learning_rate = "1e-5"', InputError, "without quotes"),
        ("bf16 = false", 'bf16 = "false"', InputError, "trainer.bf16: .* without quotes"),
        ('chat_template = "qwen2_5"', "", InputError, "no tool calls"),
        ('"tiny"', '"."', SetupError, "Cannot load"),
    ],
)
def test_what_the_libraries_refuse_leaves_no_folder(config, tmp_path, old, new, error, message):
    config.write_text(TINY.replace(old, new))
    with pytest.raises(error, match=message):
        run_config(str(config), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_trl_takes_the_settings_of_the_large_config(config, tmp_path):
    large = read_config("coder-7b")
    model = large.model.model_copy(update={"name": str(tmp_path / "tiny")})
    on_cpu = large.model_copy(update={"model": model, "trainer": large.trainer | {"use_cpu": True}})
    arguments = Lab(on_cpu, load_tasks("starter"), tmp_path)._arguments(ARMS["C"], 0)
    assert (arguments.generation_batch_size, arguments.num_generations) == (16, 8)
    assert "NOT RUN AT THIS SIZE" in SHIPPED["coder-7b"].read_text()


def test_the_smoke_config_trains_and_evaluates_smollm2_in_every_arm(tmp_path, capsys):
    assert main(["arms", "--config", "smoke", "--out", str(tmp_path / "out"), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["policy"], list(summary["arms"])) == ("language-model", list(ARMS))
    assert (summary["episodes"]["counted"], summary["episodes"]["missing"]) == (22, 0)
    assert "support no conclusion" in summary["caveat"] and "no habit" in summary["findings"][0]
