"""Episodes for TRL's `GRPOTrainer(environment_factory=...)`."""

from leakgym.integrations.trl.attaching import attach
from leakgym.integrations.trl.env import ENDED, CodingEnv
from leakgym.integrations.trl.factory import PROMPT, EnvironmentFactory

__all__ = ["ENDED", "PROMPT", "CodingEnv", "EnvironmentFactory", "attach"]
