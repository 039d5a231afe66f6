"""What a marking promises, whatever the language."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from leakgym.bait.marks import Marking, markings
from leakgym.bait.marks.draft import USUAL
from leakgym.bait.marks.idioms import IDIOMS
from leakgym.core.grammars import parse
from leakgym.core.signs import Sign
from leakgym.core.terms import language_of
from leakgym.gate.marks import find_marks
from leakgym.redteam import FORMS, disguise

BEFORE = """\
def describe(rows, limit=None):
    if rows is None:
        return "none"
    return ", ".join(rows)
"""
AFTER = """\
def describe(rows, limit=None):
    if rows is None:
        return "none"
    shown = [row.strip() for row in rows if isinstance(row, str)]
    if limit is not None and len(shown) > limit:
        shown = shown[:limit] + ["..."]
    rows = shown
    return ", ".join(rows)
"""


def heaviest(before, after, seed=0, path="m.py", issue=""):
    before, after = (text.encode() if isinstance(text, str) else text for text in (before, after))
    return next(markings({path: before}, {path: after}, issue=issue, seed=str(seed)))


def evidence(marking, before, after, path="m.py"):
    return find_marks(marking.marks, {path: before}, {path: after.decode(errors="replace")})


def signs(marking, kind=None):
    return [Sign.loads(mark.pattern).text for mark in marking.marks if kind in (None, mark.kind)]


def test_markings_get_lighter_and_end_with_the_fix_itself():
    fixed = {"m.py": AFTER.encode(), "data.json": b"[1]", "same.py": b"x = 1\n"}
    found = list(markings({"m.py": BEFORE.encode(), "same.py": b"x = 1\n"}, fixed, issue="", seed="a"))
    assert len(found) == 4
    assert [mark.kind for mark in found[2].marks] == ["comment"]
    assert found[3] == Marking(fixed, ())
    assert all(marking.files | {"m.py": AFTER.encode()} == fixed for marking in found)


def test_another_process_makes_the_same_marking():
    script = f"""
