"""Scripted agents, and the checks that they make of tasks before training."""
