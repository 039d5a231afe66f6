"""Records and helpers that every stage shares."""
