"""Turn runs, experiments and transcripts into one page, with its figures as JSON and CSV."""
