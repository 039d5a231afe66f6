from functools import partial

from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import qwen2_5_chat_template

from tests.support.manual import example, execute


def test_the_manuals_lines_train_a_model(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.chat_template = qwen2_5_chat_template
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=4096, **sizes))
    short = {"max_steps": 1, "num_generations": 2, "per_device_train_batch_size": 2, "max_completion_length": 8}
    config = GRPOConfig(tmp_path, logging_steps=1, use_cpu=True, bf16=False, report_to="none", **short)
    trainer = partial(GRPOTrainer, args=config, processing_class=tokenizer)
    names = execute(example("adapters.md", "with EnvironmentFactory("), GRPOTrainer=trainer, model=model)
    assert names["trainer"].state.log_history[0]["leakgym/missing"] == 0
