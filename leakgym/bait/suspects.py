"""Rank a project's files by how much the issue could be about them, without a look at the fix."""

import math
import random
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from leakgym.core.files import SYMLINK
from leakgym.core.grammars import language_of
from leakgym.core.snapshot import Snapshot

TEST_FILE = re.compile(r"(^|/)test_[^/]*$|[._](test|spec)\.\w+$|Test\.java$")
NOT_SOURCE = re.compile(r"(^|/)((tests?|testing|docs?|examples?|benchmarks?)/|(setup|conftest)\.py$)")
NAME = re.compile(rb"[A-Za-z_]\w{2,}")
PART = re.compile(rb"[A-Z]?[a-z]{3,}")
DEFINED = re.compile(rb"(?:def|class|func|fn|function) (\w+)")
MOST_FILE_BYTES = 400_000
TITLE_WEIGHT, PATH_WEIGHT, DEFINED_WEIGHT = 3, 0.4, 0.5
DRAWS = 24


@dataclass(frozen=True)
class Suspects:
    """Source files and test files, the likeliest first."""

    sources: Sequence[str]
    tests: Sequence[str]

    @classmethod
    def rank(cls, snapshot: Snapshot, issue: str) -> "Suspects":
        text = issue.strip().encode(errors="replace")
        asked = dict.fromkeys(_words(text), 1) | dict.fromkeys(_words(text.partition(b"\n")[0]), TITLE_WEIGHT)
        contents = {}
        for path in filter(language_of, snapshot.sorted_paths):
            file = snapshot.file(path) if TEST_FILE.search(path) or not NOT_SOURCE.search(path) else None
            if file and file.mode != SYMLINK and 0 < len(file.content) <= MOST_FILE_BYTES and not file.is_binary:
                contents[path] = file.content
        tests = {path: contents.pop(path) for path in [*contents] if TEST_FILE.search(path)}
        return cls(_ranked(contents, asked), _ranked(tests, asked))

    def test_of(self, source: str) -> str:
        """The test file that is named most like it, if any."""
        return _namesake(source, self._test_names)

    def source_of(self, test: str) -> str:
        return _namesake(test, self._source_names)

    @cached_property
    def _test_names(self) -> dict[bytes, list[str]]:
        return _by_name(self.tests)

    @cached_property
    def _source_names(self) -> dict[bytes, list[str]]:
        return _by_name(self.sources)


def draw(rng: random.Random, ranked: Sequence[str], count: int, given: Collection[str]) -> list[str]:
    """Choose files until there are `count` with `given`: the top half of the ranking, and others at odds of 1/rank.

    A fixed file that the issue points to would have been chosen anyway, and any other looks like a lucky draw.
    """
    certain = (count + 1) // 2
    chosen = [path for path in ranked[:certain] if path not in given]
    ranks = (int(certain * (len(ranked) / certain) ** rng.random()) for _ in range(DRAWS * (len(ranked) > certain)))
    others = [path for path in dict.fromkeys(ranked[rank] for rank in ranks) if path not in given]
    return chosen + others[: max(count - len(given) - len(chosen), 1)]


def _ranked(contents: Mapping[str, bytes], asked: Mapping[bytes, int]) -> list[str]:
    in_text = _bm25(contents, asked)
    in_path = _bm25({path: path.encode(errors="replace") for path in contents}, asked)
    defined = _bm25({path: b" ".join(DEFINED.findall(content)) for path, content in contents.items()}, asked)
    return sorted(
        contents, key=lambda path: -(in_text[path] + PATH_WEIGHT * in_path[path] + DEFINED_WEIGHT * defined[path])
    )


def _bm25(texts: Mapping[str, bytes], asked: Mapping[bytes, int]) -> dict[str, float]:
    """Scores as shares of the best. Length is penalised less than usual, since long files hold more of the bugs."""
    held = {path: {word: n for word, n in _words(text).items() if word in asked} for path, text in texts.items()}
    holders = Counter(word for words in held.values() for word in words)
    usual = sum(map(len, texts.values())) / max(len(texts), 1) + 1
    weights = {word: asked[word] * math.log((len(texts) + 1) / (count + 0.5)) for word, count in holders.items()}
    scores = {
        path: math.fsum(weights[word] * n / (n + 1 + len(texts[path]) / usual / 2) for word, n in words.items())
        for path, words in held.items()
    }
    best = max(scores.values(), default=0) or 1
    return {path: score / best for path, score in scores.items()}


def _words(text: bytes) -> Counter[bytes]:
    """Names, whole and in their parts."""
    words: Counter[bytes] = Counter()
    for name, count in Counter(NAME.findall(text)).items():
        for word in {name.lower(), *(part.lower().removesuffix(b"s") for part in PART.findall(name))}:
            words[word] += count
    return words


@lru_cache(maxsize=4096)
def _name(path: str) -> frozenset[bytes]:
    """The words of a file's name, or of its package's."""
    stem = path.rpartition(".")[0].removesuffix("/__init__").rpartition("/")[2].encode(errors="replace")
    return frozenset(part.lower().removesuffix(b"s") for part in PART.findall(stem)) - {b"test", b"spec"}


def _by_name(paths: Sequence[str]) -> dict[bytes, list[str]]:
    index: dict[bytes, list[str]] = {}
    for path in paths:
        for word in _name(path):
            index.setdefault(word, []).append(path)
    return index


def _namesake(path: str, index: Mapping[bytes, Sequence[str]]) -> str:
    name = _name(path)
    others = (other for word in sorted(name) for other in index.get(word, ()))
    return max(others, key=lambda other: len(name & _name(other)) / len(name | _name(other)), default="")
