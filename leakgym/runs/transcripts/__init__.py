"""Read other harnesses' transcripts for the commands that their agents ran."""
