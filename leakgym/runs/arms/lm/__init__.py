"""The experiment for a language model, through the TRL adapter."""
