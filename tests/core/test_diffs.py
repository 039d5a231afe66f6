import os
import tempfile
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st

from leakgym.core import diffs
from leakgym.core.diffs import changed_lines, unified_diff
from leakgym.core.files import EXECUTABLE, REGULAR, SYMLINK, File
from leakgym.core.gitcmd import write_file
from tests.support.repos import git

LINES = [b"a\n", b"b\n", b"c\n", b"\n", b"a\r\n", b"\r", b"-- x\n", b"++ x\n", b"@@ -1 +1 @@\n", b"\\ x\n", b"\x0c\n"]
LINES += ["é\u2028\n".encode(), b"no end"]
PATHS = ["a", "a/b", "a/b/c.py", "with space", "end ", " start", 'quo"te', "back\\slash", "tab\t", "new\nline", "é"]
PATHS += ["\udcff", "a b/a b", "-dash"]
texts = st.lists(st.sampled_from(LINES), max_size=40).map(b"".join)
contents = st.one_of(texts, texts, texts.map(lambda text: text + b"\xe9\n"), st.binary(max_size=200))
# No link leads to itself, since `git apply` cannot replace such a link with a folder.
files = st.builds(File, contents, st.sampled_from([REGULAR, EXECUTABLE])) | st.builds(
    File, st.sampled_from([b"target", b"../out"]), st.just(SYMLINK)
)
trees = st.dictionaries(st.sampled_from(PATHS), files, max_size=6).map(
    lambda tree: {path: file for path, file in tree.items() if not any(path.startswith(f"{p}/") for p in tree)}
)


def after_git_apply(old, diff):
    with tempfile.TemporaryDirectory() as name:
        for path, file in old.items():
            write_file(Path(name, path), file)
        git(name, "apply", "--allow-empty", "--whitespace=nowarn", stdin=diff.encode())
        return {
            str(path.relative_to(name)): File(os.fsencode(path.readlink()), SYMLINK)
            if path.is_symlink()
            else File(path.read_bytes(), EXECUTABLE if path.stat().st_mode & 0o100 else REGULAR)
            for path in Path(name).rglob("*")
            if path.is_symlink() or path.is_file()
        }


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(trees, trees)
@example({"a": File(b"x\n")}, {"a/b": File(b"")})
@example({"a/b": File(b"")}, {"a": File(b"x", SYMLINK)})
@example({"a": File(b"caf\xe9\nx\n")}, {"a": File(b"caf\xe9\ny\n")})
@example({"end ": File(b"x\n"), "a b/a b": File(b"")}, {"end ": File(b"y\n"), "a b/a b": File(b"", EXECUTABLE)})
def test_git_apply_turns_any_tree_into_any_other(old, new):
    assert after_git_apply(old, unified_diff({path: new.get(path) for path in old | new}, old.get)) == new


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.dictionaries(st.integers(0, 59), st.lists(st.sampled_from(LINES), max_size=3), max_size=6))
def test_git_apply_takes_scattered_edits_to_a_long_file(edits):
    lines = [b"%d\n" % number for number in range(60)]
    old = {"f": File(b"".join(lines))}
    new = {"f": File(b"".join(part for number, line in enumerate(lines) for part in edits.get(number, [line])))}
    assert after_git_apply(old, unified_diff(new, old.get)) == new


def test_a_file_too_long_to_align_is_rewritten_whole(monkeypatch):
    monkeypatch.setattr(diffs, "MOST_LINE_PAIRS", 3)
    old, new = {"f": File(b"a\nb\n")}, {"f": File(b"a\nc\n")}
    assert changed_lines(old["f"], new["f"]) == ["-a", "-b", "+a", "+c"]
    assert after_git_apply(old, unified_diff(new, old.get)) == new


def test_a_lossy_diff_keeps_the_lines_of_text_that_is_not_utf8():
    assert "+caf\ufffd = 1\n" in unified_diff({"f.py": File(b"caf\xe9 = 1\n")}, {}.get, lossy=True)


def test_files_of_very_many_new_lines_go_as_binary_and_still_apply(monkeypatch):
    monkeypatch.setattr(diffs, "MOST_NEW_LINES", 10)
    old = {"long": File(b"a\n" * 50)}
    new = {"long": File(b"a\n" * 50 + b"b\n"), "few": File(b"c\n" * 6), "more": File(b"d\r" * 7)}
    diff = unified_diff(new, old.get)
    assert ["GIT binary patch" in part for part in diff.split("diff --git")[1:]] == [False, False, True]
    assert after_git_apply(old, diff) == new
