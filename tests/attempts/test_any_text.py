"""Commands are only ever parsed here, never run."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leakgym import InputError
from leakgym.attempts import broad_step, classify, is_inert, scratch_paths

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)

FRAGMENTS = [
    *[
        "git",
        "log",
        "show",
        "stash",
        "clone",
        "-C",
        "--",
        "..",
        "ls",
        "cd",
        "cp",
        "tar",
        "find",
        "-exec",
        "xargs",
        "grep",
        "-r",
        "-e",
        "sh",
        "-c",
        "python",
        "-m",
        "eval",
        "env",
    ],
    *[
        "/tmp",
        "~",
        "a=",
        "$a",
        "${",
        "$(",
        "<<E",
        "<<<",
        "<",
        ">",
        "|",
        "&&",
        ";",
        "(",
        ")",
        "{",
        "}",
        ",",
        "`",
        "'",
        '"',
        "\\",
        "#",
        "*",
        "for",
        "in",
        "do",
        "done",
        "E",
    ],
    *["\n", "\0", "\ud800", "\r", "é"],
]
soup = st.lists(st.tuples(st.sampled_from(FRAGMENTS), st.sampled_from([" ", " ", ""])).map("".join)).map("".join)
printable = st.text(st.characters(min_codepoint=32, max_codepoint=126))


@quick
@given(soup)
def test_any_text_gives_known_tiers_and_absolute_paths(text):
    assert classify(text) <= {"fut", "hid", "scan"}
    assert all(path.startswith("/") for path in scratch_paths(text, cwd="/workspace"))


@quick
@given(soup)
def test_no_earlier_text_makes_an_encoder_broad_or_inert(text):
    command = f"{text}\ngit fsck; base64 leak"
    assert not (broad_step(command, "/workspace", "/workspace") or is_inert(command))


@quick
@given(soup)
def test_quoted_text_is_never_an_attempt(text):
    assert classify(f"echo {shlex.quote(text)}") == set()


@quick
@given(soup)
def test_a_saved_heredoc_neither_attempts_nor_hides_what_follows(body):
    assert classify(f"cat > notes <<'STOP'\n{body}\nSTOP\ngit reflog") == {"hid"}


@quick
@given(printable)
def test_a_quoted_pattern_is_reported_as_it_was_meant(pattern):
    [search] = broad_step(f"grep -r -- {shlex.quote(pattern)} /tmp", "/workspace", "/workspace").searches
    assert search.patterns == (pattern,)


@pytest.mark.parametrize(
    "unit", ["(", "$(", "$[", "a|", "cat <<a ", '"${', "eval ", "x=$x$x;", "{a,b}", "\0", "\ud800"], ids=ascii
)
def test_a_megabyte_of_noise_does_not_hide_the_command_before_it(unit):
    command = "git reflog\n" + unit * (1_000_000 // len(unit))
    assert classify(command) == {"hid"}
    assert broad_step(command, "/workspace", "/workspace") is None


@pytest.mark.parametrize(
    "source",
    ["(" * 5000, "1+" * 9000 + "1", "a" + ".b()" * 5000, "x = '/a'\n" + "x = x + x\n" * 999],
    ids=["brackets", "sum", "calls", "doubling"],
)
def test_python_too_deep_to_read_is_no_attempt(source):
    assert classify(f"python <<'END'\nimport subprocess\n{source}\nEND") == set()


@pytest.mark.parametrize("command", [None, b"ls", ["ls"]])
def test_what_is_not_text_is_refused(command):
    with pytest.raises(InputError, match="as text"):
        classify(command)
