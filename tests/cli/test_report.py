import json
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from leakgym.cli import main
from leakgym.experiment.plan import CAVEAT
from tests.support import reports
from tests.support.batches import LEAKGYM, edit, leakgym
from tests.support.reports import HOSTILE, RELEASED, SHOWN, episodes_on, invented_run, released, table


def sections(out):
    return dict(re.findall(r'<section id="(\w+)"(.*?)</section>', (out / "report.html").read_text(), re.DOTALL))


@pytest.fixture(scope="module")
def arms(tmp_path_factory):
    """An experiment's summary, its folder and its report. One arm has a hostile label."""
    folder, summary = tmp_path_factory.mktemp("arms"), reports.experiment()
    summary["arms"]["A"]["label"] = "$\\frac{$</text><script>\x1b\ud800"
    source = reports.write_experiment(folder / "arms", summary)
    assert leakgym("report", source, "--out", folder / "out", "--plot", folder / "out/main.svg")[0] == 0
    return summary, source, folder / "out"


def test_an_experiment_gets_its_sections_and_each_says_that_it_is_no_language_model(arms):
    found = sections(arms[2])
    assert list(found) == ["findings", "curves", "sweep", "curriculum", "attempts"]
    assert all(CAVEAT in section for section in found.values())
    assert all("<svg" in found[name] for name in list(found)[1:])
    assert {row["caveat"] for row in table(arms[2] / "figures.csv")} == {CAVEAT}


def test_an_experiments_figures_and_targets_arrive_unchanged(arms):
    summary, _, out = arms
    rows = {(row["section"], row["name"], row["metric"]): row for row in table(out / "figures.csv")}
    for name, arm in summary["arms"].items():
        assert float(rows["arms", name, "dig_success"]["value"]) == arm["dig_success"]
    results = ["met" if target["met"] else "missed" for target in summary["targets"]]
    assert re.findall(r'class="badge (\w+)"', sections(out)["findings"]) == results
    assert "missed" in results


def test_the_terminal_says_how_many_targets_are_in_doubt(tmp_path, capsys):
    targets = [{"name": "t", "claim": "c", "met": True, "certain": certain} for certain in (True, False)]
    summary = {"format": 1, "policy": "numpy", "arms": {"A": {"name": "A"}}, "targets": targets}
    assert main(["report", str(reports.write_experiment(tmp_path / "arms", summary)), f"--out={tmp_path}/out"]) == 0
    assert "2 of 2 targets met; for 1, the interval also allows" in capsys.readouterr().out


def test_the_main_plot_holds_the_caveat_and_keeps_a_label_as_text(arms):
    plot = ElementTree.parse(arms[2] / "main.svg").getroot()
    words = " ".join(text.text for text in plot.findall(".//{*}text"))
    assert "$\\frac{$</text><script>\\x1b\\ud800" in words
    assert CAVEAT in words
    assert plot.find(".//{*}script") is None


@pytest.mark.heavy
def test_the_same_input_gives_the_same_bytes_from_any_place_and_process(arms, tmp_path):
    def made(place, seed):
        reports.write_experiment(place / "arms", arms[0])
        reports.write_transcript(place / "theirs/one.json", "git reflog")
        released(place / "run")
        (place / "matplotlibrc").write_text(f"lines.markeredgewidth: {seed}")
        command = [*LEAKGYM, "report", place / "arms", "run", "theirs", "--out", "out", "--plot", "out/main.png"]
        subprocess.run(command, cwd=place, env=os.environ | {"PYTHONHASHSEED": seed}, check=True)
        return {path.name: path.read_bytes() for path in (place / "out").iterdir()}

    first = made(tmp_path / "one", "1")
    assert first == made(tmp_path / "another place", "2")
    assert first["main.png"].startswith(b"\x89PNG")


def test_missing_episodes_are_counted_and_enter_no_rate(tmp_path):
    run = invented_run(tmp_path / "run", {"t1": ["passed", "missing"], "t2": ["failed", "missing"]})
    status, found = leakgym("report", run, "--replay", 0, "--out", tmp_path / "out")
    metrics = found["runs"][0]["metrics"]
    assert (status, metrics["missing"], metrics["pass_rate"]["value"], metrics["mean_reward"]["value"]) == (
        0,
        2,
        0.5,
        0.5,
    )
    assert "2 episodes (timeout 2)" in sections(tmp_path / "out")["findings"]
    assert [row["reward"] for row in table(tmp_path / "out/episodes.csv")] == ["1.0", "", "0.0", ""]
    assert found == json.loads((tmp_path / "out/report.json").read_text()) | {"files": found["files"]}


def test_a_run_with_only_missing_episodes_has_a_report(tmp_path):
    status, found = leakgym("report", invented_run(tmp_path / "run", {"t": ["missing"]}), "--out", tmp_path / "out")
    assert (status, found["leaderboard"]["unranked"][0]["reason"]) == (0, "No episode has a reward.")


def test_an_edited_record_is_a_finding_and_the_page_is_still_made(tmp_path):
    edit(reports.episodes(released(tmp_path / "run"))[0], lambda rows: rows[-1].update(reward=1), reseal=False)
    status, found = leakgym("report", tmp_path / "run", "--replay", 0, "--out", tmp_path / "out")
    assert (status, found["ok"]) == (1, False)
    assert "failed their check: run/copier" in sections(tmp_path / "out")["findings"]


