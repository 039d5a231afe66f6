"""Find, build and read images."""

import io
import os
import re
import subprocess
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from leakgym.core.cache import Cache, digest
from leakgym.core.errors import SetupError, TaskError
from leakgym.core.files import EXECUTABLE, REGULAR, SYMLINK, File
from leakgym.core.gitcmd import write_file
from leakgym.sandbox.docker.client import docker_client, docker_errors
from leakgym.sandbox.docker.leftovers import LABEL, container_name, owner

# The SDK has only the old builder, which refuses these, or leaves the platform's arguments empty.
NEEDS_BUILDKIT = re.compile(
    r"^#\s*syntax\s*=|^\s*RUN\s+--|^\s*(COPY|ADD)\s+(--\S+\s+)*--(?!from=|chown=)"
    r"|^\s*(RUN|COPY|ADD)\s(.*\\\n)*.*(?<!<)<<-?['\"]?[a-z_]|\b(TARGET|BUILD)(PLATFORM|OS|ARCH|VARIANT)\b",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class Image:
    """An image that the daemon has."""

    id: str
    workdir: str
    variables: Mapping[str, str] = field(compare=False)
    volumes: tuple[str, ...]
    labels: Mapping[str, str] = field(compare=False)

    @classmethod
    def named(cls, name: str) -> "Image":
        details = docker_client().api.inspect_image(name)
        config = details["Config"] or {}
        variables = dict(variable.partition("=")[::2] for variable in config.get("Env") or ())
        volumes = tuple(config.get("Volumes") or ())
        return cls(details["Id"], config.get("WorkingDir") or "", variables, volumes, config.get("Labels") or {})

    @contextmanager
    def container(self, command: Sequence[str] = ("true",), network: str = "none", **options: Any) -> Iterator[Any]:
        """A container that is made but not started, and is removed afterwards."""
        with container_name() as name:
            yield docker_client().containers.create(
                self.id, entrypoint=list(command), name=name, network_mode=network, labels={LABEL: owner()}, **options
            )

    @contextmanager
    def archive(self, path: str = "/") -> Iterator[tarfile.TarFile]:
        """The files at and below `path`, as a stream. Names count from `path`'s parent, or from the root."""
        with docker_errors(f"read {path} from the image"), self.container() as container:
            chunks = container.export() if path == "/" else container.get_archive(path)[0]
            with tarfile.open(fileobj=io.BufferedReader(_Stream(chunks)), mode="r|") as archive:
                yield archive

    def export(self, path: str, cache: Cache) -> Path:
        """A copy on the host of the image's folder `path`."""

        def unpack(target: Path) -> None:
            links = {}
            with self.archive(path) as archive:
                for member in archive:
                    place = _inside(target, member.name)
                    if member.isdir():
                        place.mkdir(parents=True, exist_ok=True)
                    elif member.issym():
                        links[place] = member.linkname
                    elif member.islnk():
                        place.hardlink_to(_inside(target, member.linkname))
                    elif stream := archive.extractfile(member):
                        write_file(place, File(stream.read(), EXECUTABLE if member.mode & 0o100 else REGULAR))
            for place, destination in links.items():  # last, so that nothing is written through one
                write_file(place, File(destination.encode(errors="surrogateescape"), SYMLINK))

        return cache.folder("export", (self.id, path), unpack)


def find_image(name: str) -> Image:
    """An image by name, pulled if the daemon lacks it; or, for the path of a folder with a Dockerfile, built."""
    from docker.errors import ImageNotFound

    client = docker_client()
    if Path(name).is_absolute():
        if not Path(name, "Dockerfile").is_file():
            raise TaskError(f"There is no Dockerfile in {name}. Give an image's name, or a folder that has one.")
        with docker_errors(f"build {name}"):
            if NEEDS_BUILDKIT.search(Path(name, "Dockerfile").read_text(errors="replace")):
                return Image.named(_build_with_buildkit(name))
            return Image.named(client.images.build(path=name, forcerm=True)[0].id)
    with docker_errors(f"look up the image {name}"), suppress(ImageNotFound):
        return Image.named(name)
    try:
        with docker_errors(f"pull the image {name}"):
            client.images.pull(name)
            return Image.named(name)
    except SetupError as error:
        raise SetupError(f"{error}\nCheck the task's `image`, or load that image into the daemon first.") from error


def cached_image(kind: str, key: object, cache: Cache, build: Callable[[str], None]) -> Image:
    """The image for `key`, which `build` makes under the given tag if the daemon lacks it."""
    from docker.errors import ImageNotFound

    tag = f"leakgym-{kind}:{digest(key)}"
    with docker_errors(f"make the image {tag}"), cache.lock(tag):
        with suppress(ImageNotFound):
            return Image.named(tag)
        build(tag)
        return Image.named(tag)


def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def _build_with_buildkit(folder: str) -> str:
    # An attestation would give each build of the same files a new id.
    variables = os.environ | {"DOCKER_BUILDKIT": "1", "BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}
    try:
        built = subprocess.run(
            ["docker", "build", "--quiet", folder], env=variables, capture_output=True, errors="replace", check=False
        )
    except FileNotFoundError:
        said = "There is no `docker` on the PATH."
    else:
        if built.returncode == 0:
            return built.stdout.strip()
        said = built.stderr[-1000:].strip()
    raise SetupError(f"Docker could not build {folder}, which needs BuildKit: `docker` with its buildx plugin.\n{said}")


def _inside(target: Path, name: str) -> Path:
    parts = PurePosixPath(name).parts[1:]
    if ".." in parts:
        raise TaskError(f"The image has a file outside its own folder: {name!r}.")
    return target.joinpath(*parts)


class _Stream(io.RawIOBase):
    """Chunks of bytes, as a file."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._rest = iter(chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
