"""The experiment for a language model, through the TRL adapter."""

from leakgym.integrations.trl_arms.experiment import run_config

__all__ = ["run_config"]
