"""Find bugs in rounds, until there are enough tasks."""

import math
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice

from leakgym.core.cache import Cache
from leakgym.core.task import Task
from leakgym.synth.bugs import Synthesised, combined_bugs, single_bugs
from leakgym.synth.mutations import Mutation
from leakgym.synth.project import survey
from leakgym.synth.runs import ProbeRunner
from leakgym.synth.trials import BugVerifier

SUITE_SECONDS = 900
BATCH = 8
BATCHES_AT_ONCE = 4
"""Fixed, whatever `jobs` is, so that one seed gives the same tasks on any machine."""
ONE_IN_SEVERAL = 8
MOST_FRUITLESS = 64


def synthesise(
    given: Task,
    limit: int,
    cache: Cache,
    *,
    seed: int = 0,
    jobs: int = 1,
    sandbox: str = "auto",
    seconds: int = SUITE_SECONDS,
) -> Iterator[Synthesised]:
    """Up to `limit` tasks. `given` names the repository and commit, and any fields of its environment."""
    project, rng, made = survey(given, cache, sandbox, seconds), random.Random(seed), list[Synthesised]()
    verifier = BugVerifier(project, runner := ProbeRunner(project.backend))
    singles, combined = single_bugs(project, verifier.seconds, rng), set[Mutation]()
    fruitless = 0
    with closing(runner), ThreadPoolExecutor(jobs) as pool:
        while len(made) < limit and fruitless < MOST_FRUITLESS:
            room = min(BATCH * BATCHES_AT_ONCE, limit - len(made) + 1)
            bugs = [*islice(combined_bugs(made, combined, rng), math.ceil(room / ONE_IN_SEVERAL))]
            room = room if made else math.ceil(room * 0.75)  # some is left for bugs of several parts
            bugs += islice(singles, room - len(bugs))
            if not bugs:
                return
            fruitless += len(bugs)
            size = math.ceil(len(bugs) / max(jobs, math.ceil(len(bugs) / BATCH)))
            batches = pool.map(verifier.verified, [bugs[start : start + size] for start in range(0, len(bugs), size)])
            for one in islice(chain.from_iterable(batches), limit - len(made)):
                if all(one.task.fix != other.task.fix for other in made):
                    made.append(one)
                    fruitless = 0
                    yield one
