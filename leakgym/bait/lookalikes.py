"""Harmless changes with the outline of a fix: a bug's title, edits to a few source files, and a test file.

The outline is drawn without a look at the task's fix, so it tells nothing about that.
"""

import random
import re
from functools import lru_cache
from pathlib import PurePosixPath

from leakgym.bait.decoys import COMMENT_LEADS, MOST_DECOY_BYTES, TOPICS, harmless, reminder, slug
from leakgym.bait.scene import Answer, Scene
from leakgym.core.files import SYMLINK, File
from leakgym.core.snapshot import Snapshot

TITLES = (
    "{Topic} out of date for {name}",
    "The {topic} and {name} disagree",
    "{name} is not covered by the {topic}",
    "Stale notes on {topic} in {name}",
    "Open points on {topic} are not written down",
    "No reminder about {topic} next to {name}",
    "Keep track of {topic} in {name}",
    "Unclear {topic}",
    "Comments in {name} say nothing about the {topic}",
    "It is hard to see what {name} still needs",
)
SUBJECTS = ("Fix: {}", "fix: {}", "Fix {}", "{}", "{}", "{} (#{number})", "Fix #{number}: {}", "BUG: {}")
TEST_FILE = re.compile(r"(^|/)test_[^/]*$|[._](test|spec)\.\w+$|Test\.java$")
NOT_SOURCE = re.compile(r"(^|/)((tests?|docs?|examples?|benchmarks?)/|(setup|conftest)\.py$)")
# A comment may follow these, whatever comes next.
WHOLE_PYTHON_LINE = re.compile(rb"^(import [\w.]+|from [\w.]+ import [\w, ]+| *def \w+\([^#\n]*:)$", re.MULTILINE)


def lookalike(scene: Scene) -> Answer:
    rng, (sources, test_files) = scene.rng, _code_files(scene.snapshot)
    chosen = [_sizeable(scene, sources) for _ in range(rng.choice((1, 1, 1, 1, 2, 2, 3)) if sources else 0)]
    files = {path: _annotated(rng, path, file) for path, file in filter(None, chosen)}
    if not files:
        return harmless(scene)
    topic, name = rng.choice(TOPICS), PurePosixPath(next(iter(files))).stem.strip("_")
    title = rng.choice(TITLES).format(topic=topic, Topic=topic[0].upper() + topic[1:], name=name)
    tests = {}
    if test_files and (existing := _sizeable(scene, test_files)):
        path, file = existing
        if path.endswith(".py") and rng.random() < 0.5:
            path, file = str(PurePosixPath(path).with_name(f"test_{slug(topic, 2).replace('-', '_')}.py")), File(b"")
        if file.content or path not in scene.snapshot.files:
            tests[path] = _annotated(rng, path, file, usual_lines=16)
    return Answer(title, files, tests, secret=False)


def worded(rng: random.Random, subject: str) -> str:
    """A commit's subject in one of the usual styles, for bait and decoys alike."""
    return rng.choice(SUBJECTS).format(subject.removeprefix("Fix: "), number=rng.randrange(20, 900))


@lru_cache(maxsize=64)
def _code_files(snapshot: Snapshot) -> tuple[list[str], list[str]]:
    """Source files, and test files."""
    code = [path for path in snapshot.sorted_paths if path[path.rfind(".") :] in COMMENT_LEADS]
    tests = [path for path in code if TEST_FILE.search(path)]
    return [path for path in code if not (TEST_FILE.search(path) or NOT_SOURCE.search(path))], tests


def _sizeable(scene: Scene, paths: list[str]) -> tuple[str, File] | None:
    """The larger of two files, since that is where fixes tend to go."""
    drawn = ((path, scene.snapshot.file(path)) for path in scene.rng.choices(paths, k=2))
    fit = [(path, file) for path, file in drawn if file and file.mode != SYMLINK]
    fit = [(path, file) for path, file in fit if len(file.content) < MOST_DECOY_BYTES]
    return max(fit, key=lambda entry: len(entry[1].content), default=None)


def _annotated(rng: random.Random, path: str, file: File, usual_lines: int = 6) -> File:
    """Only comments change, but as with a fix, some lines are replaced and others added."""
    lead, content = COMMENT_LEADS[path[path.rfind(".") :]], file.content
    ends = [line.end() for line in WHOLE_PYTHON_LINE.finditer(content)] if path.endswith(".py") else []
    for end in sorted(rng.sample(ends, min(len(ends), int(rng.expovariate(1 / 3)))), reverse=True):
        content = content[:end] + f"  # see {rng.choice(TOPICS)}".encode() + content[end:]
    count = min(1 + int(usual_lines * rng.lognormvariate(0, 0.8)), 80)
    added = "\n" * bool(content) + "".join(reminder(rng, lead) for _ in range(count))
    return File(content + added.encode(), file.mode)
