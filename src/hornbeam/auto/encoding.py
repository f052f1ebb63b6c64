"""From the user's columns to the design: the columns that the boosters see."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.auto.folds import N_FOLDS, Folds
from hornbeam.auto.target import Floats, RowIndices, Target
from hornbeam.data.align import align
from hornbeam.data.features import Features
from hornbeam.data.summary import learn_schema
from hornbeam.data.table import SparseTable
from hornbeam.model.schema import ABSENT_IS_ZERO, ColumnCategories, Schema

Codes = Mapping[int, NDArray[np.int64]]  # by column: 0 for a missing value, else the category's position + 1
KEY_BASE = 2**25  # above any code

PRIOR_ROWS = 5.0  # a mean is shrunk as if this many more rows had the overall mean
MOST_CLASSES = 8  # only the commonest classes get a mean
MOST_PAIRED_COLUMNS, MOST_PAIR_MEANS = 12, 40
LEAST_REPEATED = 0.2  # a pair is used if this share of the rows has its two values in common with another row


@dataclass(frozen=True)
class Statistic:
    """What all the training rows say of each value of one column, or of two."""

    columns: tuple[int, ...]
    keys: NDArray[np.int64]  # ascending
    table: NDArray[np.float32]  # (1 + means, keys): the count, then the means

    def look_up(self, codes: Codes) -> NDArray[np.float32]:
        """A new value looks as one seen only once did in training: a count of 1, and the overall means."""
        keys = _keys(codes, self.columns)
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        unseen = np.eye(len(self.table), 1, dtype=np.float32)
        return np.where(self.keys[places] == keys, self.table[:, places], unseen)


class TargetEncoder:
    """The statistics' values for training rows, none of which may depend on the row's own label."""

    def __init__(self, codes: Codes, target: Target, with_pairs: bool) -> None:
        self._weight = np.ones(len(target.label)) if target.weight is None else target.weight
        self._terms = _deviations(target) * self._weight if codes else np.empty((1, 0))
        pairs = islice(_repeating_pairs(codes), MOST_PAIR_MEANS // len(self._terms) * with_pairs)
        self.statistics: list[Statistic] = []
        self._places: list[RowIndices] = []
        for columns in [*((column,) for column in codes), *pairs]:
            keys, places, counts = np.unique(_keys(codes, columns), return_inverse=True, return_counts=True)
            table = np.vstack([counts, self._means(places, len(keys), slice(None))]).astype(np.float32)
            self.statistics.append(Statistic(columns, keys, table))
            self._places.append(places)

    def values(self, folds: Folds, training: RowIndices) -> list[NDArray[np.float32]]:
        """For every row, as a model of the `training` rows sees it. Labels outside those are not read."""
        steps = list(_sources(folds, training)) if self.statistics else []
        found = []
        for statistic, places in zip(self.statistics, self._places, strict=True):
            values = np.empty((len(statistic.table), len(places)), np.float32)
            values[0] = statistic.table[0, places]
            for rows, source in steps:
                values[1:, rows] = self._means(places, len(statistic.keys), source)[:, places[rows]]
            found.append(values)
        return found

    def _means(self, places: RowIndices, n_keys: int, rows: RowIndices | slice) -> Floats:
        places = places[rows]
        sums = np.array([np.bincount(places, terms[rows], n_keys) for terms in self._terms])
        return sums / (np.bincount(places, self._weight[rows], n_keys) + PRIOR_ROWS)


def _sources(folds: Folds, training: RowIndices) -> Iterator[tuple[RowIndices, RowIndices]]:
    """Sets of rows, each with the rows whose labels make its statistics.

    A training row draws on the rows that its own fold trains on. So whatever `cv` keeps apart, such as
    groups or the past and the future, stays apart here.
    """
    inside = np.zeros(folds.n_rows, bool)
    inside[training] = True
    yield np.flatnonzero(~inside), training
    waiting = inside.copy()
    for others, test in folds.pairs:
        rows, source = test[waiting[test]], others[inside[others]]
        if len(rows) and len(source):
            waiting[rows] = False
            yield rows, source
    rest = np.flatnonzero(waiting)
    block_of = np.arange(len(rest)) * N_FOLDS // max(len(rest), 1)
    for block in np.unique(block_of):
        yield rest[block_of == block], rest[block_of != block]


def _keys(codes: Codes, columns: tuple[int, ...]) -> NDArray[np.int64]:
    return codes[columns[0]] if len(columns) == 1 else codes[columns[0]] * KEY_BASE + codes[columns[1]]


def _deviations(target: Target) -> Floats:
    """(means, rows): what is averaged, less its overall mean."""
    values: NDArray[Any] = target.learnt[None]
    if target.n_classes > 2:
        totals = np.bincount(target.label.astype(np.intp), target.weight)
        values = np.argsort(-totals, kind="stable")[:MOST_CLASSES, None] == target.label
    return values - np.average(values, axis=1, weights=target.weight)[:, None]


def _repeating_pairs(codes: Codes) -> Iterator[tuple[int, ...]]:
    for pair in combinations(list(codes)[:MOST_PAIRED_COLUMNS], 2):
        counts = np.unique(_keys(codes, pair), return_counts=True)[1]
        if counts[counts > 1].sum() >= LEAST_REPEATED * counts.sum():
            yield pair


MAX_NATIVE_CATEGORIES = 16  # trees overfit a column with more, so statistics replace it
_ID_SHARE = 0.9  # of rows with a value of their own, from which a column counts as an id or free text


@dataclass(frozen=True)
class Encoder:
    """The design holds the columns that pass as they are, then each statistic's."""

    schema: Schema
    statistics: list[Statistic]
    sparse: bool  # trained on a sparse matrix, which has no categories and passes whole

    @cached_property
    def _replaced(self) -> list[int]:
        return [each.columns[0] for each in self.statistics if len(each.columns) == 1]

    @cached_property
    def _passed(self) -> list[int]:
        return np.setdiff1d(np.arange(self.schema.n_features), self._replaced).tolist()

    @cached_property
    def sources(self) -> RowIndices:
        """(2, design columns): the two input columns that share the credit for each, often the same one."""
        made = [(each.columns[0], each.columns[-1]) for each in self.statistics for _ in each.table]
        return np.hstack([np.tile(self._passed, (2, 1)), np.reshape(made, (-1, 2)).T]).astype(np.intp)

    @cached_property
    def _types(self) -> tuple[str, ...]:
        passed = ["c" if column in self.schema.categories else "q" for column in self._passed]
        return (*passed, *["q"] * (self.sources.shape[1] - len(passed)))

    def design(self, features: Features) -> Features:
        laid_out = _laid_out(features, self.schema, self.sparse)
        codes = _codes(laid_out, self._replaced)
        return self.joined_columns(laid_out, [each.look_up(codes) for each in self.statistics])

    def joined_columns(self, laid_out: Features, statistics: list[NDArray[np.float32]]) -> Features:
        if not self.schema.categories:
            return laid_out
        columns = [*map(laid_out.column, self._passed), *(row for each in statistics for row in each)]
        return Features(columns, laid_out.n_rows, len(columns), types=self._types)

    def by_column(self, values: NDArray[Any], sources: RowIndices | None = None) -> NDArray[np.float64]:
        """Adds up (..., design columns), or values for the design columns in `sources`, by input column."""
        if sources is None and not self.statistics:
            return values.astype(np.float64)
        totals = np.zeros((self.schema.n_features, *values.shape[:-1]))
        for columns in self.sources if sources is None else self.sources[:, sources]:
            np.add.at(totals, columns, np.moveaxis(values, -1, 0).astype(np.float64) / 2)
        return np.moveaxis(totals, 0, -1)


