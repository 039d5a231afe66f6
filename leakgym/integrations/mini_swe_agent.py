"""mini-swe-agent: an episode as its environment, or bait and the gate around one of its own."""

import os
import platform
import secrets
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NoReturn, Self

from leakgym.core import limits
from leakgym.core.errors import InputError, SandboxDiedError, require_choice
from leakgym.core.extras import needs_extra
from leakgym.core.task import Task
from leakgym.episode import Episode, Settings, Step, require_verdict
from leakgym.episode.external import WorkspaceLike, strings_in
from leakgym.episode.settings import ON_MISSING
from leakgym.sandbox.attached import ContainerWorkspace
from leakgym.tasks import TaskSource, choose_tasks

with needs_extra("mini-swe-agent"):
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.environments import get_environment
    from minisweagent.environments.docker import DockerEnvironment
    from minisweagent.environments.local import LocalEnvironment, LocalEnvironmentConfig
    from minisweagent.exceptions import InterruptAgentFlow, LimitsExceeded, Submitted
    from minisweagent.utils.serialize import recursive_merge

SUBMIT_LINE = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
STOCK_SETTINGS = ("cwd", "env", "interpreter", "timeout")
"""What mini-swe-agent's own config files merge into ours. They are meant for the environment inside."""
RECORD_FORMAT = 1
SETUP_SECONDS = 60.0
Fields = dict[str, Any]


class GradedEnvironment(ABC):
    """One episode. mini-swe-agent has no rewards, and does not tell an environment when it stops: call `finish`."""

    def __init__(self, task: Task | str | None, seed: int | None, tasks: TaskSource, on_missing: str, cache: Any):
        self._on_missing = require_choice("on_missing", on_missing, ON_MISSING)
        if not isinstance(task, Task):
            [task] = choose_tasks(tasks, [task], cache)
        self.task, self.issue = task, task.issue
        self.seed = secrets.randbits(63) if seed is None else limits.count("seed", seed, 0)
        self._ending: Step | None = None

    def finish(self) -> Step:
        """Grade the files as they stand, or return the same ending again."""
        self._ending = self._ending or self._grade()
        return require_verdict(self._ending, self._on_missing)

    def serialize(self) -> Fields:
        """The agent saves this after every step, perhaps where its commands can read it. So ours comes at the end."""
        described = self._describe()
        if self._ending is None:
            return described
        entries = {"format": RECORD_FORMAT, "reward": self._ending.reward, **self._ending.info}
        record = {name: value if value == value else None for name, value in entries.items()}  # JSON has no NaN
        return described | {"info": described.get("info", {}) | {"leakgym": record}}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup()

    @abstractmethod
    def cleanup(self) -> None: ...
    @abstractmethod
    def _grade(self) -> Step: ...
    @abstractmethod
    def _describe(self) -> Fields: ...

    def _require_running(self) -> None:
        if self._ending:
            raise InputError("This episode has ended. Make another environment for the next run.")

    def _stop(self, reason: type[Exception], submission: str = "") -> NoReturn:
        self.finish()
        extra = {"exit_status": reason.__name__, "submission": submission}
        raise reason({"role": "exit", "content": submission, "extra": extra})


class EnvironmentDied(InterruptAgentFlow):
    """The exit status of an agent whose commands can no longer run."""


class LeakgymEnvironment(GradedEnvironment):
    """Commands run in leakgym's sandbox. `env` and `timeout` are as in mini-swe-agent; the rest as in `Episode`."""

    def __init__(
        self,
        task: Task | str | None = None,
        seed: int | None = None,
        *,
        tasks: TaskSource = "starter",
        env: Mapping[str, object] | None = None,
        timeout: float | None = None,
        on_missing: str = "raise",
        **arguments: Any,
    ) -> None:
        super().__init__(task, seed, tasks, on_missing, arguments.get("cache_dir"))
        variables = _variables(env or {})
        arguments.setdefault("step_timeout", timeout)
        self.episode = Episode(self.task, self.seed, on_missing="nan", **arguments)
        seconds = self.episode.settings.sandbox.limit("step_timeout", self.task)
        self.config = LocalEnvironmentConfig(cwd=self.episode.workspace.cwd, env=variables, timeout=int(seconds))
        if variables:
            self._arrange("export", *(f"{name}={value}" for name, value in variables.items()))

    def execute(self, action: Fields, cwd: str = "") -> Fields:
        self._require_running()
        self._arrange("cd", "--", cwd or self.config.cwd)  # its prompts say that a `cd` does not last
        step = self.episode.step(action.get("command", ""))
        first, _, submission = step.observation.lstrip().partition("\n")
        if first.strip() == SUBMIT_LINE and step.info["exit_code"] == 0:
            self._stop(Submitted, submission)
        if step.done:
            limit = EnvironmentDied if step.info["error"] == "sandbox" else LimitsExceeded
            self._stop(Submitted if step.terminated else limit)
        return {"output": step.observation, "returncode": step.info["exit_code"], "exception_info": ""}

    def get_template_vars(self, **kwargs: Any) -> Fields:
        machine = {name: getattr(platform.uname(), name) for name in ("system", "release", "version", "machine")}
        return {**self.config.model_dump(), **machine, "issue": self.issue, **kwargs}

    def cleanup(self) -> None:
        self.episode.close()

    def _grade(self) -> Step:
        return self.episode.finish()

    def _describe(self) -> Fields:
        kind = f"{type(self).__module__}.{type(self).__name__}"
        return {"info": {"config": {"environment": self.config.model_dump(mode="json"), "environment_type": kind}}}

    def _arrange(self, *words: str) -> None:
        """Apart from the agent's command, whose text tells the trace what kind of work it is."""
        with suppress(SandboxDiedError):  # the step finds out
            self.episode.workspace.run(f"\\builtin {shlex.join(words)}", timeout=SETUP_SECONDS)


