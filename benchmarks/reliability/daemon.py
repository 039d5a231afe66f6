"""A Docker daemon of the harness's own, which it may kill."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import docker
import psutil

from benchmarks.reliability.census import descendants

START_SECONDS = 180.0
# Its own network and /run, so that it touches neither the bridge nor the containerd of the machine's daemon.
PRIVATELY = ("setpriv", "--pdeathsig", "TERM", "unshare", "--net")
OPTIONS = ("--iptables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none")
SHARED_FOLDERS = ("/run/containerd", "/run/docker")


class Daemon:
    """Make it in a private mount namespace. It sets DOCKER_HOST."""

    def __init__(self, parent: Path) -> None:
        self._home = Path(tempfile.mkdtemp(prefix="d", dir=parent))
        self._home.chmod(0o755)
        (self._home / "config.json").write_text("{}")
        os.environ["DOCKER_HOST"] = f"unix://{self._home}/socket"
        for folder in filter(os.path.isdir, SHARED_FOLDERS):
            subprocess.run(["mount", "-t", "tmpfs", "tmpfs", folder], check=True)
        self._start()

    def kill(self) -> None:
        self._process.kill()

    def revive(self) -> None:
        self._process.wait()
        # Its containerd dies with it, and is ours to reap. A new daemon would wait for the zombie to answer.
        with suppress(OSError):
            os.waitpid(int((self._home / "run/containerd/containerd.pid").read_text()), 0)
        self._start()

    def containers(self) -> int:
        return len(self._client.api.containers(all=True))

    def close(self) -> None:
        self._client.close()
        self._process.terminate()
        self._process.wait()
        for process, words in descendants().items():  # shims that a killed daemon forgot
            if any(word.startswith(str(self._home)) for word in words):
                with suppress(psutil.Error):
                    process.kill()
        subprocess.run(["umount", "--lazy", self._home / "data"], capture_output=True, check=False)
        shutil.rmtree(self._home, ignore_errors=True)

    def _start(self) -> None:
        places = {"data-root": "data", "exec-root": "run", "pidfile": "pid", "config-file": "config.json"}
        command = [*PRIVATELY, "dockerd", f"--host={os.environ['DOCKER_HOST']}", *OPTIONS]
        command += [f"--{option}={self._home / name}" for option, name in places.items()]
        variables = os.environ | {"TMPDIR": str(self._home)}
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:  # it gives up if the last one's containerd is still ending
            (self._home / "pid").unlink(missing_ok=True)
            with (self._home / "log").open("wb") as log:
                self._process = subprocess.Popen(command, stdout=log, stderr=log, env=variables)
            while self._process.poll() is None and time.monotonic() < deadline:
                with suppress(docker.errors.DockerException, OSError):
                    self._client = docker.from_env()
                    return
                time.sleep(0.1)
            self._process.kill()
            time.sleep(0.5)
        raise RuntimeError(f"dockerd did not start:\n{(self._home / 'log').read_text()[-2000:]}")
