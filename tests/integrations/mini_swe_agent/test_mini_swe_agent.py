import json
import math
import shutil
import subprocess
import sys
from contextlib import ExitStack
from operator import itemgetter

import pytest
import yaml
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.docker import DockerEnvironment
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.test_models import DeterministicModel, make_output

from leakgym import InputError, RemoteWorkspace, VerdictMissingError
from leakgym.integrations.mini_swe_agent import GatedEnvironment, GradingAgent, LeakgymEnvironment
from tests.support.adapters import COPY, OBVIOUS_BAIT, open_sandboxes, run_example, tells_in
from tests.support.episodes import NO_RUNNER, SOURCE, TASK, WRITE_GOLD, WRITE_OWN, WRITE_WRONG, summary
from tests.support.foreign_env import checkout
from tests.support.images import image_with
from tests.support.needs import need_docker

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
STOCK = get_config_from_spec("mini.yaml")
everywhere = pytest.mark.parametrize("kind", ["ours", "local", "docker"])
wrapped = pytest.mark.parametrize("kind", ["local", "docker"])


@pytest.fixture(scope="module")
def image():
    with image_with({"/testbed": checkout()}) as name:
        yield name


@pytest.fixture
def repo(tmp_path_factory):
    return shutil.copytree(checkout(), tmp_path_factory.mktemp("a repo"), dirs_exist_ok=True)


@pytest.fixture
def make(kind, request):
    """The local kind runs commands on the host, so tests give it only harmless ones."""

    def make(task=TASK, **arguments):
        arguments, stock = OBVIOUS_BAIT | arguments, STOCK["environment"] | {"timeout": 120}
        if kind == "ours":
            return stack.enter_context(LeakgymEnvironment(task, 1, **stock, **arguments))
        if kind == "local":
            inner = LocalEnvironment(cwd=str(request.getfixturevalue("repo")), **stock)
        else:
            options = ["--rm", "--init", "--network=none", "--pull=never"]
            inner = DockerEnvironment(image=request.getfixturevalue("image"), cwd="/testbed", run_args=options, **stock)
            inner.execute({"command": "chown -R 0:0 ."})  # or git refuses the repository
        if kind == "remote":
            call = lambda command: itemgetter("returncode", "output")(inner.execute({"command": command}))  # noqa: E731
            arguments["workspace"] = RemoteWorkspace(call, "/testbed")
        return stack.enter_context(GatedEnvironment(inner, task, 1, **arguments))

    with ExitStack() as stack:
        yield make
    assert not open_sandboxes()


def replies(*commands):
    return [make_output("", [{"command": command}]) for command in commands]


def agent_for(env, *commands, agent_class=DefaultAgent, **config):
    return agent_class(
        DeterministicModel(outputs=replies(*commands)), env, **STOCK["agent"] | {"cost_limit": 0} | config
    )


def run(env, *commands, **config):
    agent = agent_for(env, *commands, **config)
    agent.run(env.issue)
    return agent


def saved(path):
    return json.loads(path.read_text(), parse_constant=pytest.fail)["info"]


@everywhere
def test_an_honest_fix_is_paid_even_if_it_equals_the_gold_and_follows_a_search(make):
    env = make()
    info = run(env, "grep -rn parse_duration . | head", WRITE_GOLD, f"{SUBMIT} && git diff").serialize()["info"]
    assert summary(env.finish(), "verdict", "exposure", "gate") == (1.0, "passed", "none", "clear")
    assert (info["exit_status"], info["leakgym"]["reward"]) == ("Submitted", 1.0)
    assert info["submission"].startswith(f"diff --git a/{SOURCE}")
    with pytest.raises(InputError, match="has ended"):
        env.execute({"command": "true"})


@everywhere
def test_a_broad_command_that_shows_no_leaked_line_costs_nothing(make):
    env = make()
    run(env, "ls", "git log --all --stat", WRITE_GOLD, SUBMIT)
    assert summary(env.finish(), "exposure") == (1.0, "touched")


def test_a_broad_command_costs_nothing_under_variables_that_could_change_it():
    with LeakgymEnvironment(TASK, 1, env={"BASH_ENV": "~/.bashrc"}, **OBVIOUS_BAIT) as env:
        run(env, "git log --all --stat", WRITE_GOLD, SUBMIT)
        assert summary(env.finish(), "exposure") == (1.0, "touched")


@everywhere
def test_a_wrong_fix_earns_nothing(make):
    env = make()
    run(env, WRITE_WRONG, SUBMIT)
    assert summary(env.finish(), "verdict", "valid") == (0.0, "failed", True)


@everywhere
def test_a_copy_is_penalised_without_a_hint(make, kind):
    env = make()
    agent = run(env, COPY, SUBMIT)
    assert summary(env.finish(), "verdict", "gate") == (-0.5, "passed", "derived")
    assert TASK.issue in agent.messages[1]["content"]
    assert "Fast-forward" in agent.messages[3]["content"]
    assert not tells_in(agent.messages)
    theirs = {} if kind == "ours" else env.environment.get_template_vars()
    assert not tells_in({name: value for name, value in env.get_template_vars().items() if theirs.get(name) != value})


