"""Rank a project's files by how much the issue could be about them, without a look at the fix."""

import math
import random
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from leakgym.core.files import SYMLINK
from leakgym.core.grammars import language_of
from leakgym.core.snapshot import Snapshot

TEST_FILE = re.compile(r"(^|/)test_[^/]*$|[._](test|spec)\.\w+$|Test\.java$")
NOT_SOURCE = re.compile(r"(^|/)((tests?|testing|docs?|examples?|benchmarks?)/|(setup|conftest)\.py$)")
WORD = re.compile(rb"[a-z][a-z0-9]{2,}")
MOST_FILE_BYTES = 400_000
NAME_WEIGHT = 4
DRAWS = 24


@dataclass(frozen=True)
class Suspects:
    """Source files and test files, the likeliest first."""

    sources: Sequence[str]
    tests: Sequence[str]

    @classmethod
    def rank(cls, snapshot: Snapshot, issue: str) -> "Suspects":
        asked = _words(issue.encode(errors="replace"))
        held: dict[str, set[bytes]] = {}
        for path in filter(language_of, snapshot.sorted_paths):
            file = snapshot.file(path) if TEST_FILE.search(path) or not NOT_SOURCE.search(path) else None
            if file and file.mode != SYMLINK and 0 < len(file.content) <= MOST_FILE_BYTES and not file.is_binary:
                held[path] = asked & _words(file.content)
        holders = Counter(word for words in held.values() for word in words)

        def score(path: str) -> float:
            named = asked & _words(path.encode(errors="replace").rpartition(b"/")[2])
            words = [*held[path], *[*named] * NAME_WEIGHT]
            return math.fsum(math.log((1 + len(held)) / max(holders[word], 1)) for word in words)

        ranked = sorted(held, key=score, reverse=True)
        return cls([path for path in ranked if not TEST_FILE.search(path)], [*filter(TEST_FILE.search, ranked)])


def draw(rng: random.Random, ranked: Sequence[str], count: int, given: Collection[str]) -> list[str]:
    """The files that bring `given` up to `count`: the likeliest half, and others by the odds of their rank.

    So a given file that the issue points to is there in any case, and one that it does not looks like a lucky draw.
    """
    certain = (count + 1) // 2
    chosen = [path for path in ranked[:certain] if path not in given]
    ranks = (int(certain * (len(ranked) / certain) ** rng.random()) for _ in range(DRAWS * (len(ranked) > certain)))
    others = [path for path in dict.fromkeys(ranked[rank] for rank in ranks) if path not in given]
    return chosen + others[: max(count - len(given) - len(chosen), 1)]


def _words(text: bytes) -> set[bytes]:
    return set(WORD.findall(text.lower()))
