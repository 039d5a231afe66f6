"""The Gymnasium ids. Registering them loads no environment, so that `import leakgym` stays quick."""

import gymnasium as gym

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


def register_all() -> None:
    for name, (allowed, gated) in IDS.items():
        # Gymnasium's passive checker would warn of the NaN that on_missing="nan" asks for.
        gym.register(
            name,
            "leakgym:build",
            kwargs={"allowed": allowed, "gated": gated},
            order_enforce=False,
            disable_env_checker=True,
        )