class TrainingDesign:
    """An encoder, with the designs of its own training rows."""

    def __init__(self, features: Features, target: Target, *, statistics: bool, pairs: bool) -> None:
        sparse = isinstance(features.values, SparseTable)
        schema = _without_ids(learn_schema(features), features)
        self._laid_out = _laid_out(features, schema, sparse)
        many = [
            column
            for column, categories in schema.categories.items()
            if len(categories.values) > MAX_NATIVE_CATEGORIES
        ]
        self._target_encoder = TargetEncoder(
            _codes(self._laid_out, sorted(many) if statistics else []), target, pairs
        )
        self.encoder = Encoder(schema, self._target_encoder.statistics, sparse)

    def seen_from(self, folds: Folds, training: RowIndices | None = None) -> Features:
        """All the rows, as a model of the `training` rows sees them; by default, a model of all."""
        training = np.arange(folds.n_rows) if training is None else training
        return self.encoder.joined_columns(self._laid_out, self._target_encoder.values(folds, training))


def _without_ids(schema: Schema, features: Features) -> Schema:
    """An id or a free text keeps only its repeated values, as the rest would only swell the model."""
    if not schema.categories:
        return schema
    categories = dict(schema.categories)
    for column, codes in _codes(_laid_out(features, schema, False), list(categories)).items():
        counts = np.bincount(codes, minlength=len(categories[column].values) + 1)[1:]
        if (counts == 1).sum() >= max(_ID_SHARE * counts.sum(), MAX_NATIVE_CATEGORIES) and not categories[
            column
        ].coded:
            repeated = categories[column].values[counts > 1]
            categories[column] = ColumnCategories(repeated if len(repeated) else np.empty(0, object))
    return replace(schema, categories=categories)


def _laid_out(features: Features, schema: Schema, sparse: bool) -> Features:
    """Numbers and categories' positions, without names. They are dense unless training's were sparse."""
    table = align(features, schema)
    if not isinstance(table, SparseTable):
        return Features(table.values, table.n_rows, schema.n_features)  # type: ignore[arg-type]
    if sparse:
        return Features(table, table.n_rows, schema.n_features)
    dense = np.full((table.n_rows, schema.n_features), np.nan, table.values.dtype)
    if schema.zero_rules is not None:
        zeros = np.flatnonzero(schema.zero_rules == ABSENT_IS_ZERO)
        dense[:, np.setdiff1d(zeros, list(schema.categories))] = 0
    dense[np.repeat(np.arange(table.n_rows), np.diff(table.row_starts)), table.columns] = table.values
    return Features(dense, *dense.shape)


def _codes(laid_out: Features, columns: list[int]) -> Codes:
    return {at: np.fmax(np.asarray(laid_out.column(at)) + 1, 0).astype(np.int64) for at in columns}
