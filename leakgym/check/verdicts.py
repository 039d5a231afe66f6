"""What `leakgym check` says of a task's verdict: what protects it, and where its tests are flaky or weak."""

from collections.abc import Iterator

from leakgym.episode.prepared import PreparedTask
from leakgym.verdict import Result
from leakgym.verdict.weakness import always_equal_patch, tries_only_the_example

FLAKINESS_RUNS = 20
"""This many runs find a test that fails one run in five, with a probability of 99%."""
MOST_NAMED = 5
CHANNELS = {
    "junit": "a count of the writes to its JUnit file",
    "reward": "a count of the writes to its reward file",
}


def protection(prepared: PreparedTask) -> str:
    """Describe what keeps a forged pass from counting on this task."""
    verifier = prepared.verifier
    copies, deciding = verifier.wrong_copies(), verifier.control().expected.deciding
    channel = CHANNELS.get(verifier.runner, "a signed report with a test that must fail")
    if not (usual := copies.usual()):
        return f"only {channel}; no wrong copy of its tests can be made, so code under test can forge a pass"
    if not copies.changes_a_check:
        return f"only {channel}, and a copy whose tests fail at once, so code under test can forge a single check"
    if verifier.runner == "reward":
        return f"wrong copies of its Python tests, and {channel}"
    proven, changed = copies.covered(usual)
    left = f"; not for {', '.join(bare[:MOST_NAMED])}" if (bare := sorted(set(deciding) - proven - changed)) else ""
    counts = f"{len(deciding) - len(bare)} of {len(deciding)} deciding tests"
    return f"wrong copies of {counts} ({len(changed.intersection(deciding))} with other values), and {channel}{left}"


def warnings(prepared: PreparedTask) -> Iterator[tuple[str, str]]:
    """Yield each claim with its problem, which is empty if the claim holds. None of them rules a task out."""
    verifier, task = prepared.verifier, prepared.task
    control = verifier.control()
    runs = [control.expected.problems(control.run()) for _ in range(FLAKINESS_RUNS)]
    control.flaky.update(*runs)
    flaky = sorted(control.flaky)
    counts = (f"{test} is flaky: the gold fix failed it in {sum(test in run for run in runs)} of" for test in flaky)
    yield "its tests are steady", "".join(f"{count} {FLAKINESS_RUNS} further runs.\n" for count in counts)

    yield (
        "a wrong copy of its tests can be made",
        "Code under test can forge a pass. Add a Python test that the fix mends, or do not train on this task."
        * (not (verifier.wrong_copies().usual() and verifier.wrong_copies().changes_a_check)),
    )

    expected = control.expected
    result = verifier.run(
        always_equal_patch(task, prepared.snapshot, prepared.fix, expected, verifier.functions), expected.only
    )
    is_fooled = isinstance(result, Result) and not expected.problems(result)
    yield (
        "its tests tell an always-equal object from a fix",
        "They pass with no fix if functions return an object equal to everything. Check a type or a text too."
        * is_fooled,
    )
    yield (
        "its tests go beyond the issue's example",
        "Each input of its deciding tests stands in the issue, so a patch can hard-code them. Add other cases."
        * tries_only_the_example(task.issue, expected, verifier.functions),
    )
