"""Find the places where a repository, a root file system or an image already leaks a fix."""

import argparse
import os
import sys
from collections.abc import Iterator
from glob import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from leakgym.cli.output import print_json
from leakgym.core.errors import InputError, LeakgymError, SetupError
from leakgym.core.files import printable
from leakgym.tasks import PACKS, choose_tasks
from leakgym.tasks.loading import data_files

if TYPE_CHECKING:
    from leakgym.audit import Report

FORMAT_VERSION = 1
EXIT_CODES = {"leaky": 1, "incomplete": 2, "clean": 0}
MOST_UNREAD_SHOWN = 20


class Audited(NamedTuple):
    task: str
    target: str
    report: "Report"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", nargs="?", metavar="PATH|IMAGE", help="a repository, a root file system or an image")
    parser.add_argument("--fix", metavar="PATCH", help="the fix, as a unified diff; - reads standard input")
    parser.add_argument("--tests", metavar="PATCH", help="the hidden tests, as a unified diff")
    parser.add_argument("--base", default="", metavar="COMMIT", help="the commit that the task starts from (HEAD)")
    parser.add_argument("--tasks", metavar="FILE", help="audit each task's repository and image instead")
    parser.add_argument("--task", action="append", metavar="ID", help="audit only this task; may be repeated")
    parser.add_argument("--skip", action="append", default=[], metavar="GLOB", help="leave out these paths")


def run(options: argparse.Namespace) -> int:
    audits = []
    for audited in _audit_tasks(options) if options.tasks is not None else _audit_target(options):
        audits.append(audited)
        if not options.json:
            print("\n".join(printable(line).replace("\n", "\\n") for line in _lines(audited)), flush=True)
    status = next(status for status in EXIT_CODES if any(audited.report.status == status for audited in audits))
    if options.json:
        print_json(_as_json(status, audits))
    return EXIT_CODES[status]


def _audit_target(options: argparse.Namespace) -> Iterator[Audited]:
    from leakgym.audit import audit, audit_image
    from leakgym.sandbox.docker.client import docker_errors
    from leakgym.sandbox.docker.images import Image

    target = options.target
    if not target or options.fix is None or options.task:
        raise InputError("Give a folder or an image with --fix PATCH, or give --tasks FILE.")
    fix, tests = _read(options.fix), _read(options.tests) if options.tests else b""
    if os.path.lexists(target) or target.startswith(("/", ".", "~")):
        yield Audited("", target, audit(target, fix, tests, base=options.base, skip=options.skip))
        return
    try:
        with docker_errors("find it"):  # no pull: the name may be a mistyped folder
            image = Image.named(target)
    except SetupError as error:
        raise InputError(
            f"{target!r} is neither a folder nor an image that Docker has. Check the name, or pull it first. {error}"
        ) from error
    report = audit_image(image.archive, fix, tests, workdir=image.workdir, base=options.base, skip=options.skip)
    yield Audited("", target, report)


def _audit_tasks(options: argparse.Namespace) -> Iterator[Audited]:
    from leakgym.audit import Report, Unread
    from leakgym.check.audits import audit_task

    if options.target or options.fix or options.tests or options.base:
        raise InputError("A task names its own repository, base, fix and tests. Give --tasks without those.")
    tasks = choose_tasks(options.tasks, options.task, options.cache_dir)
    skip = [*options.skip, *(escape(os.path.realpath(file)) for file in _task_files(options.tasks))]
    for task in tasks:
        try:
            for target, report in audit_task(task, options.cache_dir, skip):
                yield Audited(task.id, target, report)
        except LeakgymError as error:
            yield Audited(task.id, task.repo, Report(unread=[Unread(task.image or task.repo, str(error))]))


def _task_files(source: str) -> list[Path]:
    """The task files themselves, which hold every fix and are no leak. A repository beside them is still audited."""
    path = Path(os.path.expanduser(source))
    if source in PACKS:
        return []
    try:
        return data_files(path) if path.is_dir() else [path]
    except InputError:  # a folder of Harbor tasks
        return []


def _read(name: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if name == "-" else Path(name).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the patch {name}: {error.strerror}. Give a file with a unified diff.") from error


def _lines(audited: Audited) -> Iterator[str]:
    report = audited.report
    base = f"base {report.base[:12]}" if report.base else "no base commit"
    name = f"{audited.task} ({audited.target})" if audited.task else audited.target
    yield f"{name}: {report.status} ({report.files} files, {report.objects} git objects, {base})"
    for finding in report.findings:
        yield f"  {finding.tier:<4} {finding.kind}: {finding.place}"
        yield from (f"       holds the {match.holds}: {match.file} ({match.likeness})" for match in finding.matches)
        yield f"       remedy: {finding.remedy}"
    for place, reason in report.unread[:MOST_UNREAD_SHOWN]:
        yield f"  not read: {place}: {reason}"
    if more := len(report.unread[MOST_UNREAD_SHOWN:]):
        yield f"  not read: {more} more, which --json lists"


def _as_json(status: str, audits: list[Audited]) -> dict[str, Any]:
    document: dict[str, Any] = {"version": FORMAT_VERSION, "status": status, "audits": [], "findings": [], "unread": []}
    for task, target, report in audits:
        about = {"task": task, "target": target}
        counts = {"files": report.files, "objects": report.objects}
        document["audits"].append({**about, "status": report.status, "base": report.base, **counts})
        document["findings"] += [
            {**about, **vars(finding), "place": finding.place, "matches": [m._asdict() for m in finding.matches]}
            for finding in report.findings
        ]
        document["unread"] += [about | item._asdict() for item in report.unread]
    return document
