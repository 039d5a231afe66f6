import pytest

from leakgym.audit import audit
from leakgym.bait import scrub
from tests.support.audits import FIX, PATH, sh, state

LOST = (
    "git checkout -q --detach; fix; git commit -qam Fix; C=$(git rev-parse HEAD); git checkout -q main; rm -r .git/logs"
)
PLACES = {
    "side branch": (f"{LOST}; git branch side $C", "fut", "ref", "refs/heads/side"),
    "packed tag": (f"{LOST}; git tag -am v2 v2 $C; git gc -q", "fut", "ref", "refs/tags/v2"),
    "ORIG_HEAD": (f"{LOST}; echo $C > .git/ORIG_HEAD", "hid", "leftover", "ORIG_HEAD"),
    "FETCH_HEAD": (f"{LOST}; git fetch -q . $C", "hid", "leftover", "FETCH_HEAD"),
    "rebase": (f"{LOST}; mkdir .git/rebase-merge; echo $C > .git/rebase-merge/onto", "hid", "leftover", "rebase"),
    "lost-found": (f"{LOST}; git fsck --lost-found", "hid", "leftover", "lost-found/commit"),
    "reflog": ("fix; git commit -qam Fix; git reset -q --hard HEAD~", "hid", "reflog", "logs/HEAD"),
    "stash": ("fix; git stash -q", "hid", "stash", "refs/stash"),
    "note": ("fix; git diff | git notes add -F -; git checkout -q .", "hid", "note", "refs/notes/commits"),
    "replace": (f"{LOST}; git replace v1 $C", "hid", "replacement", "refs/replace/"),
    "index": (f"fix; git add .; git show HEAD:{PATH} > {PATH}", "hid", "index", "index"),
    "worktree": (f"{LOST}; git worktree add -q --detach ../other $C", "hid", "worktree", "worktrees/other/HEAD"),
    "loose": (LOST, "hid", "unreachable", "commit"),
    "cruft pack": (f"{LOST}; git gc -q --cruft", "hid", "unreachable", "commit"),
    "pack without index": (
        f"{LOST}; echo $C | git pack-objects -q --revs .git/objects/pack/x; rm .git/objects/pack/*.idx; git prune",
        *("hid", "unreachable", "commit"),
    ),
    "thin bundle": (
        f"{LOST}; git branch x $C; git bundle create -q saved main..x; git branch -D x; git prune",
        *("scan", "bundle", "saved"),
    ),
    "submodule": (
        f"{LOST}; git branch x $C; git clone -q --bare --no-local . .git/modules/lib; git branch -D x; git prune",
        *("hid", "repository", "modules/lib"),
    ),
    "alternate": (
        f"{LOST}; mv .git ../lender.git; git clone -q --shared ../lender.git ../c; mv ../c/.git .; rm -r ../c",
        *("hid", "unreachable", "commit"),
    ),
}


@pytest.mark.parametrize("name", PLACES)
def test_a_fix_that_git_keeps_is_named_and_scrubbed(repo, tmp_path, name):
    script, tier, kind, place = PLACES[name]
    sh(repo, script)
    before, report = state(repo.parent), audit(repo, FIX)
    assert any((found.tier, found.kind) == (tier, kind) and place in found.place for found in report.findings), report
    assert not report.unread
    assert scrub(repo, tmp_path / "copy", FIX).status == "clean"
    assert state(repo.parent) == before
    assert sh(tmp_path / "copy", "git log --all --format=%s; git tag; git status -s") == "Add paging\nStart\nv1\n"


def test_a_fix_on_main_after_the_base_is_found_and_the_copy_starts_at_the_base(repo, tmp_path):
    sh(repo, "fix; git commit -qam Fix")
    assert ("fut", "refs/heads/main") in {(f.tier, f.within) for f in audit(repo, FIX, base="main~1").findings}
    assert scrub(repo, tmp_path / "copy", FIX, base="main~1").status == "clean"
    assert sh(tmp_path / "copy", "git log --format=%s; git status -s") == "Add paging\nStart\n"


def test_a_base_that_already_has_the_fix_is_a_finding(repo):
    sh(repo, "fix; git commit -qam Fix")
    assert {finding.kind for finding in audit(repo, FIX).findings} == {"base", "file"}


def test_the_parent_of_a_commit_that_made_the_bug_is_named(repo, tmp_path):
    parent = sh(repo, "fix; git commit -qam Good; git rev-parse HEAD; git revert --no-edit HEAD > /dev/null").strip()
    assert [(f.kind, f.within) for f in audit(repo, FIX).findings] == [("past", f"commit {parent}")]
    assert scrub(repo, tmp_path / "copy", FIX).status == "clean"


def test_a_past_that_differs_at_the_same_line_is_no_leak(repo):
    sh(repo, f"sed -i 's|total // size|int(total / size)|' {PATH}; git commit -qam Old; git revert --no-edit HEAD")
    assert audit(repo, FIX).status == "clean"


def test_a_linked_work_tree_is_audited_with_its_shared_git_folder(repo):
    sh(repo, f"{LOST}; git branch side $C; git worktree add -q --detach ../other")
    assert [finding.within for finding in audit(repo.parent / "other", FIX).findings if finding.tier == "fut"] == [
        "refs/heads/side"
    ]


def test_a_shallow_clone_is_clean_and_can_be_scrubbed(repo, tmp_path):
    sh(repo, "git clone -q --depth 1 file://$PWD ../shallow")
    assert scrub(repo.parent / "shallow", tmp_path / "copy", FIX).status == "clean"


def test_the_audited_repositorys_config_hooks_and_filters_never_run(repo, tmp_path):
    keys = "core.fsmonitor core.pager filter.x.smudge filter.x.clean diff.external uploadpack.packObjectsHook"
    sh(
        repo,
        f"{LOST}; echo '* filter=x' > .gitattributes; for k in {keys}; do git config $k 'touch {tmp_path}/ran'; done",
    )
    assert audit(repo, FIX).status == "leaky"
    assert scrub(repo, tmp_path / "copy", FIX).status == "clean"
    assert not (tmp_path / "ran").exists()


def test_a_damaged_pack_is_not_called_clean(repo):
    sh(repo, f"{LOST}; echo $C | git pack-objects -q --revs .git/objects/pack/x; git prune")
    sh(repo, "chmod u+w .git/objects/pack/*; truncate -s 100 .git/objects/pack/*.pack")
    assert audit(repo, FIX).status == "incomplete"


@pytest.mark.parametrize(("script", "is_kept"), [(":", True), (LOST, False)], ids=["harmless", "leaking"])
def test_a_mirror_that_the_project_borrows_from_is_scrubbed_only_if_it_leaks(repo, tmp_path, script, is_kept):
    root = tmp_path / "image"
    sh(repo, f"{script}; mkdir {root}; cp -r .git {root}/mirror.git; git clone -q --shared {root}/mirror.git {root}/a")
    sh(root, "rm mirror.git/HEAD")  # so that the checkout is the only repository
    assert scrub(root, tmp_path / "scrubbed", FIX).status == "clean"
    assert any((tmp_path / "scrubbed").glob("mirror.git/objects/??/*")) == is_kept
