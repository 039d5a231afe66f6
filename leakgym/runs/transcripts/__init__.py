"""Read other harnesses' transcripts for the commands that their agents ran."""

from leakgym.runs.transcripts.files import read_transcripts
from leakgym.runs.transcripts.reading import Call, Reading, Skipped, Transcript

__all__ = ["Call", "Reading", "Skipped", "Transcript", "read_transcripts"]