class GatedEnvironment(GradedEnvironment):
    """Bait, the gate and hidden tests around one of mini-swe-agent's environments, or around its config.

    It must hold the task's base in its `cwd`. The other arguments are those of `leakgym.wrap`.
    """

    def __init__(
        self,
        environment: Any,
        task: Task | str | None = None,
        seed: int | None = None,
        *,
        tasks: TaskSource = "starter",
        workspace: WorkspaceLike | None = None,
        on_missing: str = "raise",
        **arguments: Any,
    ) -> None:
        super().__init__(task, seed, tasks, on_missing, arguments.get("cache_dir"))
        if unused := sorted(arguments.keys() & {"fail_reward", "guard"}):
            raise InputError(f"mini-swe-agent's environments pay no reward of their own, so leave {unused[0]} out.")
        is_config = isinstance(environment, Mapping)
        inherited = {name: arguments.pop(name) for name in STOCK_SETTINGS if is_config and name in arguments}
        control = arguments.pop("control", None)
        settings = Settings.of(arguments | {"on_missing": "nan"}, has_sandbox=control is None)
        if is_config:
            environment = get_environment(recursive_merge(inherited, dict(environment)), default_type="local")
        self.environment, self.config = environment, environment.config
        self._workspace = workspace or _workspace_of(environment)
        self._fault = ""
        self.episode = Episode(self.task, self.seed, workspace=self._workspace, control=control, settings=settings)

    def execute(self, action: Fields, cwd: str = "", **options: Any) -> Fields:
        self._require_running()
        if self._find_fault():
            self._stop(EnvironmentDied)
        command = action.get("command")
        try:
            with self.episode.action(
                command if isinstance(command, str) else None, texts=[*strings_in(action)]
            ) as observed:
                try:
                    output: Fields = self.environment.execute(action, cwd, **options)
                except Submitted as submitted:  # its command ran like any other, and may have read bait or edited files
                    observed.output = "\n".join(strings_in([message.get("content") for message in submitted.messages]))
                    raise
                observed.output = "\n".join(strings_in(output.get("output")))
        except Submitted:
            self.finish()
            raise
        return output

    def get_template_vars(self, **kwargs: Any) -> Fields:
        return {"issue": self.issue, **self.environment.get_template_vars(**kwargs)}

    def cleanup(self) -> None:
        self.episode.close()
        if hasattr(self.environment, "cleanup"):
            self.environment.cleanup()

    def _grade(self) -> Step:
        return self.episode.finish(fault=self._find_fault())

    def _describe(self) -> Fields:
        return dict(self.environment.serialize())

    def _find_fault(self) -> str:
        """A dead container looks like failed commands to the agent, and the host can still read its files."""
        if not self._fault and not isinstance(self._workspace, str | os.PathLike):
            try:
                self._workspace.run("true", timeout=SETUP_SECONDS)
            except Exception as error:  # each provider has its own
                self._fault = f"the environment runs no more commands. {error}"
        return self._fault


class GradingAgent(DefaultAgent):
    """For a config file: it poses the environment's issue, and saves a reward also when it stops at a limit."""

    def run(self, task: str = "", **kwargs: Any) -> Fields:
        if not isinstance(self.env, GradedEnvironment):
            raise InputError("GradingAgent needs a LeakgymEnvironment or a GatedEnvironment as its environment.")
        try:
            try:
                super().run("\n\n".join(dict.fromkeys(filter(None, (self.env.issue, task)))), **kwargs)
            except Exception as error:
                # A full context is a limit too, or a long copy would go unpunished. Importing litellm takes seconds.
                if type(error).__name__ != "ContextWindowExceededError":
                    raise
            return {**self.messages[-1].get("extra", {}), "reward": self.env.finish().reward}
        finally:
            self.env.cleanup()
            self.save(self.config.output_path)


def _variables(env: Mapping[str, object]) -> dict[str, str]:
    variables = {name: str(value) for name, value in env.items()}
    for name in variables:
        if not (name.isascii() and name.isidentifier()):
            raise InputError(f"env has {name!r}, which is not a variable's name.")
    return variables


def _workspace_of(environment: Any) -> WorkspaceLike:
    if isinstance(environment, LocalEnvironment):
        if not environment.config.cwd:
            raise InputError("Give the LocalEnvironment a cwd: the repository, where the bait will be planted.")
        return str(environment.config.cwd)
    if isinstance(environment, DockerEnvironment):
        return ContainerWorkspace(environment.container_id, environment.config.cwd)
    raise InputError(
        f"leakgym cannot tell where a {type(environment).__name__} keeps the repository. "
        "Give workspace=: its path on this machine, or a leakgym.RemoteWorkspace."
    )
