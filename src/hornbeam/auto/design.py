"""The *design*: the columns that members see, which are the user's own and then those derived from them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.auto.derived import Arithmetic, Block, CalendarParts, Derived, GroupOffsets, Integers, pairs_of
from hornbeam.auto.folds import Folds
from hornbeam.auto.inputs import InputReader, Inputs
from hornbeam.auto.statistics import (
    CategoryEncoder,
    LabelEncoder,
    LabelTerms,
    TextEncoder,
    distinct_texts,
    honest_steps,
    keys_of,
)
from hornbeam.auto.target import Target
from hornbeam.data.features import Features
from hornbeam.data.info import Floats
from hornbeam.model.schema import CONSTRAINED_ZERO, ZERO_IS_MISSING, ColumnCategories, Schema
from hornbeam.training.splits import RowIndices

ALL_ROWS = -1  # in place of a fold's number: the model that is trained on every row
_FEWEST_ENCODED = 5  # categories; native splits do as well with fewer
_FEWEST_TEXTS = 20
_MOST_STATISTICS = 400  # columns, unless the classes of one input column need more
# A pair of columns is crossed if this share of the rows has both values in common with another row.
_LEAST_REPEATED = 0.2
_GROUPING_COLUMNS, _GROUPED_COLUMNS, _LEAST_GROUP_ROWS = 3, 4, 5


class Origin(Enum):
    """What a design column comes from."""

    GIVEN, CALENDAR, STATISTIC, ARITHMETIC = range(4)


@dataclass(frozen=True)
class Design:
    reader: InputReader
    passed: Integers  # the input columns that come first, as they are
    derived: list[Derived]

    @cached_property
    def sources(self) -> Integers:
        """(design column, 2): the two input columns that share the credit for each, often the same one."""
        return np.vstack([self.passed[:, None].repeat(2, axis=1), *(each.sources for each in self.derived)])

    def of(self, inputs: Inputs) -> Features:
        if not self.derived and len(self.passed) == inputs.features.n_features:
            return inputs.features
        blocks = [each.values(inputs) for each in self.derived]
        columns = [*map(inputs.column, self.passed.tolist()), *(row for block in blocks for row in block)]
        return Features(columns, inputs.n_rows, len(columns))  # type: ignore[arg-type]

    def by_column(self, values: NDArray[Any], columns: RowIndices | None = None) -> Floats:
        """Adds up values by input column. Their last axis is the design's columns, or else these `columns`."""
        if columns is None and not self.derived and len(self.passed) == self.reader.schema.n_features:
            return values.astype(np.float64)
        totals = np.zeros((self.reader.schema.n_features, *values.shape[:-1]))
        for sources in (self.sources if columns is None else self.sources[columns]).T:
            np.add.at(totals, sources, np.moveaxis(values, -1, 0).astype(np.float64) / 2)
        return np.moveaxis(totals, 0, -1)


@dataclass
class _Addition:
    """Some derived columns of the training rows."""

    origin: Origin
    encoder: LabelEncoder | None
    chosen: dict[int, NDArray[np.bool_]]  # by fold: the columns that its models may use
    blocks: dict[int, Block]  # by fold, or for every fold under ALL_ROWS if no label is read


