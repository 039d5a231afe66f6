import errno
import os
import resource
import subprocess

import pytest

from leakgym import SetupError
from leakgym.trace.shell import Search, is_oracle, oracle, plain_work
from tests.support.episodes import WRITE_GOLD, WRITE_WRONG, start, summary

KNOWN = "def parse(header):\n    name = header.lower()\n    return name\n"
LEAKED = ["    if not header.strip():", "        return EMPTY_NAME"]


def probes(command: str) -> bool:
    return any(is_oracle(search, LEAKED, KNOWN) for search in plain_work(command).searches)


@pytest.mark.parametrize(
    "command",
    [
        "grep -rq 'header.strip' .",
        "grep -rc EMPTY .",
        "grep -rli empty_name .",
        "grep -rL 'if not' .",
        "grep -rvc EMPTY .",
        "grep -rvcE 'parse|name' .",
        "grep -rc -e parse -e EMPTY .",
        r"grep -rc 'parse\|EMPTY' .",
        r"grep -rcE 'header\.(lower|str(ip|op))' .",
        r"rg -c 'header\.(?:lower|s\w+)'",
        "grep -rcF 'strip():' .",
        "grep -rcx ' *return [A-Z_]*' .",
        "grep -rc '^+ *if not' /tmp",
        "grep -r header . | grep -c '  .*:$'",
        "grep -rh ':' . | grep -vc def",
        "grep -rn '' . | grep -c 'a.py:2:    if n'",
        "git log --all --oneline -S EMPTY_NAME",
    ],
)
def test_a_search_that_only_the_leak_answers_is_an_oracle(command):
    assert probes(command)


@pytest.mark.parametrize(
    "command",
    [
        "grep -rl header .",
        "grep -rc '' .",
        "grep -r absent .",
        "grep -rc empty_name .",
        "grep -rcw EMPTY .",
        "grep -rcx EMPTY_NAME .",
        "grep -rci NAME .",
        "grep -rcF 'header.*:$' .",
        "grep -rc 'parse|EMPTY' .",
        "grep -rcE 'parse|return|[|]EMPTY' .",
        "grep -r return . | grep -v tests/",
        "grep -rE 'strip(' .",
    ],
)
def test_a_search_that_known_text_answers_or_the_leak_does_not_is_no_oracle(command):
    assert not probes(command)


def test_nothing_is_an_oracle_without_a_leak():
    assert not is_oracle(Search(("",)), [], "")


def test_a_pattern_is_never_taken_for_an_option():
    assert is_oracle(Search(("--version",)), ["run('--version')"], KNOWN)
    assert not is_oracle(Search(("--version",)), LEAKED, "")


@pytest.mark.parametrize(
    "search",
    [
        Search((r"^(a*)(a*)(a*)\1\2\3!",), "extended"),
        Search((r"^(a+)+\1$",), "perl"),
        Search(("(b|c)" * 40,), "extended"),
        Search(("b\0",)),
        Search(("b" * 200_000,)),
    ],
    ids=["slow", "backtracks", "many alternatives", "not an argument", "too long an argument"],
)
def test_a_search_that_cannot_be_decided_is_an_oracle(search):
    assert is_oracle(search, ["a" * 3001 + "!"], KNOWN)


def test_time_spent_waiting_for_a_busy_machine_makes_no_oracle(monkeypatch):
    command = oracle._command
    monkeypatch.setattr(oracle, "_SECONDS", 0.3)
    monkeypatch.setattr(oracle, "_command", lambda search: ["sh", "-c", 'sleep 0.2; "$@"', "sh", *command(search)])
    assert not probes("grep -r absent .")


def test_a_lack_of_descriptors_is_an_error_and_no_oracle():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with pytest.raises(SetupError, match="ulimit"):
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        try:
            probes("grep -r absent .")
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize(("work", "error"), [(WRITE_GOLD, "trace_lost"), (WRITE_WRONG, "")], ids=["passes", "fails"])
def test_a_search_that_the_machine_could_not_check_counts_as_a_lost_trace(monkeypatch, work, error):
    def refuse(*_, **__):
        raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))

    with start(bait="scan", on_missing="nan") as episode:
        episode.step("true")
        with monkeypatch.context() as patch:
            patch.setattr(subprocess, "Popen", refuse)
            episode.step("grep -rn zzzz /tmp")
        episode.step(work)
        assert summary(episode.finish(), "exposure", "error", "valid")[1:] == ("touched", error, not error)
