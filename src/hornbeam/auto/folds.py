"""Which rows validate which models. A *unit* is a set of rows that must stay on one side of every fold."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from hornbeam.auto.target import Target
from hornbeam.data.columns import CategoryColumn
from hornbeam.data.features import Features
from hornbeam.data.table import SparseTable
from hornbeam.errors import XGBoostError
from hornbeam.params.kinds import checked_count
from hornbeam.training.splits import Fold, RowIndices, given_folds, units_of_groups

N_FOLDS = 5
_ROWS_PER_RARE_ROW = 20  # for validation, a row of the rarest class is worth this many rows of a regression
_CHANCE_COPIES = 0.01  # rows are copies only if chance would make fewer than this many rows equal to them
_NEAR_SHARE = 0.02  # a test row that comes after this share of its fold counts half
_FEW_COPIES, _FEW_PLACEHOLDERS, _MANY_DISTINCT_ROWS = 8, 3, 30
_COMMON_SHARE = 0.05  # a row that makes up this share of the data will come again
_LEAST_TESTED = 0.1  # the share of the folds' test rows that must be apart from their training rows


@dataclass(frozen=True)
class Folds:
    """Pairs of training and test rows. All keep statistics of labels honest, but only the first few get models."""

    pairs: list[Fold]
    n_trained: int
    units: RowIndices  # by row
    description: str
    times: NDArray[Any] | None = None  # by row; without them, rows are taken to be in order of time

    @property
    def n_rows(self) -> int:
        return len(self.units)

    @property
    def trained(self) -> list[Fold]:
        return self.pairs[: self.n_trained]

    @cached_property
    def held(self) -> RowIndices:
        """The rows that some model does not see."""
        return np.unique(np.concatenate([test for _, test in self.trained]))

    @cached_property
    def can_bag(self) -> bool:
        """Whether the folds' models are fit to keep. One that saw only an early period would drag down the rest."""
        return all(len(training) + len(test) == self.n_rows for training, test in self.trained)

    def relevance(self, classes: NDArray[Any] | None) -> NDArray[np.float64]:
        """For each held row, a weight that falls from 1 with the share of its fold's test rows that come before it.

        It stays 1 in a fold whose test rows do not all follow its training rows. It is next to nothing for a row
        of a class that its fold never saw.
        """
        times, by_fold = np.arange(self.n_rows) if self.times is None else self.times, []
        for training, test in self.trained:
            shares = np.sort(times[test]).searchsorted(times[test]) / len(test)
            follows = times[test].min() > times[training].max()
            is_known = True if classes is None else np.isin(classes[test], classes[training])
            by_fold.append((np.where(is_known, 1.0, 1e-9) / (1 + follows * shares / _NEAR_SHARE))[:, None])
        return self.pooled(by_fold)[:, 0]

    def pooled(self, by_fold: list[NDArray[Any]]) -> NDArray[np.float64]:
        """Each held row's mean over the folds that test it, from an array for each fold's test rows."""
        sums, counts = np.zeros((self.n_rows, by_fold[0].shape[1])), np.zeros((self.n_rows, 1))
        for (_, test), values in zip(self.trained, by_fold, strict=True):
            sums[test] += values
            counts[test] += 1
        return sums[self.held] / counts[self.held]


