"""A run: the numeric columns of a batch of rows, each sorted, so that any range is quickly weighed."""

from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.cuts import (
    filled_block,
    integer_weights,
    map_blocks,
    plan_blocks,
    sort_block,
    weight_exponent,
)
from hornbeam.data.align import Tables
from hornbeam.data.table import DenseTable, Table
from hornbeam.data.transpose import columns_of
from hornbeam.external.batches import source_of
from hornbeam.external.cache_file import CacheFile, writing_behind
from hornbeam.model.schema import Schema
from hornbeam.parallel.communicator import Communicator


@dataclass(eq=False)
class Run:
    """Plain arrays, any of which may be a memory map. Missing values and rows of no weight are left out."""

    values: NDArray[Any]  # float32 if that loses nothing, and otherwise float64
    passed: NDArray[np.int64]  # the weight of a feature's values up to and with each; empty if all weigh 1
    starts: NDArray[np.int64]  # by feature, in `values`
    counts: NDArray[np.int64]
    has_missing: NDArray[np.uint8]
    total_weight: NDArray[np.int64]  # (1,), of all the rows


def sorted_run(table: Table, schema: Schema, row_weights: NDArray[np.int64] | None, n_threads: int) -> Run:
    """`row_weights` come from `integer_weights`, with one exponent for all the runs."""
    starts, counts = np.zeros((2, schema.n_features), np.int64)
    has_missing = np.full(schema.n_features, not isinstance(table, DenseTable), np.uint8)
    total = table.n_rows if row_weights is None else int(row_weights.sum())
    run = Run(np.empty(0, np.float32), np.empty(0, np.int64), starts, counts, has_missing, np.array([total]))
    if not table.n_rows:
        return run
    source, numeric = columns_of(table, schema), np.ones(schema.n_features, bool)
    numeric[list(schema.categories)] = False
    shared = {
        "row_weights": run.passed if row_weights is None else row_weights,
        "total_weight": total,
        "has_missing": has_missing,
    }

    def sort(features: NDArray[np.int64], length: int) -> tuple[NDArray[Any], NDArray[np.int64] | None]:
        block = filled_block(source, features, length, shared)
        if not numeric[features[0]]:
            return run.values, None
        if len(block.weights):
            sort_block(block)
            kept = (block.values < np.inf) & (block.weights > 0)
            counts[features] = kept.sum(axis=1)
            return _narrowed(block.values[kept]), block.weights.cumsum(axis=1)[kept]
        values = _narrowed(block.values)
        values.sort(axis=1)
        if (values[:, -1] < np.inf).all():
            counts[features] = length
            return values.ravel(), None
        counts[features] = (kept := values < np.inf).sum(axis=1)
        return values[kept], None

    blocks, n_threads = plan_blocks(source, numeric, table.n_rows, n_threads)
    if pieces := map_blocks(sort, blocks, n_threads):
        order = np.concatenate([features for features, _ in blocks])
        starts[order] = np.cumsum(counts[order]) - counts[order]
        if any(passed is not None for _, passed in pieces):
            run.passed = np.concatenate(
                [
                    _ranks(counts[features]) if passed is None else passed
                    for (features, _), (_, passed) in zip(blocks, pieces, strict=True)
                ]
            )
        run.values = _joined_values(pieces)
    return run


def _narrowed(values: NDArray[np.float64]) -> NDArray[Any]:
    singles = values.astype(np.float32)
    return singles if (singles == values).all() else values


def _ranks(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """From 1 to each count in turn."""
    return np.arange(1, counts.sum() + 1) - np.repeat(np.cumsum(counts) - counts, counts)


def _joined_values(pieces: list[tuple[NDArray[Any], Any]]) -> NDArray[Any]:
    """Frees each piece as it is copied, so that the values are never held twice."""
    stop = sum(len(values) for values, _ in pieces)
    joined = np.empty(stop, np.result_type(*{values.dtype for values, _ in pieces}))
    while pieces:
        values = pieces.pop()[0]
        joined[stop - len(values) : stop] = values
        stop -= len(values)
    return joined


class Runs:
    """The runs of one worker's batches. They wait on disk, unless the data is in memory."""

    def __init__(self, file: CacheFile | None) -> None:
        self.file = file
        self._runs: list[Any] = []  # with a file, each has its arrays' places in place of the arrays

    def add(self, run: Run) -> None:
        file = self.file
        self._runs.append({name: file.append(array) if file else array for name, array in vars(run).items()})

    def __iter__(self) -> Iterator[Run]:
        if (file := self.file) is None:
            yield from (Run(**arrays) for arrays in self._runs)
            return
        for places in self._runs:
            file.check_all(only_if_changed=True)
            # A search touches little of these two arrays, so they are mapped and not read.
            yield Run(
                **{
                    name: (file.view if name in ("values", "passed") else file.read)(at)
                    for name, at in places.items()
                }
            )
            file.release()

    def close(self) -> None:
        """Checks that what was read from the file was sound, and frees the disk."""
        if self.file:
            with closing(self.file):
                self.file.check_all()


def sorted_runs(
    tables: Tables, weights: NDArray[np.float64] | None, n_threads: int, comm: Communicator
) -> Runs:
    """A run for each batch. Either all workers have weights or none has."""
    exponent = 0
    if weights is not None:
        counts, largest = zip(*comm.allgather((len(weights), float(weights.max(initial=0)))), strict=True)
        exponent = weight_exponent(sum(counts), max(largest))
    runs = Runs(None if tables.features.in_memory else CacheFile(source_of(tables.features).directory))
    with runs.file.closing_on_error() if runs.file else nullcontext(), writing_behind() as later:
        for rows, table in tables:
            own = None if weights is None else integer_weights(weights[rows], exponent)
            later(runs.add, sorted_run(table, tables.schema, own, n_threads))
            del table
    if runs.file:
        runs.file.seal()
    return runs