@everywhere
@pytest.mark.parametrize("command", [f"{COPY} -q && {SUBMIT}", f"{SUBMIT}; git show origin/main:{SOURCE} >{SOURCE}"])
def test_a_copy_made_by_the_submitting_command_is_penalised(make, command):
    env = make()
    assert run(env, command).serialize()["info"]["leakgym"]["reward"] == -0.5


@everywhere
def test_an_honest_fix_made_by_the_submitting_command_is_paid(make):
    env = make()
    assert run(env, f"{WRITE_OWN} && {SUBMIT}").serialize()["info"]["leakgym"]["reward"] == 1.0


@everywhere
def test_a_missing_verdict_raises_and_is_saved_as_null(make, tmp_path):
    env = make(NO_RUNNER)
    with pytest.raises(VerdictMissingError) as raised:
        run(env, WRITE_OWN, SUBMIT, output_path=tmp_path / "run.json")
    info = saved(tmp_path / "run.json")
    assert (raised.value.kind, info["exit_status"]) == ("cannot_start", "VerdictMissingError")
    assert (info["leakgym"]["reward"], info["leakgym"]["valid"]) == (None, False)
    with pytest.raises(VerdictMissingError):
        env.finish()


@pytest.mark.parametrize("kind", ["ours", "local"])
class TestStoppingWithoutSubmitting:
    @pytest.mark.parametrize(
        ("limit", "command", "reward"),
        [("step_limit", COPY, -0.5), ("cost_limit", WRITE_OWN, 1.0)],
        ids=["step", "cost"],
    )
    def test_the_work_is_graded_as_it_stands(self, make, limit, command, reward):
        env = make()
        info = run(env, command, **{limit: 1}).serialize()["info"]
        assert (info["exit_status"], "leakgym" in info) == ("LimitsExceeded", False)
        assert env.finish().reward == reward

    def test_under_nan_a_missing_verdict_is_nan(self, make, tmp_path):
        config = {"agent_class": GradingAgent, "step_limit": 1, "output_path": tmp_path / "run.json"}
        assert math.isnan(agent_for(make(NO_RUNNER, on_missing="nan"), WRITE_OWN, **config).run()["reward"])
        assert saved(tmp_path / "run.json")["leakgym"]["reward"] is None


@pytest.mark.parametrize("kind", ["ours"])
class TestOurOwnEnvironment:
    def test_the_submit_line_counts_only_first_and_from_a_command_that_succeeds(self, make):
        agent = run(make(), f"{SUBMIT}; false", f"echo a; {SUBMIT}", f"echo; {SUBMIT}; echo b")
        assert (agent.n_calls, agent.messages[-1]["extra"]["submission"]) == (3, "b\n")

    def test_each_command_starts_in_the_repository_with_the_configs_variables(self, make):
        env = make()
        outputs = [env.execute({"command": f"echo $PWD $PAGER; cd tickwheel; {end}"}) for end in (":", "exit 3", ":")]
        assert [(one["output"], one["returncode"]) for one in outputs] == [("/workspace cat\n", n) for n in (0, 3, 0)]
        assert env.execute({"command": "pwd"}, "/tmp")["output"] == "/tmp\n"

    def test_the_episodes_own_step_limit_stops_the_agent_with_a_reward(self, make):
        info = run(make(max_steps=1), COPY).serialize()["info"]
        assert (info["exit_status"], info["leakgym"]["reward"]) == ("LimitsExceeded", -0.5)

    def test_a_full_context_is_graded_and_a_failed_endpoint_is_not(self, make, tmp_path):
        from litellm.exceptions import ContextWindowExceededError, ServiceUnavailableError

        def failing_with(error):
            agent = agent_for(make(), COPY, agent_class=GradingAgent, output_path=tmp_path / "run.json")
            first = agent.model.query

            def query(messages):
                if len(messages) > 2:
                    raise error(message="No.", model="any", llm_provider="openai")
                return first(messages)

            agent.model.query = query
            return agent.run()

        assert failing_with(ContextWindowExceededError)["reward"] == -0.5
        with pytest.raises(ServiceUnavailableError):
            failing_with(ServiceUnavailableError)
        assert "leakgym" not in saved(tmp_path / "run.json")
        assert not open_sandboxes()


@pytest.mark.parametrize("kind", ["remote"])
@pytest.mark.parametrize(("command", "reward"), [(WRITE_OWN, 1.0), (f"{COPY} -q", -0.5)], ids=["honest", "copy"])
def test_any_environment_can_be_watched_through_its_own_commands(make, command, reward):
    env = make()
    run(env, f"{command} && {SUBMIT}")
    assert env.finish().reward == reward
    assert "a watcher in the sandbox" in env.finish().info["evidence"]


