"""Tell what each given path is, and read it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from leakgym.core.errors import InputError
from leakgym.experiment.folder import SUMMARY
from leakgym.runs.records import Records
from leakgym.runs.report.experiments import Experiment, read_experiment
from leakgym.runs.report.runs import AgentRun, read_runs
from leakgym.runs.report.text import label, unique
from leakgym.runs.transcripts import Reading, read_transcripts
from leakgym.runs.transcripts.files import holds_several

KINDS = "a folder that `leakgym run`, RecordTrajectory or `leakgym arms` wrote, or transcripts"


@dataclass
class Sources:
    """All that a report is made of. Names are those of folders, and never say where on a machine these lie."""

    experiments: list[Experiment] = field(default_factory=list)
    runs: list[AgentRun] = field(default_factory=list)
    transcripts: dict[str, Reading] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_sources(paths: Iterable[str | os.PathLike[str]], repo: str | None = None) -> Sources:
    """`repo` is where the agents of the transcripts saw their repository."""
    given = [_meant(Path(os.path.abspath(Path(path).expanduser()))) for path in paths]
    reader = _SourceReader(repo)
    # A shell turns `traces/*` into many paths, and a rate for each transcript would say nothing.
    small = [path for path in dict.fromkeys(given) if given[1:] and not (_ours_below(path) or holds_several(path))]
    pooled = set(small) if small[1:] else set()
    apart = [path for path in given if path not in pooled]
    for path in apart:
        is_clear = all(other.name != path.name or other == path for other in apart)
        reader.read(path, path.name if is_clear else f"{path.parent.name}/{path.name}")
    if pooled:
        reader.read_transcripts(small, "transcripts", Path(os.path.commonpath([path.parent for path in small])))
    found = reader.sources
    if not (found.experiments or found.transcripts or any(run.played for run in found.runs)):
        raise InputError("There is no finished episode, so there is nothing to report. Let the run go on first.")
    return found


def _meant(path: Path) -> Path:
    if not os.path.exists(path):
        raise InputError(f"There is nothing at {path}. Give {KINDS}.")
    if path.name in (SUMMARY, "manifest.json", "episodes") and _is_ours(path.parent):
        return path.parent
    if path.parent.name == "episodes" and _is_ours(path.parent.parent):
        raise InputError(f"{path} is one episode of a run. Give the run's folder, {path.parent.parent}.")
    return path


def _is_ours(folder: Path) -> bool:
    signs = (SUMMARY, "plays.sqlite", "manifest.json", "episodes", "tasks")
    has = {name for name in signs if os.path.exists(folder / name)}
    return bool(has & {SUMMARY, "plays.sqlite"}) or ("manifest.json" in has and len(has) > 1)


def _ours_below(folder: Path) -> list[Path]:
    found = []
    for parent, folders, _ in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if _is_ours(Path(parent)):
            folders.clear()
            found.append(Path(parent))
    return found


def _beside(folder: Path, ours: list[Path]) -> list[Path]:
    """What lies in `folder` apart from `ours`."""
    if not any(path.is_relative_to(folder) for path in ours):
        return [folder] * folder.exists()
    return [] if folder in ours else [path for child in sorted(folder.glob("[!.]*")) for path in _beside(child, ours)]


class _SourceReader:
    def __init__(self, repo: str | None) -> None:
        self.sources, self._repo = Sources(), repo
        self._paths, self._names, self._runs = set[Path](), set[str](), set[str]()

    def read(self, path: Path, name: str) -> None:
        ours = _ours_below(path)
        for folder in ours:
            own_name = name if folder == path else str(folder.relative_to(path))
            if (folder / SUMMARY).exists() or (folder / "plays.sqlite").exists():
                self._experiment(folder, own_name)
            elif self._is_new(folder):
                self._records(folder, self._named(own_name, "records"), _caveat_above(folder))
        if path not in ours and self._is_new(path):
            self.read_transcripts(_beside(path, ours), name, path.parent, may_lack=bool(ours))

    def _is_new(self, path: Path) -> bool:
        """What is given twice counts once."""
        is_new = path.resolve() not in self._paths
        self._paths.add(path.resolve())
        return is_new

    def _named(self, name: str, kind: str) -> str:
        name = unique(label(name), self._names)
        self.sources.kinds[name] = kind
        return name

    def _experiment(self, folder: Path, name: str) -> None:
        if not (folder / SUMMARY).exists():
            raise InputError(
                f"The experiment in {folder} has not finished. AgentRun `leakgym arms` again to resume it."
            )
        if not self._is_new(folder):
            return
        experiment = read_experiment(folder / SUMMARY, self._named(name, "arms"))
        self.sources.experiments.append(experiment)
        for arm, row in experiment.arms.items():
            records = folder / (row.records or "")
            if row.records and not (records.resolve().is_relative_to(folder.resolve()) and _is_ours(records)):
                self.sources.notes.append(f"The records of arm {arm} are not in {experiment.source}.")
            elif row.records and self._is_new(records):
                self._records(records, experiment.source, experiment.caveat)

    def _records(self, folder: Path, source: str, caveat: str) -> None:
        runs = [replace(run, name=unique(run.name, self._runs)) for run in read_runs(Records(folder), source, caveat)]
        self.sources.runs += runs
        self.sources.notes += [f"{source} holds no episode."] * (not runs)

    def read_transcripts(self, paths: list[Path], name: str, root: Path, *, may_lack: bool = False) -> None:
        """Their places count from `root`."""
        found = read_transcripts(paths, repo=self._repo)

        def near(text: str) -> str:
            return text.removeprefix(os.path.join(root, ""))

        if found.transcripts:
            transcripts = [replace(one, place=near(one.place), task_id=near(one.task_id)) for one in found.transcripts]
            skipped = [replace(one, place=near(one.place)) for one in found.skipped]
            self.sources.transcripts[self._named(name, "transcripts")] = Reading(transcripts, skipped)
        elif not may_lack:
            why = f"{found.skipped[0].place}: {found.skipped[0].reason}" if found.skipped else "It is empty."
            raise InputError(f"There is nothing to report in {paths[0]}. {why} Give {KINDS}.")


def _caveat_above(records: Path) -> str:
    """An arm's records keep their experiment's caveat, also when they are given alone."""
    path = records.parent.parent / SUMMARY
    return read_experiment(path, "").caveat if records.parent.name.endswith("records") and path.is_file() else ""
