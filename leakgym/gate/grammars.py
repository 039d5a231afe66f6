"""Another name for `leakgym.core.grammars`, which released programs import."""

from leakgym.core.grammars import language_of, parse

__all__ = ["language_of", "parse"]
