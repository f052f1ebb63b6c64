"""A worker's *member* of a training run, which runs the client's commands on a thread and talks to the other members.

A message goes one way and gets no reply, on a connection that stays open. The worker's event loop does the
sending and receiving, and the training thread only touches queues.

A member is a Dask actor, so Dask never spills or copies it, and drops it when the client lets go or dies.
The client speaks only to the first member, which passes each command on and hears of the others' errors.
"""

import asyncio
import contextvars
import copy
import pickle
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import cloudpickle
from distributed import Status, Worker, get_worker, secede
from distributed.comm import Comm, connect
from distributed.protocol import to_serialize

from hornbeam.dask.waiting import POLL_SECONDS
from hornbeam.distributed.replica import Replica
from hornbeam.distributed.shards import Shard

LINK_OP = "hornbeam-link"
INLINE_BYTES = 1 << 16  # a longer message gets a frame of its own, which saves two copies


class WorkerLostError(Exception):
    """A worker of the run died, left or cannot be reached. The run can go on without it."""


class Links:
    """One worker's `Transport`: its connections to the others. `keys` names each worker's member of the run."""

    def __init__(self, worker: Worker, keys: list[str], addresses: list[str], rank: int) -> None:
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
            # The stored error is copied, as raising it would keep every frame that it passed alive, with their data.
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
        """Notes a connection, so that `close` closes it with the others."""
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
        """Waits for the connection to close, and then gives the worker up. Nothing is ever sent back on it."""
        await asyncio.gather(comm.read(), return_exceptions=True)
        self.lose(rank)


COMMAND_OP = "hornbeam-command"
LEADER = 0
_NOTE = "Raised on the worker"
_CLOSING = (Status.closing, Status.closed, Status.failed)


class WorkerActor:
    def __init__(self, rank: int, plan: bytes, parts: list[list[Shard]]) -> None:
        keys, addresses, layouts = pickle.loads(plan)
        self._worker, self._key = get_worker(), keys[rank]
        self._links = Links(self._worker, keys, addresses, rank)
        self._replica = Replica(parts, layouts, self._links)
        self._thread = ThreadPoolExecutor(1, "hornbeam")
        self._context = contextvars.copy_context()  # a task's, so that `get_worker` works in users' functions
        self._watcher: asyncio.Task[None] | None = None
        _install_handlers(self._worker)

    async def lead(self, command: bytes) -> bytes:
        """Passes a command to all the workers, runs it here, and returns the pickled result or error."""
        self._watch()
        for rank in range(1, self._links.size):
            self._links.transport(rank, "command", command)
        return await asyncio.wrap_future(self._thread.submit(self._run, command))

    async def listen(self, comm: Comm, rank: int) -> None:
        self._watch()
        self._links.keep(comm)
        try:
            while True:
                message = await comm.read()
                if message["kind"] == "value":
                    self._links.deliver(rank, message["data"])
                elif message["kind"] == "error":
                    self._links.fail(pickle.loads(message["data"]))
                else:
                    self._thread.submit(self._run, message["data"])
        except OSError:
            self._links.lose(rank)
        except Exception as error:
            self._links.fail(error)

    def _run(self, command: bytes) -> bytes:
        links = self._links
        try:
            method, arguments = pickle.loads(command)
            result = self._context.run(getattr(self._replica, method), *arguments)
            return pickle.dumps(result) if links.rank == LEADER else b""
        except BaseException as error:
            pickled = _pickled(error, self._worker.address)
            if links.rank != LEADER:
                self._worker.loop.add_callback(links.transport, LEADER, "error", pickled)
            return pickled

    def _watch(self) -> None:
        self._watcher = self._watcher or asyncio.create_task(self._end_when_dropped())

    async def _end_when_dropped(self) -> None:
        try:
            while self._worker.state.actors.get(self._key) is self and self._worker.status not in _CLOSING:
                await asyncio.sleep(POLL_SECONDS)
        finally:
            self._links.close()
            self._thread.shutdown(wait=False, cancel_futures=True)
            del self._replica


def keep_busy(key: bytes) -> None:
    """A task that lasts as long as the member, or Dask would take the worker for idle and might retire it."""
    worker = get_worker()
    secede()
    while key.decode() in worker.state.actors and worker.status not in _CLOSING:
        time.sleep(POLL_SECONDS / 10)


def _pickled(error: BaseException, address: str) -> bytes:
    """Pickles an error. Its traceback and causes go as text, since they may hold objects that cannot be pickled."""
    summary = "".join(traceback.format_exception_only(error))
    if not any(note.startswith(_NOTE) for note in getattr(error, "__notes__", ())):
        error.add_note(f"{_NOTE} {address}:\n{''.join(traceback.format_exception(error))}")
    error.__traceback__ = error.__context__ = error.__cause__ = None
    try:
        pickle.loads(pickled := cloudpickle.dumps(error))
    except Exception:
        return pickle.dumps(RuntimeError(summary))
    return pickled


def _install_handlers(worker: Worker) -> None:
    def member(key: str) -> Any:
        return worker.state.actors.get(key)

    async def command(key: str, data: bytes) -> bytes:
        if member(key) is None:
            return pickle.dumps(WorkerLostError(f"The worker {worker.address} has left the run."))
        return await member(key).lead(data)

    async def link(comm: Comm, key: str, rank: int) -> None:
        if member(key) is not None:
            await member(key).listen(comm, rank)
        comm.abort()

    worker.handlers.update({COMMAND_OP: command, LINK_OP: link})
