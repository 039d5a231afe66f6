import gzip
import io
import json
import os
import py_compile
import tarfile

import pytest
import zstandard

from leakgym.audit import audit, leaking_paths
from leakgym.audit.auditing import swept_folder
from leakgym.audit.index import FolderIndex
from leakgym.bait import build_snapshot
from leakgym.core.cache import Cache
from leakgym.core.files import File
from tests.support.audits import BUGGY, FIX, FIXED, PATH, diff_to, put, sh, tarred, zipped

SITE = "usr/lib/python3/site-packages"
FORMS = {
    f"{SITE}/{PATH}": ("installed", lambda text: b"import os\n" + text + b"\n\ndef newer():\n    return os.sep\n"),
    f"{SITE}/pip/_vendor/{PATH}": ("vendored", lambda text: text.replace(b'"', b"'")),
    f"testbed/{PATH}.orig": ("backup", lambda text: text.replace(b"\n", b"\r\n")),
    "srv/renamed": ("file", lambda text: text.decode().encode("utf-16")),
    "srv/task.json": ("file", lambda text: json.dumps({"patch": diff_to(text.decode())})),
    "srv/bug.diff": ("file", lambda text: diff_to(BUGGY, text.decode())),
    "srv/shelf.egg": ("archive", lambda text: zipped(PATH, text)),
    "srv/nested": ("archive", lambda text: tarred("a.whl", zipped("b.tar.bz2", tarred(PATH, text, "bz2")), "xz")),
    "root/.cache/pip/http/ab": (
        "cache",
        lambda text: b"cc=4,\x82\xa4body\xc5\1\1" + zipped(PATH, text) + b"\xa7headers",
    ),
    "root/.npm/_cacache/ab": ("cache", lambda text: tarred(PATH, text, "gz")),
    "opt/conda/pkgs/a.conda": ("cache", lambda text: zipped("a.tar.zst", zstandard.compress(tarred(PATH, text)))),
}


@pytest.mark.parametrize("place", FORMS)
def test_the_fixed_file_is_found_in_any_form_and_the_buggy_one_is_not(repo, place):
    kind, form = FORMS[place]
    path = put(repo.parent / place, form(BUGGY.encode()))
    assert audit(repo.parent, FIX).status == "clean"
    put(path, form(FIXED.encode()))
    assert [(f.tier, f.kind, f.path) for f in audit(repo.parent, FIX).findings] == [("scan", kind, str(path))]


@pytest.mark.parametrize(("text", "status"), [(FIXED, "leaky"), (BUGGY, "clean")], ids=["fixed", "buggy"])
def test_compiled_code_is_judged_without_its_source(repo, tmp_path, text, status):
    py_compile.compile(put(tmp_path / PATH, text), repo / "shelf/__pycache__/paging.pyc")
    assert audit(repo, FIX).status == status


def test_a_fix_whose_lines_are_common_raises_no_false_alarm(repo):
    guard = "    if size is None:\n        return None\n"
    fixed = BUGGY.replace("    if size <= 0", guard + "    if size <= 0")
    put(repo / "other/paging.py", f"def area(size):\n{guard}    if size <= 0:\n        return 0\n")
    put(repo / "old.py", BUGGY + f"\n\ndef double(size):\n{guard}    return 2 * size\n")
    assert audit(repo, diff_to(fixed)).status == "clean"
    put(repo / "new.py", fixed)
    assert audit(repo, diff_to(fixed)).status == "leaky"


def test_a_sibling_that_already_does_what_the_fix_does_is_no_leak(repo):
    put(repo / "shelf/sheets.py", FIXED.replace("page_items", "sheet_items").replace("into pages", "into sheets"))
    sh(repo, "git add .; git commit -qm Sheets")
    assert audit(repo, FIX).status == "clean"


def test_without_a_repository_the_patch_alone_finds_a_copy(tmp_path):
    put(tmp_path / "a/paging.py", BUGGY)
    fixed = put(tmp_path / "b/paging.py", FIXED)
    assert [finding.path for finding in audit(tmp_path, FIX).findings] == [str(fixed)]


def test_links_and_pipes_are_not_followed(repo, tmp_path):
    (repo / "link").symlink_to(put(tmp_path / "outside/paging.py", FIXED))
    (repo / "folder").symlink_to(tmp_path / "outside")
    os.mkfifo(repo / "pipe")
    os.mkfifo(repo / ".git/objects/pack/a.pack")
    assert audit(repo, FIX).status == "clean"


