"""The client's side of a training run: starting the workers' members, sending them commands, and stopping them."""

import asyncio
import contextlib
import pickle
import time
import uuid
from concurrent.futures import wait
from itertools import accumulate
from typing import Any

import cloudpickle
from distributed import Client, Future

from hornbeam.dask.matrix import DaskDMatrix
from hornbeam.dask.member import COMMAND_OP, LEADER, WorkerActor, WorkerLostError, keep_busy
from hornbeam.dask.waiting import POLL_SECONDS, finish
from hornbeam.distributed.replica import Placement

PARTING_SECONDS = 5


class WorkerGroup:
    """The workers that hold the matrices' partitions. Each trains on those that it has, so no row moves.

    Any call may raise `WorkerLostError`. After an error of any kind, only `stop` may be called.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._addresses: list[str] = []
        self._members: list[Future] = []  # by rank
        self._busy: list[Future] = []  # a `keep_busy` task for each member

    def start(self, matrices: list[DaskDMatrix]) -> None:
        homes = self._homes(matrices)
        self._addresses = addresses = sorted({address for each in homes for address in each})
        shares = [
            [[number for number, home in enumerate(each) if home == address] for address in addresses]
            for each in homes
        ]
        keys = [f"hornbeam-member-{uuid.uuid4().hex}" for _ in addresses]
        layouts = [_layout(matrix, share, matrices) for matrix, share in zip(matrices, shares, strict=True)]
        plan = pickle.dumps((keys, addresses, layouts))
        for rank, (key, address) in enumerate(zip(keys, addresses, strict=True)):
            parts = [
                [m.parts[number] for number in share[rank]] for m, share in zip(matrices, shares, strict=True)
            ]
            self._members.append(
                self._client.submit(WorkerActor, rank, plan, parts, key=key, workers=[address], actor=True)
            )
        try:
            finish(self._client, self._members, self.n_threads)
        except Exception:
            self.n_threads()  # Dask has its own errors for an actor whose worker died
            raise
        self._busy = [
            self._client.submit(keep_busy, key.encode(), workers=[address], pure=False)
            for key, address in zip(keys, addresses, strict=True)
        ]

    def _homes(self, matrices: list[DaskDMatrix]) -> list[list[str]]:
        """Each partition's worker. Of several that have a copy, it is the one with the fewest rows so far."""
        parts = [part for matrix in matrices for part in matrix.parts]
        finish(self._client, parts)
        holders, homes = self._client.who_has(parts), list[list[str]]()
        for matrix in matrices:
            loads: dict[str, int] = {}
            homes.append([])
            for part, shard_infos in zip(matrix.parts, matrix.shard_infos, strict=True):
                if not holders.get(part.key):
                    raise WorkerLostError("A partition was lost as training began.")
                home = min(sorted(holders[part.key]), key=lambda address: loads.get(address, 0))
                loads[home] = loads.get(home, 0) + shard_infos.n_rows
                homes[-1].append(home)
        return homes

    def n_threads(self) -> int:
        """The fewest threads that any worker has, since all must plan histograms alike. It raises if one has left."""
        threads = self._client.nthreads(self._addresses)
        if gone := [address for address in self._addresses if address not in threads]:
            raise WorkerLostError(f"The worker {gone[0]} has left the cluster.")
        return min(threads.values())

    def command(self, method: str, *arguments: Any) -> Any:
        """Calls a method of every worker's Replica. It goes by the scheduler, which any client can reach."""
        data = cloudpickle.dumps((method, arguments))
        message = {"op": COMMAND_OP, "key": self._members[LEADER].key, "data": data}
        reply = asyncio.run_coroutine_threadsafe(
            self._client.scheduler.proxy(msg=message, worker=self._addresses[LEADER]),
            self._client.loop.asyncio_loop,  # type: ignore[union-attr]
        )
        try:
            while not wait([reply], POLL_SECONDS).done:
                self.n_threads()
            result = pickle.loads(reply.result())
        except OSError as error:
            raise WorkerLostError(
                f"The worker {self._addresses[LEADER]} cannot be reached: {error}"
            ) from None
        finally:
            reply.cancel()
        if isinstance(result, BaseException):
            raise result
        return result

    def stop(self) -> None:
        """Releases the members and waits for their busy tasks, since a worker warns if it is closed during a task."""
        members, busy, deadline = self._members, self._busy, time.monotonic() + PARTING_SECONDS
        self._members, self._busy = [], []

        def check() -> None:
            self.n_threads()
            if time.monotonic() > deadline:
                raise TimeoutError

        for member in members:
            member.release()
        with contextlib.suppress(Exception):  # the cluster may be in any state, and the run's result stands
            finish(self._client, busy, check)
        for task in busy:
            task.release()


def _layout(matrix: DaskDMatrix, share: list[list[int]], matrices: list[DaskDMatrix]) -> Placement:
    shard_infos = matrix.shard_infos
    firsts = [0, *accumulate(each.n_rows for each in shard_infos)]
    return Placement(
        spans=[[(firsts[number], shard_infos[number].n_rows) for number in own] for own in share],
        fingerprints=[[shard_infos[number].fingerprint for number in own] for own in share],
        empty=matrix.empty,
        max_bin=matrix.max_bin,
        ref=matrices.index(matrix.ref) if matrix.ref in matrices else None,
    )
