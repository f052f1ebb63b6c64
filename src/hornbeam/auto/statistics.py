"""Counts and target statistics, which stand in for many-valued categories and for pairs of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.auto.folds import N_FOLDS, Folds
from hornbeam.auto.target import Floats, RowIndices, Target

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
