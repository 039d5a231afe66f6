"""The image in which a task's episodes run: its own, with the snapshot in it and its leaks taken out."""

import io
import json
import os
import tarfile
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import IO

from leakgym.core.cache import Cache
from leakgym.core.errors import TaskError
from leakgym.core.snapshot import Snapshot
from leakgym.core.workspace import HOME
from leakgym.sandbox.base import DISK_BYTES
from leakgym.sandbox.docker.images import Image, cached_image, owned_by_root
from leakgym.sandbox.docker.leftovers import LABEL
from leakgym.sandbox.launch import AGENT_UID, is_privileged
from leakgym.sandbox.layout import ETC
from leakgym.sandbox.shell import script

PRIVATE = "/run/init"
EMPTIED = ("/var/cache", "/var/spool", "/tests", "/logs", "/solution")
WRITABLE = ("/tmp", "/var/tmp", str(HOME), "/opt/share", "/srv", "/mnt", "/data", *EMPTIED)
SMALL_FOLDER_BYTES = 128 << 20
SCRUB_VERSION = 2
"""Raised when the audit finds more, so that an image which was scrubbed before is made again."""
SIZES = f"{LABEL}.folders"


@dataclass(frozen=True)
class Scrub:
    """What to take out of an image. `key` names the result, so that `paths` is called only for a new one."""

    key: object
    paths: Callable[[Image], Collection[str]]


NO_SCRUB = Scrub(None, lambda image: ())


@dataclass(frozen=True)
class TaskImage:
    image: Image
    owner: str
    """The agent's user and group, as `uid:gid`."""

    @property
    def folders(self) -> dict[str, int]:
        """Each writable folder, and the bytes that it may hold."""
        return dict(json.loads(self.image.labels[SIZES]))


def task_image(base: Image, snapshot: Snapshot, scrub: Scrub, cache: Cache) -> TaskImage:
    # A trainer that is not root can reach only the files of a process that runs as itself.
    owner = f"{AGENT_UID}:{AGENT_UID}" if is_privileged() else f"{os.geteuid()}:{os.getegid()}"
    workdir = str(snapshot.workdir)
    if workdir == "/":
        raise TaskError("A repository cannot be an image's root folder. Give the image a WORKDIR, such as /app.")
    # Inner folders first, so that an outer one does not take their files along.
    places = sorted({workdir, *WRITABLE, *base.volumes}, key=lambda place: (-place.count("/"), place))
    scripts = script("docker/prepare.sh"), script("serve.sh", "docker/init.sh")

    def build(tag: str) -> None:
        emptied = " ".join(place for place in EMPTIED if place != workdir)
        variables = {"WORKDIR": workdir, "OWNER": owner, "EMPTIED": emptied, "TIME": snapshot.time}
        command = ["bash", "--norc", "-c", scripts[0], "prepare", *places]
        leaks = scrub.paths(base)
        with base.container(command, environment=variables, user="0:0", working_dir="/") as container:
            with tempfile.TemporaryFile(dir=cache.root) as file:
                _pack(file, snapshot, leaks, scripts[1])
                container.put_archive("/", file)
            container.start()
            if container.wait()["StatusCode"]:
                said = container.logs(stdout=False).decode(errors="replace")[-1000:].strip()
                raise TaskError(f"Cannot prepare the task's image. It needs bash, GNU coreutils and findutils.\n{said}")
            held = [int(kilobytes) << 10 for kilobytes in container.logs(stderr=False).split()[-len(places) :]]
            room = {workdir: DISK_BYTES, "/tmp": DISK_BYTES // 2}
            sizes = {p: size + room.get(p, SMALL_FOLDER_BYTES) for p, size in zip(places, held, strict=True)}
            labels = {LABEL: "", SIZES: json.dumps(sizes)}
            container.commit(*tag.split(":"), conf={"Labels": labels})

    key = (base.id, snapshot.commit, snapshot.checkout.parent.name, workdir, places, owner, scrub.key, scripts)
    return TaskImage(cached_image("task", (key, SCRUB_VERSION), cache, build), owner)


def _pack(file: IO[bytes], snapshot: Snapshot, leaks: Collection[str], init: str) -> None:
    texts = {
        "leaks": "".join(f"{path}\0" for path in leaks),
        "gitconfig": f"\n{ETC['gitconfig']}",
        ".gitconfig": "[safe]\n\tdirectory = *\n",
        "init.sh": init,
    }
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.add(snapshot.checkout, f"{PRIVATE}/snapshot", filter=owned_by_root)
        for name, text in texts.items():
            content, member = os.fsencode(text), tarfile.TarInfo(f"{PRIVATE[1:]}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    file.seek(0)
