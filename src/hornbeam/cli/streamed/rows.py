"""Training files as batches of rows, each column read just as it would be from the whole."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.cli.cells.column import Cells, Kind
from hornbeam.cli.cells.joining import as_categories, as_labels, as_numbers, joined_kind, refuse_missing
from hornbeam.cli.dataset import FEATURE_TYPES, assign_roles, read_weights, refuse_new_columns
from hornbeam.cli.files.database import Database
from hornbeam.cli.files.paths import are_libsvm, format_of
from hornbeam.cli.files.tables import ParquetFile, Request, TextFile
from hornbeam.cli.options import Reading, Roles
from hornbeam.cli.recipe import Recipe
from hornbeam.data.columns import Column
from hornbeam.data.features import Features
from hornbeam.errors import XGBoostError

MOST_TARGETS = 100_000  # distinct numbers that are remembered, in case they turn out to be classes
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class _ColumnarParquet(ParquetFile):
    def _fetch(self, query: str, kinds: list[Kind | None], size: int | None) -> Iterator[list[Any]]:
        import duckdb

        try:
            for batch in self._database.connection.sql(query).to_arrow_reader(size):
                yield [column.to_numpy(zero_copy_only=False) for column in batch.columns]
        except OSError as error:  # as Arrow passes DuckDB's errors on
            raise duckdb.Error(str(error)) from None


class Rows(NamedTuple):
    cells: dict[str, Cells]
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
        if roles.target is None:
            raise XGBoostError("Name the column to predict with --target.")
        # Otherwise DuckDB holds whole row groups, and reads far ahead of the batch in hand.
        engine.connection.execute("SET disable_parquet_prefetching = true")
        engine.connection.execute(f"SET streaming_buffer_size = '{batch_bytes} bytes'")
        self._tables = [
            _ColumnarParquet(path, engine, reading)
            if format_of(path) == "parquet"
            else TextFile(path, engine, reading, [roles.target])
            for path in paths
        ]
        columns, self._categorical = assign_roles(self._tables[0].header, roles)
        refuse_new_columns(self._tables[0].header, [table.header for table in self._tables[1:]])
        self.columns, self._recipe = replace(columns, missing=tuple(reading.na or ())), recipe
        self._names = [*columns.features, *filter(None, (columns.target, columns.weight, columns.group))]
        self._batch_rows = max(batch_bytes // (16 * len(self._names)), 256)
        self.n_rows = self.n_held = self.n_groups = 0
        self.targets: Counter[Any] = Counter()  # each value's weight in the training rows
        self.scattered_group: Any = None  # one whose rows are not all together
        self._whole = set(columns.features)  # those whose text is all whole numbers
        self._survey()
        if not self.n_rows:
            raise XGBoostError(f"{paths[0]} has no rows of data.")

    def _survey(self) -> None:
        examples: dict[str, dict[Kind, Cells]] = {name: {} for name in self.columns.features}
        seen_groups: set[Any] = set()
        for rows in self.batches():
            for name in self.columns.features:
                cells = rows.cells[name]
                examples[name].setdefault("category" if name in self._categorical else cells.kind(), cells)
                if name in self._whole and (cells.known or not cells.are_whole_numbers()):
                    self._whole.remove(name)
            self._count_targets(rows)
            for group in rows.opened:
                self.scattered_group = group if group in seen_groups else self.scattered_group
                seen_groups.add(group)
            self.n_rows, self.n_held = self.n_rows + len(rows.label), self.n_held + int(rows.is_held.sum())
        kinds = tuple(
            "category" if name in self._categorical else joined_kind(list(found.values()))
            for name, found in examples.items()
        )
        self.columns, self.n_groups = replace(self.columns, kinds=kinds), len(seen_groups)

    def _count_targets(self, rows: Rows) -> None:
        is_text = rows.label.dtype == object
        if self.targets and is_text != isinstance(next(iter(self.targets)), str):
            name = self.columns.target
            raise XGBoostError(f"The target {name!r} mixes numbers and text. Pass --categorical {name!r}.")
        if len(self.targets) < MOST_TARGETS:
            values, places = np.unique(rows.label, return_inverse=True)
            totals = np.bincount(places, ~rows.is_held * (1.0 if rows.weight is None else rows.weight))
            self.targets.update(dict(zip(values.tolist(), totals.tolist(), strict=True)))

    def batches(self) -> Iterator[Rows]:
        columns, recipe = self.columns, self._recipe
        requests = [Request(name, name in self._categorical or name == columns.group) for name in self._names]
        draws, last_group, n_groups = np.random.default_rng(recipe.seed), None, 0
        for table in self._tables:
            for batch in table.batches(requests, self._batch_rows):
                if not batch.n_rows:
                    continue
                cells = dict(zip(self._names, batch.columns, strict=True))
                label = as_labels(
                    [cells[columns.target or ""]], recipe.numeric_target, columns.target in self._categorical
                )
                weight = read_weights([cells[columns.weight]]) if columns.weight else None
                chances, groups, opened = draws.random(batch.n_rows), None, []
                if columns.group:
                    names = _group_names(cells[columns.group])
                    opens = np.append(names[0] != last_group, names[1:] != names[:-1])
                    opened, groups = names[opens].tolist(), n_groups + np.cumsum(opens) - 1
                    chances = _chances([names[0], *opened], recipe.seed)[np.cumsum(opens)]
                    last_group, n_groups = names[-1], n_groups + len(opened)
                yield Rows(cells, label, weight, groups, opened, chances < recipe.validation)

    def features(self, rows: Rows) -> Features:
        columns = self.columns
        values: list[Column] = []
        for name, kind in zip(columns.features, columns.kinds, strict=True):
            cells = rows.cells[name]
            if kind != "category":
                values.append(as_numbers([cells], kind))
            else:
                plain = name in self._whole or cells.known
                values.append(as_categories([cells]) if plain else cells.categories())
        types = tuple(FEATURE_TYPES.get(kind, "float") for kind in columns.kinds)
        return Features(values, len(rows.label), len(values), columns.features, types, from_frame=True)


def _group_names(cells: Cells) -> NDArray[np.object_]:
    column = cells.categories()
    refuse_missing([cells], column.codes < 0, "a group")
    return column.values[column.codes]


def _chances(groups: list[str], seed: int) -> NDArray[np.float64]:
    """A draw from 0 to 1 that depends on the name alone, so a group is held out whole wherever it lies."""
    keys = np.array([zlib.crc32(f"{seed} {name}".encode()) for name in groups], np.uint64) * _HASH_MULTIPLIER
    return ((keys ^ keys >> np.uint64(32)) * _HASH_MULTIPLIER) / 2.0**64
