"""`python -m benchmarks.exchanges` measures the constants behind the estimate in docs/scaling.md."""

import time
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from hornbeam.dask import DaskDMatrix
from hornbeam.dask.worker_group import WorkerGroup
from hornbeam.distributed.replica import Replica

STEPS_A_TREE, BYTES_A_TREE = 60, 8e6  # on 32 workers
LARGE_STEP = 1 << 21


def _milliseconds(work: Callable[[], object], repeats: int) -> Any:
    """The tenth percentile and the median."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return np.percentile(times, [10, 50]) * 1e3


def _add_timing_command() -> None:
    def time_sums(replica: Replica, n_bytes: int, repeats: int) -> Any:
        comm, integers = replica._matrices[0].comm, np.ones(n_bytes // 8, np.int64)
        return _milliseconds(lambda: comm.allreduce_sum(integers), repeats)

    Replica.time_sums = time_sums  # type: ignore[attr-defined]


def _measure(client: Client) -> dict[str, Any]:
    client.run(_add_timing_command)
    rows = [client.scatter(np.ones((1, 1)), workers=[worker], hash=False) for worker in client.nthreads()]
    data = da.Array({("rows", i, 0): row for i, row in enumerate(rows)}, "rows", ((1, 1), (1,)), float)
    matrix, workers = DaskDMatrix(client, data), WorkerGroup(client)
    workers.start([matrix])
    small, large = workers.command("time_sums", 64, 500), workers.command("time_sums", LARGE_STEP, 100)
    command = _milliseconds(lambda: workers.command("time_sums", 8, 1), 100)
    workers.stop()
    tree = STEPS_A_TREE * small + BYTES_A_TREE / LARGE_STEP * large + command
    return {
        "One step with a few bytes": small,
        "One step with 2 MiB each way": large,
        "One command from the client": command,
        f"So, for a tree: {STEPS_A_TREE} steps, {BYTES_A_TREE / 1e6:g} MB and a command": tree,
    }


if __name__ == "__main__":
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            memory_limit=0,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        constants = _measure(client)
    print("| Constant | Fastest tenth | Median |\n|---|---|---|")
    for name, (fast, median) in constants.items():
        print(f"| {name} | {fast:.3g} ms | {median:.3g} ms |")