class TrainingDesign:
    """A design as it grows, with its training rows as each fold's models see them.

    Where a derived column is chosen by what the labels say, each fold makes its own choice from its own training rows.
    """

    def __init__(
        self,
        reader: InputReader,
        inputs: Inputs,
        target: Target,
        folds: Folds,
        signs: NDArray[Any],
        unused: set[int],
    ) -> None:
        """`signs` holds the monotone constraints. Nothing is derived from a constrained or an `unused` column."""
        self.inputs, self.target, self.folds, self.signs, self.unused = inputs, target, folds, signs, unused
        self.design = Design(reader, np.arange(reader.schema.n_features), [])
        self._additions: list[_Addition] = []
        self._models = [*range(folds.n_trained), ALL_ROWS]
        self._n_categories = {index: len(each.values) for index, each in reader.schema.categories.items()}

    def columns(self, fold: int, origins: Collection[Origin], most_categories: float = np.inf) -> RowIndices:
        """The design columns of these origins that the fold's models may use."""
        given = np.full(len(self.design.passed), Origin.GIVEN in origins)
        crowded = [index for index, count in self._n_categories.items() if count > most_categories]
        given[[*self.unused, *crowded]] = False
        derived = [each.chosen[fold] & (each.origin in origins) for each in self._additions]
        found = np.flatnonzero(np.concatenate([given, *derived]))
        return found if len(found) or most_categories == np.inf else self.columns(fold, origins)

    def features(self, fold: int, columns: RowIndices) -> Features:
        """These columns of all the rows, as the fold's models see them. A sparse matrix always comes whole."""
        if self.design.reader.sparse:
            return self.inputs.features
        found: list[Any] = list(map(self.inputs.column, columns[columns < len(self.design.passed)].tolist()))
        start = len(self.design.passed)
        for each in self._additions:
            stop = start + len(each.chosen[fold])
            if len(wanted := columns[(columns >= start) & (columns < stop)] - start):
                block = self._block(each, fold)
                found += [block[index] for index in wanted.tolist()]
            start = stop
        return Features(found, self.inputs.n_rows, len(found))

    def schema(self, columns: RowIndices | None = None) -> Schema:
        """How trees read these columns, or by default the whole design. A category is its position."""
        given = self.design.reader.schema
        columns = np.arange(len(self.design.sources)) if columns is None else columns
        counts = {place: self._n_categories.get(column) for place, column in enumerate(columns.tolist())}
        categories = {
            place: ColumnCategories(np.arange(n), coded=True) for place, n in counts.items() if n is not None
        }
        if not self.design.reader.sparse or given.zero_rules is None:
            return Schema(len(columns), categories=categories)
        constrained = (self.signs != 0) & (given.zero_rules == ZERO_IS_MISSING)
        rules = np.where(constrained, np.uint8(CONSTRAINED_ZERO), given.zero_rules)
        return Schema(len(columns), categories=categories, zero_rules=rules)

    def _block(self, addition: _Addition, fold: int) -> Block:
        if addition.encoder is None:
            return addition.blocks[ALL_ROWS]
        if fold not in addition.blocks:
            training = np.arange(self.folds.n_rows) if fold == ALL_ROWS else self.folds.pairs[fold][0]
            addition.blocks[fold] = addition.encoder.values(honest_steps(self.folds, training))
        return addition.blocks[fold]

    def _add(
        self,
        origin: Origin,
        source: Derived | LabelEncoder,
        is_chosen: Callable[[int, list[int]], bool] | None = None,
    ) -> None:
        """`is_chosen(fold, sources)` says whether a fold may use a column. By default all may."""
        encoder = source if isinstance(source, LabelEncoder) else None
        derived = source.fitted if isinstance(source, LabelEncoder) else source
        if not len(sources := derived.sources.tolist()):
            return
        chosen = {
            fold: np.array([not is_chosen or is_chosen(fold, each) for each in sources])
            for fold in self._models
        }
        self._additions.append(
            _Addition(origin, encoder, chosen, {} if encoder else {ALL_ROWS: derived.values(self.inputs)})
        )
        self.design = replace(self.design, derived=[*self.design.derived, derived])

    def derive(self, gains: list[Floats], n_numeric: int, n_categorical: int) -> None:
        """Adds the derived columns. The leading columns, by each fold's `gains` on the user's own, are crossed."""
        if self.design.reader.sparse:
            return
        schema, inputs = self.design.reader.schema, self.inputs
        free = [i for i in range(schema.n_features) if i not in self.unused and not self.signs[i]]
        dates = {i for i in free if (schema.time_kinds or {}).get(i) == "date" and i not in schema.categories}
        for column in sorted(dates):
            self._add(Origin.CALENDAR, CalendarParts.learn(inputs, column))
        by_model = dict(zip(self._models, [*gains, np.sum(gains, axis=0)], strict=True))

        def leading(columns: list[int], count: int) -> dict[int, list[int]]:
            return {fold: sorted(columns, key=lambda i: -own[i])[:count] for fold, own in by_model.items()}

        categorical = [i for i in free if self._n_categories.get(i, 0) > 1]
        self._encode(
            free, leading(categorical, len(categorical))[ALL_ROWS], leading(categorical, n_categorical)
        )
        used = np.flatnonzero(by_model[ALL_ROWS]).tolist()
        numeric = leading(
            [i for i in used if i in free and i not in schema.categories and self._varies(i)], n_numeric
        )
        pairs = {fold: pairs_of(own) | pairs_of(sorted(dates)[:n_numeric]) for fold, own in numeric.items()}
        crosses = Arithmetic.learn(
            inputs,
            sorted(pair for pair in set().union(*pairs.values()) if all(map(self._varies, pair))),
            dates,
        )
        self._add(Origin.ARITHMETIC, crosses, lambda fold, pair: tuple(pair) in pairs[fold])
        large = [i for i in categorical if 2 < self._n_categories[i] <= inputs.n_rows / _LEAST_GROUP_ROWS]
        grouping = leading(large, _GROUPING_COLUMNS if n_numeric else 0)
        grouped = {
            fold: [i for i in own if i not in dates][:_GROUPED_COLUMNS] for fold, own in numeric.items()
        }
        for column in sorted(set().union(*grouping.values())):
            if columns := sorted(
                {i for fold, own in grouped.items() if column in grouping[fold] for i in own}
            ):
                offsets = GroupOffsets.learn(inputs, column, self._n_categories[column], columns)
                self._add(
                    Origin.ARITHMETIC,
                    offsets,
                    lambda fold, pair: pair[0] in grouped[fold] and pair[1] in grouping[fold],
                )

    def _varies(self, column: int) -> bool:
        """Whether a numeric column has more than two values, and a spread that can be worked with."""
        values = self.inputs.numbers([column])[0]
        values = values[~np.isnan(values)]
        return bool(
            len(values) and ((values > values.min()) & (values < values.max())).any() and values.std() > 1e-30
        )

    def _encode(self, free: list[int], categorical: list[int], crossed: dict[int, list[int]]) -> None:
        """Adds the statistics of texts, of categories and of pairs of them, for as long as there is room."""
        inputs, folds, terms = self.inputs, self.folds, LabelTerms(self.target)
        for column in (i for i in free if i in inputs.texts):
            has_many = len(distinct_texts(inputs, column)[0]) > _FEWEST_TEXTS
            if has_many and (text := TextEncoder(terms, inputs, column, folds)).is_telling:
                self._add(Origin.STATISTIC, text)
        room = max(_MOST_STATISTICS // (1 + len(terms.terms)), 1)
        singles = [i for i in categorical if self._n_categories[i] >= _FEWEST_ENCODED]
        for column in sorted(sorted(singles, key=lambda i: (-self._n_categories[i], i))[:room]):
            self._add(Origin.STATISTIC, CategoryEncoder(terms, inputs, [column], folds.units))
        room -= len(singles)
        ranked = {
            fold: [tuple(sorted((a, b))) for at, b in enumerate(own) for a in own[:at]]
            for fold, own in crossed.items()
        }
        worthy = {pair for pair in set().union(*ranked.values()) if self._is_worth_crossing(list(pair))}
        pairs = {
            fold: [pair for pair in own if pair in worthy][: max(room, 0)] for fold, own in ranked.items()
        }
        for pair in sorted(set().union(*pairs.values())):
            encoder = CategoryEncoder(terms, inputs, list(pair), folds.units)
            self._add(Origin.STATISTIC, encoder, lambda fold, sources: tuple(sources) in pairs[fold])

    def _is_worth_crossing(self, pair: list[int]) -> bool:
        """Whether the pairs of values recur, are too many for a few splits, and say more than either column."""
        counts = np.unique(keys_of(self.inputs, pair), return_counts=True)[1]
        most = max(self._n_categories[column] for column in pair)
        recur = bool(counts[counts > 1].sum() >= _LEAST_REPEATED * counts.sum())
        return recur and len(counts) > max(1.1 * most, 30)
