"""One page, with JSON and CSV, from runs and transcripts."""
