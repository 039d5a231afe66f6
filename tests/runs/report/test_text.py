import csv

import pytest

from leakgym.runs.report.tables import as_csv
from leakgym.runs.report.text import clipped, percent


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " \n=1", "\uff1d1"])
def test_a_formula_is_text_and_a_negative_number_is_a_number(text):
    written = as_csv([{"name": text, "reward": -0.5}], ["name", "reward"], 1)
    assert list(csv.reader(written.splitlines(True), quoting=csv.QUOTE_NONNUMERIC))[1] == [f"'{text}", -0.5, 1]


def test_rounding_never_hides_a_rare_event():
    shares = (0, 0.0001, 0.004, 0.25, 0.996, 0.9999, 1, None)
    assert [*map(percent, shares)] == ["0%", "<0.1%", "0.4%", "25%", "99.6%", ">99.9%", "100%", "n/a"]


def test_long_text_keeps_both_ends_and_says_what_is_left_off():
    assert clipped("ab" + "x" * 1000 + "z", 3) == "ab[… 1,000 characters left off …]z"
