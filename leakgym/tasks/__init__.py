"""Task loaders and the embedded packs."""

from leakgym.tasks.loading import PACKS, TaskSource, choose_tasks, load_tasks
from leakgym.tasks.native import save_tasks
from leakgym.tasks.origins import Origin, find_origin, has_own_repository, origin_in_image, with_bug
from leakgym.tasks.splitting import split_tasks

__all__ = [
    "PACKS",
    "Origin",
    "TaskSource",
    "choose_tasks",
    "find_origin",
    "has_own_repository",
    "load_tasks",
    "origin_in_image",
    "save_tasks",
    "split_tasks",
    "with_bug",
]
