"""The experiment for a language model, through the TRL adapter."""

from leakgym.runs.arms.lm.experiment import run_config

__all__ = ["run_config"]
