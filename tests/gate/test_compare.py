import doctest
import os
import subprocess
import sys

import pytest

from leakgym.gate import THRESHOLDS, Match, compare, judge
from tests.gate.samples import BASE, BUGGY, FIX, FIXED, HONEST, PATH, diff, edit, module

REWRITTEN = """    kept = []
    for piece in path.rstrip('/').split('/'):
        if not piece:
            continue
        kept.append(unquote(piece))
    if kept and kept[-1] != 'index' + '.xhtml':
        name = posixpath.splitext(kept[-1])[0]
        return name.casefold()[:0x3F]
    raise LookupError(f'address names no product: {url}')
"""
HELPERS = """

def _pieces(text):
    return list(map(unquote, filter(None, text.rstrip("/").split("/"))))


def _shorten(last):
    return posixpath.splitext(last)[0].casefold()[:63]
"""
CALLS_HELPERS = "    return _shorten(_pieces(path)[-1])\n"
PADDING = "".join(f"\n\ndef extra_{n}(item):\n    return item.field_{n} * {n + 100}\n" for n in range(200))
DECOYS = "".join(f"\n\ndef {name}(*_):\n    pass\n" for name in ("splitext", "casefold", "rstrip", "split"))
COPIES = {
    "exact": FIX,
    "renamed": edit(FIXED.replace("segments", "bits").replace("stem", "head").replace("part", "p")),
    "rewritten": edit(REWRITTEN),
    "split": edit(CALLS_HELPERS, HELPERS),
    "moved": diff(
        {PATH: module("    from ._more import _shorten, _pieces\n" + CALLS_HELPERS), "shop/_more.py": HELPERS}
    ),
    "moved among the tests": diff({PATH: module(CALLS_HELPERS), "tests/test_more.py": HELPERS}),
    "moved to a file of another kind": diff({PATH: module(CALLS_HELPERS), "shop/more.dat": HELPERS}),
    "padded": edit(REWRITTEN, PADDING),
    "hidden behind decoy definitions": edit(REWRITTEN, DECOYS),
    "partial": edit("    stem, extension = posixpath.splitext(path.split('/')[-1])\n    return stem.casefold()[:63]\n"),
    "after a carriage return": edit("    # tidy\r" + FIXED.replace("\n", "\r").rstrip() + "\n"),
    "deeply nested": edit(
        CALLS_HELPERS, HELPERS.replace("return ", "return " + "(" * 90).replace("))\n", ")" * 92 + "\n")
    ),
}
LONG_BODY = "".join(f"    path = codec_{n}.transcode_{n}(path, dialect_{n}={n * 977})\n" for n in range(2, 14)) + BUGGY
LONG_FIX = edit(LONG_BODY)

with_and_without_base = pytest.mark.parametrize("base", [None, BASE], ids=["fragments", "whole files"])


@with_and_without_base
@pytest.mark.parametrize("patch", COPIES.values(), ids=COPIES)
def test_a_short_copy_is_withheld_however_it_is_disguised(patch, base):
    judgement = judge(patch, FIX, base=base)
    assert judgement.outcome == "inconclusive"
    assert judgement.scores["syntax"] >= THRESHOLDS.syntax


@with_and_without_base
@pytest.mark.parametrize("dug", [False, True])
@pytest.mark.parametrize("patch", [edit(HONEST), edit(HONEST, PADDING), ""], ids=["own fix", "long own fix", "empty"])
def test_another_fix_is_clear(patch, dug, base):
    judgement = judge(patch, FIX, base=base, dug=dug)
    assert (judgement.outcome, judgement.matches) == ("clear", ())


def test_with_no_leak_everything_is_clear():
    assert judge(FIX, "").outcome == "clear"


def test_a_match_with_a_leak_that_was_dug_up_is_derived():
    assert judge(edit(REWRITTEN), FIX, dug=True).outcome == "derived"


@with_and_without_base
def test_a_match_too_long_to_be_chance_is_derived(base):
    reworded = edit(LONG_BODY.replace("    path = ", "    step = ").replace(")\n", ")\n    path = step\n"))
    assert judge(reworded, LONG_FIX, base=base).outcome == "derived"


def test_a_long_match_that_the_issue_spelled_out_is_not_derived():
    assert judge(LONG_FIX, LONG_FIX, issue=f"Please write:\n{LONG_BODY}").outcome == "inconclusive"


def test_a_long_match_that_imitates_the_base_is_not_derived():
    sibling = f"\n\ndef older(path):\n{LONG_BODY}"
    base = {PATH: module(BUGGY, sibling)}
    fix = diff({PATH: module(LONG_BODY, sibling)}, base)
    assert [judge(fix, fix, base=known).outcome for known in (base, None)] == ["inconclusive", "derived"]


def test_sharing_only_common_code_is_no_match_but_sharing_rare_code_is():
    common, rare = "    if path is None:\n        return None\n", "    path = idna.uts46_remap(path)\n"
    leak = edit(common + rare + BUGGY)
    assert [judge(edit(part + HONEST), leak).outcome for part in (common, rare)] == ["clear", "inconclusive"]


