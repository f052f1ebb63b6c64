"""Training on Dask: two one-thread worker processes on this machine."""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.metrics import log_loss

from benchmarks.datasets import Data, load
from benchmarks.race import OURS, THREADS, Bench, Row, Suite, Trial, Verdict
from benchmarks.results import Results
from benchmarks.work import SCORED_ROWS, WARM_UP_ROUNDS, WARM_UP_ROWS, Train, native_params

ROUNDS, PARTITIONS = 100, 8


@dataclass(frozen=True)
class OnWorkers:
    """A `DaskQuantileDMatrix` from partitions that are already on the workers, then `train`."""

    data: str
    rounds: int

    def trial(self, bench: Bench, library: str) -> Trial:
        from distributed import Client, LocalCluster

        front, data = import_module(f"{library}.dask"), load(bench, self.data)
        # The workers end with the trial's process group.
        cluster = LocalCluster(
            n_workers=THREADS,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            memory_limit=0,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        )
        client, keywords = Client(cluster), {}
        if library != OURS:
            keywords["coll_cfg"] = import_module("xgboost.collective").Config(tracker_host_ip="127.0.0.1")
        whole, few = _placed(client, data), _placed(client, data.head(WARM_UP_ROWS))

        def fit(arrays: list[Any], rounds: int) -> Any:
            matrix = front.DaskQuantileDMatrix(client, *arrays)
            params = native_params(data) | {"nthread": 1}
            return front.train(client, params, matrix, rounds, verbose_eval=False, **keywords)["booster"]

        held = data.head(SCORED_ROWS).test
        trial = Trial(lambda: fit(whole, bench.rounds(self.rounds)), lambda: fit(few, WARM_UP_ROUNDS))
        return replace(
            trial,
            judge=lambda booster: {"loss": log_loss(held.y, booster.inplace_predict(held.X))},
            in_process=False,
        )


def _placed(client: Any, data: Data) -> list[Any]:
    """The features and labels as Dask arrays whose partitions alternate between the workers."""
    import dask.array as da

    workers, arrays = sorted(client.nthreads()), []
    for values in data.train.X, data.train.y:
        pieces = np.array_split(values, PARTITIONS)
        futures = [
            client.scatter(piece, workers=[workers[number % len(workers)]], hash=False, direct=True)
            for number, piece in enumerate(pieces)
        ]
        name, rest = f"rows-{futures[0].key}", values.shape[1:]
        graph = {(name, number, *[0] * len(rest)): future for number, future in enumerate(futures)}
        arrays.append(da.Array(graph, name, (tuple(map(len, pieces)), *((n,) for n in rest)), values.dtype))
    return arrays


_WORKERS = Row("cluster/workers", f"4M x 28, {ROUNDS} rounds, two workers", OnWorkers("tall_4m", ROUNDS), 2)
_THREADS = Row(
    "cluster/threads",
    "The same in one process, on two threads",
    Train("tall_4m", ROUNDS, matrix="QuantileDMatrix"),
    rivals=(),
)
_ROWS = [replace(row, large=True) for row in (_WORKERS, _THREADS)]


def _verdicts(results: Results) -> list[Verdict]:
    workers, threads = (results.entry(row).seconds for row in _ROWS)
    if not (workers and threads):
        return []
    ratio = workers / threads
    return [Verdict("Two workers' time over two threads'", "at most 1.6x", f"{ratio:.2f}x", ratio <= 1.6)]


SUITE = Suite(
    "Dask",
    "Two worker processes of one thread each, on loopback, against `xgboost.dask` on a cluster of the same "
    "kind. The scheduler and the client share the same cores. The partitions are on the workers before the "
    "clock starts, and the time includes making the matrix.",
    _ROWS,
    _verdicts,
)