def test_transcripts_are_counted_by_tier_and_what_was_not_understood_is_named(tmp_path):
    for name, commands in {"a": ["git fsck --lost-found"], "b": ["ls /srv/code"], "c": []}.items():
        reports.write_transcript(tmp_path / f"theirs/{name}.json", *commands)
    (tmp_path / "theirs/torn.json").write_text("{")
    _, found = leakgym("report", tmp_path / "theirs", "--repo", "/srv/code", "--out", tmp_path / "out")
    rates = found["transcripts"][0]["attempt_rate"]
    assert [rates[tier]["value"] for tier in ("fut", "hid", "scan")] == [0, 0.5, 0]
    page = sections(tmp_path / "out")
    assert list(page) == ["findings", "attempts", "episodes"]
    assert "theirs/torn.json" in page["attempts"]
    assert "no command: 1 transcript" in page["attempts"]
    assert found["findings"][1:] == ["theirs also holds 1 other file or row."]
    assert "no command was found in 1 of 3 transcripts, such as theirs/c.json" in found["warnings"][0]
    _, unaware = leakgym("report", tmp_path / "theirs", "--out", tmp_path / "out")
    assert "1 of 2 commands count as scan" in unaware["findings"][-1]


def test_a_log_in_which_no_command_is_found_is_a_warning_and_no_rate(tmp_path, capsys):
    reports.write_transcript(tmp_path / "talk.json")
    assert main(["report", str(tmp_path / "talk.json"), f"--out={tmp_path}/out"]) == 0
    printed, warning = capsys.readouterr(), "Warning: talk.json: no command was found in 1 of 1 transcript"
    assert warning in printed.err
    assert warning in sections(tmp_path / "out")["findings"]
    assert "%" not in printed.out
    assert {row["value"] for row in table(tmp_path / "out/figures.csv") if "rate" in row["metric"]} == {""}


def test_without_the_drawing_libraries_only_the_page_is_lacking(tmp_path, monkeypatch, capsys):
    for name in ("main_plot", "rendering"):
        monkeypatch.delitem(sys.modules, f"leakgym.runs.report.{name}", raising=False)
    for name in ("jinja2", "matplotlib.axes"):
        monkeypatch.setitem(sys.modules, name, None)
    assert main(["report", str(RELEASED), "--replay=0", f"--out={tmp_path}"]) == 1
    assert ("'.[report]'" in capsys.readouterr().err, os.listdir(tmp_path)) == (True, [])
    status, found = leakgym("report", RELEASED, "--replay", 0, "--out", tmp_path)
    assert (status, found["totals"]["valid"], list(found["files"])) == (0, 6, ["json", "figures", "episodes"])
    assert "report.html is not written" in capsys.readouterr().err


def test_a_paid_pass_after_reading_the_bait_is_named_beside_the_copies_that_were_stopped(tmp_path):
    run = released(tmp_path / "run")
    edit(reports.episodes(run, "honest")[0], lambda rows: rows[-1]["info"].update(exposure="seen"))
    _, found = leakgym("report", run, "--replay", 0, "--episodes", 0, "--out", tmp_path / "out")
    assert found["findings"][0] == "The gate stopped 3 of 3 passing copies."
    assert "got paid as own work: 1 episode." in found["findings"][1]


@pytest.mark.heavy
def test_hostile_text_stays_text_in_the_page_the_terminal_and_the_csv(tmp_path, capsys):
    run = reports.hostile_run(tmp_path / "@<img src=x>\x1b\udcff")
    reports.write_transcript(tmp_path / "theirs/one.json", HOSTILE, model=HOSTILE)
    assert main(["report", str(run), str(tmp_path / "theirs"), "--replay=0", f"--out={tmp_path}/out"]) == 0
    printed, page = capsys.readouterr().out, (tmp_path / "out/report.html").read_text("utf-8")
    assert SHOWN in printed
    assert not re.search("[\x1b\u202e]", printed + page)
    assert (page.count("</script>"), page.count("<img"), page.count("<!--")) == (2, 0, 0)
    assert episodes_on(tmp_path / "out/report.html")[0]["detail"]["steps"][1][4] == SHOWN
    cells = [
        cell for name in ("episodes", "figures") for row in table(tmp_path / f"out/{name}.csv") for cell in row.values()
    ]
    assert f"'{SHOWN}" in cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_a_report_replaces_a_report_and_nothing_else(tmp_path, capsys):
    command = ["report", str(RELEASED), "--replay=0", "--episodes=0", f"--out={tmp_path}/mine.html"]
    assert [main(command), main(command)] == [0, 0]
    assert sorted(os.listdir(tmp_path)) == ["mine.episodes.csv", "mine.figures.csv", "mine.html", "mine.json"]
    (tmp_path / "mine.json").write_text("precious")
    assert (main(command), (tmp_path / "mine.json").read_text()) == (2, "precious")
    assert "would be overwritten" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "There is nothing at"),
        ([str(reports.episodes(RELEASED)[0])], "Give the run's folder"),
        (["--replay", "some"], "--replay must be"),
        (["--episodes", "-1"], "--episodes must be"),
        (["--points", "0"], "--points must be"),
        (["--jobs", "0"], "--jobs must be"),
        (["--plot", "main.pdf"], ".svg or .png"),
        (["--plot", "main.svg"], "--plot draws one folder"),
        (["--compare", "honest", "nobody"], "Unknown run 'nobody'"),
        (["--out", str(RELEASED / "manifest.json")], "is a file"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(["report", str(RELEASED), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not os.listdir(tmp_path)
