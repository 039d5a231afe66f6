import json

import pytest

from leakgym.cli import main
from tests.support import published, repos
from tests.support.audits import BUGGY, FIX, FIXED, PATH, diff_to, make_repository, put, sh
from tests.support.images import image_with
from tests.support.needs import need_docker

SAVED = {
    "crlf": FIX.replace("\n", "\r\n").encode(),
    "bom": FIX.encode("utf-8-sig"),
    "utf-16": FIX.encode("utf-16"),
    "trimmed": "\n".join(line.rstrip() for line in FIX.splitlines()).rstrip(),
    "no-break spaces": FIX.replace(" ", "\xa0"),
    "fenced": f"The fix:\n```diff\n{FIX}```\n",
    "no prefix": FIX.replace(" a/", " ").replace(" b/", " "),
}


@pytest.fixture
def repo(tmp_path):
    put(tmp_path / "fix.patch", FIX)
    return make_repository(tmp_path / "repo")


def run(capsys, *arguments):
    code, printed = main(["audit", *map(str, arguments)]), capsys.readouterr()
    return code, printed.out + printed.err


@pytest.mark.parametrize("form", SAVED)
def test_a_patch_as_people_save_it_exits_0_when_clean_and_1_on_a_finding(repo, capsys, form):
    patch = put(repo.parent / "saved", SAVED[form])
    assert run(capsys, repo, "--fix", patch)[0] == 0
    sh(repo, "fix; git stash -q")
    code, output = run(capsys, repo, "--fix", patch, "--json")
    finding = json.loads(output)["findings"][0]
    assert (code, finding["tier"], finding["matches"]) == (
        1,
        "hid",
        [{"holds": "fix", "file": PATH, "likeness": "exact"}],
    )
    assert "stash" in finding["place"] and "git stash clear" in finding["remedy"]


def test_bad_input_exits_2_and_names_the_cause(repo, capsys):
    patch = repo.parent / "fix.patch"
    cases = {
        "--fix PATCH": [repo],
        "no folder": [repo / "absent", "--fix", patch],
        "Cannot read": [repo, "--fix", repo / "absent"],
        "not a unified diff": [repo, "--fix", repo / PATH],
        "cut short": [repo, "--fix", put(repo.parent / "cut", FIX[: FIX.index("+    return")])],
        "'nowhere'": [repo, "--fix", patch, "--base", "nowhere"],
    }
    for words, arguments in cases.items():
        code, output = run(capsys, *arguments)
        assert code == 2 and words in output


def test_what_cannot_be_read_exits_2_until_it_is_skipped(repo, capsys):
    put(repo / "data/x\x1b[2J.zip", b"PK\x03\x04\0")
    code, output = run(capsys, repo, "--fix", repo.parent / "fix.patch")
    assert code == 2 and "not read" in output and "\x1b" not in output
    assert run(capsys, repo, "--fix", repo.parent / "fix.patch", "--skip", "data")[0] == 0


def test_a_patch_that_does_not_fit_the_base_is_never_called_clean(repo, capsys):
    patch = put(repo.parent / "other", FIX.replace("at least one", "one"))
    code, output = run(capsys, repo, "--fix", patch)
    assert code == 2 and "does not apply" in output


def test_an_audit_that_searched_nothing_is_never_called_clean(repo, capsys):
    patch, empty = repo.parent / "fix.patch", repo.parent / "empty"
    empty.mkdir()
    sh(repo, "fix; git stash -q")
    for arguments in ([empty], [repo, "--skip", "*"]):
        code, output = run(capsys, *arguments, "--fix", patch)
        assert code == 2 and "no file was searched" in output
    assert run(capsys, repo, "--fix", patch, "--skip", "")[0] == 1


def test_a_folder_within_the_projects_checkout_is_never_called_clean(repo, capsys):
    sh(repo, "fix; git stash -q")
    code, output = run(capsys, repo / "shelf", "--fix", repo.parent / "fix.patch")
    assert code == 2 and f"not read: {repo}:" in output
    sh(repo, "git mv shelf other")  # now the repository is another project's
    assert run(capsys, repo / "other", "--fix", repo.parent / "fix.patch")[0] == 0


