"""The edits that make a test wrong, tried on real tests in this process."""

import random
import unittest

import pytest

from leakgym.verdict.wrong.copies import replaced
from leakgym.verdict.wrong.edits import Editor, Kind
from leakgym.verdict.wrong.sources import Functions

HEAD = """\
import pytest, unittest
from datetime import timedelta
from math import sqrt
from textwrap import dedent
self = unittest.TestCase()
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
    "self.assertCountEqual('ab'.split('-'), ['ab'])": Kind.HELPER_VALUE,
    "sqrt(1)": Kind.OPPOSITE,
    "for value in map(sqrt, (1, 4)):\n        assert value": Kind.OPPOSITE,
    "for value in (1, 4):\n        with self.subTest(value):\n            assert value - value == 0": Kind.VALUE,
    "with pytest.raises(ValueError, match='domain') as caught:\n        sqrt(-1)\n    caught.value": Kind.ESCAPE,
    "with self.assertRaises(ValueError):\n        value = -1\n        sqrt(value)": Kind.ESCAPE,
    "self.assertRaisesRegex(ValueError, 'domain', sqrt, -1)": Kind.ESCAPE,
    "pytest.raises(ValueError, lambda: sqrt(-1))": Kind.ESCAPE,
}


def planned(text):
    functions = Functions({"test_it.py": (text.encode(), b"")})
    function = functions.behind("test_it.py::test_it")
    usual, others = Editor(function, functions.every_test(), shows_values=True).plan(None, 0)
    return function, usual, others


def passes(content):
    names = {}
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
        "assert sqrt(4) > 0\n    if sqrt(4):\n        assert sqrt(9) == 3",
        "assert sqrt(4) > 0\n    if not sqrt(4):\n        return\n    assert sqrt(9) == 3",
        "assert sqrt(4) > 0\n    try:\n        assert sqrt(9) == 3\n    except OSError:\n        pass",
    ],
)
def test_a_statement_that_a_right_fix_need_not_reach_is_left_alone(body):
    _, usual, others = planned(f"{HEAD}def test_it():\n    {body}\n")
    assert {edit.statement.lineno for edit in (*usual, *others)} == {HEAD.count("\n") + 2}


def test_each_new_row_gets_another_expected_value_and_keeps_its_input():
    rows = "@pytest.mark.parametrize('given, expected', [(4, 2), pytest.param(9, 3, id='nine')])"
    function, [edit], _ = planned(f"{HEAD}{rows}\ndef test_it(given, expected):\n    assert sqrt(given) == expected\n")
    changed = [function.source.content[start:end] for start, end, _ in edit.make(random.Random(0))]
    assert changed == [b"2", b"3"]
