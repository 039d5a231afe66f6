"""Workers as child processes, so that a trainer's event loop shares no interpreter lock with tracing and gating.

multiprocessing would import the trainer's main script again, and a daemonic trainer could have no children.
"""

import asyncio
import itertools
import os
import pickle
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from leakgym.pool.worker import Worker
from leakgym.pool.workers import WorkerLostError
from leakgym.runs.batch import machine

CHILD = "import sys; sys.path[:] = sys.argv[2:]; from leakgym.pool.local import main; main(int(sys.argv[1]))"
SIZE_BYTES = 8


class ThisMachine:
    """A `Cluster` of one node."""

    async def nodes(self) -> dict[str, int]:
        return {"local": machine.cores()}

    async def start(self, node: str) -> "ChildProcess":
        ours, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, Ctrl-C reaches only the trainer, which then closes the pool.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-c", CHILD, str(theirs.fileno()), *sys.path),
                stdin=asyncio.subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        return ChildProcess(process, *await asyncio.open_connection(sock=ours))

    async def close(self) -> None:
        pass


class ChildProcess:
    """A `Link` over a socket. The child ends when the socket does, so it never outlives the trainer."""

    def __init__(
        self, process: asyncio.subprocess.Process, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._process, self._writer, self._numbers = process, writer, itertools.count()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._listening = asyncio.create_task(self._listen(reader))

    async def request(self, *request: Any) -> Any:
        if self._listening.done():
            raise WorkerLostError("The episode's worker process has ended.")
        _send(self._writer, (number := next(self._numbers), request))
        self._asked[number] = answer = asyncio.get_running_loop().create_future()
        return await asyncio.shield(answer)

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        self._writer.close()
        await self._process.wait()

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        try:
            async for number, answer in _messages(reader):
                self._asked.pop(number).set_result(answer)
        finally:
            for waiting in self._asked.values():
                waiting.set_exception(WorkerLostError("The episode's worker process has ended."))


def main(descriptor: int) -> None:
    async def serve() -> None:
        os.set_inheritable(descriptor, False)
        reader, writer = await asyncio.open_connection(sock=socket.socket(fileno=descriptor))
        worker = Worker()

        async def answer(number: int, request: tuple[Any, ...]) -> None:
            _send(writer, (number, await worker.handle(*request)))

        async with asyncio.TaskGroup() as answers:
            async for message in _messages(reader):
                answers.create_task(answer(*message))
            await worker.stop()
            os._exit(0)  # a thread may still be building

    asyncio.run(serve())


def _send(writer: asyncio.StreamWriter, message: object) -> None:
    body = pickle.dumps(message)
    writer.write(len(body).to_bytes(SIZE_BYTES) + body)


async def _messages(reader: asyncio.StreamReader) -> AsyncIterator[Any]:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            yield pickle.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(SIZE_BYTES))))
