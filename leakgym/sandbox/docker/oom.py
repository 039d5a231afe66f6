"""Tell a container that its own memory limit ended from one that was killed from outside."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from leakgym.sandbox.docker.client import docker_client

# From the kernel's kill to the daemon's notice of the end, during which all of that memory is freed.
DYING_SECONDS = 30
CGROUPS = Path("/sys/fs/cgroup")
NO_LIMIT = 1 << 62  # version 1 gives a number above this, and version 2 says "max"


def was_oom_killed(container_id: str, cgroups: str) -> bool:
    """Wait until the container has gone, and ask the daemon why. False where it cannot say."""
    from docker.errors import DockerException, NotFound

    with suppress(DockerException, OSError):
        if may_share_a_limit(cgroups):
            return False
        api = docker_client().api
        with suppress(NotFound):
            api.wait(container_id, timeout=DYING_SECONDS, condition="removed")
        return events_show_oom(api.events(1, time.time(), filters={"container": container_id}, decode=True))
    return False


def may_share_a_limit(cgroups: str, top: Path = CGROUPS) -> bool:
    """Whether a cgroup above the one in this /proc/PID/cgroup limits memory, which the daemon reports alike."""
    places = dict(line.split(":", 2)[1:] for line in cgroups.splitlines())
    folder, name = (top / "memory", "memory.limit_in_bytes") if "memory" in places else (top, "memory.max")
    place = PurePosixPath(places.get("memory") or places.get("", "/"))
    if not place.name or ".." in place.parts:  # it lies outside our cgroup namespace
        return True
    limits = ((folder / above.relative_to("/") / name).read_text().strip() for above in place.parents[:-1])
    return any(limit != "max" and int(limit) < NO_LIMIT for limit in limits)


def events_show_oom(events: Iterable[Mapping[str, Any]]) -> bool:
    """Whether it died just as it ran out of memory, and nobody had asked the daemon to kill it."""
    latest = {event["Action"]: event["time"] for event in events}
    return latest.keys() & {"oom", "die", "kill"} == {"oom", "die"} and latest["die"] - latest["oom"] <= DYING_SECONDS
