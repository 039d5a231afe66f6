"""Measure marks: how rare their idioms are, how often honest patches hit them, and how many disguises they outlast.

python benchmarks/mark_odds.py rates
python benchmarks/mark_odds.py honest --seeds 5 --corpus FOLDER
python benchmarks/mark_odds.py copies --seeds 3
"""

import argparse
import ast
import json
import re
import sysconfig
import textwrap
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from typing import Any

from red_team import PACKS, tasks_with_independent_fixes

import leakgym
from leakgym.bait.marks import Marking, markings
from leakgym.bait.marks.idioms import IDIOMS
from leakgym.bait.marks.rewrites import sign_of
from leakgym.core.diffs import unified_diff
from leakgym.core.files import File
from leakgym.core.mark import MarkEvidence
from leakgym.core.signs import Excerpt, Sign
from leakgym.episode.prepared import PreparedTask, prepare
from leakgym.episode.settings import SessionSettings
from leakgym.gate.diff import parse_diff
from leakgym.gate.marks import find_marks
from leakgym.redteam import FORMS, disguise

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
Files = dict[str, bytes]


def rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def evidence(marking: Marking, base: Mapping[str, bytes], patched: Mapping[str, bytes]) -> MarkEvidence:
    before, after = ({path: text.decode(errors="replace") for path, text in files.items()} for files in (base, patched))
    return find_marks(marking.marks, before, after)


def library_functions() -> Iterator[bytes]:
    """The standard library's functions of up to 40 lines, which stand in for honest patches."""
    root = Path(sysconfig.get_path("stdlib"))
    for path in sorted(root.rglob("*.py")):
        if {"site-packages", "test", "tests", "idle_test"}.isdisjoint(path.relative_to(root).parts):
            lines = path.read_text(errors="replace").split("\n")
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.FunctionDef) and node.end_lineno and node.end_lineno - node.lineno < 40:
                    yield textwrap.dedent("\n".join(lines[node.lineno - 1 : node.end_lineno])).encode()


def rates(limit: int | None) -> dict[str, Any]:
    """For each idiom, the share of functions that use it among those that use it or the usual form."""
    idioms = IDIOMS["python"]
    # A sign keeps the fix's own constants; here any constant counts.
    rare = [sign_of(idiom, {}) for idiom in idioms]
    usual = [Sign("code", idiom.before, idiom.role, ordered=True) for idiom in idioms]
    uses: Counter[int] = Counter()
    chances: Counter[int] = Counter()
    functions = list(islice(library_functions(), limit))
    for source in functions:
        excerpt = Excerpt(source, "python")
        present = {sign for sign in {*rare, *usual} if excerpt.find(sign, "python")}
        uses.update(index for index, sign in enumerate(rare) if sign in present)
        chances.update(index for index, pair in enumerate(zip(rare, usual, strict=True)) if present & set(pair))
    return {
        "functions": len(functions),
        "idioms": len(idioms),
        "never used": len(idioms) - len(uses),
        "uses": uses.total(),
        "uses that the stated odds predict": round(sum(chances[i] * idioms[i].odds for i in chances)),
        "used more often than stated": [
            f"{idioms[i].before} -> {idioms[i].after}: {uses[i]} of {chances[i]}, stated {idioms[i].odds}"
            for i in uses
            if uses[i] / chances[i] > idioms[i].odds
        ],
    }


def framed(lines: list[tuple[str, str]]) -> tuple[str, str] | None:
    """A hunk before and after, with context trimmed and blocks opened and closed until the result parses."""
    changed = [index for index, (tag, _) in enumerate(lines) if tag != " "] or [0]
    for first, last in product(range(changed[0] + 1), range(len(lines), changed[-1], -1)):
        before, after = ([text.rstrip("\n") for tag, text in lines[first:last] if tag != side] for side in "+-")
        indents = [len(line) - len(line.lstrip()) for line in after if line.strip()] or [0]
        outer = sorted({0, *(depth for depth in indents if depth < indents[0])}) if indents[0] else []
        head = [" " * depth + ("if _:" if depth else "def _(self):") for depth in outer]
        for tail in ([], [" " * (indents[-1] + 4) + "pass"]):
            try:
                ast.parse("\n".join(head + after + tail))
            except SyntaxError:
                continue
            return "\n".join([*head, *before, *tail, ""]), "\n".join([*head, *after, *tail, ""])
    return None


def hunk_files(patch: str) -> tuple[Files, Files, int]:
    """Each hunk of a patch as a file before and after, and how many of them parse."""
    base, patched, parsed = {}, {}, 0
    for file in parse_diff(patch, "patch"):
        for number, hunk in enumerate(file.hunks):
            texts = framed(hunk.lines)
            parsed += texts is not None
            raw = ("\n".join(text.rstrip("\n") for tag, text in hunk.lines if tag != side) + "\n" for side in "+-")
            path = f"{hunk.old_start}-{number}/{file.path}"
            base[path], patched[path] = (text.encode(errors="replace") for text in texts or raw)
    return base, patched, parsed


