"""The experiment: one starting policy, trained in leaky, sanitised and gated environments."""
