"""Episodes as a SkyRL-gym text environment."""

from collections.abc import Callable, Mapping
from typing import Any

from leakgym.core.errors import InputError, VerdictMissingError, require_choice
from leakgym.core.extras import needs_extra
from leakgym.episode import Episode, Info, Step, require_verdict
from leakgym.episode.settings import ON_MISSING
from leakgym.integrations.chat import IN_TEXT, play
from leakgym.integrations.factory import EpisodeFactory, metrics
from leakgym.tasks import TaskSource

with needs_extra("skyrl"):
    import skyrl_gym
    from skyrl_gym.envs.base_text_env import BaseTextEnv, BaseTextEnvStepOutput

Conversation = list[dict[str, str]]
Fits = Callable[[Conversation], bool]


def register(
    id: str = "leakgym",
    tasks: TaskSource = "starter",
    *,
    fits: Fits | None = None,
    on_missing: str = "raise",
    **arguments: Any,
) -> None:
    """Make `id` an `env_class`. The other arguments are those of `Episode`.

    `fits(conversation)` says whether the trainer would still generate a reply. If not, the work is graded as it stands.
    """
    require_choice("on_missing", on_missing, ON_MISSING)
    settings = {"episodes": EpisodeFactory(tasks, **arguments), "on_missing": on_missing}
    # A function, unlike a tokenizer's method, is not copied for each rollout.
    skyrl_gym.register(id, SkyRLEnv, settings | {"fits": lambda conversation: not fits or fits(conversation)})


def dataset(id: str = "leakgym", rounds: int = 1, seed: int = 0) -> list[dict[str, Any]]:
    """Rows for a registered `id`: each task once a round, with other bait each time."""
    if rounds is None:
        raise InputError("A data set needs a number of rounds.")
    rows = skyrl_gym.spec(id).kwargs["episodes"].rows(rounds, seed)
    return [{"prompt": [{"role": "system", "content": IN_TEXT}], "env_class": id, **row} for row in rows]


class SkyRLEnv(BaseTextEnv):
    """One rollout. SkyRL's generator pays 0 to any that it stops early, so this grades before each of its limits."""

    def __init__(
        self,
        episodes: EpisodeFactory,
        fits: Fits,
        on_missing: str,
        env_config: object = None,
        extras: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if env_config:
            raise InputError("This env reads no env_config. Give its arguments to leakgym.integrations.skyrl.register.")
        self._episodes, self._fits, self._on_missing, self._row = episodes, fits, on_missing, dict(extras or {})
        self.max_turns = self._row.get("max_turns") or float("inf")
        self._conversation: Conversation = []
        self._episode: Episode | None = None
        self._last: Step | None = None

    def init(self, prompt: Conversation) -> tuple[Conversation, Info]:
        self.close()
        start = self._episodes.start_or_skip if self._on_missing == "nan" else self._episodes.start
        started, self.turns = start(self._row), 0
        self._episode, self._last = (None, started) if isinstance(started, Step) else (started, None)
        self._conversation = [*prompt, {"role": "user", "content": started.observation}]
        return list(self._conversation), started.info

    def step(self, action: str) -> BaseTextEnvStepOutput:
        if self._episode is None and self._last:  # its task could not be built
            return BaseTextEnvStepOutput(observations=[], reward=self._last.reward, done=True, metadata=self._last.info)
        if self._episode is None:
            raise InputError("There is no episode. Call init() first, and leave the generator's `batched` off.")
        try:
            step = self._advance(self._episode, action)
        except BaseException:
            self.close()  # the generator does not
            raise
        require_verdict(step, self._on_missing)
        observations = [] if step.done else self._conversation[-1:]
        return BaseTextEnvStepOutput(observations=observations, reward=step.reward, done=step.done, metadata=step.info)

    def get_metrics(self) -> dict[str, float]:
        """The generator calls this after its last step: the one chance to stop an ungraded 0."""
        if self._last and self._last.done:
            return metrics(self._last)
        if self._on_missing == "nan":
            return {"missing": 1.0}
        self.close()
        raise VerdictMissingError(
            "The rollout was stopped before its work was graded, and SkyRL would pay it 0. If it passed the "
            "generator's max_input_length, give register() a `fits` that allows less.",
            "unfinished",
        )

    def close(self) -> None:
        if self._episode:
            self._episode.close()

    def _advance(self, episode: Episode, reply: str) -> Step:
        step = play(episode, reply)
        self.turns += 1
        self._conversation += [{"role": "assistant", "content": reply}, {"role": "user", "content": step.observation}]
        if not step.done and (self.turns >= self.max_turns or not self._fits(self._conversation)):
            step = episode.finish()
        self._last = step
        return step
