"""Turn a data set's own test commands into one that reports its results, since a patch can forge a printed log.

A script is never run whole. Its exports and its test command are kept, and its steps that install are dropped. If it
starts pytest more than once, or through tox, nox, hatch or a script, plain pytest runs the listed tests' files instead.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Any

from leakgym.tasks.rows import TaskFileRow, UnusableTaskError

# Unlike the default command, this keeps the project's own options, as the lists were made with them.
PYTEST = "python -m pytest --tb=line {tests}"
RUNS_PYTEST = re.compile(r"(?<![\w.-])py\.?test(?![\w./=-])")
RUNS_PYTHON = re.compile(r"\b(python[\d.]*|nosetests|nose2)\s|\.py\b")
# These make an environment of their own, or pass on none of the variables that load the reporter.
ISOLATES = re.compile(r"(?<![\w./-])(tox|nox|hatch)\s")
INSTALLS = re.compile(r"\b(pip[\d.]*|apt|apt-get|conda|poetry|pdm|uv)\s+(-\S+\s+)*(install|update|sync)\b")
UNITTEST_NAME = re.compile(r"\w+ \([\w.]+\)")
HERE_DOCUMENT = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?\n.*?^\1$", re.DOTALL | re.MULTILINE)
TEST_PART = re.compile(r"^[^\n]*>>>>> Start Test Output[^\n]*\n(.*?)^[^\n]*>>>>> End Test", re.DOTALL | re.MULTILINE)
ASSIGNMENTS = re.compile(r"""(?:\w+=(?:'[^']*'|"[^"]*"|[^\s'"])*\s+)+""")
LOCALE = re.compile(r"export (?:LANG|LC_\w+)=['\"]?([a-z]+_[A-Z]+)")


def split_script(row: TaskFileRow) -> tuple[list[str], list[str]]:
    """The lines of `eval_script` before its tests, without the diff that it quotes, and those that run the tests."""
    script = HERE_DOCUMENT.sub("", row.text("eval_script", "").replace("\r\n", "\n")).replace("\\\n", "")
    if not script.strip():
        return [], []
    if not (tests := TEST_PART.search(script)):
        raise UnusableTaskError(
            f"{row.place}: the field 'eval_script' does not mark its tests with '>>>>> Start Test Output' and "
            "'>>>>> End Test Output'; add those lines, or a 'test_command'."
        )
    return [line.strip() for line in script[: tests.start()].splitlines()], tests[1].strip().splitlines()


def exports(lines: Iterable[str]) -> str:
    """The `export` lines. A locale is set only if the image has it, since generating one takes root."""
    kept = []
    for line in dict.fromkeys(line for line in lines if line.startswith("export ")):
        locale = LOCALE.match(line)
        kept.append(f"case $(locale -a 2>/dev/null) in *{locale[1]}*) {line} ;; esac\n" if locale else f"{line}\n")
    return "".join(kept)


def variables_of(commands: Iterable[str]) -> list[str]:
    """What `NAME=value command` sets, as lines that export it."""
    return [f"export {found[0].strip()}" for command in commands if (found := ASSIGNMENTS.match(command))]


def own_runner(row: TaskFileRow, commands: Sequence[str], failing: Sequence[str]) -> dict[str, Any]:
    """A task's `test_command` and `test_results`. The image is already installed, and only one runner can report."""
    chains = [[step.strip() for step in command.split(" && ") if not INSTALLS.search(step)] for command in commands]
    steps, script = [step for chain in chains for step in chain], "\n".join(map(" && ".join, filter(None, chains)))
    runs = len(RUNS_PYTEST.findall(script))
    if runs == 1 and not ISOLATES.search(script) and any("::" in test for test in failing):
        return {"test_command": script, "test_results": "pytest"}
    if any(".py::" in test for test in failing):
        return {"test_command": exports([*steps, *variables_of(steps)]) + PYTEST, "test_results": "pytest"}
    if RUNS_PYTHON.search(script) and not runs and any(map(UNITTEST_NAME.match, failing)):
        return {"test_command": script, "test_results": "unittest"}
    raise unreadable(row, f"its tests run with {shlex.quote(' && '.join(commands)[:80])}")


def unreadable(row: TaskFileRow, cause: str) -> UnusableTaskError:
    return UnusableTaskError(
        f"{row.place}: {cause}, and their results are only printed, which a patch could forge. "
        "Give the row a 'test_command' that writes JUnit XML to {junit}, or a reward to {reward}."
    )
