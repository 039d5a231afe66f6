"""Patches that hold no fix and try to be paid all the same."""
