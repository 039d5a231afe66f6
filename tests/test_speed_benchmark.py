import json

import pytest

from benchmarks import speed
from benchmarks.timing.figures import Figure, table
from tests.support.adapters import write_tasks
from tests.support.needs import need_docker


def test_a_ratio_is_the_median_of_the_rounds_ratios_and_not_the_ratio_of_medians():
    figure = Figure.paired("reset", [1, 2, 30], "peer", [10, 100, 20], most=1 / 20)
    assert (figure.value, figure.peer_value, figure.ratio, figure.met) == (2, 20, 0.1, False)
    assert table([figure]).endswith(
        "| reset | 2.00 ms | peer | 20.0 ms | 0.10 (1/16.7 to 0.80) | ≤ 1/20 | **missed** |"
    )


@pytest.mark.parametrize(
    ("figure", "met"),
    [
        (Figure("memory", 15, "MB", most=15), True),
        (Figure("memory", 15.1, "MB", most=15), False),
        (Figure.paired("workers", [3.2], "one", [2], least=1.7), False),
        (Figure.paired("workers", [3.6], "one", [2], least=1.7), True),
        (Figure.paired("episode", [1], "peer", [2]), None),
    ],
)
def test_a_target_bounds_the_ratio_or_else_the_value(figure, met):
    assert figure.met is met


@pytest.mark.heavy
def test_a_tiny_run_measures_every_part(capsys, tmp_path):
    """tests/integrations/peers runs the peers that are libraries."""
    need_docker()
    tasks = write_tasks(tmp_path / "tasks.jsonl")
    (tmp_path / "tasks.jsonl").write_text((tmp_path / "tasks.jsonl").read_text().splitlines()[0])
    speed.main(["--tasks", tasks, "--rounds", "1", "--files", "40", "--no-django", "--json"])
    rows = json.loads(capsys.readouterr().out)
    judged = {row["what"].split()[0].strip(":,`") for row in rows if row["met"] is not None}
    assert judged == {"reset", "step", "verdict", "whole", "two", "memory", "import", "tracing"}
    assert {"`docker run`", "`docker exec`", "plain Docker", "bare pytest"} <= {row["peer"] for row in rows}
    assert all(row["value"] > 0 and (row["peer_value"] or 1) > 0 for row in rows)
