import ast
import inspect
import shlex

import pytest

from leakgym.core.files import File
from leakgym.synth.mutations import mutations
from leakgym.tasks.edits import edited

SOURCE = '''\
LIMIT = 3 + 4


def pick(näme, items):
    """Kept."""
    # Blank names are refused.
    if not näme.strip():
        raise ValueError("blank: %d" % 1)
    try:
        best = max(items, key=len)
    except ValueError:
        best = ""
    if len(best) > LIMIT and näme in best:
        return best
    else:
        return find(näme, items)
'''


def variants(source, kind):
    file = {"a.py": File(source.encode())}
    return [edited(file, [m.edit])["a.py"].text for m in mutations("a.py", source.encode()) if m.kind == kind]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("comparison", "> LIMIT", ">= LIMIT"),
        ("comparison", "näme in best", "näme not in best"),
        ("logic", "LIMIT and", "LIMIT or"),
        ("dropped condition", " and näme in best", ""),
        ("dropped negation", "not näme", "näme"),
        ("dropped call", ".strip()", ""),
        ("dropped argument", ", key=len", ""),
        ("wrong function", "max(", "min("),
        ("wrong variable", "max(items", "max(näme"),
        ("swapped arguments", "find(näme, items)", "find(items, näme)"),
        ("removed branch", SOURCE[SOURCE.index("    # Blank") : SOURCE.index("    try")], ""),
        ("removed branch", "    else:\n        return find(näme, items)\n", ""),
        ("removed guard", SOURCE[SOURCE.index("try") : SOURCE.index("    if len")], "best = max(items, key=len)\n"),
        ("gutted function", SOURCE[SOURCE.index("# Blank") :], "raise NotImplementedError\n"),
    ],
)
def test_a_bug_changes_its_own_bytes_and_no_others(kind, old, new, newline):
    assert SOURCE.replace(old, new).replace("\n", newline) in variants(SOURCE.replace("\n", newline), kind)


def test_module_level_code_and_messages_stay():
    assert variants(SOURCE, "arithmetic") == variants(SOURCE, "constant") == []


def test_nearly_every_bug_in_real_code_parses_and_quotes_none_of_it():
    content = inspect.getsource(shlex).encode()
    found, parsed = list(mutations("a.py", content)), 0
    for mutation in found[::5]:
        try:
            parsed += bool(ast.parse(edited({"a.py": File(content)}, [mutation.edit])["a.py"].content))
        except SyntaxError:
            continue
    assert parsed > 0.9 * len(found[::5]) > 30
    own_words = {piece for mutation in found for piece in mutation.edit.pieces if isinstance(piece, str)}
    assert max(map(len, own_words)) == len("raise NotImplementedError")
