"""Columns that are learnt from the labels: the mean label of a category, or of a pair of them, and of a text's words.

A training row's values never depend on its own label, nor on any label that its fold may not see. Each value is an
estimate of the row's label, shrunk by how little is known, so it means the same however many rows it rests on.
"""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hornbeam.auto.derived import Block, Derived, Integers
from hornbeam.auto.folds import N_FOLDS, Folds
from hornbeam.auto.inputs import Inputs
from hornbeam.auto.target import Target
from hornbeam.data.info import Floats
from hornbeam.numerics.exp_log import exp_of, log_of
from hornbeam.objectives.links import LOG
from hornbeam.training.splits import RowIndices

KEY_BASE = 2**25  # above any code
_PRIOR_ROWS = 0.1, 30.0  # the least and most rows of the overall mean that a category's mean is shrunk by
_WORD = re.compile(r"\w+|[^\w\s]")
_LONGEST_NAME = 60  # letters; longer texts are read by their words alone
_MOST_LETTERS = 20_000  # of one text
_MOST_GRAMS, _MOST_COEFFICIENTS = 60_000, 1_000_000
_PENALTIES = 0.3, 1.0, 3.0, 10.0, 30.0
_SOLVER_STEPS = 15
_LEAST_EVIDENCE = 2.0


class LabelTerms:
    """What is averaged: for each output and row, the label's deviation from the overall mean, times the row's mass."""

    def __init__(self, target: Target) -> None:
        objective, label = target.units.objective, target.learnt
        self.mass = np.ones(len(label)) if target.weight is None else target.weight
        if objective.is_multiclass:
            values = (np.arange(target.n_outputs)[:, None] == label).astype(np.float64)
        elif objective.link is LOG:  # a row counts for as much as it is expected to bring
            expected = exp_of(target.start[:, 0])
            values, self.mass = (label / expected)[None], self.mass * expected
        elif target.has_classes:
            values = (label - objective.link.to_score(target.start[:, 0]))[None]
        elif objective.constant_hessian:
            values = (label - target.start[:, 0])[None]
        else:  # the robust losses care for the labels' order
            residuals = label - target.start[:, 0]
            values = np.searchsorted(np.sort(residuals), residuals)[None] / len(label)
        self.terms = (values - np.average(values, axis=1, weights=self.mass)[:, None]) * self.mass

    def sums(self, places: RowIndices, n_keys: int, rows: RowIndices | slice) -> tuple[Floats, Floats]:
        """The terms, as (output, key), and the mass of these rows, each added up by the rows' keys."""
        places = places[rows]
        sums = np.array([np.bincount(places, terms[rows], n_keys) for terms in self.terms])
        return sums, np.bincount(places, self.mass[rows], n_keys)


class LabelEncoder:
    """Estimates the label from each row's key, given the labels of some rows. `fitted` is its estimate from all."""

    fitted: Derived

    def __init__(self, terms: LabelTerms, places: RowIndices, n_keys: int) -> None:
        self._terms, self._places, self._n_keys = terms, places, n_keys
        self._fixed = np.empty((0, len(places)), np.float32)  # the leading columns, which need no labels

    def _estimate(self, rows: RowIndices | slice) -> Floats:
        """(output, key), from the labels of these rows."""
        raise NotImplementedError

    def values(self, steps: list[tuple[RowIndices, RowIndices]]) -> Block:
        """The columns of all the training rows. Each step lists some rows, and those whose labels they may see."""
        found = np.empty((len(self._terms.terms), len(self._places)), np.float32)
        for rows, source in steps:
            found[:, rows] = self._estimate(source)[:, self._places[rows]]
        return np.vstack([self._fixed, found])


def honest_steps(folds: Folds, training: RowIndices) -> list[tuple[RowIndices, RowIndices]]:
    """Sets of rows, each with the rows whose labels make its statistics, for a model of the `training` rows.

    A training row draws on the rows that its own fold trains on. So whatever the folds keep apart, such as groups or
    the past and the future, stays apart here.
    """
    inside = np.zeros(folds.n_rows, bool)
    inside[training] = True
    steps, waiting = [(np.flatnonzero(~inside), training)], inside.copy()
    for others, test in folds.pairs:
        rows, source = test[waiting[test]], others[inside[others]]
        if len(rows) and len(source):
            waiting[rows] = False
            steps.append((rows, source))
    rest = np.flatnonzero(waiting)  # no fold tests these, so they are divided among themselves
    block_of = np.unique(folds.units[rest], return_inverse=True)[1] % N_FOLDS
    steps += [(rest[block_of == block], rest[block_of != block]) for block in np.unique(block_of)]
    return [step for step in steps if len(step[0])]


