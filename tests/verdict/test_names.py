import pytest

from leakgym.verdict import Result
from leakgym.verdict.names import NameIndex

UNITS = ["t.py::test_unit[log(photon / s)]", "t.py::test_unit[log(photon / m)]", "t.py::test_unit[log(photons)]"]
FORMS = "auth.test_forms.FormTests.test_label"
OTHERS = ["t.py::Old::()::test_a", "t.py::test_gap[a  b]", "t.py::test_units", "t.py::Case::test_b[1 - 2]", FORMS]
RESULT = Result(
    dict.fromkeys([*UNITS, *OTHERS, "tests.test_x.Case::test_c[a.b/c]"], "passed"),
    labels={FORMS: ["A label is shown. "], "tests.test_x.Case::test_c[a.b/c]": ["tests.test_x.Case.test_c[a.b/c]"]},
)


@pytest.mark.parametrize(
    ("name", "tests"),
    [
        (UNITS[0], UNITS[:1]),
        ("t.py::test_unit[log(photon", UNITS[:2]),
        ("t.py::test_unit[log(photon / m", UNITS[1:2]),
        ("t.py::test_gap[a b]", ["t.py::test_gap[a  b]"]),
        ("t.py::Old::test_a", ["t.py::Old::()::test_a"]),
        ("test_units", ["t.py::test_units"]),
        ("Case.test_b[1", ["t.py::Case::test_b[1 - 2]"]),
        ("test_label (auth.test_forms.FormTests)", [FORMS]),
        ("test_label (auth.test_forms.FormTests.test_label)", [FORMS]),
        ("test_noisy (auth.T) ... test_label (auth.test_forms.FormTests)", [FORMS]),
        ("A label is shown.", [FORMS]),
        ("FormTests.test_label", [FORMS]),
        ("tests/test_x.py::Case::test_c[a.b/c]", ["tests.test_x.Case::test_c[a.b/c]"]),
        ("t.py::test_un", []),
        ("other.py::test_units", []),
        ("t.py::test_unit[kelvin]", []),
        ("[100%]", []),
    ],
)
def test_a_listed_name_finds_the_tests_that_a_log_printed_it_for(name, tests):
    assert NameIndex(RESULT, loose=False).find(name) == tests


def test_in_a_published_list_rewritten_parameters_stand_for_all_of_the_functions_cases():
    assert NameIndex(RESULT, loose=True).find("t.py::test_unit[/short]") == UNITS
    assert NameIndex(RESULT, loose=True).find("t.py::test_other[/short]") == []
