"""Sums and gathers are right for any number of workers, and a worker's traffic does not grow with them."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np
import pytest

from hornbeam.distributed.collective import ClusterCommunicator


class QueuePost:
    def __init__(self, rank, queues):
        self.rank, self.size, self.queues, self.n_bytes = rank, len(queues), queues, 0

    def send(self, rank, value):
        data = pickle.dumps(value)
        self.n_bytes += len(data)
        self.queues[rank][self.rank].put(data)

    def receive(self, rank):
        return pickle.loads(self.queues[self.rank][rank].get(timeout=60))


@pytest.mark.parametrize("size", [1, 2, 3, 4, 7, 8, 13, 32])
def test_collectives(size):
    queues = [[SimpleQueue() for _ in range(size)] for _ in range(size)]
    arrays = np.random.default_rng(size).integers(-(2**50), 2**50, (size, 3, 10_001))
    spans = [[(2 * rank, 2), (2 * size + rank, 1)] for rank in range(size)]

    def work(rank):
        comm = ClusterCommunicator(transport := QueuePost(rank, queues), spans)
        assert np.array_equal(comm.allreduce_sum(arrays[rank]), arrays.sum(axis=0))
        assert transport.n_bytes < (3.1 if size & (size - 1) else 2.1) * arrays[rank].nbytes
        assert np.array_equal(comm.allreduce_sum(arrays[rank, 0, :5]), arrays[:, 0, :5].sum(axis=0))
        assert comm.allgather(str(rank)) == list(map(str, range(size)))
        assert comm.allreduce(rank, max) == size - 1
        assert np.array_equal(comm.allgather_rows(comm.row_numbers(3)), np.arange(3 * size))

    with ThreadPoolExecutor(size) as pool:
        list(pool.map(work, range(size)))