@dataclass(frozen=True)
class Statistic:
    """What all the training rows say of each category of one column, or of each pair of categories of two."""

    columns: Integers
    keys: Integers  # ascending
    table: Block  # (1 + outputs, key): how common the key is, and then its means

    @property
    def sources(self) -> Integers:
        return np.tile(self.columns[[0, -1]], (len(self.table), 1))

    def values(self, inputs: Inputs) -> Block:
        """A new key looks as one that was seen only once did in training: as rare as can be, with no mean."""
        keys = keys_of(inputs, self.columns.tolist())
        places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(
            self.keys[places] == keys, self.table[:, places], np.eye(len(self.table), 1, dtype=np.float32)
        )


def keys_of(inputs: Inputs, columns: list[int]) -> Integers:
    keys = inputs.codes(columns[0])
    return keys if len(columns) == 1 else keys * KEY_BASE + inputs.codes(columns[1])


class CategoryEncoder(LabelEncoder):
    def __init__(self, terms: LabelTerms, inputs: Inputs, columns: list[int], units: RowIndices) -> None:
        keys, places = np.unique(keys_of(inputs, columns), return_inverse=True)
        super().__init__(terms, places, len(keys))
        counts = np.bincount(np.unique(places * len(units) + units) // len(units))  # of units
        self._prior, self._fixed = self._best_prior(), _commonness(counts)[None, places].astype(np.float32)
        # A training row counts itself, and so a new row must count one more than training saw.
        table = np.vstack([_commonness(counts + 1), self._estimate(slice(None))])
        self.fitted = Statistic(np.array(columns, np.int64), keys, table.astype(np.float32))

    def _best_prior(self) -> float:
        """The variance within categories over that between them, which makes the shrunk mean the best guess."""
        terms, (sums, mass) = self._terms, self._terms.sums(self._places, self._n_keys, slice(None))
        total, between = (terms.terms**2 / terms.mass).sum(), (sums**2 / mass).sum()
        within = (total - between) / max(len(self._places) - self._n_keys, 1)
        spread = (between - within * (self._n_keys - 1)) / max(
            mass.sum() - (mass**2).sum() / mass.sum(), 1e-9
        )
        return float(np.clip(within / spread, *_PRIOR_ROWS)) if spread > 0 else _PRIOR_ROWS[1]

    def _estimate(self, rows: RowIndices | slice) -> Floats:
        sums, mass = self._terms.sums(self._places, self._n_keys, rows)
        return sums / (mass + self._prior)


def _commonness(counts: NDArray[Any]) -> NDArray[Any]:
    """1 for a count of 1, and 2 more for each doubling. Finer steps would tell single categories apart."""
    return np.frexp(counts.astype(np.float64) ** 2)[1]


@dataclass(frozen=True)
class TextModel:
    """A ridge regression on a text's words, pairs of words and, for a short text, runs of letters."""

    column: int
    with_letters: bool
    grams: Integers  # their checksums, ascending
    rarities: Block  # (1, gram): the inverse document frequency
    coefficients: Block  # (gram, output)

    @property
    def sources(self) -> Integers:
        return np.full((1 + self.coefficients.shape[1], 2), self.column)

    def values(self, inputs: Inputs) -> Block:
        """The text's length, and then the estimate for each output."""
        texts, places = distinct_texts(inputs, self.column)
        weights = _weighted(_gram_counts(texts, self.with_letters), self.grams, self.rarities[0])
        return np.vstack([_lengths(texts), (weights @ self.coefficients).T]).astype(np.float32)[:, places]


class TextEncoder(LabelEncoder):
    def __init__(self, terms: LabelTerms, inputs: Inputs, column: int, folds: Folds) -> None:
        texts, places = distinct_texts(inputs, column)
        super().__init__(terms, places, len(texts))
        with_letters = bool(_lengths(texts).mean() <= _LONGEST_NAME)
        counts = _gram_counts(texts, with_letters)
        grams, n_texts = np.unique(counts[1], return_counts=True)
        room = min(_MOST_GRAMS, _MOST_COEFFICIENTS // len(terms.terms), np.count_nonzero(n_texts > 1))
        kept = np.sort(np.argsort(-n_texts, kind="stable")[: max(room, 1)])
        rarities = (1 + log_of(len(texts) / n_texts[kept])).astype(np.float32)
        self._weights = _weighted(counts, grams[kept], rarities)
        self._transposed, self._fixed = (
            self._weights.T.tocsr(),
            _lengths(texts)[None, places].astype(np.float32),
        )
        self._penalty = min(_PENALTIES, key=lambda penalty: self._error(penalty, *folds.pairs[-1]))
        self.is_telling = self._evidence(*folds.pairs[-1]) > _LEAST_EVIDENCE
        coefficients = self._solve(slice(None), self._penalty).astype(np.float32)
        self.fitted = TextModel(column, with_letters, grams[kept], rarities[None], coefficients)

    def _error(self, penalty: float, training: RowIndices, test: RowIndices) -> float:
        """The squared error on the test rows, less a constant."""
        estimates = (self._weights @ self._solve(training, penalty)).T
        sums, mass = self._terms.sums(self._places, self._n_keys, test)
        return float((estimates * (mass * estimates - 2 * sums)).sum())

    def _evidence(self, training: RowIndices, test: RowIndices) -> float:
        """By how many standard errors the estimates go with the test rows' labels. For an id, it is near 0."""
        products = (self._estimate(training)[:, self._places[test]] * self._terms.terms[:, test]).sum(axis=0)
        return float(products.sum() / (np.sqrt((products**2).sum()) or 1.0))

    def _estimate(self, rows: RowIndices | slice) -> Floats:
        return (self._weights @ self._solve(rows, self._penalty)).T

    def _solve(self, rows: RowIndices | slice, penalty: float) -> Floats:
        """Ridge's coefficients for all the outputs at once, by conjugate gradients."""
        sums, mass = self._terms.sums(self._places, self._n_keys, rows)
        residual = self._transposed @ sums.T
        solution, direction, size = np.zeros_like(residual), residual.copy(), (residual**2).sum(axis=0)
        for _ in range(_SOLVER_STEPS):
            moved = self._transposed @ (mass[:, None] * (self._weights @ direction)) + penalty * direction
            step = size / np.maximum((direction * moved).sum(axis=0), 1e-300)
            solution += step * direction
            residual -= step * moved
            size, before = (residual**2).sum(axis=0), size
            direction = residual + size / np.maximum(before, 1e-300) * direction
        return solution


def distinct_texts(inputs: Inputs, index: int) -> tuple[list[str], RowIndices]:
    """A column's texts in order, starting with the empty one that a missing value counts as, and each row's place."""
    if (column := inputs.texts.get(index)) is None:
        return [""], np.zeros(inputs.n_rows, np.intp)
    used, places = np.unique(column.codes, return_inverse=True)
    found = ["" if code < 0 else column.values[code] for code in used.tolist()]
    place_of = {text: place for place, text in enumerate(sorted({"", *found}))}
    return list(place_of), np.array([place_of[text] for text in found], np.intp)[places]


def _lengths(texts: list[str]) -> Floats:
    return np.array(list(map(len, texts)), np.float64)


def _grams(text: str, with_letters: bool) -> Iterator[str]:
    words = _WORD.findall(text[:_MOST_LETTERS].casefold())
    yield from words
    yield from map(" ".join, zip(words, words[1:], strict=False))  # noqa: RUF007
    if with_letters:
        padded = f" {' '.join(words)[: 4 * _LONGEST_NAME]} "
        yield from (
            f"\t{padded[at : at + size]}" for size in (2, 3, 4) for at in range(len(padded) - size + 1)
        )


def _gram_counts(texts: list[str], with_letters: bool) -> tuple[Integers, Integers]:
    """Where each text's grams start, and the checksums of its distinct grams."""
    found = [
        sorted({zlib.crc32(gram.encode(errors="replace")) for gram in _grams(text, with_letters)})
        for text in texts
    ]
    starts = np.cumsum([0, *map(len, found)])
    return starts, np.fromiter((gram for grams in found for gram in grams), np.int64, starts[-1])


def _weighted(counts: tuple[Integers, Integers], grams: Integers, rarities: Block) -> sp.csr_array:
    """A (text, gram) matrix of the known grams' rarities, in which each text has a length of 1."""
    starts, found = counts
    places = np.minimum(grams.searchsorted(found), len(grams) - 1)
    known = grams[places] == found
    texts = np.repeat(np.arange(len(starts) - 1), np.diff(starts))[known]
    values = rarities[places[known]].astype(np.float64)
    values /= np.sqrt(np.bincount(texts, values**2))[texts]
    firsts = texts.searchsorted(np.arange(len(starts)))
    return sp.csr_array((values, places[known], firsts), (len(starts) - 1, len(grams)))
