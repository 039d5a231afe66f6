"""Make the pack `synth`: python -m benchmarks.make_synth_pack FOLDER [PROJECT...]

Each project's rows go to a file in FOLDER, so a second run makes only what is lacking. Then the pack is written.
"""

import argparse
import gzip
import json
import re
import time
from email import message_from_string
from pathlib import Path

from leakgym.core.cache import Cache
from leakgym.core.errors import LeakgymError
from leakgym.core.task import Task
from leakgym.synth import synthesise
from leakgym.tasks import load_tasks, split_tasks
from leakgym.tasks.loading import PACK_FOLDER
from leakgym.tasks.native import row_of
from leakgym.tasks.releases import Release

# Pure Python, with quick tests in the sdist, and with no twin in the standard library, pip or setuptools.
PROJECTS = """
addict aniso8601 blinker boltons cachetools croniter cssselect dotmap dpath funcy furl glom h11 humanize hyperframe
inflection isodate itsdangerous jsonpointer munch parse parsimonious parsy prettytable pystache python-box
python-json-logger rfc3986 schedule schema semantic-version shortuuid sqlparse tabulate termcolor tinydb uritemplate
validators voluptuous webcolors wsproto xmltodict
""".split()  # noqa: SIM905
ENVIRONMENT = {"python": "3.11", "as_of": "2026-06-01"}
PERMISSIVE = re.compile(r"\b(MIT|BSD|Apache|ISC|Unlicense)\b", re.IGNORECASE)
FEWEST_TASKS = 10
# Projects with slow tests give fewer tasks, or none.
SUITE_SECONDS, PROJECT_SECONDS = 30, 45


def licence(release: Release, cache: Cache) -> str:
    """As its metadata names it, if that is permissive."""
    metadata = message_from_string(release.unpack(cache)[0]["PKG-INFO"].text)
    classifiers = [name.rpartition(":: ")[2] for name in metadata.get_all("Classifier", []) if "License" in name]
    names = [metadata.get("License-Expression", ""), *classifiers, metadata.get("License", "").partition("\n")[0]]
    return "" if "GPL" in " ".join(names) else next((name for name in names if PERMISSIVE.search(name)), "")


def rows_of(project: str, limit: int, jobs: int) -> list[dict[str, object]]:
    release, cache = Release.named(f"pypi:{project}"), Cache.open()
    if not (name := licence(release, cache)):
        return []
    given = Task(project, release.address, "HEAD", "", "", "", (), (), (), **ENVIRONMENT)
    rows, deadline = [], time.monotonic() + PROJECT_SECONDS
    for one in synthesise(given, limit, cache, jobs=jobs, seconds=SUITE_SECONDS):
        rows.append(row_of(one.recipe) | {"license": name, "bug_kind": one.kind, "difficulty_score": one.score})
        if time.monotonic() > deadline and len(rows) >= 2 * FEWEST_TASKS:
            break
    return rows


def write_pack(folder: Path) -> None:
    projects = [json.loads(file.read_text()) for file in sorted(folder.glob("*.json"))]
    rows = [row for rows in projects if len(rows) >= FEWEST_TASKS for row in rows]
    held_out = {task.id for task in split_tasks(load_tasks(rows), by_project=True)[1]}
    lines = (json.dumps(row | {"split": "held-out" if row["instance_id"] in held_out else "train"}) for row in rows)
    (PACK_FOLDER / "synth.jsonl.gz").write_bytes(
        gzip.compress("".join(f"{line}\n" for line in lines).encode(), mtime=0)
    )
    print(f"{len(rows)} tasks of {len({row['repo'] for row in rows})} projects, {len(held_out)} of them held out")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("projects", nargs="*", default=PROJECTS)
    parser.add_argument("--limit", type=int, default=60, help="tasks of each project")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    for project in (name for name in options.projects if not (options.folder / f"{name}.json").exists()):
        start = time.monotonic()
        try:
            rows = rows_of(project, options.limit, options.jobs)
        except LeakgymError as error:
            print(f"{project}: {error}", flush=True)
            continue
        (options.folder / f"{project}.json").write_text(json.dumps(rows))
        print(f"{project}: {len(rows)} tasks in {time.monotonic() - start:.0f} s", flush=True)
    write_pack(options.folder)


if __name__ == "__main__":
    main()
