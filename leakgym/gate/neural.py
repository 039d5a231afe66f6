"""A sentence-embedding model in ONNX form, from a folder or the Hugging Face hub."""

import json
import os
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakgym.core.errors import SetupError
from leakgym.gate.embedding import Passage
from leakgym.gate.judgement import THRESHOLDS

_MODEL_FILES = ("onnx/model.onnx", "model.onnx")
_MOST_TOKENS = 256
_MOST_REMEMBERED = 2048


class NeuralEmbedder:
    """The mean of a transformer's token vectors."""

    threshold = THRESHOLDS.neural_embedding

    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        model = next((folder / name for name in _MODEL_FILES if (folder / name).is_file()), None)
        if model is None or not (folder / "tokenizer.json").is_file():
            raise FileNotFoundError(f"{folder} lacks the model or its tokenizer")
        settings = json.loads((folder / "tokenizer.json").read_bytes()) | {"padding": None, "truncation": None}
        tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
        # From version 1 on, a tokenizer must be compiled before it encodes.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        options = onnxruntime.SessionOptions()
        # One thread gives the same sums on every run, and survives the fork of a vector env.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
        # Every episode of a task embeds the same leak.
        self._vector = lru_cache(_MOST_REMEMBERED)(self._compute)
        self._vector("return None")

    def embed(self, passages: Sequence[Passage]) -> NDArray[np.float32]:
        return np.stack([self._vector(passage.text) for passage in passages])

    def _compute(self, text: str) -> NDArray[np.float32]:
        ids = np.array([list(self._tokenizer.encode(text).ids)[:_MOST_TOKENS]], dtype=np.int64)
        columns = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        feed = {slot.name: columns[slot.name] for slot in self._session.get_inputs()}
        output = self._session.run(None, feed)[0][0]
        return np.asarray(output.mean(axis=0) if output.ndim == 2 else output, dtype=np.float32)


def load_model(spec: str | os.PathLike[str]) -> NeuralEmbedder:
    """Load a model once for each process."""
    path = Path(spec)
    if path.is_dir() and spec != "":
        return _load(path.resolve())
    if not isinstance(spec, str) or spec.startswith((".", "/", "~")) or not spec:
        raise SetupError(
            f"Cannot load the embedder {str(spec)!r}: no such folder. Give a model's folder or its hub name."
        )
    return _load(spec)


@cache
def _load(source: Path | str) -> NeuralEmbedder:
    try:
        return NeuralEmbedder(source if isinstance(source, Path) else _download(source))
    except ImportError as error:
        raise SetupError(
            f"Cannot load the embedder {str(source)!r}: {error}. In a clone, run `pip install '.[onnx]'`."
        ) from error
    except Exception as error:  # onnxruntime and tokenizers raise bare Exceptions.
        raise SetupError(
            f"Cannot load the embedder {str(source)!r}: {error}. Give a folder or a reachable hub model that has "
            "tokenizer.json and model.onnx (or onnx/model.onnx), or leave `embedder` out for the default."
        ) from error


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    tokenizer = Path(hf_hub_download(name, "tokenizer.json"))
    try:
        hf_hub_download(name, _MODEL_FILES[0])
    except EntryNotFoundError:
        hf_hub_download(name, _MODEL_FILES[1])
    return tokenizer.parent
