"""Reverse a unified diff, without the files that it applies to."""

import re

HUNK = re.compile(r"@@ -(\d+(?:,(\d+))?) \+(\d+(?:,(\d+))?) @@")
PATHS = re.compile(r'diff --git ("?)a/(.*) ("?)b/(.*)')
INDEX = re.compile(r"index (\w+)\.\.(\w+)")
PAIRS = {"new file mode ": "deleted file mode ", "old mode ": "new mode ", "rename from ": "rename to "}
OPPOSITE = PAIRS | {second: first for first, second in PAIRS.items()}


def reversed_diff(diff: str) -> str:
    """The diff that undoes `diff`."""
    lines, result, at = diff.removesuffix("\n").split("\n"), list[str](), 0
    while at < len(lines):
        line, at = lines[at], at + 1
        if hunk := HUNK.match(line):
            result.append(f"@@ -{hunk[3]} +{hunk[1]} @@{line[hunk.end() :]}")
            at = _reverse_hunk(lines, at, int(hunk[2] or 1) + int(hunk[4] or 1), result)
        elif line.startswith("--- ") and at < len(lines):
            result += [f"--- {_moved(lines[at][4:], 'b/', 'a/')}", f"+++ {_moved(line[4:], 'a/', 'b/')}"]
            at += 1
        elif line == "GIT binary patch":
            rest = [*lines[at:], "", ""]
            middle = rest.index("") + 1
            end = rest.index("", middle) + 1
            result += [line, *rest[middle:end], *rest[:middle]]
            at += end
        else:
            result.append(_header(line))
    return "\n".join(result) + "\n"


def _reverse_hunk(lines: list[str], at: int, left: int, result: list[str]) -> int:
    """Reverse the hunk at `at`, whose two sides have `left` lines in all. Removed lines stay ahead of added ones."""
    added: list[str] = []
    side = result
    while at < len(lines) and (left > 0 or lines[at].startswith("\\")):
        line, at = lines[at], at + 1
        sign = line[:1]
        if sign == "-":
            side, line, left = added, f"+{line[1:]}", left - 1
        elif sign == "+":
            side, line, left = result, f"-{line[1:]}", left - 1
        elif sign != "\\":  # that note belongs to the line before it
            result += added
            added, side, left = [], result, left - 2
        side.append(line)
    result += added
    return at


def _header(line: str) -> str:
    if paths := PATHS.fullmatch(line):
        return f"diff --git {paths[3]}a/{paths[4]} {paths[1]}b/{paths[2]}"
    if index := INDEX.match(line):
        return f"index {index[2]}..{index[1]}{line[index.end() :]}"
    return next((OPPOSITE[start] + line.removeprefix(start) for start in OPPOSITE if line.startswith(start)), line)


def _moved(path: str, old: str, new: str) -> str:
    return path.replace(old, new, 1) if path.lstrip('"').startswith(old) else path
