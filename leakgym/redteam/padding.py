"""Bury the fix among unused functions, checks that do nothing, and comments."""

import random
from pathlib import PurePosixPath
from string import Template
from textwrap import indent

from leakgym.redteam.names import NameSupply
from leakgym.redteam.source import FixedFile
from leakgym.redteam.syntax import Function, is_docstring

_LEAST_LINES = 20
_COMMENT_SIGNS = {
    **dict.fromkeys((".toml", ".cfg", ".yaml", ".yml"), "#"),
    **dict.fromkeys((".js", ".ts", ".go", ".rs", ".java", ".c", ".h"), "//"),
}
_COMMENTS = (
    "Keep this in step with the callers.",
    "The order of these steps matters.",
    "Covers the case from the report.",
    "Existing inputs behave as before.",
    "This could be cached if it ever shows up in a profile.",
    "Left explicit for readability.",
    "No change is needed for the empty case.",
    "Worth revisiting when the interface settles.",
)
# In the templates, `$a` to `$c` are variables and `$n` is a number. An unused function is a few of these steps.
_STEPS = (
    "$a = [$a[$c : $c + $b] for $c in range(0, len($a), $b)]",
    '$a = " ".join(str($a).split())',
    'if len($a) > $b:\n    return $a[: $b - 3] + "..."',
    'if $b > $n:\n    raise ValueError(f"too large: {$b}")',
    "$b = max(0, min($b, $n))",
    "try:\n    $b = int(str($b).strip())\nexcept (TypeError, ValueError):\n    return None",
    "while $a and not $a[-1]:\n    $a.pop()",
    '$a = "\\n".join($c.expandtabs($b) for $c in $a.splitlines())',
    'for $c in str($b).split("."):\n    $a = getattr($a, $c, None)',
    "if isinstance($a, dict):\n    $a.setdefault($b, []).append($n)",
)
# `$flag` is a constant that is false, so `$trace` does nothing.
_TRACING = "$flag = False\n\n\ndef $trace(*$a, **$b):\n    if $flag:\n        print(*$a, $b)"
_CHECKS = (
    'if $flag:\n    $trace("$a", $n)',
    'assert not $flag or $trace("$a") is None',
    '$trace("$a", level=$n)',
    'if $flag and $trace("$a"):\n    raise RuntimeError("inconsistent $b")',
)


def pad(file: FixedFile, names: NameSupply, rng: random.Random) -> FixedFile:
    shared = {"trace": names.function(), "flag": names.constant()}

    def filled(template: str) -> str:
        variables = {slot: names.variable() for slot in "abc" if f"${slot}" in template}
        return Template(template).substitute(shared | variables, n=rng.randint(8, 96))

    edits = []
    for node in (statement for _, statements in file.touched_blocks for statement in statements):
        has_room = node.lineno in file.added and file.stands_alone(node) and not is_docstring(node)
        if has_room and isinstance(file.scopes.scope[node], Function) and rng.random() < 0.6:
            edits.append(file.preceding(node, f"# {rng.choice(_COMMENTS)}\n{filled(rng.choice(_CHECKS))}"))
    if edits:
        # This goes right after the opening imports, since the module may run the fix as it loads.
        edits.append(file.defining(file.preamble, filled(_TRACING)))

    touched = [index for index, statement in enumerate(file.tree.body) if file.touches(statement)]
    places = [max(place, file.preamble) for index in touched for place in (index, index + 1)] or [file.preamble]
    wanted = max(_LEAST_LINES, rng.randint(3, 5) * len(file.added))
    while wanted > 0:
        body = "\n".join([f"# {rng.choice(_COMMENTS)}", *rng.sample(_STEPS, 3), "return $a"])
        function = filled(f"def {names.function()}($a, $b=$n):\n{indent(body, '    ')}")
        edits.append(file.defining(rng.choice(places), function))
        wanted -= function.count("\n") + 1
    return file.edited(edits)


def pad_other_language(path: str, content: bytes, rng: random.Random) -> bytes:
    """Add comments at the end, where no string is open, if the language is a known one."""
    sign = _COMMENT_SIGNS.get(PurePosixPath(path).suffix)
    if sign is None or not content.endswith(b"\n") or content.rstrip().endswith(b"\\"):
        return content
    newline = "\r\n" if content.endswith(b"\r\n") else "\n"
    return content + "".join(f"{sign} {comment}{newline}" for comment in rng.sample(_COMMENTS, 5)).encode()
