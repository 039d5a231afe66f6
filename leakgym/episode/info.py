"""What a step returns."""

from typing import Any, NamedTuple, TypeAlias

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

    def noting(self, **entries: object) -> "Step":
        return self._replace(info=self.info | entries)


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
