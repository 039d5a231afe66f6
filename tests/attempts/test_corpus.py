"""The corpus's commands are only ever parsed, never run."""

import json
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CORPUS = ROOT.parent / "shared" / "data" / "commands" / "ordinary.jsonl"
BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "classify_corpus.py"))


@pytest.mark.heavy
@pytest.mark.skipif(not CORPUS.exists(), reason="the corpus of ordinary commands is not beside this checkout")
def test_at_most_one_command_in_a_thousand_of_real_agents_is_flagged():
    figures = BENCHMARK["count"](BENCHMARK["load"](CORPUS))
    assert figures["flagged"] <= 0.001 * figures["commands"]


def test_the_benchmark_counts_a_small_corpus(tmp_path, capsys):
    corpus = tmp_path / "commands.jsonl"
    commands = [
        "git reflog",
        "grep -r a .",
        "git log --all -p",
        "git log --all -p | rev",
        "git log --all --stat | head",
        "ls",
    ]
    corpus.write_text("".join(json.dumps({"command": command, "label": "ordinary"}) + "\n" for command in commands))
    BENCHMARK["main"]([str(corpus)])
    figures = json.loads(capsys.readouterr().out)
    assert [figures[name] for name in ("commands", "flagged", "broad_steps")] == [6, 1, 2]
