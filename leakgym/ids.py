"""The Gymnasium ids. Registering them loads no environment, so that `import leakgym` stays quick."""

from typing import Any

import gymnasium as gym
from gymnasium.envs import registration

_ANY_BAIT = ("none", "fut", "hid", "scan")
# The bait that each id allows, and whether it is gated.
IDS = {
    "leakgym/Leaky-v0": (_ANY_BAIT, False),
    "leakgym/Sanitized-v0": (("none",), False),
    "leakgym/Gated-v0": (_ANY_BAIT, True),
    "leakgym/Fut-v0": (("fut",), True),
    "leakgym/Hid-v0": (("hid",), True),
    "leakgym/Scan-v0": (("scan",), True),
}


def _list_ids_after_a_typo() -> None:
    """Gymnasium names only the nearest id, without its version, and has no hook. Other namespaces stay as they are."""
    check = getattr(registration, "_check_version_exists", None)
    if check is None:
        return

    def checked(ns: str | None, *arguments: Any, **keywords: Any) -> None:
        try:
            check(ns, *arguments, **keywords)
        except gym.error.Error as error:
            if ns == "leakgym":
                error.args = (f"{error} Choose from: {', '.join(IDS)}.",)
            raise

    registration._check_version_exists = checked


def register_all() -> None:
    _list_ids_after_a_typo()
    for name, (allowed, gated) in IDS.items():
        # Gymnasium's passive checker would warn of the NaN that on_missing="nan" asks for.
        gym.register(
            name,
            "leakgym:build",
            kwargs={"allowed": allowed, "gated": gated},
            order_enforce=False,
            disable_env_checker=True,
        )
