"""Columns that are derived from the user's without the labels: calendar parts, arithmetic, and offsets from a group.

Each kind gives a float32 (column, row) matrix, and names the two input columns that share the credit for each of those.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from hornbeam.auto.inputs import Inputs
from hornbeam.data.info import Floats
from hornbeam.model.tree import MAX_FEATURE_VALUE

Block = NDArray[np.float32]  # (column, row)
Integers = NDArray[np.int64]
SUM, PRODUCT, RATIO = range(3)
_DAY = 86_400
_LATEST = 2.0**37  # seconds, some 4,000 years; a date beyond them has no calendar parts


class Derived(Protocol):
    @property
    def sources(self) -> Integers:
        """(column, 2): the input columns that each derived one comes from, often the same one twice."""

    def values(self, inputs: Inputs) -> Block:
        """The derived columns of rows that training did not see."""


@dataclass(frozen=True)
class CalendarParts:
    column: int
    parts: Integers  # those of `all_parts` that varied in training

    @property
    def sources(self) -> Integers:
        return np.full((len(self.parts), 2), self.column)

    def values(self, inputs: Inputs) -> Block:
        return self.all_parts(inputs.numbers([self.column])[0])[self.parts]

    @staticmethod
    def all_parts(seconds: Floats) -> Block:
        """The year, the month, the day of the month, of the week and of the year, and the hours since midnight."""
        known = np.abs(seconds) < _LATEST
        days, rest = np.divmod(np.where(known, seconds, 0), _DAY)
        dates = days.astype("M8[D]")
        months, years = dates.astype("M8[M]"), dates.astype("M8[Y]")
        counts = [each.astype(np.int64) for each in (years, months - years, dates - months, dates - years)]
        parts = [counts[0] + 1970, counts[1], counts[2], (days + 3) % 7, counts[3], rest / 3600]
        return np.where(known, parts, np.nan).astype(np.float32)

    @classmethod
    def learn(cls, inputs: Inputs, column: int) -> CalendarParts:
        """Keeps the parts that vary, and whose cycle the dates go through more than once."""
        seconds = inputs.numbers([column])[0]
        parts = cls.all_parts(seconds := seconds[np.abs(seconds) < _LATEST])
        if not len(seconds):
            return cls(column, np.empty(0, np.int64))
        repeats = np.ptp(seconds) / _DAY > np.array([365, 365, 31, 7, 365, 1])
        return cls(column, np.flatnonzero(repeats & (parts.min(axis=1) < parts.max(axis=1))))


@dataclass(frozen=True)
class Arithmetic:
    """Sums `a + factor * b`, products and ratios of two numeric columns."""

    sources: Integers
    operations: Integers
    factors: Floats

    def values(self, inputs: Inputs) -> Block:
        used, places = np.unique(self.sources, return_inverse=True)
        numbers, places = inputs.numbers(used.tolist()), places.reshape(-1, 2)
        found = np.empty((len(places), inputs.n_rows), np.float32)
        step = max(2**18 // max(inputs.n_rows, 1), 1)  # columns at a time, which bounds the temporaries
        with np.errstate(all="ignore"):
            for part in (slice(first, first + step) for first in range(0, len(places), step)):
                (a, b), operation = numbers[places[part].T], self.operations[part, None]
                other = np.where(operation == PRODUCT, a * b, a / b)
                values = np.where(operation == SUM, a + self.factors[part, None] * b, other)
                found[part] = values.clip(-MAX_FEATURE_VALUE, MAX_FEATURE_VALUE)
        return found

    @classmethod
    def learn(cls, inputs: Inputs, pairs: list[tuple[int, int]], dates: set[int]) -> Arithmetic:
        """Every operation on each pair. Two columns of like spread add as they are, and others in their own spreads."""
        used = sorted({column for pair in pairs for column in pair})
        spreads = {
            column: float(np.nanstd(values))
            for column, values in zip(used, inputs.numbers(used), strict=True)
        }
        found: list[tuple[int, int, int, float]] = []
        for a, b in pairs:
            factor = spreads[a] / spreads[b]
            factor = 1.0 if 1 / 4 < factor < 4 else factor
            if {a, b} <= dates:
                found.append((a, b, SUM, -1.0))
            elif not {a, b} & dates:
                found += [(a, b, SUM, factor), (a, b, SUM, -factor), (a, b, PRODUCT, 0.0), (a, b, RATIO, 0.0)]
        table = np.reshape(found, (-1, 4))
        return cls(
            table[:, :2].astype(np.int64), table[:, 2].astype(np.int64), table[:, 3].astype(np.float64)
        )


@dataclass(frozen=True)
class GroupOffsets:
    """How far some numbers lie from their means over the rows of the same category."""

    column: int  # of the categories
    numeric: Integers
    means: Floats  # (numeric column, code)

    @property
    def sources(self) -> Integers:
        return np.column_stack([self.numeric, np.full(len(self.numeric), self.column)])

    def values(self, inputs: Inputs) -> Block:
        offsets = inputs.numbers(self.numeric.tolist()) - self.means[:, inputs.codes(self.column)]
        return offsets.clip(-MAX_FEATURE_VALUE, MAX_FEATURE_VALUE).astype(np.float32)

    @classmethod
    def learn(cls, inputs: Inputs, column: int, n_categories: int, numeric: list[int]) -> GroupOffsets:
        """Each mean counts the overall mean as one more row, so that an unseen category gets that."""
        codes, means = inputs.codes(column), []
        for values in inputs.numbers(numeric):
            known = ~np.isnan(values)
            sums, counts = (
                np.bincount(codes[known], each, n_categories + 1) for each in (values[known], None)
            )
            means.append((sums + values[known].mean()) / (counts + 1))
        return cls(column, np.array(numeric, np.int64), np.array(means))


def pairs_of(columns: list[int]) -> set[tuple[int, int]]:
    return set(combinations(sorted(columns), 2))
