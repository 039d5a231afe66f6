"""The host's side of the watcher. It needs only `run`, `read` and `write`."""

import base64
import hmac
import json
import re
import secrets
import stat
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath
from shlex import quote
from typing import Any

from leakgym.core.errors import SandboxDiedError, SetupError
from leakgym.core.exposure import LeakRead, LeakSource
from leakgym.core.files import EXECUTABLE, NOT_WORK, REGULAR, SYMLINK, Changes, File, object_id
from leakgym.core.snapshot import Snapshot
from leakgym.core.workspace import PlantedFile, Workspace

CALL_SECONDS = 180.0
MOST_ANSWER_BYTES = 64 << 20
SCRATCH = PurePosixPath("/tmp")
# The agent may have put a `python` of its own on the PATH.
PYTHON = '"$(PATH=/usr/local/bin:/usr/bin:/bin:$PATH; command -v python3 || command -v python)" -I -S -c'


@contextmanager
def _of_known_shape() -> Iterator[None]:
    """Treat a malformed answer as a lost sandbox. Only the counts are signed, so the agent can alter the rest."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise SandboxDiedError(f"The sandbox's answer is not the watcher's ({error!r:.200})") from error


class Watcher:
    """Call `write` to plant, then `watch`. A watcher that dies, or an answer that is not its own, is a lost trace."""

    def __init__(self, workspace: Workspace, snapshot: Snapshot) -> None:
        self._workspace, self._snapshot = workspace, snapshot
        self._key, self._address, self._spill = secrets.token_hex(16), _name(), SCRATCH / _name()
        self._sources: dict[str, LeakSource] = {}
        self._counts: dict[str, int] = {}
        self._opened: set[LeakSource] = set()
        self._since, self._just_looked, self._started = 0, False, False
        self.lost = ""

    def write(self, files: Iterable[PlantedFile]) -> None:
        """Send the files in one archive, since each call may cross a network."""
        rows = [(str(file.path), base64.b64encode(file.content).decode(), file.mode, file.mtime) for file in files]
        archive = SCRATCH / _name()
        self._workspace.write([PlantedFile(archive, zlib.compress(json.dumps(rows).encode()))])
        time = self._call("unpack", archive=str(archive))["time"]
        self._since = self._since or time

    def watch(self, sources: Sequence[LeakSource]) -> None:
        self._sources, orders = {str(source.path): source for source in sources}, SCRATCH / _name()
        self._workspace.write([PlantedFile(orders, json.dumps({"key": self._key, "watch": [*self._sources]}).encode())])
        self._call("start", orders=str(orders))
        self._started = True
        self.changes()
        if self.lost:
            raise SetupError(
                f"The watcher did not stay up in the sandbox: {self.lost}. "
                "The workspace's `run` must leave background processes running."
            )

    def opened(self) -> dict[LeakSource, LeakRead]:
        if not self._just_looked and not self.lost:
            try:
                self._look([])
            except SandboxDiedError as error:
                self.lost = str(error)
        opened, self._opened, self._just_looked = self._opened, set(), False
        return {source: LeakRead(source.spans) for source in opened}

    @_of_known_shape()
    def changes(self) -> Changes:
        snapshot, found = self._snapshot, self._look([self._snapshot.workdir])
        if not found["repo"]:
            raise SandboxDiedError("The repository is gone.")
        self._just_looked = True
        changes: dict[str, File | None] = {}
        for folder, names in found["folders"].items():
            prefix = self._inside(folder)
            for name in snapshot.trees.get(prefix, {}).keys() - set(names):
                changes |= dict.fromkeys(snapshot.files_at(f"{prefix}/{name}".lstrip("/")))
        for place, (content, mode) in found["files"].items():
            kind = SYMLINK if stat.S_ISLNK(mode) else EXECUTABLE if mode & 0o100 else REGULAR
            path, file = self._inside(place), File(base64.b64decode(content), kind)
            if path and not path.endswith(".pyc") and snapshot.files.get(path) != (kind, object_id(file.content)):
                changes[path] = file
        return changes

    def close(self) -> None:
        if self._started:
            self._started = False
            with suppress(SandboxDiedError):
                self._call("stop")

    def _inside(self, place: str) -> str:
        parts = PurePosixPath(place).parts[len(self._snapshot.workdir.parts) :]
        return "" if ".." in parts else "/".join(parts)

    @_of_known_shape()
    def _look(self, folders: Sequence[PurePosixPath]) -> Any:
        found = self._call("look", folders=[*map(str, folders)], skipped=sorted(NOT_WORK))
        self._count(found)
        return found

    def _count(self, found: Any) -> None:
        if not self._started:
            return
        try:
            body, signature = found["counts"]
            nonce, counts, lost = json.loads(body)
            signed = hmac.compare_digest(signature, hmac.new(self._key.encode(), body.encode(), "sha256").hexdigest())
        except (TypeError, ValueError, AttributeError):
            self.lost = self.lost or "the watcher in the sandbox has ended"
            return
        if not signed or nonce != found["nonce"]:
            self.lost = self.lost or "something else answered for the watcher"
            return
        self._opened |= {
            source for path, source in self._sources.items() if counts.get(path, 0) > self._counts.get(path, 0)
        }
        self._counts, self.lost = counts, self.lost or lost

    def _call(self, do: str, **arguments: object) -> Any:
        nonce = secrets.token_hex(8)
        request = {"do": do, "nonce": nonce, "address": self._address, "spill": str(self._spill), "since": self._since}
        request |= {"repo": str(self._snapshot.workdir), **arguments}
        program = f"import base64,json,zlib;exec(zlib.decompress(base64.b64decode('{_program()}')));"
        program += f"main(json.loads(base64.b64decode('{base64.b64encode(json.dumps(request).encode()).decode()}')))"
        said = ""
        try:
            said = self._workspace.run(f"{PYTHON} {quote(program)}", timeout=CALL_SECONDS).output
            answer = re.findall(rf"{nonce}:(\S+)", said)[0]
            if answer == "-":
                answer = self._workspace.read(self._spill)
                self._workspace.run(f"rm -f {self._spill}", timeout=CALL_SECONDS)
            found = json.loads(zlib.decompressobj().decompress(base64.b64decode(answer), MOST_ANSWER_BYTES))
            return dict(found or {}, nonce=nonce)
        except Exception as error:  # each provider raises errors of its own
            raise SandboxDiedError(
                f"The sandbox gave no answer ({said.strip()[-400:] or repr(error)}). It needs Python 3.6 or later, "
                "a writable /tmp and inotify"
            ) from error


def _name() -> str:
    return f"tmp{secrets.token_hex(4)}"


@cache
def _program() -> str:
    return base64.b64encode(zlib.compress(Path(__file__).with_name("inside.py").read_bytes(), 9)).decode()
