"""Training files that stay on disk. They are read in batches, each column just as it would be from the whole."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam.cli.commands.explain import own_generator
from hornbeam.cli.dataset import TOO_FEW_ROWS, Outline, Totals, counted_values, labels_for
from hornbeam.cli.fitting import Recipe
from hornbeam.cli.options import Roles
from hornbeam.cli.training_files import Named, TrainingFiles, read_weights
from hornbeam.data.features import Features
from hornbeam.errors import XGBoostError
from hornbeam.estimators.labels import ClassLabels
from hornbeam.external.batches import Budget
from hornbeam.external.iterator import DataIter
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.matrix.quantile import ExtMemQuantileDMatrix
from hornbeam.objectives.base import Task
from hornbeam.params import explicit
from hornbeam.sklearn.samples import Sample
from hornbeam.tabular.database import Database
from hornbeam.tabular.options import Reading
from hornbeam.tabular.paths import are_libsvm

MOST_TARGETS = 100_000  # distinct numbers that are remembered, in case they turn out to be classes
_HELD_ROW_BYTES = 22  # the memory of a held-out row: its margin, label, position and leaf
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class RowBatch(NamedTuple):
    cells: Named
    label: NDArray[Any]
    weight: NDArray[np.float64] | None
    groups: NDArray[np.int64] | None  # numbered by runs of rows, from 0
    opened: list[Any]  # the names of the groups that start here
    is_held: NDArray[np.bool_]


class StreamedDataset:
    """Training data under `--memory-limit`. A first pass learns the columns' kinds and the target's values."""

    def __init__(
        self,
        paths: Sequence[str],
        engine: Database,
        roles: Roles,
        reading: Reading,
        recipe: Recipe,
        memory_limit: str,
    ) -> None:
        self._budget = Budget.of(memory_limit)
        batch_bytes = self._budget.buffer_bytes
        if are_libsvm(paths):
            raise XGBoostError("--memory-limit takes Parquet, CSV or TSV files, not LIBSVM.")
        # Otherwise DuckDB holds whole row groups, and reads far ahead of the batch in hand.
        engine.connection.execute("SET disable_parquet_prefetching = true")
        engine.connection.execute(f"SET streaming_buffer_size = '{batch_bytes} bytes'")
        self._files = TrainingFiles(paths, engine, roles, reading, recipe.numeric_target, in_passes=True)
        self.columns, self._recipe = self._files.columns, recipe
        self._batch_rows = max(batch_bytes // (16 * len(self._files.names)), 256)
        self._files.survey(self._count, self._batch_rows)
        self.columns = self._files.columns

    def _count(self, batches: Iterator[Named]) -> None:
        self.n_rows = self.n_held = 0
        self.targets: Counter[Any] = Counter()  # each value's weight in the training rows
        self.target_rows: Counter[Any] = Counter()  # each value's number of rows
        self.scattered_group: Any = None  # one whose rows are not all together
        seen_groups: set[Any] = set()
        totals = Totals(self._files.target)
        for rows in self._rows(batches):
            totals.add(rows.cells[self._files.target].path, rows.label)
            self._count_targets(rows)
            for group in rows.opened:
                self.scattered_group = group if group in seen_groups else self.scattered_group
                seen_groups.add(group)
            self.n_rows, self.n_held = self.n_rows + len(rows.label), self.n_held + int(rows.is_held.sum())
        totals.refuse()
        self.n_groups = len(seen_groups)

    def _count_targets(self, rows: RowBatch) -> None:
        is_text = rows.label.dtype == object
        if self.targets and is_text != isinstance(next(iter(self.targets)), str):
            name = self.columns.target
            raise XGBoostError(f"The target {name!r} mixes numbers and text. Pass --categorical {name!r}.")
        if len(self.targets) < MOST_TARGETS:
            values, places, counts = np.unique(rows.label, return_inverse=True, return_counts=True)
            totals = np.bincount(places, ~rows.is_held * (1.0 if rows.weight is None else rows.weight))
            self.targets.update(dict(zip(values.tolist(), totals.tolist(), strict=True)))
            self.target_rows.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))

    def outline(self) -> Outline:
        targets, rows = counted_values(self.target_rows)
        width, is_whole = len(self.columns.features), len(targets) < MOST_TARGETS
        return Outline(self.columns, self.n_rows, width, self.n_groups, targets, rows, is_whole)

    def for_task(self, task: Task) -> Self:
        if task == "ranking" and self.scattered_group is not None:
            raise XGBoostError(
                f"With --memory-limit, each query's rows must be together, but those of {self.scattered_group!r} "
                f"are not. Sort the rows by {self.columns.group!r}."
            )
        return self

    def split(self, task: Task, share: float, seed: int) -> tuple[Sample, Sample | None]:
        """The training rows and any held-out ones. The first pass has drawn them, by the recipe's share and seed."""
        if self.n_held == self.n_rows or (share and not self.n_held):
            raise XGBoostError(TOO_FEW_ROWS)
        targets, totals = counted_values(self.targets)
        settings = {
            "memory_limit": max((self._budget.limit or 0) - _HELD_ROW_BYTES * self.n_held, 1),
            "max_bin": explicit({"max_bin": self._recipe.params.get("max_bin")}).get("max_bin"),
        }
        qid = True if task == "ranking" else None  # the files have the queries
        shared: dict[str, Any] = {"files": self, "settings": settings, "matrices": {}}
        training = _StreamedSample(None, labels_for(targets, task), totals, qid=qid, is_held=False, **shared)
        return training, replace(training, is_held=True) if self.n_held else None

    def batches(self) -> Iterator[RowBatch]:
        return self._rows(self._files.batches(self._batch_rows))

    def _rows(self, batches: Iterator[Named]) -> Iterator[RowBatch]:
        files, columns, recipe = self._files, self.columns, self._recipe
        draws, last_group, n_groups = own_generator(recipe.seed), None, 0
        for cells in batches:
            label = files.label([cells[files.target]])
            weight = read_weights([cells[columns.weight]]) if columns.weight else None
            chances, groups, opened = draws.random(len(label)), None, []
            if columns.group:
                column = files.group([cells[columns.group]])
                names = column.values.astype(str).astype(object)[column.codes]
                opens = np.append(names[0] != last_group, names[1:] != names[:-1])
                opened, groups = names[opens].tolist(), n_groups + np.cumsum(opens) - 1
                chances = _draws_of([names[0], *opened], recipe.seed)[np.cumsum(opens)]
                last_group, n_groups = names[-1], n_groups + len(opened)
            yield RowBatch(cells, label, weight, groups, opened, chances < recipe.validation)

    def features(self, rows: RowBatch) -> Features:
        return self._files.features(([rows.cells[name]] for name in self.columns.features), len(rows.label))