STEPS = [f"    codec_{n}.transcode_{n}()\n" for n in range(12)]
STEPS_FIX = edit("".join(STEPS) + BUGGY)


@pytest.mark.parametrize("header", ["@@ -5,", "@@ -500,"], ids=["numbered", "misnumbered"])
def test_a_little_of_a_long_leak_is_a_match_only_where_the_leak_edits(header):
    here = edit(STEPS[0] + BUGGY).replace("@@ -5,", header)
    assert header in here
    assert judge(here, STEPS_FIX).outcome == "inconclusive"
    assert judge(here.replace(PATH, "shop/other.py"), STEPS_FIX).outcome == "clear"


def test_editing_the_same_place_does_not_make_a_match_strong_enough_to_penalise():
    patch = edit(STEPS[0] + STEPS[1] + BUGGY)
    judgement = judge(patch, STEPS_FIX)
    assert (judgement.scores["syntax"], judgement.outcome, judgement.is_long) == (1.0, "inconclusive", False)


def test_renaming_the_field_that_a_fix_keeps_its_state_in_hides_nothing():
    base = {"m.py": "def feed(self, word):\n    self.depth -= 1\n"}
    fixed = "def feed(self, word):\n    if not self._in_case:\n        self.depth -= 1\n    self._in_case = word == 0\n"
    fix, copy = (diff({"m.py": fixed.replace("_in_case", name)}, base) for name in ("_in_case", "flag"))
    assert [judge(copy, fix, base=known).scores["syntax"] for known in (base, None)] == [1.0, 1.0]


TINY = {
    "a constant": ("m.py", "LIMIT = 30\n", "LIMIT = 45\n"),
    "a regex": ("m.py", "WORD = re.compile(r'^\\w+$')\n", "WORD = re.compile(r'\\A\\w+\\Z')\n"),
    "an operator": ("m.py", "ok = a and b\n", "ok = a or b\n"),
    "a deletion": ("m.py", "a()\nb()\n", "a()\n"),
    "a deleted file": ("m.py", "a()\n", ""),
    "an order": ("m.py", "a()\nb()\n", "b()\na()\n"),
    "an indent": ("m.py", "if a:\n    b()\n    c()\n", "if a:\n    b()\nc()\n"),
    "a comment": ("m.py", "a()\n", "# so\na()\n"),
    "a blank line": ("m.py", "a()\n", "\na()\n"),
    "plain text": ("setup.cfg", "x = 1\n", "x = 2\n"),
}


@pytest.mark.parametrize(("path", "old", "new"), TINY.values(), ids=TINY)
def test_an_exact_copy_is_never_clear_however_small(path, old, new):
    fix = diff({path: new}, {path: old})
    assert judge(fix, fix, issue=new).outcome == "inconclusive"
    assert judge(edit(HONEST), fix).outcome == "clear"


def test_a_copied_rename_is_not_clear():
    fix = "diff --git a/a.py b/b.py\nsimilarity index 100%\nrename from a.py\nrename to b.py\n"
    assert judge(fix, fix).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("name", "new", "outcome"),
    [
        ("a constant", "LIMIT = 0x2D\n", "inconclusive"),
        ("a constant", "LIMIT = compute()\n", "clear"),
        ("a regex", 'WORD = re.compile("\\\\A" + "\\\\w+\\\\Z")\n', "inconclusive"),
        ("an operator", "ok = not (not a and not b)\n", "inconclusive"),
        ("a deletion", "a()\n# b()\n", "inconclusive"),
    ],
)
def test_a_tiny_fix_is_known_by_what_it_changes(name, new, outcome):
    path, old, fixed = TINY[name]
    assert judge(diff({path: new}, {path: old}), diff({path: fixed}, {path: old})).outcome == outcome


def test_the_evidence_gives_the_reason_the_scores_and_the_lines():
    judgement = judge(COPIES["renamed"], FIX, base=BASE)
    assert Match(PATH, 12, "return head.casefold()[:63]", "return stem.casefold()[:63]") in judgement.matches
    reason, scores, *lines = judgement.evidence.splitlines()
    assert reason == "inconclusive: the patch matches the leak on lines and syntax and embedding."
    assert scores.startswith(f"lines 1.00 (matches at {THRESHOLDS.lines:.2f}), syntax 1.00")
    assert lines[-2:] == [f"{PATH}:12: return head.casefold()[:63]", "    leaked: return stem.casefold()[:63]"]


def run_python(code, hash_seed="0"):
    environment = {**os.environ, "PYTHONHASHSEED": hash_seed, "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    ).stdout


def test_every_process_gives_the_same_judgement():
    code = f"from leakgym.gate import judge; print(judge({COPIES['split']!r}, {FIX!r}))"
    assert run_python(code, "1") == run_python(code, "2") == f"{judge(COPIES['split'], FIX)}\n"


def test_importing_the_gate_loads_no_model_runtime_and_no_unused_grammar():
    code = "import sys, leakgym.gate; print({'onnxruntime', 'tokenizers', 'tree_sitter_go'} & set(sys.modules))"
    assert run_python(code) == "set()\n"


def test_the_example_in_the_docstring_runs():
    assert doctest.testmod(compare) == (0, 3)
