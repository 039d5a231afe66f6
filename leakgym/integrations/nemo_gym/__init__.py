"""Episodes as a NeMo Gym agent server, which is in `.agent`. Writing a data set needs no NeMo Gym."""

from leakgym.integrations.nemo_gym.dataset import export_dataset

__all__ = ["export_dataset"]
