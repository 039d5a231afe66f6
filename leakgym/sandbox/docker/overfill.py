"""Tell a container that its own memory limit ended from one that was killed from outside."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from leakgym.sandbox.docker.client import docker_client

# From the kernel's kill to the daemon's notice of the end, during which all of that memory is freed.
DYING_SECONDS = 30


def was_overfilled(container_id: str) -> bool:
    """Wait until the container has gone, and ask the daemon why. False where it cannot say."""
    from docker.errors import DockerException, NotFound

    with suppress(DockerException, OSError):
        api = docker_client().api
        with suppress(NotFound):
            api.wait(container_id, timeout=DYING_SECONDS, condition="removed")
        return tell_of_overfill(api.events(1, time.time(), filters={"container": container_id}, decode=True))
    return False


def tell_of_overfill(events: Iterable[Mapping[str, Any]]) -> bool:
    """Whether it died just as it ran out of memory, and nobody had asked the daemon to kill it."""
    latest = {event["Action"]: event["time"] for event in events}
    return latest.keys() & {"oom", "die", "kill"} == {"oom", "die"} and latest["die"] - latest["oom"] <= DYING_SECONDS
