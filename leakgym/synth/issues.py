"""Write a bug's issue as a user would: from what the tests' calls gave with and without it, never from its code."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from leakgym.synth.runs import MOST_CALLS, ProbeResult

MOST_STEPS, MOST_CASES, MOST_MESSAGE = 4, 4, 140
FAILED_CHECKS = ("AssertionError", "Failed")


class ObservedCall(NamedTuple):
    """`end` is `returns`, with a repr or None, or `raises`, with a type and a message."""

    name: str
    owner: str | None
    arguments: str
    end: str
    value: Any

    @property
    def text(self) -> str:
        return f"`{self.name}({self.arguments})`" + (f" on `{self.owner}`" if self.owner else "")

    @property
    def outcome(self) -> str:
        if self.end == "raises":
            return f"raises {_exception(*self.value)}"
        return f"returns `{self.value}`" if self.value and (self.value != "None" or self.name.islower()) else "succeeds"


@dataclass(frozen=True)
class Symptom:
    """`clarity` ranks how well it tells a reader what to reproduce."""

    title: str
    seen: str
    expected: str
    steps: Sequence[ObservedCall]
    clarity: float


def write_issue(project: str, failing: Sequence[str], good: ProbeResult, bad: ProbeResult) -> str:
    """Empty if there is nothing to tell. With one failing test the right value is withheld, to foil hard-coding."""
    symptoms = [_symptom(project, test, good, bad) for test in failing if test in bad.errors]
    symptom = max(symptoms, key=lambda one: one.clarity)
    if not symptom.clarity:
        return ""
    parts = [symptom.title]
    if symptom.steps:
        parts.append("To reproduce, call:" + "".join(f"\n{n}. {step.text}" for n, step in enumerate(symptom.steps, 1)))
    is_withheld = len(failing) == 1 and symptom.expected
    parts.append(f"{symptom.seen} {'That should not happen.' if is_withheld else symptom.expected}".strip())
    cases = list(dict.fromkeys(filter(None, map(_in_words, failing))))
    more = ", and more" if len(cases) > MOST_CASES else ""
    parts += [f"It shows in these cases: {'; '.join(cases[:MOST_CASES])}{more}."] if cases else []
    return "\n\n".join(parts)


def join_issues(issues: Sequence[str]) -> str:
    first = issues[0].partition("\n")[0]
    return "\n\n## ".join([f"{first}, and more is broken\n\nOne of these may hide another.", *issues])


def _symptom(project: str, test: str, good: ProbeResult, bad: ProbeResult) -> Symptom:
    right, wrong = ([ObservedCall(*call) for call in run.calls.get(test, ())] for run in (good, bad))
    for number, (before, after) in enumerate(zip(right, wrong, strict=False)):
        if before[:3] != after[:3]:
            break
        if before.outcome != after.outcome:
            does = f"raises `{after.value[0]}`" if after.end == "raises" else "gives a wrong result"
            does = "accepts what it should refuse" if (before.end, after.end) == ("raises", "returns") else does
            steps = wrong[:number][-MOST_STEPS:] if "." in after.name and not after.owner else []
            seen = f"{'Then ' * bool(steps)}{after.text} {after.outcome}."
            clarity = 3 - ("..." in after.arguments) - bool(steps) / 2 - (after.name[0] == "_")
            expected = f"The right behaviour is that it {before.outcome}."
            return Symptom(f"`{after.name}` {does}", seen, expected, steps, clarity)
    kind, message, compared = bad.errors[test]
    wrong = [call for call in wrong if call.name[0] != "_"] if len(wrong) < MOST_CALLS else []
    subject, steps = f"`{wrong[-1].name}`" if wrong else project, wrong[-MOST_STEPS:]
    if kind not in FAILED_CHECKS:
        return Symptom(f"`{kind}` from {subject}", f"It ends with {_exception(kind, message)}.", "", steps, 1)
    title = f"Wrong behaviour of {subject}: {_in_words(test)}"
    if compared and all(compared):
        return Symptom(title, "The outcome is wrong.", "`{}` and `{}` should be equal.".format(*compared), steps, 1.5)
    seen = "No error or warning comes where one is due." if "DID NOT" in message else "The outcome is wrong."
    return Symptom(title, seen, "", steps, bool(steps) / 2)


def _exception(kind: str, message: str) -> str:
    message = " ".join(message.split())
    is_telling = 0 < len(message) <= MOST_MESSAGE and not re.search(r"0x|/tmp|/workspace|`", message)
    return f"`{kind}: {message}`" if is_telling else f"`{kind}`"


def _in_words(test: str) -> str:
    """A test's class and name, as in `parser: empty input`."""
    names = (re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower() for name in test.partition("[")[0].split("::")[1:])
    return ": ".join(filter(None, (" ".join(re.sub(r"\btests?( ?case)?\b", "", name).split()) for name in names)))
