"""Which grammar reads which file. Each is loaded when first needed."""

import importlib
from functools import cache
from typing import TYPE_CHECKING

from leakgym.core.errors import SetupError

if TYPE_CHECKING:
    from tree_sitter import Language, Tree

_SUFFIXES = {
    "python": "py pyi pyw pyx",
    "javascript": "js jsx mjs cjs",
    "typescript": "ts mts cts",
    "tsx": "tsx",
    "go": "go",
    "rust": "rs",
    "java": "java",
    "c": "c h",
}
_LANGUAGE_OF = {suffix: language for language, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def language_of(path: str) -> str:
    """The language of the file at `path`, or "" for text that has no grammar here."""
    return _LANGUAGE_OF.get(path.rpartition(".")[2].lower(), "")


def parse(code: bytes, language: str) -> "Tree":
    from tree_sitter import Parser

    # A parser is cheap and holds state, so threads do not share one.
    return Parser(_grammar(language)).parse(code)


@cache
def _grammar(language: str) -> "Language":
    from tree_sitter import Language

    package, loader = (
        ("typescript", f"language_{language}") if language in ("typescript", "tsx") else (language, "language")
    )
    try:
        return Language(getattr(importlib.import_module(f"tree_sitter_{package}"), loader)())
    except (ImportError, ValueError) as error:
        raise SetupError(
            f"Cannot load the {language} grammar: {error}. Run `pip install --upgrade tree-sitter-{package}`."
        ) from error
