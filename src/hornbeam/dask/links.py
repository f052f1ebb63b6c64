"""Messages between the workers of one training run, on Dask's own connections and so with its TLS settings.

A message goes one way and gets no reply, on a connection that stays open. The worker's event loop does the
sending and receiving, and the training thread only touches queues.
"""

import asyncio
import copy
import pickle
from queue import SimpleQueue
from typing import Any

from distributed import Worker
from distributed.comm import Comm, connect
from distributed.protocol import to_serialize

LINK_OP = "hornbeam-link"
INLINE_BYTES = 1 << 16  # a longer message gets a frame of its own, which saves two copies


class WorkerLostError(Exception):
    """A worker of the run died, left or cannot be reached. The run can go on without it."""


class Links:
    def __init__(self, worker: Worker, keys: list[str], addresses: list[str], rank: int) -> None:
        """`keys` name each worker's member of the run."""
        self.rank, self.size = rank, len(addresses)
        self._worker, self._keys, self._addresses = worker, keys, addresses
        self._loop = worker.loop.asyncio_loop  # type: ignore[attr-defined]
        self._inboxes: list[SimpleQueue[Any]] = [SimpleQueue() for _ in addresses]
        self._outboxes: dict[int, asyncio.Queue[dict[str, Any]]] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._comms: list[Comm] = []
        self._failure: BaseException | None = None

    # For the training thread

    def send(self, rank: int, value: Any) -> None:
        self._loop.call_soon_threadsafe(self.transport, rank, "value", pickle.dumps(value, protocol=5))

    def receive(self, rank: int) -> Any:
        data = None if self._failure else self._inboxes[rank].get()
        if self._failure:
            # A copy, for an error that is kept would keep every frame that it passed, and all their data.
            raise copy.copy(self._failure)
        return pickle.loads(data)  # type: ignore[arg-type]

    # For the event loop

    def transport(self, rank: int, kind: str, data: bytes) -> None:
        if rank not in self._outboxes:
            self._outboxes[rank] = asyncio.Queue()
            self._tasks.append(asyncio.create_task(self._write(rank)))
        self._outboxes[rank].put_nowait(
            {"kind": kind, "data": data if len(data) < INLINE_BYTES else to_serialize(data)}
        )

    def deliver(self, rank: int, data: bytes) -> None:
        self._inboxes[rank].put(data)

    def fail(self, error: BaseException) -> None:
        """Makes every wait, now and later, raise the first error given."""
        self._failure = self._failure or error
        for inbox in self._inboxes:
            inbox.put(None)

    def lose(self, rank: int) -> None:
        self.fail(WorkerLostError(f"The connection to the worker {self._addresses[rank]} broke."))

    def keep(self, comm: Comm) -> None:
        """The connection will be closed with the others."""
        self._comms.append(comm)

    def close(self) -> None:
        self.fail(WorkerLostError("The run was abandoned."))
        for task in self._tasks:
            task.cancel()
        for comm in self._comms:
            comm.abort()

    async def _write(self, rank: int) -> None:
        try:
            comm = await connect(self._addresses[rank], **self._worker.connection_args)
            self.keep(comm)
            await comm.write({"op": LINK_OP, "key": self._keys[rank], "rank": self.rank, "reply": False})
            self._tasks.append(asyncio.create_task(self._notice_closing(rank, comm)))
            while True:
                await comm.write(await self._outboxes[rank].get())
        except OSError:
            self.lose(rank)
        except Exception as error:
            self.fail(error)

    async def _notice_closing(self, rank: int, comm: Comm) -> None:
        """Nothing comes back on the connection, so a read ends only when it does."""
        await asyncio.gather(comm.read(), return_exceptions=True)
        self.lose(rank)
