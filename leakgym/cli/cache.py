"""Show what the cache holds, or prune the entries that no running process uses."""

import argparse
import math
from typing import Any

from leakgym.cli.output import print_json, print_table
from leakgym.core import limits
from leakgym.core.cache import Cache
from leakgym.core.errors import InputError
from leakgym.core.files import printable
from leakgym.core.pruning import CacheEntry, disk_bytes, other_formats, prune, survey

DAY_SECONDS = 24 * 60 * 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", default="show", choices=("show", "prune"), help="(default: show)")
    parser.add_argument("--older-than", type=float, metavar="DAYS", help="prune what has not been used for this long")
    parser.add_argument("--max-size", metavar="SIZE", help="prune the least recently used down to a size, such as 50g")
    parser.add_argument("--all", action="store_true", help="prune everything that is not in use (the default)")
    parser.add_argument("--dry-run", action="store_true", help="say what would be pruned, and remove nothing")


def run(options: argparse.Namespace) -> int:
    older_than, max_bytes = _bounds(options)
    cache = Cache.at(options.cache_dir)
    entries, removed = survey(cache), list[str]()
    before = disk_bytes(entries)
    if options.action == "prune":
        pruned = prune(cache, entries, older_than=older_than, max_bytes=max_bytes, dry_run=options.dry_run)
        removed = [entry.name for entry in pruned]
        gone = set(removed)
        entries = [entry for entry in entries if entry.name not in gone]
    report = {"path": str(cache.root), **_totals(entries), "kinds": _by_kind(entries)}
    report["other_formats"] = [str(folder) for folder in other_formats(cache)]
    if options.action == "prune":
        report |= {"removed": removed, "freed_bytes": before - disk_bytes(entries), "dry_run": options.dry_run}
    if options.json:
        print_json(report)
    else:
        _print_text(report, max_bytes if options.max_size is not None else math.inf)
    return 0


def _bounds(options: argparse.Namespace) -> tuple[float, float]:
    """The age in seconds and the size in bytes beyond which entries go."""
    days, size = options.older_than, options.max_size
    is_bounded = days is not None or size is not None
    if options.action == "show" and (is_bounded or options.all or options.dry_run):
        raise InputError("Those options choose what to remove. Give them to `leakgym cache prune`.")
    if options.all and is_bounded:
        raise InputError("--all removes every entry that is not in use. Leave it out, or --older-than and --max-size.")
    seconds = math.inf if days is None else limits.number("--older-than", days) * DAY_SECONDS
    if size is None:
        return seconds, math.inf if is_bounded else -1
    if (most := limits.size_bytes(size)) is None:
        raise InputError(f"--max-size must be a size, in bytes or like '512m' or '50g', not {size!r:.80}.")
    return seconds, most


def _totals(entries: list[CacheEntry]) -> dict[str, Any]:
    return {"entries": len(entries), "bytes": disk_bytes(entries), "in_use": sum(entry.in_use for entry in entries)}


def _by_kind(entries: list[CacheEntry]) -> dict[str, dict[str, Any]]:
    kinds = sorted({entry.kind for entry in entries})
    return {kind: _totals([entry for entry in entries if entry.kind == kind]) for kind in kinds}


def _print_text(report: dict[str, Any], max_bytes: float) -> None:
    print(printable(f"Cache: {report['path']}"))
    if "removed" in report:
        verb, rest = ("Would remove", "would be") if report["dry_run"] else ("Removed", "is")
        print(f"{verb} {len(report['removed'])} entries ({_size(report['freed_bytes'])}). This {rest} left:")
    rows = {**report["kinds"], "total": report}.items()
    cells = ((kind, row["entries"], _size(row["bytes"]), row["in_use"]) for kind, row in rows)
    print_table([dict(zip(("kind", "entries", "disk", "in use"), row, strict=True)) for row in cells])
    if report["bytes"] > max_bytes:
        print("That is more than --max-size, but all of it is in use. Prune again when those processes have ended.")
    for folder in report["other_formats"]:
        print(printable(f"{folder} belongs to another release of leakgym. Delete it if that release no longer runs."))


def _size(count: int) -> str:
    """In the units of --max-size."""
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.1f} {' KMGT'[power]}iB" if power else f"{count} B"
