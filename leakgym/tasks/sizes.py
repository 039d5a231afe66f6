"""How large a task may be. The limits lie far above published sets, and catch a wrong column or a runaway script."""

from leakgym.core.task import Task
from leakgym.tasks.rows import UnusableError

MOST_ISSUE_CHARACTERS = 4 << 20
MOST_DIFF_CHARACTERS = 32 << 20
MOST_TESTS = 1_000_000


def require_ordinary_size(task: Task, place: str) -> None:
    sizes = (
        ("problem_statement", task.issue, MOST_ISSUE_CHARACTERS, "characters; shorten it"),
        ("patch", task.bug or task.fix, MOST_DIFF_CHARACTERS, "characters; take generated files out of it"),
        ("test_patch", task.tests, MOST_DIFF_CHARACTERS, "characters; put large test data in the repository"),
        ("FAIL_TO_PASS", task.fail_to_pass, MOST_TESTS, "tests; name fewer"),
        ("PASS_TO_PASS", task.pass_to_pass, MOST_TESTS, "tests; name fewer"),
    )
    for field, value, most, remedy in sizes:
        if value and len(value) > most:
            raise UnusableError(f"{place}: the field {field!r} is over the limit of {most:,} {remedy}.")
