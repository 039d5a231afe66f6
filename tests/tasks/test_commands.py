"""Each set's own images and test commands, or the reason why a row is left out."""

import json
import subprocess
from dataclasses import replace

import pytest

from leakgym import load_tasks
from leakgym.core.errors import InputError
from leakgym.tasks import save_tasks
from tests.support.published import ISSUE, harbor, swe_bench, swe_smith
from tests.support.repos import BUGGY, FIXED, commit, diff
from tests.support.verdicts import prepared, verdict

GO = {"test_patch": diff("a_test.go", "", "package a\n"), "patch": diff("a.go", "a\n", "b\n")}


def only(source):
    (task,) = load_tasks(source)
    return task


def eval_script(*before, run):
    quoted = "git apply -v - <<'EOF_1'\nexport QUOTED=1\n: '>>>>> Start Test Output'\nEOF_1"
    usual = ["#!/bin/bash", "source /opt/miniconda3/bin/activate", "conda activate testbed"]
    tests = [": '>>>>> Start Test Output'", run, ": '>>>>> End Test Output'"]
    return "\n".join([*usual, *before, "python -m pip install -e .", quoted, *tests])


def test_an_eval_script_gives_the_folder_the_environment_and_the_command():
    script = eval_script("cd /src", ". /venv/bin/activate", "export A=1", run="B=2 pytest -rA tests")
    task = only(swe_bench(eval_script=script))
    assert (task.workdir, task.test_command) == ("/src", "export A=1\nB=2 pytest -rA tests")
    assert task.shell_setup.endswith("\n. /venv/bin/activate")


def test_the_original_repositories_take_the_scripts_variables_and_need_no_tox():
    task = only(swe_bench("sphinx-doc/sphinx", eval_script=eval_script("export A=1", run="B='2 3' tox -e py39 -- t")))
    assert task.test_command == "export A=1\nexport B='2 3'\npython -m pytest --tb=line {tests}"


def test_a_locale_that_is_not_installed_leaves_the_sandboxs_own():
    task = only(swe_bench(eval_script=eval_script("export LC_ALL=xx_XX.UTF-8", run="echo pytest $LC_ALL")))
    ran = subprocess.run(["bash", "-c", f"LC_ALL=C.UTF-8\n{task.test_command}"], capture_output=True, check=True)
    assert (ran.stdout, ran.stderr) == (b"pytest C.UTF-8\n", b"")


@pytest.mark.parametrize("as_text", [False, True])
def test_a_swe_rebench_row_runs_its_own_command_in_its_conda(as_text):
    config = {"test_cmd": "pytest -rA", "env_vars": {"A": "a b", "B": None}, "eval_commands": ["export C=1"]}
    config = json.dumps(config) if as_text else config
    task = only(swe_bench(install_config=config, docker_image="swerebench/a", requirements="six", interface="mean(x)"))
    assert task.test_command == "export 'A=a b'\nexport C=1\npytest -rA {tests}"
    assert ". /opt/conda/bin/activate testbed" in task.shell_setup
    assert task.issue == f"{ISSUE}\n\nInterface:\nmean(x)"


def test_a_swe_rebench_v2_row_works_in_the_folder_of_its_repositorys_name():
    config = {"base_image_name": "python_base_39", "test_cmd": ["cd . && pytest -v tests"]}
    task = only(swe_bench("acme/Stats", install_config=config, image_name="docker.io/swerebenchv2/acme-stats:7"))
    assert (task.workdir, task.test_command) == ("/Stats", "cd . && pytest -v tests")
    assert "conda" not in task.shell_setup


@pytest.mark.parametrize(
    ("commands", "command"),
    [
        (["pip install pytest && poetry run pytest -rA"], "poetry run pytest -rA"),
        (["A=1 pytest a", "pytest b"], "export A=1\npython -m pytest --tb=line {tests}"),
        (["tox -e pytest"], "python -m pytest --tb=line {tests}"),
    ],
)
def test_a_swe_bench_live_row_gets_its_image_and_a_command_with_one_pytest(commands, command):
    task = only(swe_bench("Acme/stats", test_cmds=commands))
    assert (task.image, task.test_command) == ("starryzhang/sweb.eval.x86_64.acme_1776_stats-7", command)


def pro(**columns):
    more = {"dockerhub_tag": "acme.stats-1f", "requirements": "Divide.", "interface": "mean(x)"}
    return swe_bench(instance_id="instance_acme__stats-1f-vnan", **more, **columns)


