"""Make tasks from the bug fixes in a repository's history."""
