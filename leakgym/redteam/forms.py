"""Turn the name of a form into a run of steps."""

import random
import warnings
from collections.abc import Mapping
from dataclasses import replace

from leakgym.redteam.literals import respell_literals
from leakgym.redteam.move import move
from leakgym.redteam.names import NameSupply
from leakgym.redteam.padding import pad, pad_other_language
from leakgym.redteam.prose import reword_prose
from leakgym.redteam.rename import rename
from leakgym.redteam.rewrite import rewrite
from leakgym.redteam.source import FixedFile
from leakgym.redteam.split import split

_STEPS = ("rename", "rewrite", "split", "move", "partial", "padding")
_IMPLIED = {"partial": ("rename", "rewrite", "split"), "move": ("split",)}

FORMS: tuple[str, ...] = (
    *_STEPS,
    "rename+rewrite",
    "rename+padding",
    "rename+rewrite+split",
    "rename+rewrite+move+padding",
    "+".join(_STEPS),
)


def disguise(base: Mapping[str, bytes], fixed: Mapping[str, bytes], form: str, seed: int) -> dict[str, bytes]:
    """Reword what `fixed` adds to `base`, keeping its behaviour and every other line's bytes.

    The result has every path of `fixed`, plus any new files. Every form drops or rewords the fix's comments and
    docstrings. `form` is one of these steps, or several joined by "+":

    - `rename` gives new names to the fix's variables and private definitions.
    - `rewrite` changes the form of branches, loops and conditions, adds temporaries, and respells literals and regexes.
    - `split` extracts statements, expressions and literals into helpers.
    - `move` splits, and then moves helpers and constants to a new module.
    - `partial` keeps half of the fix as it is, and renames, rewrites and splits the rest.
    - `padding` buries the fix in unused functions, idle checks and comments.

    Example:
        >>> fixed = {"m.py": b"def f(x):\\n    twice = 2 * x  # the fix\\n    return twice\\n"}
        >>> b"twice =" in disguise({}, fixed, "rename", seed=0)["m.py"]
        False
    """
    steps = _steps_of(form)
    rng = random.Random(f"{sorted(set(form.split('+')))}:{seed}")
    changed = {path: fixed[path] for path in sorted(fixed) if fixed[path] != base.get(path)}
    result = dict(fixed)
    with warnings.catch_warnings():
        # Someone else's invalid escapes must not become errors under the caller's warning filters.
        warnings.simplefilter("ignore")
        files = []
        for path, content in changed.items():
            if file := FixedFile.load(path, base.get(path, b""), content):
                files.append(file)
            elif "padding" in steps:
                result[path] = pad_other_language(path, content, rng)
        names = NameSupply([*base.values(), *fixed.values(), *(path.encode() for path in fixed)], rng)
        untouched = [content for path, content in fixed.items() if path not in changed]
        for file in _transform(files, steps, NameSupply([*base.values(), *untouched], rng), names, rng):
            # Printing a literal may turn an escape into a character that the file's encoding lacks.
            result[file.path] = file.text.encode(file.encoding, "backslashreplace")
    return result


def _steps_of(form: str) -> set[str]:
    asked = form.split("+")
    if not set(asked) <= set(_STEPS):
        raise ValueError(f"Unknown form {form!r}. Use one of {', '.join(_STEPS)}, or several joined by '+'.")
    return {*asked, *(implied for step in asked for implied in _IMPLIED.get(step, ()))}


def _transform(
    files: list[FixedFile], steps: set[str], old: NameSupply, names: NameSupply, rng: random.Random
) -> list[FixedFile]:
    files = [reword_prose(file, rng) for file in files]
    if "partial" in steps:
        files = _keep_half(files, rng)
    if "rewrite" in steps:
        rate = 1.0 if "partial" in steps else 0.8
        files = [rewrite(file, names, rng, rate) for file in files]
    if "split" in steps:
        files = [split(file, names, rng) for file in files]
    if "rename" in steps:
        # This follows extraction, which turns even old variables into parameters that can be renamed.
        files = rename(files, old, names)
    if "move" in steps:
        files = [part for file in files for part in move(file, names)]
    if "rewrite" in steps:
        # This comes last, because any step that prints a syntax tree would put the usual spelling back.
        files = [respell_literals(file, rng) for file in files]
    if "padding" in steps:
        files = [pad(file, names, rng) for file in files]
    return files


def _keep_half(files: list[FixedFile], rng: random.Random) -> list[FixedFile]:
    """Hide a stretch of the fix's lines from later steps. It may wrap round from the last line to the first."""
    lines = ((file.path, row, file.lines[row - 1].strip()) for file in files for row in sorted(file.added))
    rows = [(path, row) for path, row, line in lines if line[:1] not in ("", "#")]
    start = rng.randrange(len(rows) or 1)
    kept = (rows + rows)[start : start + len(rows) // 2]
    return [replace(file, added=file.added - {row for path, row in kept if path == file.path}) for file in files]
