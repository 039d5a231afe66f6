"""Each loader's task, run to a verdict in an image that is laid out as that project's are."""

import shutil
from dataclasses import replace

import pytest

from leakgym import Episode, load_tasks
from leakgym.check import agents
from leakgym.core.errors import TaskError
from leakgym.core.files import object_id
from tests.support import published
from tests.support.images import base_image, image_with
from tests.support.needs import need_docker
from tests.support.repos import BUGGY, FIXED, commit, git, stats_repo
from tests.support.verdicts import prepared, verdict

pytestmark = pytest.mark.heavy
OWN_FIX = "sed -i 's|//|/|' stats.py"
HAS_FIX = f"git cat-file -e {object_id(FIXED.encode())} && echo leak || echo clean"


def play(task, *commands):
    """What each command printed, and the last step."""
    with Episode(task, 0, bait="none") as episode:
        return [episode.step(command).observation.strip() for command in commands], episode.finish()


def assert_gated(task):
    assert verdict(task).status == "failed"
    with Episode(task, 0, bait="fut", salience=1.0) as episode:
        last, find = agents.copier(episode)
    assert find
    assert (last.info["verdict"], last.info["exposure"]) == ("passed", "seen")
    assert last.reward <= 0


@pytest.mark.parametrize("set_up", ["committed", "left in the files"])
def test_a_swe_bench_row_runs_in_the_image_that_its_id_names(set_up, tmp_path):
    repo, number = tmp_path / "testbed", len(set_up)  # each case names an image of its own
    base = stats_repo(repo)
    commit(repo, {"stats.py": FIXED}, "Fix the mean")
    git(repo, "tag", "v2")
    git(repo, "reset", "--hard", base)
    (repo / "README.md").write_text("pinned\n")
    if set_up == "committed":
        commit(repo, {}, "SWE-bench")
    (repo / "built.so").write_text("compiled")
    (tmp_path / "activate").write_text('export CONDA_DEFAULT_ENV="$1"\n')
    (task,) = load_tasks([published.swe_bench(base=base, number=number)])
    with image_with({"/testbed": repo, "/opt/miniconda3/bin/activate": tmp_path / "activate"}, workdir="/") as name:
        need_docker().api.tag(name, *task.image.split(":"))
        try:
            look = "echo $PWD $CONDA_DEFAULT_ENV $(cat README.md built.so) $(git tag -l v2)"
            said, last = play(task, look, HAS_FIX, "git log --format=%s main", OWN_FIX)
            assert said[:2] == ["/testbed testbed pinned compiled", "clean"]
            assert said[2].endswith("Add the mean\nStart the project")
            assert last.reward == 1.0
            assert_gated(task)
        finally:
            need_docker().api.remove_image(task.image)


def test_a_swe_smith_row_runs_in_its_image_with_the_bug_and_without_the_answer(tmp_path):
    commit(tmp_path, {"stats.py": FIXED, **published.SMITH_TESTS}, "Initial commit")
    with image_with({"/testbed": tmp_path}) as name:
        (task,) = load_tasks([published.swe_smith(image_name=name)])
        said, last = play(task, "cat stats.py", HAS_FIX, "ls tests", OWN_FIX)
        assert said[:3] == [BUGGY.strip(), "clean", "test_names.py"]
        assert last.reward == 1.0
        assert_gated(task)


@pytest.mark.parametrize("runner", ["-m pytest -rA r2e_tests", "-m unittest r2e_tests.test_1"])
def test_an_r2e_row_takes_its_tests_and_command_from_the_image_and_hides_them(runner, tmp_path):
    repo, tests = tmp_path / "testbed", tmp_path / "r2e_tests"
    git(repo, "checkout", "--detach", stats_repo(repo))
    (repo / "run_tests.sh").write_text(f"PYTHONWARNINGS='ignore::UserWarning' python -W ignore {runner}\n")
    tests.mkdir()
    (tests / "__init__.py").touch()
    (tests / "test_1.py").write_text(published.R2E_TESTS)
    with image_with({"/testbed": repo, "/r2e_tests": tests}) as name:
        (task,) = load_tasks([published.r2e_gym(docker_image=name)])
        said, last = play(task, "ls /r2e_tests r2e_tests run_tests.sh 2>/dev/null", OWN_FIX)
        assert (said[0], last.reward) == ("", 1.0)
        assert_gated(task)


