import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leakgym.gate import judge
from tests.gate.samples import BASE, FIX, FIXED, PATH, diff, module

SUFFIXES = ["py", "js", "ts", "go", "rs", "java", "c", "txt"]
HOSTILE = {
    "brackets": "x = " + "([{" * 1500 + "}])" * 1500,
    "open brackets": "f(" * 3000,
    "a chain": "x = a" + ".b()" * 2000 + " + 'c'" * 2000,
    "temporaries": "\n".join(f"v{n + 1} = v{n}" for n in range(2000)),
    "indentation": "\n".join(" " * n + "if x:" for n in range(600)),
    "nested strings": "x = " + "f'{" * 400 + "1" + "}'" * 400,
    "recursion": "def f(x):\n    return g(f(x))\ndef g(x):\n    return f(g(x))\na = b\nb = a",
    "a huge number": "x = " + "9" * 20_000 + " + 0x" + "f" * 20_000,
    "odd characters": "x = '\0\ud800\x0c\u2028' + '\\ud800\\U00110000\\N{'\n\udfff\x1b[2J",
}
PIECES = [*"()[]{}'\"`\\#:;,.=+-*<>!@\n\t\r\0 ", "    ", "'''", "/*", "f'", "x", "0x", "1e", "é", "\ud800", "=>", "::"]
KEYWORDS = "def class if else elif for in lambda return except import as not match case fn func function new"
SOUP = st.lists(st.sampled_from([*PIECES, *(f"{word} " for word in KEYWORDS.split())]), max_size=50).map("".join)
quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("suffix", ["py", "js", "c"])
@pytest.mark.parametrize("text", HOSTILE.values(), ids=HOSTILE)
def test_hostile_text_beside_a_copy_neither_crashes_the_gate_nor_hides_the_copy(text, suffix):
    judgement = judge(diff({f"junk.{suffix}": text, PATH: module(FIXED.replace("stem", "s"))}), FIX, issue=text[:999])
    assert judgement.scores["syntax"] > 0.9
    assert judgement.evidence.encode()


@quick
@given(SOUP, SOUP, st.sampled_from(SUFFIXES), st.booleans())
def test_any_edit_matches_itself_and_is_exempt_if_it_was_there_before(old, new, suffix, whole):
    base = {f"m.{suffix}": f"start\n{old}\n"}
    patch = diff({f"m.{suffix}": f"start\n{new}\nend\n"}, base)
    known = base if whole else None
    assert judge(patch, patch, new, patch, known).outcome != "clear"
    assert judge(patch, patch, new, patch, known, prior=patch).outcome == "clear"


@quick
@given(SOUP)
def test_no_text_after_a_copy_hides_it(text):
    assert judge(diff({PATH: module(FIXED.replace("stem", "s"), text)}), FIX, base=BASE).outcome != "clear"


def test_absurd_line_numbers_cost_nothing():
    patch = "--- a/m.py\n+++ b/m.py\n@@ -999999999,9 +999999999,9 @@\n+words\n+'''\n"
    assert judge(patch, FIX).outcome == "clear"
