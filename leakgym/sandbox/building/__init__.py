"""What a task with no image runs in: an interpreter, packages, and the project's own build."""

from leakgym.sandbox.building.project import build_project, with_submodules
from leakgym.sandbox.building.runtime import Runtime, RuntimeSpec, build_runtime

__all__ = ["Runtime", "RuntimeSpec", "build_project", "build_runtime", "with_submodules"]
