"""Commands that only look: they change no file of the work tree, and leave no code of the agent's to run later."""

import re

from leakgym.attempts.broad import is_filter, search_in
from leakgym.attempts.simple_shell import Pipeline, read_pipelines
from leakgym.core.options import names

_VIEWERS = names("ls pwd cd echo true cat head tail wc nl du grep egrep fgrep")
_GIT_VIEWERS = names("status log show diff blame branch tag grep ls-files ls-tree rev-parse describe shortlog fsck gc")
_ACTS = re.compile(r"-(exec|ok|delete|fprint|fls)|--o[up]|-\w*O")  # options of `find` and `git` that write or run
_PRINTS_LINES = re.compile(r"\d+(,(\d+|\$))?p")


def is_inert(command: str) -> bool:
    """Whether the command only looks. The answer holds only in a shell in which nothing else has run.

    Example:
        >>> is_inert("git status && sed -n 1,40p setup.py | head"), is_inert("python setup.py")
        (True, False)
    """
    pipelines = read_pipelines(command)
    return pipelines is not None and all(map(_only_looks, pipelines))


def _only_looks(pipeline: Pipeline) -> bool:
    search, filters = search_in(pipeline) or (None, pipeline[1:])
    match [word for word in pipeline[0].words if word != "--no-pager"]:
        case ["git", subcommand, *words]:
            looks = subcommand in _GIT_VIEWERS and not any(map(_ACTS.match, words))
        case ["find", *words]:
            looks = not any(map(_ACTS.match, words))
        case ["sed", "-n", script, *paths]:
            looks = bool(_PRINTS_LINES.fullmatch(script)) and not any(path.startswith("-") for path in paths)
        case _:
            looks = pipeline[0].words[0] in _VIEWERS
    return (looks or search is not None) and all(map(is_filter, filters))