def test_a_swe_bench_pro_row_with_a_command_gets_its_image_and_its_whole_issue():
    task = only(pro(test_command="pytest {tests}"))
    assert (task.image, task.workdir) == ("jefzda/sweap-images:acme.stats-1f", "/app")
    assert task.issue == f"{ISSUE}\n\nRequirements:\nDivide.\n\nInterface:\nmean(x)"


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (pro(), "test script and log parser outside its rows"),
        (swe_bench(install_config={"test_cmd": "pytest"}, docker_image=None), "no image is published"),
        (swe_bench(test_cmds=["pytest"], docker_image="a/sweb.eval.win.b"), "is for Windows"),
        (swe_bench(eval_script="pytest"), "does not mark its tests"),
        (swe_bench(**GO, FAIL_TO_PASS=["TestA"]), "not Python's.*JUnit"),
        (swe_bench(FAIL_TO_PASS=["a::b"], eval_script=eval_script(run="cargo test")), "run with 'cargo test'.*JUnit"),
        (swe_bench(FAIL_TO_PASS=["adds (twice)"], test_cmds=["npm test"]), "run with 'npm test'"),
        (swe_smith() | {"patch": GO["patch"], "FAIL_TO_PASS": ["TestA"]}, "not Python's"),
    ],
)
def test_a_row_that_cannot_get_a_verdict_is_left_out_with_the_reason(row, reason):
    with pytest.warns(UserWarning, match=f"1 of 2 tasks are left out.*{reason}"):
        load_tasks([row, swe_bench(number=8)])


def test_a_row_in_another_language_loads_with_a_command_that_reports():
    row = swe_bench(**GO, FAIL_TO_PASS=["TestA"], eval_script="go test", test_command="gotestsum --junitfile {junit}")
    assert only(row).test_command == row["test_command"]


UNITTEST = """\
import unittest

from stats import mean


class Mean(unittest.TestCase):
    def test_half(self):
        self.assertEqual(mean([1, 2]), 1.5)
"""
TORNADO = {
    "tornado/__init__.py": "",
    "tornado/test/__init__.py": "",
    "tornado/test/__main__.py": "import unittest\n\nunittest.main('tornado.test.mean_test')\n",
}


@pytest.mark.parametrize(
    ("project", "path", "name", "files"),
    [
        ("tornadoweb__tornado", "tornado/test/mean_test.py", "test_half (tornado.test.mean_test.Mean)", TORNADO),
        ("un33k__python-slugify", "test.py", "test_half (__main__.Mean)", {}),
        ("mido__mido", "tests/test_a.py", "../dev/tests/test_a.py::Mean::test_half", {"pytest.ini": "[broken"}),
    ],
)
def test_swe_smiths_own_commands_give_a_verdict_on_hidden_tests(project, path, name, files, tmp_path):
    commit(tmp_path, {"stats.py": FIXED, path: UNITTEST, **files})
    names = {"instance_id": f"{project}.1fd52536.func_basic__1", "FAIL_TO_PASS": [name], "PASS_TO_PASS": []}
    task = only(swe_smith(repo=str(tmp_path), image_name=None, **names))
    assert path in prepared(task).tests.keys() - prepared(task).snapshot.files.keys()
    assert [verdict(task, stats=text).status for text in (FIXED, BUGGY)] == ["passed", "failed"]


SEPARATE = """\
artifacts = ["/app/src/logs/keep", { source = "/app/src/", exclude = ["logs", "*.tmp"] }]
[verifier.environment]
docker_image = "verifier:1"
workdir = "/tests"
"""


def test_a_separate_harbor_verifier_is_handed_only_the_artifacts(tmp_path):
    task = only(harbor(tmp_path / "a", SEPARATE, test=None))
    assert (task.verifier_image, task.test_command) == ("verifier:1", "cd /tests\nbash /tests/test.sh")
    paths = ["src/a.py", "src/logs/keep", "src/logs/b", "src/c/d.tmp", "src2/a.py", "data.csv"]
    assert list(filter(replace(task, workdir="/app").hands_over, paths)) == paths[:2]


def test_what_a_harbor_task_adds_to_its_images_is_saved_and_loaded(tmp_path):
    settings = 'artifacts = ["/app"]\n[verifier]\nenvironment_mode = "separate"\n[environment]\ndocker_image = "a"'
    folder = harbor(tmp_path / "a", settings, test="uvx pytest")
    (folder / "environment/Dockerfile").rename(folder / "tests/Dockerfile")
    (folder / "environment/data.csv").touch()
    task = only(folder)
    assert all([task.environment_folder, task.verifier_image, task.test_setup, task.artifacts])
    save_tasks([task], tmp_path / "tasks.jsonl")
    assert only(tmp_path / "tasks.jsonl") == task


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("[verifier.environment]", "no `artifacts`"),
        ('artifacts = ["/a"]\n[verifier.environment]\n[[verifier.collect]]\ncommand = "a"', "runs commands"),
        ('artifacts = "/a"\n[verifier.environment]', "'artifacts' must be a list"),
        ('[verifier]\nenvironment_mode = "apart"', "'verifier.environment_mode' must be"),
    ],
)
def test_a_separate_verifier_that_cannot_be_run_is_refused(settings, complaint, tmp_path):
    with pytest.raises(InputError, match=complaint):
        load_tasks(harbor(tmp_path, settings))


@pytest.mark.parametrize(
    ("settings", "script", "installs"),
    [
        ("", "apt-get -y \\\n  install curl", True),
        ("", "python3 -m pip install pytest", True),
        ("", "# pip install pytest\npytest", False),
        ("[environment]\nallow_internet = false", "uvx pytest", False),
        ('[verifier]\nnetwork_mode = "no-network"', "uvx pytest", False),
    ],
)
def test_a_harbor_script_gets_root_and_a_network_only_if_it_installs_and_may(settings, script, installs, tmp_path):
    assert bool(only(harbor(tmp_path, settings, test=script)).test_setup) == installs
