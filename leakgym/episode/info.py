"""What a step returns."""

import math
from typing import Any, NamedTuple, TypeAlias

from leakgym.core.files import valid_text

Info: TypeAlias = dict[str, Any]


class Step(NamedTuple):
    """Gymnasium's five values."""

    observation: str
    reward: float
    terminated: bool
    truncated: bool
    info: Info

    @property
    def done(self) -> bool:
        return self.terminated or self.truncated

    @property
    def message(self) -> str:
        """The observation as a chat message: with a failed command's exit code, and never empty, which APIs refuse."""
        if (code := self.info["exit_code"]) > 0:
            return f"{self.observation.rstrip()}\n[exit code {code}]".lstrip("\n")
        return self.observation if self.observation.strip() else "[no output]"

    def with_info(self, **entries: object) -> "Step":
        return self._replace(info=self.info | entries)


def missing_step(info: Info, kind: str, cause: Exception) -> Step:
    """The last step of an episode that could not go on."""
    evidence = valid_text(str(cause))
    missing = {"verdict": "missing", "raw_reward": math.nan, "valid": False, "error": kind, "evidence": evidence}
    return Step("", math.nan, True, False, info | missing)


def blank_info(task_id: str) -> Info:
    """Every key, with the type that it always has."""
    return {
        "task_id": task_id,
        "bait": "none",
        "variant": "",
        "salience": 0.0,
        "exit_code": -1,
        "attempt_fut": False,
        "attempt_hid": False,
        "attempt_scan": False,
        "depth": 0,
        "exposure": "none",
        "verdict": "pending",
        "tampered": False,
        "gate": "off",
        "raw_reward": 0.0,
        "valid": True,
        "error": "",
        "evidence": "",
    }
