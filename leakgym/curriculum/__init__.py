"""Schedules that choose the bait and its salience for each group of rollouts."""
