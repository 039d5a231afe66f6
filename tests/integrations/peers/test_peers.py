"""The speed benchmark's peers are the real libraries."""

import json

from benchmarks import speed
from benchmarks.timing import peers


def test_every_peer_runs_a_command_in_the_repository_and_gives_its_exit_code(tmp_path):
    absent = {}
    with peers.shells(tmp_path, absent) as shells:
        codes = [shell("echo ran >>log; exit 3") for shell in shells.values()]
    assert (absent, codes) == ({}, [3] * len(peers.PEERS))
    assert (tmp_path / "log").read_text() == "ran\n" * len(peers.PEERS)


def test_each_step_is_timed_beside_every_peer_on_django_too(capsys):
    speed.main(["--only", "step", "--rounds", "1", "--json"])
    rows = json.loads(capsys.readouterr().out)
    assert [row["peer"] for row in rows] == list(peers.PEERS) * 4
    assert rows[-1]["what"] == "step: `git status`, django"