@dataclass(frozen=True)
class Validation:
    """What the user asked of the folds. `kept` lists the rows of non-zero weight among the `n_given`."""

    cv: Any
    groups: Any
    times: NDArray[Any] | None  # of the kept rows
    kept: RowIndices
    n_given: int
    enough_rows: int  # unless `cv` says otherwise, folds get models only until this many rows are held out
    seed: int

    def folds(self, features: Features, target: Target) -> Folds:
        units = copies = find_copies(features, target.label)
        notes = []
        if units.max() + 1 < len(units):
            notes.append("copies of a row")
        if self.groups is not None:
            units = _joined(units, units_of_groups(self.groups, self.n_given, self.kept))
            notes.append("each group")
        kept_whole = f", with {' and '.join(notes)} on one side" if notes else ""
        if self.cv is not None and not isinstance(self.cv, Integral):
            if self.times is not None:
                raise XGBoostError(
                    "With `time_column`, `cv` must be a number. A splitter would ignore the times."
                )
            pairs = _apart(self._given_pairs(target), copies)
            return Folds(pairs, len(pairs), units, f"the {len(pairs)} given folds")
        n_folds = N_FOLDS if self.cv is None else checked_count("cv", self.cv, 2)
        if self.times is not None:
            pairs = _apart(forward_folds(self.times, n_folds), units)
            description = f"{len(pairs)} folds that each test on later times{kept_whole}"
            return Folds(pairs, len(pairs), units, description, self.times)
        if not units.any():
            if self.groups is not None:
                raise XGBoostError("Validation needs at least 2 groups, but `groups` names only one.")
            units = np.arange(len(units))
        if self.cv is not None and n_folds > units.max() + 1:
            raise XGBoostError(f"`cv` is {self.cv}, but there are only {units.max() + 1} rows or groups.")
        classes = target.label.astype(np.intp) if target.has_classes else None
        pairs = dealt(units, classes, n_folds, self.seed)
        n_trained = len(pairs) if self.cv is not None else self._n_needed(pairs, classes)
        share = "" if n_trained == len(pairs) else f"{n_trained} of "
        kind = "stratified" if target.has_classes else "random"
        return Folds(pairs, n_trained, units, f"{share}{len(pairs)} {kind} folds{kept_whole}")

    def _n_needed(self, pairs: list[Fold], classes: RowIndices | None) -> int:
        """How many folds hold out enough rows, counting a rare class's rows too."""
        worth = np.cumsum([len(test) for _, test in pairs])
        if classes is not None:
            commonest = np.bincount(classes).argmax()
            others = np.cumsum([np.count_nonzero(classes[test] != commonest) for _, test in pairs])
            worth = np.minimum(worth, _ROWS_PER_RARE_ROW * others)
        return min(int(np.searchsorted(worth, self.enough_rows)) + 1, len(pairs))

    def _given_pairs(self, target: Target) -> list[Fold]:
        label = np.full(self.n_given, target.label[0])
        label[self.kept] = target.label
        try:
            units = None if self.groups is None else units_of_groups(self.groups, self.n_given)
            given = given_folds(self.cv, self.n_given, units, label)
        except (XGBoostError, TypeError) as error:
            raise XGBoostError(
                f"`cv` gave no usable folds: {str(error).replace('`folds`', '`cv`')}"
            ) from None
        if units is not None and any(np.isin(units[test], units[training]).any() for training, test in given):
            raise XGBoostError(
                "`cv` parts the rows of a group. Use a splitter of groups, or leave out `groups`."
            )
        place = np.full(self.n_given, -1)
        place[self.kept] = np.arange(len(self.kept))
        pairs = [
            (np.setdiff1d(place[training], -1), np.setdiff1d(place[test], -1)) for training, test in given
        ]
        for number, (training, test) in enumerate(pairs):
            if len(shared := np.intersect1d(training, test, assume_unique=True)):
                raise XGBoostError(
                    f"Fold {number} of `cv` both trains and tests on row {self.kept[shared[0]]}."
                )
        return pairs


def dealt(units: RowIndices, classes: RowIndices | None, n_folds: int, seed: int) -> list[Fold]:
    """Random folds of about one size, over which each class is spread as evenly as its units allow.

    A unit is never held out if training would then lack one of its classes, or most of the rows.
    """
    n_units, sizes = int(units.max()) + 1, np.bincount(units)
    classes = np.zeros(len(units), np.intp) if classes is None else classes
    table = sp.csr_array((np.ones(len(units)), (units, classes)))  # (unit, class): rows
    n_holders = np.bincount(table.indices)
    # A unit counts for the one of its classes that the fewest units hold.
    rarity = np.minimum.reduceat(
        (n_holders * len(n_holders) + np.arange(len(n_holders)))[table.indices], table.indptr[:-1]
    )
    always_trained = (rarity < 2 * len(n_holders)) | (sizes > 0.6 * len(units))
    if np.count_nonzero(~always_trained) < 1 + (sizes.max() == 1):
        always_trained[:] = False
    order = np.random.RandomState(seed % 2**32).permutation(n_units)
    # They are dealt class by class, and the large ones first.
    order = order[np.lexsort((-np.frexp(sizes[order])[1], rarity[order]))]
    order = order[~always_trained[order]]
    fold_of = np.full(n_units, -1)
    fold_of[order] = np.arange(len(order)) % n_folds
    tested = fold_of[units]
    return [
        (np.flatnonzero(tested != k), np.flatnonzero(tested == k)) for k in range(min(n_folds, len(order)))
    ]


def forward_folds(times: NDArray[Any], n_folds: int) -> list[Fold]:
    """Divides the later half of the rows into periods, each of which is tested on a model of all earlier times."""
    if np.isnan(times).any():
        raise XGBoostError("`time_column` has missing values. Fill them in, or drop those rows.")
    distinct = np.unique(times)
    if len(distinct) < 2:
        raise XGBoostError("`time_column` holds only one time, so there are no later rows to validate on.")
    starts = np.sort(times)[(np.linspace(0.5, 1, n_folds + 1)[:-1] * len(times)).astype(np.intp)]
    starts = np.unique(np.maximum(starts, distinct[1]))
    periods = zip(starts, [*starts[1:], np.inf], strict=True)
    return [(np.flatnonzero(times < a), np.flatnonzero((times >= a) & (times < b))) for a, b in periods]


