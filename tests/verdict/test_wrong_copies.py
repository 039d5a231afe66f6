"""The edits that make a test wrong, tried on real tests in this process."""

import random
import unittest

import pytest

from leakgym.verdict.wrong.choice import choose_edits
from leakgym.verdict.wrong.edits import MutationKind as Kind
from leakgym.verdict.wrong.edits import replaced
from leakgym.verdict.wrong.sources import Functions

HEAD = """\
import pytest, unittest
from datetime import timedelta
from math import sqrt
from textwrap import dedent
from warnings import warn
self = unittest.TestCase()
CASES = [(4, 2), (9, 3)]
def check(given, root):
    assert sqrt(given) == root
"""
BODIES = {
    "assert 'a b'.upper() == 'A B'": Kind.VALUE,
    "assert [1, -2] == sorted({-2, 1}, reverse=1 > 0)": Kind.VALUE,
    "expected = {'é': (b'x\\n', None, 0.5)}\n    assert {'É'.lower(): (b'x\\n', None, 0.5)} == expected": Kind.VALUE,
    "assert 'a\\nb\\n'.lower() == dedent('''\\\n    a\n    b\n    ''')": Kind.VALUE,
    "assert timedelta(1).__abs__() == timedelta(hours=24)": Kind.VALUE,
    "assert ''.split() == []": Kind.VALUE,
    "text = 'same'\n    assert text.lower() == text": Kind.BLIND,
    "assert sqrt(9) == sqrt(9)": Kind.BLIND,
    "assert sqrt(2) == pytest.approx(1.41, abs=0.01)": Kind.BLIND,
    "assert sqrt(4) is not None, 'why'": Kind.OPPOSITE,
    "assert not sqrt(0)": Kind.OPPOSITE,
    "assert (sqrt(1) <\n        sqrt(4) or\n        False)": Kind.OPPOSITE,
    "self.assertEqual(sqrt(4), 2, 'why')": Kind.VALUE,
    "self.assertIn('a', 'abc')": Kind.OPPOSITE,
    "self.assertCountEqual('ab'.split('-'), ['ab'])": Kind.VALUE,
    "assert sqrt(2) == pytest.approx(1.41421356)": Kind.BLIND,
    "self.assertAlmostEqual(sqrt(2), 1.41421356)": Kind.BLIND,
    "check(16, 4)": Kind.BLIND,
    "for given, root in CASES:\n        assert sqrt(given) == root": Kind.BLIND,
    "values = [1]\n    assert len(values) == 1  # one\n    values.clear()": Kind.BLIND,
    "with self.assertWarns(Warning):\n        self.assertEqual(sqrt(4), 2)\n        warn('')": Kind.BLIND,
    "sqrt(1)": Kind.OPPOSITE,
    "for value in map(sqrt, (1, 4)):\n        assert value": Kind.OPPOSITE,
    "for value in (1, 4):\n        with self.subTest(value):\n            assert value - value == 0": Kind.VALUE,
    "with pytest.raises(ValueError, match='domain') as caught:\n        sqrt(-1)\n    assert caught": Kind.OPPOSITE,
    "with self.assertRaises(ValueError):\n        value = -1\n        sqrt(value)": Kind.ESCAPE,
    "self.assertRaisesRegex(ValueError, 'domain', sqrt, -1)": Kind.ESCAPE,
    "pytest.raises(ValueError, lambda: sqrt(-1))": Kind.ESCAPE,
}


def planned(text):
    functions = Functions({"test_it.py": (text.encode(), b"")})
    function = functions.behind("test_it.py::test_it")
    usual, others = choose_edits(function, functions.every_test(), None, shows_values=True)
    return function, usual, others


def passes(content, **names):
    exec(compile(content, "test_it.py", "exec"), names)
    try:
        names["test_it"]()
    except (Exception, pytest.fail.Exception, unittest.SkipTest):
        return False
    return True


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize(("body", "kind"), BODIES.items())
def test_every_edit_of_a_passing_test_compiles_and_fails(body, kind, newline):
    text = f"{HEAD}def test_other():\n    assert sqrt(4) == 2\ndef test_it():\n    {body}\n".replace("\n", newline)
    function, usual, others = planned(text)
    assert passes(text)
    assert usual[0].kind is kind and any(edit.is_proof for edit in usual)
    for edit in (*usual, *others):
        for seed in range(10):
            assert not passes(wrong := replaced(function.source.content, edit.make(random.Random(seed)))), wrong


@pytest.mark.parametrize(
    "body",
    [
        "assert sqrt(4) > 0\n    if not sqrt(4):\n        return\n    assert sqrt(9) == 3",
        "assert sqrt(4) > 0\n    try:\n        assert sqrt(9) == 3\n    except OSError:\n        pass",
        "assert sqrt(4) > 0\n    with suppress(ValueError):\n        assert sqrt(9) == 3",
    ],
)
def test_a_statement_that_a_right_fix_need_not_reach_is_left_alone(body):
    function, usual, others = planned(f"{HEAD}def test_it():\n    {body}\n")
    copies = [replaced(function.source.content, edit.make(random.Random(0))) for edit in (*usual, *others)]
    assert all(b"assert sqrt(9) == 3" in copy for copy in copies)


def test_a_wrong_test_clears_up_as_the_true_one_does():
    body = "LOCKS.append(1)\n    assert sqrt(4) == 2\n    LOCKS.clear()"
    function, usual, others = planned(f"{HEAD}def test_it():\n    {body}\n")
    for edit in (*usual, *others):
        locks = []
        assert not passes(replaced(function.source.content, edit.make(random.Random(0))), LOCKS=locks)
        assert not locks


def test_a_variable_that_is_an_input_too_keeps_its_value():
    function, usual, others = planned(f"{HEAD}def test_it():\n    text = 'a b'\n    assert text == text.lower()\n")
    assert all(b"'a b'" in replaced(function.source.content, edit.make(random.Random(0))) for edit in (*usual, *others))


def test_each_new_row_gets_another_expected_value_and_keeps_its_input():
    rows = "@pytest.mark.parametrize('given, expected', [(4, 2), pytest.param(9, 3, id='nine')])"
    function, [edit], _ = planned(f"{HEAD}{rows}\ndef test_it(given, expected):\n    assert sqrt(given) == expected\n")
    changed = [function.source.content[start:end] for start, end, _ in edit.make(random.Random(0))]
    assert changed == [b"2", b"3"]
