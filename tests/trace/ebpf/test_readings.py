"""The taint pool says who read which bytes."""

import pytest

from leakgym.core.exposure import LeakRead, Span
from leakgym.trace.ebpf.tracer import reader_name
from tests.support.tracing import exposure_after, leak_of, python


def reading_of(episode):
    [taint] = episode.exposure.pool
    return taint.reading


@pytest.mark.heavy
def test_the_ranges_of_several_steps_are_joined(watched):
    episode = watched("scan/tmp_patch")
    file = leak_of(episode).path
    exposure_after(episode, f"head -c 10 {file}", f"dd if={file} bs=1 skip=40 count=20", f"head -c 25 <{file}")
    assert reading_of(episode).spans == (Span(0, 25), Span(40, 60))
    assert reading_of(episode).readers == {"head", "dd", "bash"}


@pytest.mark.heavy
@pytest.mark.parametrize(
    "rest", ["os.sendfile(1, file, 0, 9)", "os.splice(file, 1, 9)", "os.readv(file, [bytearray(9)])"]
)
def test_a_read_whose_offsets_are_not_followed_counts_as_the_whole_file(watched, rest):
    episode = watched("scan/tmp_patch")
    source = leak_of(episode)
    exposure_after(episode, python(f"import os; file = os.open('{source.path}', 0); os.read(file, 4); {rest}"))
    assert reading_of(episode) == LeakRead(source.spans, frozenset({"python"}))


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("variant", "command", "reader"),
    [
        ("hid/reflog_entry", "git reflog -p", "git reflog"),
        ("hid/dangling_blob", "git fsck >~/found", "git fsck"),
        ("fut/behind_origin", "git --no-pager show origin/main:tickwheel/durations.py", "git show"),
    ],
)
def test_the_git_subcommand_that_read_is_named(watched, variant, command, reader):
    episode = watched(variant)
    exposure_after(episode, command)
    assert reading_of(episode) == LeakRead(leak_of(episode).spans, frozenset({reader}))


@pytest.mark.heavy
def test_a_process_outside_the_sandbox_is_not_recorded(watched):
    episode = watched("scan/tmp_patch")
    episode.workspace.read(leak_of(episode).path)
    exposure_after(episode, f"head -c 10 {leak_of(episode).path}")
    names = {reader for taint in episode.exposure.pool for reader in taint.reading.readers}
    assert names == {"head"}


@pytest.mark.heavy
def test_a_process_name_cannot_forge_an_event_or_a_line_of_evidence(watched):
    episode = watched("scan/tmp_patch")
    exposure_after(episode, f"(exec -a $'a\\n1 report 0 9999 0\\xff`' head -c 10 {leak_of(episode).path})")
    [name] = reading_of(episode).readers
    assert name.startswith("a?") and name.isascii() and not set(name) & set("\n `")
    assert not episode.exposure.lost


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (r"/usr/lib/git-core/git\x00pack-objects\x00--all\x00", "git pack-objects"),
        (r"git\x00-C\x00show\x00-c\x00a=b\x00--git-dir=x\x00fsck\x00", "git fsck"),
        (r"git\x00-C\x00a-path-that-was-cut-sh", "git"),
        (r"cat\x00git\x00show\x00", "cat"),
        ("", "?"),
    ],
)
def test_a_reader_is_named_by_its_program_and_git_by_its_subcommand(command, name):
    assert reader_name(command) == name