def _draws_of(groups: list[str], seed: int) -> NDArray[np.float64]:
    """A draw from 0 to 1 for each group. It depends on the name and seed alone, so a group is held out whole."""
    keys = np.array([zlib.crc32(f"{seed} {name}".encode()) for name in groups], np.uint64) * _HASH_MULTIPLIER
    return ((keys ^ keys >> np.uint64(32)) * _HASH_MULTIPLIER) / 2.0**64


@dataclass(frozen=True, eq=False, kw_only=True)
class _StreamedSample(Sample):
    """The training rows or the held-out ones. `label` lists the target's values, and `weight` their totals."""

    files: StreamedDataset
    is_held: bool
    settings: dict[str, Any]  # of the matrix
    matrices: dict[bool, DMatrix]  # those made so far, by `is_held`; the two samples share this
    classes: ClassLabels | None = None
    factors: NDArray[np.float64] | None = None  # by class

    def is_same(self, other: Sample) -> bool:
        return self is other

    def encoded(self, classes: ClassLabels, name: str) -> Self:
        return replace(super().encoded(classes, name), classes=classes)

    def class_counts(self, n_classes: int) -> NDArray[Any]:
        return np.bincount(self.label, counted_values(self.files.target_rows)[1], n_classes)

    def weighted(self, factors: NDArray[np.float64]) -> Self:
        return replace(self, factors=factors)

    def matrix(self, **settings: Any) -> DMatrix:
        if self.is_held not in self.matrices:
            ref = self.matrices.get(False)
            self.matrices[self.is_held] = ExtMemQuantileDMatrix(
                _Batches(self), ref=ref, **self.settings, **settings
            )
        return self.matrices[self.is_held]


class _Batches(DataIter):
    def __init__(self, sample: _StreamedSample) -> None:
        super().__init__()
        self._sample = sample

    def reset(self) -> None:
        self._batches: Iterator[Any] = self._sample.files.batches()

    def next(self, input_data: Callable[..., None]) -> bool:
        sample = self._sample
        if (rows := next(self._batches, None)) is None:
            return False
        kept = np.flatnonzero(rows.is_held == sample.is_held)
        label, weight = rows.label[kept], None if rows.weight is None else rows.weight[kept]
        if sample.classes is not None:
            label = sample.classes.encode(label.astype(sample.classes.by_code.dtype))
        if sample.factors is not None:
            weight = sample.factors[label.astype(np.intp)] * (1.0 if weight is None else weight)
        features, qid = sample.files.features(rows), rows.groups[kept] if sample.qid else None
        input_data(
            features if len(kept) == features.n_rows else features.take(kept), label, weight=weight, qid=qid
        )
        return True