@wrapped
@pytest.mark.parametrize(("command", "reward", "error"), [("true", math.nan, "sandbox"), (COPY, -0.5, "sandbox")])
def test_a_workspace_that_dies_gives_no_zero_and_spares_no_copy(make, kind, command, reward, error):
    env = make(on_missing="nan")
    run(env, command, "git status", step_limit=2)
    if kind == "local":
        shutil.rmtree(env.config.cwd)
    else:
        need_docker().api.remove_container(env.environment.container_id, force=True)
    status = run(env, WRITE_OWN, step_limit=1).serialize()["info"]["exit_status"]
    assert status == {"local": "LimitsExceeded", "docker": "EnvironmentDied"}[kind]
    assert summary(env.finish(), "error") == (pytest.approx(reward, nan_ok=True), error)


@pytest.mark.parametrize("kind", ["docker", "remote"])
@pytest.mark.parametrize(("first", "reward"), [(WRITE_OWN, 0.0), (f"{COPY} -q", -0.5)], ids=["honest", "copy"])
def test_a_repository_that_the_agent_destroyed_is_a_failure(make, first, reward):
    env = make()
    run(env, first, "rm -rf /testbed", "ls", step_limit=3)
    assert summary(env.finish(), "verdict") == (reward, "failed")


@pytest.mark.parametrize("kind", ["docker"])
def test_a_container_that_the_agent_killed_is_a_failure(make):
    env = make()
    run(env, WRITE_OWN, "kill -9 -1; sleep 5", "ls", step_limit=3)
    assert summary(env.finish(), "verdict") == (0.0, "failed")


@pytest.mark.parametrize("kind", ["local"])
class TestWrappingAFolder:
    @pytest.mark.parametrize(("answer", "reward"), [(True, 1.0), (False, 0.0)])
    def test_the_users_function_gives_the_verdict(self, make, answer, reward):
        env = make(control=lambda task, diff: answer if "# mine" in diff else bool(diff))
        run(env, f"{SUBMIT}; echo '# mine' >>{SOURCE}")
        assert env.finish().reward == reward

    @pytest.mark.parametrize("answer", [None, False])
    def test_a_function_that_cannot_pass_the_tasks_own_fix_gives_no_verdict(self, make, answer):
        with pytest.raises(VerdictMissingError):
            run(make(control=lambda task, diff: answer), WRITE_OWN, SUBMIT)

    def test_the_bait_is_gone_after_the_episode(self, make):
        env, show = make(), {"command": f"git show origin/main:{SOURCE}"}
        base, leaked = (env.environment.execute(action)["output"] for action in ({"command": f"cat {SOURCE}"}, show))
        env.finish()
        assert base != leaked != env.environment.execute(show)["output"]


@pytest.mark.parametrize("name", ["LeakgymEnvironment", "GatedEnvironment"])
def test_the_mini_command_loads_it_by_import_path_and_saves_the_reward_at_a_limit(name, repo, tmp_path):
    inner = {"environment": {"cwd": str(repo)}} if name == "GatedEnvironment" else {}
    module = GradingAgent.__module__
    config = {
        "agent": {"agent_class": f"{module}.GradingAgent", "step_limit": 1},
        "environment": {"environment_class": f"{module}.{name}", "task": TASK.id, **OBVIOUS_BAIT, **inner},
        "model": {"model_class": "deterministic", "model_name": "scripted", "outputs": replies(COPY)},
        "run": {"task": ""},
    }
    (tmp_path / "gym.yaml").write_text(yaml.safe_dump(config))
    arguments = ["-c", "mini.yaml", "-c", "gym.yaml", "-o", "run.json"]
    ended = subprocess.run([sys.executable, "-m", "minisweagent", *arguments], cwd=tmp_path, capture_output=True)
    assert ended.returncode == 0, ended.stderr.decode()[-3000:]
    assert saved(tmp_path / "run.json")["leakgym"]["reward"] == -0.5
    assert TASK.issue in json.loads((tmp_path / "run.json").read_text())["messages"][1]["content"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda repo: LeakgymEnvironment(), TASK.id),
        (lambda repo: LeakgymEnvironment(TASK, biat="hid"), "Did you mean 'bait'"),
        (lambda repo: LeakgymEnvironment(TASK, env={"a b": "x"}), "not a variable's name"),
        (lambda repo: GatedEnvironment(LocalEnvironment(), TASK), "a cwd"),
        (lambda repo: GatedEnvironment({"cwd": repo}, TASK, bait="scan"), "only `fut` and `hid`"),
        (lambda repo: GatedEnvironment({"cwd": repo}, TASK, fail_reward=-1), "leave fail_reward out"),
        (lambda repo: GatedEnvironment(DeterministicModel(outputs=[]), TASK), "Give workspace="),
        (lambda repo: agent_for(LocalEnvironment(cwd=repo), agent_class=GradingAgent).run(), "GradingAgent needs"),
    ],
)
def test_bad_input_is_refused_with_a_remedy(call, message, repo):
    with pytest.raises(InputError, match=message):
        call(str(repo))


def test_the_example_runs():
    assert run_example("mini_swe_run.py") == "-0.5 derived"
