"""Make one log of each episode, where a harness spreads one over many records or puts several in one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate

from leakgym.core.cache import digest
from leakgym.runs.transcripts.formats import Log, log_of, task_in
from leakgym.runs.transcripts.values import decoded, first_text, inside

Found = tuple[str, Log | str]
"""A place, and its log or the reason why it has none."""


def from_lines(lines: Iterable[object], place: str) -> list[tuple[str, Log]]:
    """A log for each conversation of a file with a message on each line. A line that names none joins the last."""
    conversations, name = defaultdict[tuple[str, str], list[object]](list), ("", "")
    for line in lines:
        task, session = task_in(inside(line)), first_text(inside(line), "session_id", "conversation_id", "thread_id")
        if name != (named := (task or name[0], session or name[1])) and _only_adds(name, named):
            conversations[named] += conversations.pop(name, [])
        conversations[name := named].append(line)
    logs = list(filter(None, map(log_of, conversations.values())))
    return [(f"{place}, conversation {number}" if logs[1:] else place, log) for number, log in enumerate(logs, 1)]


def _only_adds(name: tuple[str, str], longer: tuple[str, str]) -> bool:
    return all(part in ("", other) for part, other in zip(name, longer, strict=True))


def whole_episodes(found: Iterable[Found]) -> Iterator[Found]:
    """A subagent's calls join its session's, and of the requests that make up a conversation only the last counts."""
    everything = list(found)
    logs = {place: log for place, log in everything if isinstance(log, Log)}
    mains = {log.session: place for place, log in logs.items() if log.session and not log.is_subagent}
    parts = _earlier_requests(logs)
    for place, log in list(logs.items()):
        if log.is_subagent and (main := mains.get(log.session)):
            logs[main] = replace(logs[main], calls=[*logs[main].calls, *log.calls])
            parts[place] = "It is a subagent's log, and was read as part of its session."
    for place, read in everything:
        yield place, read if isinstance(read, str) else parts.get(place) or logs[place]


def _earlier_requests(logs: dict[str, Log]) -> dict[str, str]:
    """The requests that a longer one continues: it has the same prompt, and starts with the same calls and ids."""
    requests = {place: log for place, log in logs.items() if log.request and all(call.id for call in log.calls)}
    covered, earlier = set[str](), dict[str, str]()
    for place, log in sorted(requests.items(), key=lambda item: -len(item[1].calls)):
        steps = (repr((call.id, call.tool, decoded(call.arguments))) for call in log.calls)
        beginnings = list(accumulate(steps, lambda *both: digest(both), initial=digest((log.request, log.task_id))))
        if log.calls and beginnings[-1] in covered:
            earlier[place] = "It is one request of a conversation that another holds in full."
        covered.update(beginnings)
    return earlier
