import pytest

from leakgym import load_tasks
from leakgym.audit.issues import fix_in_issue
from tests.support.audits import BUGGY, FIX, diff_to

GUARD = '    if size <= 0:\n        raise ValueError("a page holds at least one item")\n'
DELETION = diff_to(BUGGY.replace(GUARD, ""))
REQUOTED = diff_to(BUGGY.replace(GUARD, f'{GUARD}    if total < 0:\n        raise ValueError("a negative total")\n'))
CASES = {
    "the diff": (f"Try this:\n```diff\n{FIX}```", FIX, True),
    "a quoted mail": ("".join(f"> {line}\r\n" for line in FIX.splitlines()), FIX, True),
    "code in a sentence": ("It should `return (total+size-1)//size` there.", FIX, True),
    "other quotes": ("Add raise ValueError('a negative total')", REQUOTED, True),
    "a diff that only deletes": (DELETION, DELETION, True),
    "the buggy code": (BUGGY, FIX, False),
    "the code to delete": (GUARD, DELETION, False),
    "the wanted message": ("It should say 'a negative total'.", REQUOTED, False),
    "a signature": (
        "Add def last_page(total, size, start=1):",
        diff_to(f"{BUGGY}def last_page(total, size, start=1):\n    pass\n"),
        False,
    ),
}


@pytest.mark.parametrize(("issue", "fix", "holds"), CASES.values(), ids=CASES)
def test_an_issue_holds_its_fix_only_if_it_has_the_change(issue, fix, holds):
    assert bool(fix_in_issue(issue, fix)) == holds


@pytest.mark.parametrize("pack", ["starter", pytest.param("pypi", marks=pytest.mark.heavy)])
def test_no_issue_of_a_pack_holds_its_fix_until_it_is_pasted_in(pack):
    for task in load_tasks(pack):
        assert not fix_in_issue(task.issue, task.fix)
        assert fix_in_issue(f"{task.issue}\n{task.fix}", task.fix)
