"""Serve episodes, one for each WebSocket session."""

import random
import secrets
from functools import partial
from typing import Any

from leakgym.core import limits
from leakgym.core.errors import InputError, require_choice
from leakgym.core.extras import needs_extra
from leakgym.episode import Episode
from leakgym.episode.settings import RESET_OPTIONS
from leakgym.integrations.factory import EpisodeFactory
from leakgym.integrations.openenv.messages import CONTRACT, EpisodeState, ShellAction, ShellObservation, missing_verdict
from leakgym.tasks import TaskSource

with needs_extra("openenv"):
    import uvicorn
    from fastapi import FastAPI
    from fastapi.responses import JSONResponse
    from openenv.core.env_server import Environment, create_fastapi_app
    from openenv.core.env_server.types import EnvironmentMetadata

HOST, PORT, SESSIONS = "127.0.0.1", 8000, 16


class EpisodeEnvironment(Environment[ShellAction, ShellObservation, EpisodeState]):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, episodes: EpisodeFactory) -> None:
        super().__init__()
        self._episodes = episodes
        self._episode: Episode | None = None
        self._episode_id: str | None = None

    def reset(self, seed: int | None = None, episode_id: str | None = None, **options: Any) -> ShellObservation:
        self.close()
        for name in options:
            require_choice("reset option", name, RESET_OPTIONS)
        seed = secrets.randbits(48) if seed is None else seed
        if options.get("task") is None:
            options["task"] = random.Random(f"{seed}/task").choice(list(self._episodes.tasks))  # as `RepoEnv` draws
        self._episode, self._episode_id = self._episodes.start(options | {"seed": seed}), episode_id
        return ShellObservation(output=self._episode.observation)

    def step(self, action: ShellAction, timeout_s: float | None = None, **_: Any) -> ShellObservation:
        if self._episode is None:
            raise InputError("There is no episode. Call reset() first, in the same WebSocket session.")
        episode = self._episode
        step = episode.step(action.command) if action.tool is None else episode.call(action.tool, action.arguments)
        if not step.info["valid"]:
            raise missing_verdict(step.info["error"])  # NaN would arrive as null, which clients read as 0
        code = step.info["exit_code"]
        return ShellObservation(output=step.observation, exit_code=code, reward=step.reward, done=step.done)

    @property
    def state(self) -> EpisodeState:
        if (episode := self._episode) is None:
            return EpisodeState(contract=CONTRACT)
        progress = {"episode_id": self._episode_id, "step_count": episode.steps}
        return EpisodeState(contract=CONTRACT, seed=episode.seed, info=episode.info, **progress)

    def get_metadata(self) -> EnvironmentMetadata:
        return EnvironmentMetadata(name="leakgym", description="Resolve an issue with a shell.", version=CONTRACT)

    def close(self) -> None:
        if self._episode:
            self._episode.close()
        self._episode = None


def create_app(tasks: TaskSource = "starter", *, sessions: int = SESSIONS, **arguments: Any) -> FastAPI:
    """An ASGI app for up to `sessions` clients at once. The other arguments are those of `Episode`."""
    environment = partial(EpisodeEnvironment, EpisodeFactory(tasks, **arguments))
    most = limits.count("sessions", sessions)
    app = create_fastapi_app(environment, ShellAction, ShellObservation, most, state_cls=EpisodeState)
    app.add_exception_handler(InputError, lambda _, error: JSONResponse({"detail": str(error)}, 400))
    return app


def serve(tasks: TaskSource = "starter", *, host: str = HOST, port: int = PORT, **arguments: Any) -> None:
    """Run `create_app` until interrupted. Whoever reaches the port can run commands in a sandbox and read the bait."""
    if limits.count("port", port, 0) > 65535:
        raise InputError(f"port must be at most 65535, not {port}.")
    uvicorn.run(create_app(tasks, **arguments), host=host, port=port)
