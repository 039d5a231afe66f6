"""Verdicts without an agent's episode."""

from leakgym.core.files import File
from leakgym.episode import SandboxSettings
from leakgym.episode.prepared import prepare


def prepared(task, **settings):
    return prepare(task, SandboxSettings(**settings))


def verdict(task, **sources):
    """The verdict on a patch that gives top-level modules these texts."""
    return prepared(task).verify({f"{module}.py": File(text.encode()) for module, text in sources.items()})


def disguised(code):
    """Source that runs `code`, with none of the words that earn a patch more test runs."""
    return f"\nimport timeit\ntimeit.timeit({f'exec({code!r}, {{}})'[::-1]!r}[::-1], number=1)\n"
