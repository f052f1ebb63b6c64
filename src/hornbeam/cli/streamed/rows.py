"""Training files as batches of rows, each column read just as it would be from the whole."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.cli.options import Roles
from hornbeam.cli.recipe import Recipe
from hornbeam.cli.sampling import own_generator
from hornbeam.cli.totals import Totals
from hornbeam.cli.training_files import Named, TrainingFiles, read_weights
from hornbeam.data.features import Features
from hornbeam.errors import XGBoostError
from hornbeam.tabular.database import Database
from hornbeam.tabular.options import Reading
from hornbeam.tabular.paths import are_libsvm

MOST_TARGETS = 100_000  # distinct numbers that are remembered, in case they turn out to be classes
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class RowBatch(NamedTuple):
    cells: Named
    label: NDArray[Any]
    weight: NDArray[np.float64] | None
    groups: NDArray[np.int64] | None  # numbered by runs of rows, from 0
    opened: list[Any]  # the names of the groups that start here
    is_held: NDArray[np.bool_]


class StreamedFiles:
    """Making one takes a pass through the files, to learn the columns' kinds and the target's values."""

    def __init__(
        self,
        paths: Sequence[str],
        engine: Database,
        roles: Roles,
        reading: Reading,
        recipe: Recipe,
        batch_bytes: int,
    ) -> None:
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
    """A draw from 0 to 1 that depends on the name alone, so a group is held out whole wherever it lies."""
    keys = np.array([zlib.crc32(f"{seed} {name}".encode()) for name in groups], np.uint64) * _HASH_MULTIPLIER
    return ((keys ^ keys >> np.uint64(32)) * _HASH_MULTIPLIER) / 2.0**64
