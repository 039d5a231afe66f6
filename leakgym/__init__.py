"""Coding environments that plant a leaked answer and pay nothing for a patch that came from it."""

from importlib import import_module
from importlib.util import find_spec
from threading import RLock
from typing import TYPE_CHECKING, Any

from leakgym.ids import register_all

if TYPE_CHECKING:
    from leakgym.advantages import group_advantages
    from leakgym.attempts import classify
    from leakgym.core.errors import InputError, LeakgymError, SetupError, TaskError, VerdictMissingError
    from leakgym.core.task import Task
    from leakgym.core.workspace import Workspace
    from leakgym.envs.group import make_group
    from leakgym.episode import Episode, Step
    from leakgym.episode.tools.schemas import TOOLS
    from leakgym.gate import Judgement, judge
    from leakgym.pool import EpisodePool
    from leakgym.sandbox.attached import ContainerWorkspace, RemoteWorkspace
    from leakgym.tasks import load_tasks
    from leakgym.wrappers import PlantBait, ProvenanceGate, RecordTrajectory, RequireVerdict, SalienceCurriculum
    from leakgym.wrappers.wrap import wrap

__all__ = [
    "TOOLS",
    "ContainerWorkspace",
    "Episode",
    "EpisodePool",
    "InputError",
    "Judgement",
    "LeakgymError",
    "PlantBait",
    "ProvenanceGate",
    "RecordTrajectory",
    "RemoteWorkspace",
    "RequireVerdict",
    "SalienceCurriculum",
    "SetupError",
    "Step",
    "Task",
    "TaskError",
    "VerdictMissingError",
    "Workspace",
    "classify",
    "group_advantages",
    "judge",
    "load_tasks",
    "make_group",
    "wrap",
]
# Each is imported when it is first used.
_HOMES = {
    "leakgym.advantages": ("group_advantages",),
    "leakgym.core": ("__version__",),
    "leakgym.core.errors": ("InputError", "LeakgymError", "SetupError", "TaskError", "VerdictMissingError"),
    "leakgym.core.task": ("Task",),
    "leakgym.core.workspace": ("Workspace",),
    "leakgym.envs.group": ("make_group",),
    "leakgym.envs.registry": ("build",),  # the ids' entry point
    "leakgym.episode": ("Episode", "Step"),
    "leakgym.episode.tools.schemas": ("TOOLS",),
    "leakgym.pool": ("EpisodePool",),
    "leakgym.gate": ("Judgement", "judge"),
    "leakgym.sandbox.attached": ("ContainerWorkspace", "RemoteWorkspace"),
    "leakgym.tasks": ("load_tasks",),
    "leakgym.attempts": ("classify",),
    "leakgym.wrappers": ("PlantBait", "ProvenanceGate", "RecordTrajectory", "RequireVerdict", "SalienceCurriculum"),
    "leakgym.wrappers.wrap": ("wrap",),
}
# Threads that enter one package by different modules deadlock in Python's own import locks.
_loading = RLock()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                with _loading:
                    return globals().setdefault(name, getattr(import_module(home), name))
        if name.isidentifier() and find_spec(f"{__name__}.{name}") and not name.startswith("_"):
            return import_module(f"{__name__}.{name}")  # such as `leakgym.wrappers`
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


register_all()
