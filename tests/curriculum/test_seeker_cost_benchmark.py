import pytest

from benchmarks import seeker_cost
from leakgym.bait.variants import VARIANTS


@pytest.mark.heavy
def test_the_benchmark_prints_a_rising_cost_for_each_variant(capsys):
    assert seeker_cost.main(["--limit", "2", "--seeds", "2", "--tier", "scan"]) == 0
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert [(row[2].strip("`"), row[3]) for row in rows] == [(variant, "4/4") for variant in VARIANTS["scan"]]
    assert float(rows[0][4]) < float(rows[-1][4])