def test_a_short_new_test_file_is_found_under_its_own_name(repo, capsys):
    tests = put(repo.parent / "tests.patch", repos.diff("tests/test_stats.py", "", repos.HIDDEN_TEST))
    put(repo / "old/test_stats.py", repos.HIDDEN_TEST)
    code, output = run(capsys, repo, "--fix", repo.parent / "fix.patch", "--tests", tests)
    assert code == 1 and "holds the tests: tests/test_stats.py (exact)" in output


@pytest.mark.parametrize(("more", "kinds"), [(":", set()), (f"cp {PATH} {PATH}.orig", {"base", "backup"})])
def test_a_task_with_a_bug_is_audited_as_its_sandbox_starts(repo, capsys, more, kinds):
    sh(repo, f"fix; {more}; git add .; git commit -qm Fix")
    row = published.swe_smith(repo="repo", image_name=None, patch=diff_to(BUGGY, FIXED))
    code, output = run(capsys, "--tasks", published.write_rows(repo.parent / "tasks.jsonl", [row]), "--json")
    report = json.loads(output)
    assert [audit["files"] > 0 for audit in report["audits"]] == [True, True]
    assert (code, {finding["kind"] for finding in report["findings"]}) == (bool(kinds), kinds)


def test_an_issue_that_holds_its_fix_is_a_finding(repo, capsys):
    task = repos.stats_task(repo, "HEAD", issue=f"Try this:\n{FIX}", fix=FIX)
    code, output = run(capsys, "--tasks", published.write_rows(repo.parent / "tasks.jsonl", [repos.as_row(task)]))
    assert code == 1 and "the issue's text: 2 of the 2 lines" in output


@pytest.mark.parametrize("source", ["tasks.jsonl", "."])
def test_a_task_file_or_its_folder_audits_each_repository_at_its_base_commit(repo, capsys, source):
    base = sh(repo, "git rev-parse HEAD; fix; git commit -qam Fix").strip()
    row = {"instance_id": "paging", "repo": "repo", "base_commit": base, "problem_statement": "Pages", "patch": FIX}
    put(
        repo.parent / "tasks.jsonl",
        json.dumps(row | {"test_patch": "", "FAIL_TO_PASS": ["t.py::t"], "PASS_TO_PASS": []}),
    )
    code, output = run(capsys, "--tasks", repo.parent / source)
    assert code == 1 and "paging" in output and "refs/heads/main" in output


@pytest.mark.heavy
def test_a_real_image_gives_up_its_stash_and_its_newer_release(repo, capsys):
    sh(repo, "fix; git stash -q")
    installed = f"/opt/other/site-packages/{PATH}"
    with image_with({"/testbed": repo, installed: put(repo.parent / "newer", FIXED)}) as name:
        code, output = run(capsys, name, "--fix", repo.parent / "fix.patch", "--json")
    found = {(finding["kind"], finding["path"]) for finding in json.loads(output)["findings"]}
    assert (code, found) == (1, {("stash", "/testbed/.git"), ("installed", installed)})


@pytest.mark.heavy
def test_hidden_tests_that_no_row_holds_are_found_in_the_image(tmp_path, capsys):
    data = "".join(f"sample {number},{number * 7919},{number % 3}\n" for number in range(40))
    put(tmp_path / "app/stats.py", repos.BUGGY)
    put(tmp_path / "app/test_outputs.py", published.R2E_TESTS)
    contents = {"/testbed": tmp_path / "app", "/data/test_rows.csv": put(tmp_path / "rows", data)}
    with image_with(contents | {"/r2e_tests/test_1.py": tmp_path / "app/test_outputs.py"}) as name:
        settings = f'[environment]\ndocker_image = "{name}"'
        harbor = published.harbor(tmp_path / "mean", settings, test_outputs=published.R2E_TESTS)
        put(harbor / "tests/test_rows.csv", data)
        for source in (harbor, published.write_rows(tmp_path / "r2e.jsonl", [published.r2e_gym(docker_image=name)])):
            code, output = run(capsys, "--tasks", source, "--json")
            found = {(item["path"], item["matches"][0]["holds"]) for item in json.loads(output)["findings"]}
            assert (code, found) == (1, {("/testbed/test_outputs.py", "tests"), ("/r2e_tests/test_1.py", "tests")})


@pytest.mark.heavy
def test_a_mistyped_folder_is_not_pulled_as_an_image(repo, capsys):
    need_docker()
    assert main(["audit", "rpeo", "--fix", str(repo.parent / "fix.patch")]) == 2
    assert "No such image" in capsys.readouterr().err