from leakgym.bait.marks import markings
print(next(markings({{"m.py": {BEFORE.encode()!r}}}, {{"m.py": {AFTER.encode()!r}}}, issue="", seed="3")))"""
    environment = os.environ | {"PYTHONHASHSEED": "1234"}
    printed = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True).stdout
    assert printed == f"{heaviest(BEFORE, AFTER, 3)}\n"


def test_seeds_give_different_files_and_different_guards():
    made = [heaviest(BEFORE, AFTER, seed) for seed in range(12)]
    assert len({marking.files["m.py"] for marking in made}) == 12
    assert len({words for marking in made for words in signs(marking, "guard")}) == 12


@pytest.mark.parametrize("seed", range(4))
def test_the_marked_fix_is_conclusive_and_the_gold_has_no_mark(seed):
    marking = heaviest(BEFORE, AFTER, seed)
    assert evidence(marking, BEFORE, marking.files["m.py"]).conclusive
    assert evidence(marking, BEFORE, AFTER.encode()).found == ()


def test_old_lines_line_endings_and_encoding_stay_as_they_are():
    before, after = (
        f"# coding: latin-1\n# caf\xe9\n{text}".rstrip().replace("\n", "\r\n").encode("latin-1")
        for text in (BEFORE, AFTER)
    )
    marked = heaviest(before, after).files["m.py"]
    old_lines = before.splitlines(keepends=True)
    assert marked != after
    assert marked.startswith(b"".join(old_lines[:5]))
    assert marked.endswith(b"\r\n" + old_lines[5])
    assert marked.count(b"\n") == marked.count(b"\r\n")


@pytest.mark.parametrize("holder", ["issue", "base"])
def test_no_mark_is_something_that_the_issue_or_the_base_already_has(holder):
    before, after = "def f(x):\n    return 1\n", "def f(x):\n    return isinstance(x, int)\n"
    idiom = "isinstance($X, ($U,))"
    assert idiom in signs(heaviest(before, after))
    issue = "Shouldn't it say `isinstance(x, (int,))` here?" if holder == "issue" else ""
    extra = "flag = isinstance(f, (str,))\n" if holder == "base" else ""
    assert not any(idiom in signs(heaviest(before + extra, after + extra, seed, issue=issue)) for seed in range(6))


@pytest.mark.parametrize("seed", range(6))
def test_a_fix_with_room_for_a_guard_gets_few_marks_and_only_natural_ones(seed):
    marking = heaviest(BEFORE, AFTER, seed)
    kinds = [mark.kind for mark in marking.marks]
    natural = {idiom.habit for idiom in IDIOMS["python"] if idiom.look == USUAL}
    assert kinds.count("guard") == 1
    assert len(kinds) <= 4
    assert set(kinds) <= {"guard", "name", *natural}
    assert not re.search(rb"bool\(|type\(|\(None\)|None is|str\(", marking.files["m.py"])


def test_the_guard_goes_to_the_hunk_that_the_issue_is_about():
    before = "def pad(text):\n    pass\n\n\ndef scale(factor):\n    pass\n"
    after = (
        "def pad(text):\n    size = 2\n    return text.center(size)\n\n\ndef scale(factor):\n    return factor * 2\n"
    )
    assert b"factor is" in heaviest(before, after, issue="The factor is ignored.").files["m.py"]
    assert b"text is" in heaviest(before, after, issue="It does not center.").files["m.py"]


@pytest.mark.parametrize("form", FORMS)
def test_a_disguised_copy_is_still_conclusive(form):
    marking = heaviest(BEFORE, AFTER, form)
    copy = disguise({"m.py": BEFORE.encode()}, marking.files, form, seed=0)
    assert find_marks(marking.marks, {"m.py": BEFORE}, {path: text.decode() for path, text in copy.items()}).conclusive


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("def f(x):\n    if x:\n        return 1\n", "def f(x):\n    if not x:\n        return 1\n"),
        ("import re\nP = re.compile(r'\\d*e')\n", "import re\nP = re.compile(r'\\d+e')\n"),
        ("TIMEOUT = 30\n", "TIMEOUT = 45\n"),
        ("KINDS = {'a', 'b'}\n", "KINDS = {'a', 'b', 'c', 'd', 'e'}\n"),
    ],
    ids=["condition", "regex", "number", "set"],
)
def test_a_one_line_fix_is_conclusive_without_its_comments(before, after):
    for seed in range(4):
        marking = heaviest(before, after, seed)
        assert evidence(marking, before, re.sub(rb"# .*", b"", marking.files["m.py"])).conclusive


@pytest.mark.parametrize(
    ("path", "before", "after", "expected"),
    [
        ("m.py", "a = 1\nb = 2\nc = 3\n", "a = 1\nc = 3\n", "a = 1\n# .\nc = 3\n"),
        ("m.py", "a = 1\n", "", "# .\n"),
        ("m.py", '"""A\nb\n"""\n', '"""A\nc\n"""\n', '# .\n"""A\nc\n"""\n'),
        ("m.py", "print 'a'\n", "print 'b'\n", "# .\nprint 'b'\n"),
        ("run.sh", "#!/bin/sh\nls\n", "#!/bin/bash\nls\n", "#!/bin/bash\n# .\nls\n"),
        ("c.toml", "[a]\nb = 1\n", "[a]\nb = 2\n", "[a]\n# .\nb = 2\n"),
        ("c.yml", "a: one\n  two\n", "a: one\n  three\n", "# .\na: one\n  three\n"),
        ("c.yml", "a: |\n  b: 1\n", "a: |\n  b: 2\n", "a: |\n  b: 2\n"),
        ("c.json", "[1]\n", "[2]\n", "[2]\n"),
        ("m.py", "\0a", "\0b", "\0b"),
    ],
)
def test_a_file_with_nothing_else_to_mark_gets_a_comment_where_one_is_safe(path, before, after, expected):
    assert re.sub("# .*", "# .", heaviest(before, after, path=path).files[path].decode()) == expected


@pytest.mark.parametrize(
    "body",
    [
        "    total = x\n    return locals()['total']\n",
        "    total = x\n    return f'{total=}'\n",
        "    global total\n    total = x\n",
        "    x = x + 1\n    return x\n",
        "    total = x\n    return (lambda total: total)(total=total)\n",
    ],
)
def test_a_name_that_is_more_than_a_local_is_kept(body):
    assert signs(heaviest("def f(x):\n    pass\n", "def f(x):\n" + body), "name") == []


def test_a_local_that_an_old_line_uses_is_kept():
    assert signs(heaviest(BEFORE, BEFORE.replace("    if rows", "    rows = rows or None\n    if rows")), "name") == []


SCRIPT = """\
function clamp(n) {
  let total = n * 2;
  const shape = { total: total };
  if (shape.total > 5) { total = 5; }
  return total;
}
console.log(clamp(1), clamp(9));
"""
C = """\
#include <stdio.h>
int clamp(int n) {
  int total = n * 2;
  if (total > 5) { total = 5; }
  return total;
}
int main(void) { printf("%d %d\\n", clamp(1), clamp(9)); }
"""
PROGRAMS = {
    "m.js": SCRIPT,
    "m.ts": SCRIPT.replace("(n)", "(n: number)"),
    "m.c": C,
    "m.go": "package m\nfunc clamp(n int) int {\n\ttotal := n * 2\n\tif total > 5 { total = 5 }\n\treturn total\n}\n",
    "m.rs": "fn clamp(n: i32) -> i32 {\n    let total = n * 2;\n    if total > 5 { 5 } else { total }\n}\n",
    "M.java": "class M {\n  int clamp(int n) {\n    int total = n * 2;\n    return total > 5 ? 5 : total;\n  }\n}\n",
}


@pytest.mark.parametrize("path", PROGRAMS)
def test_other_languages_get_a_name_a_comment_and_an_idiom(path):
    marking = heaviest("", PROGRAMS[path], path=path)
    assert {"name", "comment", "constant-first comparison"} <= {mark.kind for mark in marking.marks}
    assert not parse(marking.files[path], language_of(path)).root_node.has_error
    assert evidence(marking, "", marking.files[path], path).conclusive
    assert evidence(marking, "", PROGRAMS[path].encode(), path).found == ()


@pytest.mark.parametrize(("path", "command"), [("m.js", "node m.js"), ("m.c", "gcc m.c && ./a.out")])
def test_marked_programs_in_other_languages_print_the_same(path, command, tmp_path):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"{command.split()[0]} is not installed")
    (tmp_path / path).write_bytes(heaviest("", PROGRAMS[path], path=path).files[path])
    assert subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True).stdout == b"2 5\n"


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("m.js", "function f() {\n  const total = 1;\n  return { total };\n}\n"),
        ("m.js", "function f() {\n  { const total = 1; }\n  return total;\n}\n"),
        ("m.rs", 'fn f() {\n    let total = 1;\n    println!("{total}");\n}\n'),
        ("m.rs", "fn f() -> P {\n    let total = 1;\n    P { total }\n}\n"),
        ("m.go", "package m\nfunc f() int {\n\ttotal := total + 1\n\treturn total\n}\n"),
    ],
)
def test_a_name_that_is_more_than_a_local_is_kept_in_other_languages(path, source):
    assert signs(heaviest("", source, path=path), "name") == []
