"""The first pass through an iterator, which learns what a matrix must know of the whole data."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import fields, replace
from typing import NamedTuple

from hornbeam.binning.merged_cuts import Runs, sorted_run
from hornbeam.data.align import align
from hornbeam.data.features import Features
from hornbeam.data.info import RowInfo
from hornbeam.data.joining import as_sparse, evened
from hornbeam.data.summary import Summary, merge, summarise, to_schema
from hornbeam.data.table import SparseTable
from hornbeam.errors import XGBoostError
from hornbeam.external.batches import BatchedFeatures, BatchSource, fingerprint
from hornbeam.external.cache_file import CacheFile, on_disk, writing_behind
from hornbeam.external.iterator import InfoJoiner, read_pass
from hornbeam.matrix.pages import MatrixCache


class FirstPass(NamedTuple):
    features: Features  # batched, unless there are no rows
    info: RowInfo
    cache: MatrixCache  # the schema and sorted runs, which save binning further passes


def cache_directory(prefix: str | os.PathLike[str] | None) -> str | None:
    if not prefix:
        return None
    path = os.path.abspath(os.path.expanduser(prefix))
    return path if os.path.isdir(path) else os.path.dirname(path)


def first_pass(batches: BatchSource, keep_copy: bool, sorting_threads: int) -> FirstPass:
    """Reads the iterator for its labels and schema. With `sorting_threads`, it also sorts dense, unweighted data."""
    with batches.lock:
        try:
            return _first_pass(batches, keep_copy, sorting_threads)
        except _TurnsSparse:
            batches.is_sparse, batches.fingerprints, batches.copied = True, [], []
        return _first_pass(batches, keep_copy, sorting_threads)


class _TurnsSparse(Exception):
    """A sparse batch follows dense ones, which must be read again as sparse."""


def _first_pass(batches: BatchSource, keep_copy: bool, sorting_threads: int) -> FirstPass:
    reading, summaries = _CheckedBatches(batches), list[Summary]()
    with ExitStack() as files:
        runs_file = files.enter_context(CacheFile(batches.directory).closing_on_error())
        runs = Runs(runs_file)
        if keep_copy:
            batches.copy_file = files.enter_context(CacheFile(batches.directory).closing_on_error())
        start, sorting = 0, sorting_threads > 0
        with writing_behind() as later:
            for part in evened(reading, batches.budget.buffer_bytes):
                weight = reading.info.weights(start, start + part.n_rows)
                summaries.append(summarise(part, weight))
                if batches.copy_file:
                    batches.copied.append(part.map_arrays(batches.copy_file.append))
                if sorting := sorting and weight is None and not batches.is_sparse:
                    own = to_schema(summaries[-1])
                    later(runs.add, sorted_run(align(part, own), own, None, sorting_threads))
                start += part.n_rows
                del part
        header, info = reading.header(), reading.info.joined()
        if not start:
            return FirstPass(header, info, MatrixCache())
        runs_file.seal()
        if batches.copy_file:
            batches.copy_file.seal()
        if batches.on_disk and info.label is not None and info.label.nbytes > batches.budget.buffer_bytes:
            info = replace(info, label=on_disk(info.label, batches.directory, batches.budget.buffer_bytes))
        features = BatchedFeatures(**{field.name: getattr(header, field.name) for field in fields(header)})
        features = replace(features, values=batches, n_rows=start)  # type: ignore[arg-type]
        if any(summary.schema.n_features != features.n_features for summary in summaries):
            # Sparse batches of different widths take another pass.
            return FirstPass(features, info, MatrixCache())
        schema = to_schema(merge(summaries))
        features.types = batches.types = features.types and schema.types
        features.time_kinds = schema.time_kinds
        return FirstPass(features, info, MatrixCache(schema, runs=runs if sorting else None))


class _CheckedBatches:
    """Yields each batch's features, checking them against the earlier ones and collecting their `RowInfo`."""

    def __init__(self, batches: BatchSource) -> None:
        self.batches, self.info = batches, InfoJoiner()
        self._header: Features | None = None  # the first batch's columns, with no rows
        self._width = 0
        self._width_is_fixed = False  # only sparse batches may be narrower than the rest

    def header(self) -> Features:
        if self._header is None:
            raise XGBoostError(
                "The iterator gave no batch. Its `next` must call `input_data` and return True."
            )
        return replace(self._header, n_features=max(self._width, self._header.n_features))

    def __iter__(self) -> Iterator[Features]:
        batches, number = self.batches, 0
        for batch in read_pass(batches.iterator, batches.reading):
            features = batch.features
            try:
                self._check(features)
                if batches.is_sparse and features.n_rows:
                    features = as_sparse(features)
                self.info.add(batch)
            except XGBoostError as error:
                raise XGBoostError(f"In batch {number}: {error}") from None
            if features.n_rows:
                batches.budget.check_building(self.info.n_rows, self.info.n_bytes)
                batches.fingerprints.append((features.n_rows, 0 if batches.copy_file else fingerprint(batch)))
                yield features
            del batch, features
            number += 1  # noqa: SIM113, as `enumerate` would keep the batch alive

    def _check(self, features: Features) -> None:
        first, sparse = self._header, isinstance(features.values, SparseTable)
        width, fixed = features.n_features, not sparse or features.types is not None
        if first is None or not self.info.n_rows:
            self._header, self._width, self._width_is_fixed = features.take([]), width, fixed
            self.batches.is_sparse |= sparse and features.n_rows > 0
        elif features.n_rows:
            if sparse and not self.batches.is_sparse:
                raise _TurnsSparse
            if (fixed and width < self._width) or (self._width_is_fixed and width > self._width):
                raise XGBoostError(f"it has {width} columns, but earlier ones have {self._width}.")
            if features.names != first.names:
                raise XGBoostError(
                    f"feature_names mismatch: it has {_some(features)}, but earlier ones have {_some(first)}."
                )
            if (features.types is None) != (first.types is None):
                raise XGBoostError(
                    "some batches have feature_types and others none. Give them all in one form."
                )
            self._width, self._width_is_fixed = max(self._width, width), self._width_is_fixed or fixed


def _some(features: Features) -> str:
    return "no names" if features.names is None else str(list(features.names[:20]))