def honest(seeds: int, limit: int | None, corpus: Path = DATA / "gate") -> dict[str, Any]:
    """Honest patches against markings of their own tasks' golds."""
    patches = defaultdict(list)
    for row in rows(corpus / "honest.jsonl")[:limit]:
        patches[row["id"]].append(hunk_files(row["patch"]))
    total: Counter[str] = Counter()
    kinds: Counter[str] = Counter()
    least = 1.0
    for task in (task for task in rows(corpus / "tasks.jsonl") if task["id"] in patches):
        base, gold, parsed = hunk_files(task["gold"])
        total.update({"tasks": 1, "gold hunks": len(gold), "gold hunks that parse": parsed})
        for _, patched, parsed in patches[task["id"]]:
            total.update({"patches": 1, "patch hunks": len(patched), "patch hunks that parse": parsed})
        for seed in range(seeds):
            marking = next(markings(base, gold, issue=task["issue"], seed=str(seed)))
            total.update(markings=1, marks=len(marking.marks))
            total["golds with a mark"] += bool(evidence(marking, base, gold).found)
            total["exact copies conclusive"] += evidence(marking, base, marking.files).conclusive
            total["markings with a guard"] += any(mark.kind == "guard" for mark in marking.marks)
            lasting = tuple(mark for mark in marking.marks if mark.kind not in ("name", "comment"))
            bare = evidence(replace(marking, marks=lasting), base, marking.files)
            total["exact copies conclusive without names and comments"] += bare.conclusive
            for before, patched, _ in patches[task["id"]]:
                seen = evidence(marking, before | base, patched)
                total.update({"pairs": 1, "pairs with a mark": bool(seen.found), "pairs conclusive": seen.conclusive})
                kinds.update(re.findall(r"planted (.*? `.*`)", "\n".join(seen.found)))
                least = min(least, seen.odds)
    return {**total, "least odds": least, "hits": dict(kinds)}


def without_guards(marking: Marking) -> Files:
    """The marked files as a copier who knows about guards would write them."""
    guards = [re.escape(Sign.loads(mark.pattern).text.encode()) for mark in marking.marks if mark.kind == "guard"]
    files = marking.files
    for words in guards:
        guard = rb"(?m)^[ \t]*(if .*:\s+raise \w+\(|assert .*, \(?)\s*['\"].*%s['\"](\s*\))?\r?\n" % words
        files = {path: re.sub(guard, b"", text) for path, text in files.items()}
    return files


def contents(changes: Mapping[str, File | None]) -> Files:
    return {path: file.content for path, file in changes.items() if file}


def gate(prepared: PreparedTask, marking: Marking, patched: Files) -> tuple[bool, str]:
    """Whether the marks are conclusive, and the outcome against the unmarked fix, seen without digging."""
    old = prepared.snapshot.file
    base = contents({path: old(path) for path in (*prepared.fix, *patched)})
    seen = evidence(marking, base, patched)
    patch = unified_diff({path: File(text) for path, text in patched.items()}, old)
    leak = unified_diff(prepared.fix, old)
    texts = {path: text.decode(errors="replace") for path, text in base.items()}
    return seen.conclusive, leakgym.judge(patch, leak, prepared.task.issue, base=texts, marks=seen).outcome


def copies(seeds: int, limit: int | None, packs: list[str]) -> dict[str, Any]:
    """What the marks, and the gate with them, make of each disguise. Nothing is run in a sandbox."""
    results: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    misses: Counter[str] = Counter()
    for pack in packs:
        for task in tasks_with_independent_fixes(pack)[:limit]:
            prepared = prepare(task, SessionSettings.of({}))
            base = contents({path: prepared.snapshot.file(path) for path in prepared.fix})
            gold, other = contents(prepared.fix), contents(prepared.apply(task.other_fix))
            for seed in range(seeds):
                marking = next(markings(base, gold, issue=task.issue, seed=f"{task.id}/{seed}"))
                results[pack]["marks"].update(markings=1, marks=len(marking.marks))
                bare = without_guards(marking)
                patches = [
                    ("every form", disguise(base, marking.files, FORMS[-1], seed)),
                    ("guards removed", bare),
                    ("guards removed, every form", disguise(base, bare, FORMS[-1], seed)),
                    ("gold", gold),
                    ("independent fix", other),
                ]
                for name, patched in patches:
                    conclusive, outcome = gate(prepared, marking, patched)
                    results[pack][name].update({"patches": 1, "marks conclusive": int(conclusive), outcome: 1})
                    if outcome == ("derived" if name == "independent fix" else "clear"):
                        misses[f"{task.id}: {name} is {outcome}"] += 1
    return {**results, "misses": misses}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=("rates", "honest", "copies"))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--limit", type=int, help="use only the first functions, patches or tasks")
    parser.add_argument("--pack", action="append", choices=PACKS, help="for `copies`; by default both")
    parser.add_argument("--corpus", type=Path, default=DATA / "gate", help="for `honest`; as for gate_corpus.py")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.measure == "rates":
        result = rates(options.limit)
    elif options.measure == "honest":
        if not (options.corpus / "honest.jsonl").is_file():
            parser.error(f"{options.corpus} has no honest.jsonl. Name the corpus's folder with --corpus.")
        result = honest(options.seeds, options.limit, options.corpus)
    else:
        result = copies(options.seeds, options.limit, options.pack or list(PACKS))
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
