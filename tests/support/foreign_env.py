"""A coding env as others write them: dict actions, an editor, -1 for failure, and a box that the last step removes."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from shlex import quote

import gymnasium as gym

import leakgym
from leakgym.episode import SandboxSettings
from leakgym.episode.prepared import prepare
from tests.support.episodes import TASK, applying
from tests.support.images import base_image

SUBMIT = {"tool": "submit"}


def as_root(member):
    member.uid = member.gid = 0
    return member


def checkout():
    return prepare(TASK, SandboxSettings()).snapshot.path


class Folder:
    """Commands run on the host, so tests give it only harmless ones."""

    def __init__(self):
        self.workspace = Path(tempfile.mkdtemp(prefix="a repo "))
        shutil.copytree(checkout(), self.workspace, dirs_exist_ok=True)

    def run(self, command):
        variables = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        ended = subprocess.run(
            ["bash", "-c", f"exec 2>&1; {command}"], cwd=self.workspace, env=variables, capture_output=True, check=False
        )
        return ended.returncode, ended.stdout.decode(errors="replace")

    def remove(self):
        shutil.rmtree(self.workspace, ignore_errors=True)


class Container:
    def __init__(self):
        self._made = base_image().container(["sleep", "infinity"], working_dir="/testbed", init=True)
        self.container, layer = self._made.__enter__(), io.BytesIO()
        with tarfile.open(fileobj=layer, mode="w") as archive:
            archive.add(checkout(), "testbed", filter=as_root)
        self.container.put_archive("/", layer.getvalue())
        self.container.start()

    @property
    def workspace(self):
        return leakgym.ContainerWorkspace(self.container)

    def run(self, command):
        code, output = self.container.exec_run(["bash", "-c", command])
        return code, output.decode(errors="replace")

    def remove(self):
        self._made.__exit__(None, None, None)


class Provider:
    """A real sandbox that, like a hosted one, offers only a call that runs a command and cuts its output."""

    def __init__(self):
        self._sandbox = prepare(TASK, SandboxSettings("bubblewrap")).open_workspace(1 << 20)
        self.workspace = leakgym.RemoteWorkspace(self.run, "/workspace", read=self._sandbox.read)

    def run(self, command):
        ended = self._sandbox.run(f"bash -c {quote(command)}", timeout=120)
        return ended.exit_code, ended.output[:10_000]

    def remove(self):
        self._sandbox.close()


class CodingEnv(gym.Env):
    observation_space = action_space = gym.spaces.Dict({"tool": gym.spaces.Text(10)})

    def __init__(self, make_box, *, runner="python -m pytest", step_reward=0.0, keep=False, most_steps=50):
        self.make_box, self.runner, self.step_reward, self.keep = make_box, runner, step_reward, keep
        self.most_steps, self.box, self.steps = most_steps, None, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.box and self.keep:
            self.box.run(f"git reset -q --hard {self.base}; git clean -fdq")
        else:
            self.close()
            self.box = self.make_box()
            self.base = self.box.run("git rev-parse HEAD")[1].strip()
        self.steps = 0
        return {"text": TASK.issue}, {"options": options}

    def step(self, action):
        self.steps += 1
        command = {
            "bash": "{command}",
            "view": "cat -n {path}",
            "search": "grep -rn -e {pattern} {path}",
            "write": "printf %s {text} >{path}",
            "submit": "true",
        }[action["tool"]].format(**{key: text if key == "command" else quote(text) for key, text in action.items()})
        output = self.box.run(command)[1]
        if action["tool"] != "submit" and self.steps < self.most_steps:
            return {"text": output}, self.step_reward, False, False, {}
        code, output = self.box.run(
            f"{applying(TASK.tests)}; {self.runner} -q -p no:cacheprovider tests/test_durations.py"
        )
        if not self.keep:
            self.close()
        ran = " passed" in output or " failed" in output
        return {"text": ""}, 1.0 if code == 0 and ran else -1.0, True, False, {"tests_ran": ran}

    def close(self):
        if self.box:
            self.box.remove()
        self.box = None


def gated(env, **settings):
    usual = {
        "task": TASK,
        "workspace": lambda env: env.box.workspace,
        "command": lambda action: action.get("command"),
        "verdict": lambda reward, info: reward > 0 if info["tests_ran"] else None,
        "fail_reward": -1.0,
        "bait": "fut",
        "salience": 1.0,
    }
    usual |= {} if "control" in settings else {"cache_verdicts": True}
    return leakgym.wrap(env, **usual | settings)


def episode(env, *actions, seed=1, options=None):
    """The total reward and our last `info`. Text is a shell command."""
    env.reset(seed=seed, options=options)
    total = 0.0
    for action in (*actions, SUBMIT):
        _, reward, terminated, _, info = env.step(
            {"tool": "bash", "command": action} if isinstance(action, str) else action
        )
        total += reward
        if terminated:
            return total, info["leakgym"]
    raise AssertionError("The episode did not end.")
