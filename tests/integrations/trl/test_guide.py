"""The guide's commands as they stand, with one task a side and a tiny random model."""

import json
import re

import pytest
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from trl.chat_template_utils import qwen2_5_chat_template

from leakgym.runs.metrics import read_outcomes
from leakgym.runs.records import Records
from tests.support.manual import ROOT, example, shell


@pytest.fixture
def tiny(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.chat_template = qwen2_5_chat_template
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=8192, **sizes))
    for part in (tokenizer, model):
        part.save_pretrained(tmp_path / "tiny")
    return tmp_path / "tiny"


def test_the_guide_leads_to_a_checkpoint_and_its_report(tmp_path, tiny):
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    shell(re.sub(r"--sample \d+", "--sample 1", example("train.md", "leakgym tasks prepare")), tmp_path)
    train, report = example("train.md", "docs/examples/train.py").splitlines()
    shell(f"{train} --model {tiny} --steps 2 --group 2 --tokens 8\n{report}", tmp_path)

    run = tmp_path / "first"
    assert (run / "checkpoints/checkpoint-2/adapter_model.safetensors").exists()
    played = {
        name: sorted((one.trainer_step, one.evaluation, one.reward) for one in read_outcomes(run / name))
        for name in ("training", "held-out")
    }
    assert played["training"] == [(step, False, 0.0) for step in (0, 0, 1, 1)]
    assert played["held-out"] == [(step, True, 0.0) for step in (0, 1, 2)]
    assert len({Records(run / name).manifests()[0].settings["salt"] for name in played}) == 2
    [summary] = run.glob("report/*.json")
    assert json.loads(summary.read_text())["checkpoints"]