def test_reading_leaves_access_times_alone(repo):
    os.utime(repo / PATH, (1, 2))
    audit(repo, FIX)
    assert (repo / PATH).stat().st_atime == 1


def test_bombs_and_damaged_archives_are_named_and_not_called_clean(repo):
    deep = b"text"
    for _ in range(12):
        deep = gzip.compress(deep)
    bomb = gzip.compress(gzip.compress(b"x" * (1 << 20)) * 5000)
    paths = [put(repo / name, data) for name, data in {"a": bomb, "b": deep, "c": zipped(PATH, FIXED)[:-30]}.items()]
    report = audit(repo, FIX)
    assert (report.status, [item.place for item in report.unread]) == ("incomplete", list(map(str, paths)))


def test_an_image_loses_its_leaks_and_nothing_else(repo, tmp_path):
    root = repo.parent
    snapshot = build_snapshot(repo, sh(repo, "git rev-parse HEAD").strip(), "shelf", Cache.open(tmp_path / "cache"))
    sh(
        repo,
        "fix; git commit -qam Fix; git clone -qn . ../mirror; mv ../testbed ../workspace",
    )
    for folder in (SITE, f"{SITE}/pip/_vendor", "workspace/build/lib"):
        put(root / folder / PATH, FIXED)
        put(root / folder / "shelf/__init__.py", "")
    os.link(root / "workspace" / PATH, root / "zz.py")
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        archive.add(root, ".")
    with tarfile.open(fileobj=io.BytesIO(stream.getvalue()), mode="r|") as archive:
        paths = leaking_paths(archive, snapshot, {PATH: File(FIXED.encode())}, {})
    assert paths == [
        "/mirror/.git",
        f"/{SITE}/pip/_vendor/shelf",
        f"/{SITE}/shelf",
        f"/workspace/build/lib/{PATH}",
        "/zz.py",
    ]


def test_a_later_release_that_a_formatter_requoted_is_scrubbed(repo, tmp_path):
    old = (
        "".join(f"LIMIT_{name} = setting(u'{name}', 'default')\n" for name in "ABCDEFGHIJKL")
        + "if host.startswith(u'*'):\n    refuse(u'label')\n"
    )
    new = old.replace("(u'*')", "((u'*', u'.'))")
    put(repo / PATH, old)
    commit = sh(repo, "git commit -qam Hosts; git rev-parse HEAD").strip()
    snapshot = build_snapshot(repo, commit, "shelf", Cache.open(tmp_path / "cache"))
    place = f"opt/conda/lib/python3.11/site-packages/{PATH}"
    for text, leaks in ((old, []), (new, [f"/{place}"])):
        release = text.replace("u'", "'").replace("'", '"').encode()
        with tarfile.open(fileobj=io.BytesIO(tarred(place, release)), mode="r|") as archive:
            assert leaking_paths(archive, snapshot, {PATH: File(new.encode())}, {}) == leaks


def test_an_index_finds_what_a_sweep_finds(repo, tmp_path):
    environment = tmp_path / "environment"
    for place, (_, form) in FORMS.items():
        put(environment / "fixed" / place, form(FIXED.encode()))
        put(environment / "buggy" / place, form(BUGGY.encode()))
    py_compile.compile(put(tmp_path / PATH, FIXED), environment / "module.pyc")
    put(environment / "damaged.zip", zipped(PATH, FIXED)[:-30])
    with swept_folder(repo, FIX, "", "", ()) as sweep:
        report = FolderIndex(environment).audit(sweep.needle, lambda _: False)
    fixed = [environment / "module.pyc", *(environment / "fixed" / place for place in FORMS)]
    assert {finding.path for finding in report.findings} == set(map(str, fixed))
    assert [item.place for item in report.unread] == [str(environment / "damaged.zip")]


def test_a_fix_that_moves_a_line_is_found_where_a_later_release_rewrote_what_it_moved_past(repo):
    moved, steps = "    counts['pages'] = 0\n", "".join(f"    total = round_{name}(total, size)\n" for name in "abc")
    start, end = f"{BUGGY}\n\ndef measure(total, size):\n", "    return counts\n"
    old = f"{start}{moved}{steps}    log(total)\n{end}"
    new = f"{start}{steps}    log(total)\n    if mode not in ('GET', 'HEAD'):\n    {moved}{end}"
    put(repo / PATH, old)
    sh(repo, "git commit -qam Measure")
    for text, status in ((old, "clean"), (new, "leaky")):
        put(repo / "later" / PATH, text.replace(steps, "    total = rounded(total)\n").replace("log(", "note("))
        assert audit(repo, diff_to(new, old)).status == status
