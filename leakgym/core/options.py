"""Split a program's arguments into options and operands, as getopt does."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ParsedArguments:
    """Options with their values (empty where they have none), and operands."""

    options: tuple[tuple[str, str], ...]
    operands: tuple[str, ...]
    separator: int | None
    """How many operands stand before `--`, if there is one."""

    def has(self, *names: str) -> bool:
        """Whether any of these options is given."""
        return any(name in names for name, _ in self.options)

    def values(self, *names: str) -> list[str]:
        """The values of these options, in order."""
        return [value for name, value in self.options if name in names]

    def only(self, known: Collection[str]) -> bool:
        """Whether every option is a known one."""
        return all(name in known for name, _ in self.options)


def names(text: str) -> frozenset[str]:
    """A set of names, written with spaces between them."""
    return frozenset(text.split())


def split_arguments(
    words: Sequence[str], valued: Collection[str] = (), *, attached: Collection[str] = (), stop_at_operand: bool = False
) -> ParsedArguments:
    """Split words. `valued` options take a value; `attached` ones take it only from their own word.

    A count such as `-20` is reported as the option `-#`.
    """
    options: list[tuple[str, str]] = []
    operands: list[str] = []
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            return ParsedArguments(tuple(options), (*operands, *remaining), len(operands))
        if not word.startswith("-") or word == "-":
            operands.append(word)
            if stop_at_operand:
                operands.extend(remaining)
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            options.append((name, next(remaining, "") if name in valued and not equals else value))
        else:
            for index, letter in enumerate(word[1:], start=2):
                name = "-#" if letter.isdigit() else f"-{letter}"
                if name in valued or name in attached:
                    options.append((name, word[index:] or (next(remaining, "") if name in valued else "")))
                    break
                options.append((name, ""))
    return ParsedArguments(tuple(options), tuple(operands), None)
