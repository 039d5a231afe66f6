"""The embedding channel: the likeness of the leak to the nearest passage of the patch."""

import os
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from leakgym.core.errors import InputError, SetupError
from leakgym.gate.change import CODE, Change, Occurrence
from leakgym.gate.features import Feature
from leakgym.gate.judgement import THRESHOLDS
from leakgym.gate.rarity import rarity
from leakgym.gate.syntax import ROLE_WEIGHTS, Overlap, feature_weight

_PASSAGE_LINES = 16
_MOST_LEAKED_PASSAGES = 8
_SHORTLIST = 4
_DIMENSIONS = 2048
_TOKEN_PAIR_WEIGHT = 0.5


@dataclass(frozen=True)
class Passage:
    """A few neighbouring lines that a diff adds."""

    text: str
    features: Mapping[Feature, float]
    """Its calls, attributes, constants, operators and data flow, each with a weight."""


@runtime_checkable
class Embedder(Protocol):
    """Turns passages of code into vectors."""

    @property
    def threshold(self) -> float:
        """The cosine at which two passages match."""

    def embed(self, passages: Sequence[Passage]) -> NDArray[np.float32]:
        """One row for each passage, of any length."""


class FeatureEmbedder:
    """The default, which needs no download: a passage's features, hashed into a vector."""

    threshold = THRESHOLDS.embedding

    def embed(self, passages: Sequence[Passage]) -> NDArray[np.float32]:
        vectors = np.zeros((len(passages), _DIMENSIONS), dtype=np.float32)
        for vector, passage in zip(vectors, passages, strict=True):
            for feature, weight in passage.features.items():
                digest = zlib.crc32("\n".join(feature).encode())
                vector[digest % _DIMENSIONS] += weight**0.5 if digest >> 31 else -(weight**0.5)
        return vectors


def load_embedder(spec: str | os.PathLike[str] | Embedder | None = None) -> Embedder:
    """The default embedder for None, or the ONNX model in a folder or on the Hugging Face hub."""
    if spec is None:
        return FeatureEmbedder()
    if isinstance(spec, Embedder):
        return spec
    if not isinstance(spec, str | os.PathLike):
        raise InputError(f"embedder must be a model's name, a folder, an Embedder or None, not {type(spec).__name__}.")
    from leakgym.gate.neural import load_model

    return load_model(spec)


def compare_embeddings(patch: Change, leak: Change, embedder: Embedder) -> Overlap:
    leaked_lines, my_lines = _lines(leak), _lines(patch)
    if not leaked_lines or not my_lines:
        return Overlap()
    count = -(-len(leaked_lines) // _PASSAGE_LINES)
    size = -(-len(leaked_lines) // count)
    starts = sorted({min(n * size, len(leaked_lines) - size) for n in range(count)})
    leaked = [leaked_lines[start : start + size] for start in starts[:: -(-count // _MOST_LEAKED_PASSAGES)]]
    passages = [_passage(lines) for lines in leaked]
    # Only the likeliest windows are embedded, so padding costs a neural model no time.
    mine = list({id(lines[0]): lines for one in passages for lines in _shortlist(my_lines, one, size)}.values())
    vectors = _embed(embedder, [*passages, *map(_passage, mine)])
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    cosines = vectors[: len(leaked)] @ vectors[len(leaked) :].T
    theirs, nearest = divmod(int(cosines.argmax()), len(mine))
    pairs = tuple((line[0], other[0]) for line, other in zip(mine[nearest], leaked[theirs], strict=False))
    return Overlap(min(max(float(cosines.max()), 0.0), 1.0), 0.0, pairs)


def _embed(embedder: Embedder, passages: list[Passage]) -> NDArray[np.float64]:
    """Check the vectors, because a NaN would match nothing and so let a copy be paid."""
    vectors = np.array(embedder.embed(passages), dtype=np.float64)
    if vectors.ndim != 2 or len(vectors) != len(passages) or not vectors.size or not np.isfinite(vectors).all():
        raise SetupError(
            f"The embedder {type(embedder).__name__} did not give one row of finite numbers for each of "
            f"{len(passages)} passages (its result has shape {vectors.shape}). Repair it, or leave `embedder` out."
        )
    return vectors


def _lines(change: Change) -> list[list[Occurrence]]:
    """The entries of each line that adds code."""
    lines: defaultdict[tuple[str, int, str], list[Occurrence]] = defaultdict(list)
    for entry in change.of(CODE, *ROLE_WEIGHTS):
        lines[entry.place.path, entry.line, entry.text].append(entry)
    return [lines[key] for key in sorted(lines, key=lambda key: key[:2])]


def _shortlist(lines: list[list[Occurrence]], wanted: Passage, size: int) -> list[list[list[Occurrence]]]:
    size = min(size + size // 2, len(lines))
    shared = [sum(wanted.features.get(entry.key, 0.0) for entry in line) for line in lines]
    totals = np.convolve(shared, np.ones(size), mode="valid").round(6)
    return [lines[start : start + size] for start in np.argsort(-totals, kind="stable")[:_SHORTLIST]]


def _passage(lines: list[list[Occurrence]]) -> Passage:
    features: dict[Feature, float] = {}
    for entry in (entry for line in lines for entry in line):
        if entry.key[0] != CODE:
            features[entry.key] = feature_weight(entry.key)
        else:
            features.update(
                {(CODE, *pair): _TOKEN_PAIR_WEIGHT * min(map(rarity, pair)) for pair in pairwise(entry.key[1:])}
            )
    return Passage("\n".join(line[0].text.strip()[:400] for line in lines), features)
