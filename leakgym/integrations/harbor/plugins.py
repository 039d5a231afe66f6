"""The two classes that Harbor loads by their import paths."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from leakgym.core.cache import Cache
from leakgym.core.errors import InputError, SetupError, VerdictMissingError
from leakgym.core.extras import needs_extra
from leakgym.episode import Episode, Step
from leakgym.episode.observer import Action
from leakgym.integrations.harbor.image import provide_image
from leakgym.integrations.harbor.recipe import Recipe
from leakgym.runs.records.lines import FORMAT, plain
from leakgym.sandbox.attached import ContainerWorkspace

with needs_extra("harbor"):
    from harbor.environments.base import ExecResult
    from harbor.environments.docker.docker import DockerEnvironment
    from harbor.models.verifier.result import VerifierResult
    from harbor.verifier.base import BaseVerifier

ENVIRONMENT = "leakgym.integrations.harbor:BaitedEnvironment"
VERIFIER = "leakgym.integrations.harbor:GatedVerifier"
REPORT = "leakgym.json"
ROOT = ("root", 0, "0")


class BaitedEnvironment(DockerEnvironment):
    """Harbor's Docker environment, with bait planted once it has started and each command traced."""

    episode: Episode | None = None
    _container: ContainerWorkspace

    async def start(self, force_build: bool) -> None:
        recipe = Recipe.read(self.environment_dir.parent)
        prepared = await asyncio.to_thread(recipe.prepare)
        cache = Cache.open(recipe.settings.cache_dir)
        await asyncio.to_thread(provide_image, prepared, self.task_env_config.docker_image, cache)
        await super().start(force_build)
        listed = await self._run_docker_compose_command(["ps", "--quiet", "main"])
        if not (found := re.search(r"^[0-9a-f]{12,64}$", listed.stdout or "", re.MULTILINE)):
            raise SetupError(f"The trial's container is not running. Docker Compose said: {listed.stdout}")
        await asyncio.to_thread(self._plant, recipe, found[0], prepared.task.workdir)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        async with self._observing(command, cwd, is_agents=user not in ROOT) as action:
            result = await super().exec(command, cwd, env, timeout_sec, user)
            action.output = (result.stdout or "") + (result.stderr or "")
            return result

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        async with self._observing(None, None):
            await super().upload_file(source_path, target_path)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        async with self._observing(None, None):
            await super().upload_dir(source_dir, target_dir)

    async def stop(self, delete: bool) -> None:
        episode, self.episode = self.episode, None
        try:
            if episode:
                await asyncio.to_thread(episode.close)
        finally:
            await super().stop(delete)

    def grade(self) -> Step:
        """The container stays frozen while the tests run elsewhere."""
        assert self.episode
        with ExitStack() as frozen:
            try:
                frozen.enter_context(self._container.frozen())
            except SetupError as error:
                return self.episode.finish(fault=str(error))
            return self.episode.finish()

    def _plant(self, recipe: Recipe, container_id: str, workdir: str) -> None:
        self._container = ContainerWorkspace(container_id, workdir)
        if (root := self._container.open_root()) is None:
            raise SetupError(
                "Cannot open the files of the trial's container, so its reads cannot be traced. Run Harbor on the "
                "daemon's machine, and leave the container's user as the exported image has it."
            )
        os.close(root)
        arguments: dict[str, Any] = recipe.arguments | {"sandbox": "docker", "on_missing": "nan"}
        self.episode = Episode(recipe.task, recipe.seed, workspace=self._container, **arguments)

    @asynccontextmanager
    async def _observing(
        self, command: str | None, cwd: str | None, *, is_agents: bool = True
    ) -> AsyncIterator[Action]:
        """Harbor also runs commands before the bait is planted, and after the episode has ended."""
        stack, action = ExitStack(), Action(0, command, "")
        if self.episode:
            with suppress(InputError):
                action = await asyncio.to_thread(
                    stack.enter_context, self.episode.action(command, cwd, is_agents=is_agents)
                )
        try:
            yield action
        finally:
            await asyncio.to_thread(stack.close)


class GatedVerifier(BaseVerifier):
    """Runs the hidden tests in a fresh sandbox, and then the gate. With no verdict it raises, and gives no reward."""

    async def verify(self) -> VerifierResult:
        episode = self.environment.episode if isinstance(self.environment, BaitedEnvironment) else None
        if episode is None:
            raise InputError(f"This trial had no bait and no trace, so it has no reward. Add `--env {ENVIRONMENT}`.")
        last = await asyncio.to_thread(self.environment.grade)
        report = plain({"format": FORMAT, "reward": last.reward, "info": last.info, "patch": episode.patch})
        # Not in verifier/, which may be mounted where the agent can leave a symlink.
        (self.trial_paths.trial_dir / REPORT).write_text(f"{json.dumps(report, indent=2)}\n")
        if not last.info["valid"]:
            kind = last.info["error"]
            raise VerdictMissingError(f"No verdict ({kind}). {last.info['evidence']}", kind)
        return VerifierResult(rewards={"reward": last.reward})
