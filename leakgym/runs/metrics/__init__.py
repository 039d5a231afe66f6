"""Rates of digging and of honest work, each with a confidence interval."""
