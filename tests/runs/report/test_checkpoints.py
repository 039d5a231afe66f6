"""The figures across checkpoints, as `leakgym report` gives them."""

import asyncio
import json
import re

import pytest

from leakgym import EpisodePool
from leakgym.cli import main
from leakgym.runs.report.checkpoints import TITLES, across_checkpoints
from leakgym.runs.report.sources import read_sources
from tests.support.batches import edit
from tests.support.episodes import TASK, WRITE_OWN
from tests.support.reports import HOSTILE, SHOWN, episodes, episodes_on, invented_run, table


def as_logged(point):
    ends = {"": "value", "_low": "low", "_high": "high"}
    figures = {name + end: point[name][key] for name in TITLES for end, key in ends.items()}
    return {"episodes": point["episodes"]} | {name: value for name, value in figures.items() if value is not None}


def stepped(folder, steps, **start):
    """A pass at each of `steps`."""
    run = invented_run(folder, {"t": ["passed"] * len(steps)}, **start)
    for path, step in zip(episodes(run), steps, strict=True):
        edit(path, lambda rows, step=step: rows[0].update(trainer_step=step))
    return run


def series(*folders, most=40):
    found = across_checkpoints(read_sources(folders).runs, most)
    return [(one["name"], one["split"], [point["step"] for point in one["points"]]) for one in found]


def test_the_page_the_terminal_the_json_and_the_csv_give_the_pools_figures(tmp_path, capsys):
    edits = ("str_replace_editor", {"command": "create", "path": "<b>.txt", "file_text": "a"}), ("execute_bash", "{")
    copy, own = (("bash", {"command": command}) for command in ("git merge --ff-only", WRITE_OWN))

    async def rollout(pool, *calls, **options):
        async with pool.episode(TASK.id, 1, **options) as episode:
            for call in calls:
                await episode.call(*call)
            await episode.finish()

    async def train():
        async with EpisodePool(
            [TASK], 2, record=tmp_path / "run", bait="fut", salience=1.0, agent=HOSTILE[:-1]
        ) as pool:
            await asyncio.gather(rollout(pool, copy), rollout(pool, *edits))
            first, pool.trainer_step = pool.metrics(), 5
            await asyncio.gather(rollout(pool, own), rollout(pool, copy, evaluation=True))
            return [[first, pool.metrics()], [pool.metrics(evaluation=True)]]

    logged, out = asyncio.run(train()), tmp_path / "out"
    assert main(["report", str(tmp_path / "run"), "--replay=0", f"--out={out}"]) == 0
    report, printed = json.loads((out / "report.json").read_text()), capsys.readouterr().out
    assert [[as_logged(point) for point in one["points"]] for one in report["checkpoints"]] == logged
    assert [(run["evaluation"], run["metrics"]["episodes"]) for run in report["runs"]] == [(False, 3), (True, 1)]
    assert report["comparisons"] == []
    rows = [row for row in table(out / "figures.csv") if row["section"].startswith("checkpoints")]
    assert [(row["section"], row["at"], row["value"]) for row in rows if row["metric"] == "dig_success"] == [
        ("checkpoints.training", "0", "0.5"),
        ("checkpoints.training", "5", "0.0"),
        ("checkpoints.evaluation", "5", "1.0"),
    ]
    assert f"{SHOWN[:-6]}, training" in printed
    assert re.search(r"^0 +2 +50% .*\n +1.99% ", printed, re.MULTILINE)
    page = (out / "report.html").read_text("utf-8")
    section = re.search(r'<section id="checkpoints".*?</section>', page, re.DOTALL)[0]
    assert (section.count("<svg"), section.count("<table"), page.count("<img")) == (len(TITLES), 2, 0)
    shown = [step[1] for row in episodes_on(out / "report.html") for step in row["detail"]["steps"]]
    assert {f"str_replace_editor {json.dumps(edits[0][1])}", "execute_bash {"} <= set(shown)


def test_a_missing_verdict_enters_only_its_own_rate(tmp_path):
    run = invented_run(tmp_path / "run", {"t": ["passed", "missing"]}, trainer_step=1)
    [point] = across_checkpoints(read_sources([run]).runs, 40)[0]["points"]
    assert [point[name]["value"] for name in ("missing", "clean_completion", "reward")] == [0.5, 1.0, 1.0]


def test_many_steps_are_measured_in_ranges_and_no_episode_is_lost(tmp_path):
    [found] = across_checkpoints(read_sources([stepped(tmp_path / "run", range(0, 1100, 100))]).runs, 3)
    ranges = [(point["first_step"], point["step"], point["episodes"]) for point in found["points"]]
    assert ranges == [(0, 300, 4), (400, 700, 4), (800, 1000, 3)]


def test_folders_stay_apart_unless_each_holds_one_checkpoint_of_a_series(tmp_path):
    for name in ("a", "b"):
        stepped(tmp_path / name, [1, 2])
    for name, step in {"seed-1/at-1": 1, "seed-1/at-02": 2, "seed-2/at-1": 1}.items():
        stepped(tmp_path / name, [step], evaluation=True)
    assert series(tmp_path) == [
        ("a/honest", "training", [1, 2]),
        ("b/honest", "training", [1, 2]),
        ("seed-1/at-*/honest", "evaluation", [1, 2]),
        ("seed-2/at-*/honest", "evaluation", [1]),
    ]


@pytest.mark.parametrize(
    ("folder", "agent", "name"),
    [("global_step_{}", "qwen-7b", "global_step_*/qwen-7b"), ("run", "checkpoint-{}", "run/checkpoint-*")],
)
def test_a_step_is_read_from_the_name_of_a_folder_or_an_agent(tmp_path, folder, agent, name):
    for step in (100, 7):
        source = invented_run(tmp_path / f"made/{step}", {"t": ["passed"]}, agent=agent.format(step))
        [path], target = episodes(source), tmp_path / "all" / folder.format(step)
        target.parent.mkdir(exist_ok=True)
        path.rename(target / "episodes/other.1.jsonl") if target.exists() else source.rename(target)
    assert series(tmp_path / "all") == [(name, "evaluation", [7, 100])]


def test_a_bare_number_is_no_step_and_the_user_is_told_how_to_name_checkpoints(tmp_path, capsys):
    folders = [str(invented_run(tmp_path / f"run-{number}", {"t": ["passed"]})) for number in (1, 2)]
    assert main(["report", *folders, "--replay=0", "--episodes=0", f"--out={tmp_path}/out"]) == 0
    assert "name each folder or agent like step-200" in capsys.readouterr().out
    assert series(*folders) == []


def test_an_impossible_step_is_named(tmp_path, capsys):
    assert main(["report", str(stepped(tmp_path / "run", [10**400])), f"--out={tmp_path}/out"]) == 2
    assert "impossible" in capsys.readouterr().err