def _apart(pairs: list[Fold], units: RowIndices) -> list[Fold]:
    """The folds without the test rows whose unit is also trained on."""
    n_tested = sum(len(test) for _, test in pairs)
    pairs = [(training, test[~np.isin(units[test], units[training])]) for training, test in pairs]
    usable = [(training, test) for training, test in pairs if len(training) and len(test)]
    if sum(len(test) for _, test in usable) <= _LEAST_TESTED * n_tested:
        raise XGBoostError(
            "The folds leave too few rows to test on. A row is not tested if its weight is 0, or if training has a "
            "copy of it or, under `time_column`, another row of its group. To forecast for the same groups, leave "
            "out `groups`."
        )
    return usable


def _joined(units: RowIndices, groups: RowIndices) -> RowIndices:
    """The least units that keep both kinds whole."""
    size = int(units.max() + groups.max()) + 2
    links = sp.coo_array((np.ones(len(units), bool), (units, groups + units.max() + 1)), (size, size))
    joined = connected_components(links, directed=False)[1][units]
    # Copies that would tie all the groups together must give way.
    return joined.astype(np.intp) if joined.any() else groups


def find_copies(features: Features, label: NDArray[np.float64]) -> RowIndices:
    """Numbers the rows from 0, with one number for all the copies of a row.

    Equal rows are not copies where new rows will equal them too. That is so if coarse columns would make them by
    chance, if they are placeholders or very common, or if the whole table is many repeats of a few coarse rows.
    """
    keys = np.zeros(len(label), np.uint64)
    columns = [] if isinstance(features.values, SparseTable) else _as_numbers(features)
    columns = [column for column in columns if not _is_id(column)]
    for column in columns:
        keys = _hashed(keys, column)
    if isinstance(table := features.values, SparseTable):
        entries = np.cumsum(np.append(np.uint64(0), _hashed(table.columns.astype(np.uint64), table.values)))
        keys += np.diff(entries[table.row_starts])
    _, firsts, equal, counts = np.unique(
        _hashed(keys, label), return_index=True, return_inverse=True, return_counts=True
    )
    if counts.max() == 1:
        return np.arange(len(label))
    chances, n_fine = np.full(len(firsts), float(len(label))), np.zeros(len(firsts), int)
    for column in (label, *columns):
        _, value_of_row, rows_of_value = np.unique(column[firsts], return_inverse=True, return_counts=True)
        chances *= rows_of_value[value_of_row] / len(firsts)
        n_fine += 2 * len(rows_of_value) > len(firsts) >= _MANY_DISTINCT_ROWS and bool((column % 1 > 0).any())
    if isinstance(table, SparseTable):
        chances[np.diff(table.row_starts)[firsts] >= 5] = 0
    has_singles = 4 * np.count_nonzero(counts == 1) >= len(counts)
    most_copies = _COMMON_SHARE * len(label) if has_singles else _FEW_COPIES
    are_copies = (chances < _CHANCE_COPIES) & ((counts <= max(most_copies, _FEW_COPIES)) | (n_fine >= 2))
    are_copies &= ~_are_placeholders(keys[firsts], counts)
    originals = np.where(are_copies[equal], firsts[equal], np.arange(len(label)))
    return np.unique(originals, return_inverse=True)[1]


def _are_placeholders(feature_keys: NDArray[np.uint64], counts: RowIndices) -> NDArray[np.bool_]:
    """Which distinct rows stand for many different cases, as one with "no record" in every column does.

    Such a row is frequent, and either its features come with other labels too, or hardly any other row is frequent.
    """
    _, same_features, n_labels = np.unique(feature_keys, return_inverse=True, return_counts=True)
    frequent = counts > _FEW_COPIES
    return frequent & ((n_labels[same_features] > 1) | (np.count_nonzero(frequent) <= _FEW_PLACEHOLDERS))


def _is_id(column: NDArray[Any]) -> bool:
    """Whether each row has a whole number of its own, as copies that were numbered afterwards do."""
    return not (column[:100] % 1).any() and len(np.unique(column)) == len(column)


def _as_numbers(features: Features) -> list[NDArray[Any]]:
    """Each column as numbers that are equal where its values are."""
    columns = map(features.column, range(features.n_features))
    return [
        np.append(np.unique(each.values, return_inverse=True)[1], -1)[each.codes]
        if isinstance(each, CategoryColumn)
        else np.nan_to_num(each, nan=-1.5e38, posinf=3e38, neginf=-3e38)
        for each in columns
    ]


def _hashed(keys: NDArray[np.uint64], values: NDArray[Any]) -> NDArray[np.uint64]:
    keys = keys * np.uint64(0x9E3779B97F4A7C15) + (values.astype(np.float64) + 0.0).view(np.uint64)
    keys = (keys ^ keys >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    return keys ^ keys >> np.uint64(29)