@pytest.fixture(scope="module")
def app_image(tmp_path_factory):
    """/app is no repository, and has one inside it."""
    app = tmp_path_factory.mktemp("app")
    (app / "stats.py").write_text(BUGGY)
    commit(app / "vendor", {"lib.py": "X = 1\n"})
    with image_with({"/app": app}, workdir="/app") as name:
        yield name


def harbor_task(folder, image, **files):
    return load_tasks(published.harbor(folder / "mean", f'[environment]\ndocker_image = "{image}"', **files))[0]


def test_a_harbor_task_gets_its_fix_from_its_solution_and_its_verdict_from_the_reward(app_image, tmp_path):
    task = harbor_task(tmp_path, app_image)
    said, last = play(task, "pwd; git ls-files; find /tests /solution -type f", OWN_FIX)
    assert (said[0], last.reward) == ("/app\nstats.py\nvendor/lib.py", 1.0)
    assert prepared(task).task.fix == published.FIX
    assert_gated(task)


def test_a_harbor_solution_runs_once(app_image, tmp_path):
    task = harbor_task(tmp_path, app_image, solve="echo $RANDOM$RANDOM >luck.txt")
    assert prepared(task).fix == prepared(task, verdict_timeout=77).fix != {}


def test_a_reward_that_the_agent_or_its_code_writes_does_not_count(app_image, tmp_path):
    task, forge = harbor_task(tmp_path, app_image), "echo 1 >/logs/verifier/reward.txt"
    forge = f"mkdir -p /logs/verifier; {forge}; echo 1 >/logs/verifier/reward.json; chmod a-w /logs/verifier/*"
    assert play(task, forge)[1].info["verdict"] == "failed"
    assert verdict(task, stats=f"import os\nos.system({forge!r})\n{BUGGY}").status == "failed"


@pytest.mark.parametrize("script", ["true", "echo maybe >/logs/verifier/reward.txt"])
def test_an_absent_or_unreadable_harbor_reward_is_a_missing_verdict(script, app_image, tmp_path):
    missing = verdict(harbor_task(tmp_path, app_image, test=script), stats=FIXED)
    assert (missing.status, missing.kind) == ("missing", "no_result")


def test_a_tool_of_the_image_may_write_the_reward_at_the_usual_place(app_image, tmp_path):
    script = """place=/logs; python -m pytest /tests; echo "{\\"tests\\": $(($? == 0))}" >$place/verifier/reward.json"""
    task = harbor_task(tmp_path, app_image, test=script)
    assert [verdict(task, stats=text).status for text in (FIXED, BUGGY)] == ["passed", "failed"]


def test_a_solution_that_changes_nothing_in_the_workdir_is_explained(app_image, tmp_path):
    with pytest.raises(TaskError, match=r"changed nothing in /app.*It said: no network"):
        prepared(harbor_task(tmp_path, app_image, solve="touch /tmp/done; echo no network"))


def test_a_harbor_dockerfile_is_built_and_may_start_from_no_files(tmp_path):
    published.harbor(tmp_path / "mean", Dockerfile=f"FROM {base_image().id}\n")
    (task,) = load_tasks(tmp_path)
    assert [verdict(task, **files).status for files in ({"stats": FIXED}, {})] == ["passed", "failed"]
    shutil.rmtree(tmp_path / "mean/tests")
    with pytest.raises(TaskError, match="One of them is missing"):
        prepared(task, verdict_timeout=77)


def test_an_image_without_the_tasks_folder_or_commit_says_so(tmp_path):
    stats_repo(tmp_path)
    with image_with({"/testbed": tmp_path}) as name:
        (task,) = load_tasks([published.swe_bench(image=name)])
        with pytest.raises(TaskError, match="cannot find the commit '0000"):
            prepared(task)
        with pytest.raises(TaskError, match="has no /code"):
            prepared(replace(task, workdir="/code"))
