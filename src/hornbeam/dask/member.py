"""A worker's place in a training run: it takes the client's commands and runs them on a thread of its own.

A member is a Dask actor, so Dask never spills or copies it, and drops it when the client lets go or dies.
The client speaks only to the first member, which passes each command on and hears of the others' errors.
"""

import asyncio
import contextvars
import pickle
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cloudpickle
from distributed import Status, Worker, get_worker, secede
from distributed.comm import Comm

from hornbeam.dask.links import LINK_OP, Links, WorkerLostError
from hornbeam.dask.waiting import POLL_SECONDS
from hornbeam.distributed.replica import Replica
from hornbeam.distributed.shards import Shard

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
        """The pickled result, or error."""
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
    """Its traceback and causes go as text, since they may hold anything."""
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
