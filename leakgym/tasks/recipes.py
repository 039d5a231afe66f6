"""How to build each of SWE-bench's repositories without its image."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version


def recipe_for(repo: str, version: str) -> dict[str, Any]:
    """A task's `python`, `as_of`, `requires`, `install` and `pythonpath`. Empty where there is no recipe."""
    try:
        wanted = Version(version)
    except InvalidVersion:
        return {}
    recipe: dict[str, Any] = {}
    for step in _recipes().get(repo.lower(), ()):
        if Version(step.get("since", "0")) <= wanted:
            recipe |= step
    recipe.pop("since", None)
    return recipe


@cache
def _recipes() -> dict[str, list[dict[str, Any]]]:
    return tomllib.loads(Path(__file__).with_name("recipes.toml").read_text(encoding="utf-8"))
