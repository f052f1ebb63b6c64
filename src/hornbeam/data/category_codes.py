"""Learning a categorical column's categories, and finding each row's position among them."""

from dataclasses import replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.columns import CategoryColumn, Column, ColumnError, is_large, is_missing, joined_values
from hornbeam.model.schema import ColumnCategories

# Tables hold positions as float32, and XGBoost's files hold codes only in this range.
CATEGORY_LIMIT = 2**24
_BLOCK = 2**15  # rows at a time, so that temporaries stay in cache
NO_CATEGORIES = ColumnCategories(np.empty(0, object))


def distinct_values(column: Column, rows: NDArray[np.bool_] | None, missing: float) -> NDArray[Any]:
    """The sorted distinct values of the chosen rows, in a dtype that does not depend on their container."""
    if isinstance(column, CategoryColumn):
        values = column.present(rows)
        if column.is_text:
            return np.array(sorted(set(values.tolist())), object)
    else:
        values = column if rows is None else column[rows]
    values = np.unique(values)
    values = values[~is_missing(values, missing)]
    if not len(values):
        return np.empty(0, object)
    if values.dtype == bool:
        return values
    whole = values.dtype.kind != "f" or ((values == np.trunc(values)) & (np.abs(values) <= 2**53)).all()
    return values.astype(np.int64 if whole else np.float64)


def checked_categories(values: NDArray[Any], coded: bool, open_ended: bool = False) -> ColumnCategories:
    if len(values) >= CATEGORY_LIMIT:
        raise ColumnError(f"has {len(values)} categories; the limit is {CATEGORY_LIMIT - 1}.")
    if coded:
        codes = values.astype(np.float64)
        if (bad := (codes < 0) | (codes >= CATEGORY_LIMIT) | (codes != np.trunc(codes))).any():
            raise ColumnError(
                f"has type 'c' but holds {values[bad][0]}. Category codes must be whole numbers from 0 to "
                f"{CATEGORY_LIMIT - 1}; use NaN for a missing one."
            )
        values = values.astype(np.int64)
    return ColumnCategories(values, coded, open_ended)


def extended_categories(categories: ColumnCategories, values: NDArray[Any]) -> ColumnCategories:
    """The categories with any new `values` appended. If none is new, the result is `categories` itself."""
    if not len(values) or not len(new := values[np.isnan(lookup(categories).find(values))]):
        return categories
    joined = joined_values([categories.values, new])
    extended = checked_categories(joined, categories.coded, categories.open_ended)
    return extended if categories.coded else extended.as_recoded()  # no container's codes cover them all


def with_declared_codes(categories: ColumnCategories, column: Column) -> ColumnCategories:
    """The categories learnt from a column, with the codes that its container gives them."""
    if not isinstance(column, CategoryColumn) or column.declared is None:
        return categories
    by_code = np.arange(len(column.values) + 1)
    if column.declared is not column.codes:
        by_code.put(column.codes, column.declared)
    used = np.flatnonzero(column.used())
    found = lookup(categories).find(column.values[used])
    places, codes = found[found == found].astype(np.intp), by_code[used][found == found]
    declared = np.full(len(categories.values), -1)
    declared[places] = codes
    declared[places[declared[places] != codes]] = -1  # a dictionary may repeat a value
    return replace(categories, declared=declared)


class Lookup:
    """Finds values' positions among a column's categories. Each index is built on first use, and then kept."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.values = values
        self.is_text = values.dtype.kind == "O"
        self.beyond_floats = values.dtype.kind == "i" and bool((np.abs(values) > 2**53).any())

    @cached_property
    def equal_their_codes(self) -> bool:
        return not self.is_text and np.array_equal(self.values, np.arange(len(self.values)))

    def find_few(self, values: list[Any]) -> list[float]:
        position = self._position_of.get
        return [position(value, np.nan) for value in values]

    def find(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Each value's position, or NaN. A fraction also matches its own rounding to float32."""
        found = self.find_exactly(values)
        if values.dtype.kind == self.values.dtype.kind == "f":
            lost = np.flatnonzero(np.isnan(found) & (np.abs(values) < 2**23) & (values != np.trunc(values)))
            if len(lost) and self._in_float32 is not None:
                singles = values[lost].astype(np.float32)
                near = self._in_float32.find_exactly(singles)
                category = self.values[np.nan_to_num(near).astype(np.intp)]
                found[lost] = np.where((singles == values[lost]) | (singles == category), near, np.nan)
        return found

    @cached_property
    def _in_float32(self) -> Lookup | None:
        """A lookup of the categories rounded to float32, or None if rounding would merge any."""
        with np.errstate(over="ignore"):
            singles = self.values.astype(np.float32)
        return Lookup(singles) if len(np.unique(singles)) == len(singles) > 0 else None

    def find_exactly(self, values: NDArray[Any]) -> NDArray[np.float32]:
        if self.is_text or len(values) <= 64 or not len(self.values):
            return np.array(self.find_few(values.tolist()), np.float32)
        found = np.empty(len(values), np.float32)
        for start in range(0, len(values), _BLOCK):
            found[start : start + _BLOCK] = self._find_numbers(values[start : start + _BLOCK])
        return found

    def _find_numbers(self, values: NDArray[Any]) -> NDArray[np.float32]:
        ascending, positions = self._sorted
        with np.errstate(invalid="ignore"):
            keys = values.astype(ascending.dtype)
        if self._rank_of is None:
            ranks = np.searchsorted(ascending[:-1], keys)
        else:
            ranks = self._rank_of.take(keys, mode="clip")
        return np.where(ascending.take(ranks) == values, positions.take(ranks), np.float32(np.nan))

    @cached_property
    def _position_of(self) -> dict[Any, int]:
        return {value: position for position, value in enumerate(self.values.tolist())}

    @cached_property
    def _sorted(self) -> tuple[NDArray[Any], NDArray[np.float32]]:
        order = np.argsort(self.values)
        dtype = np.float64 if self.values.dtype.kind == "f" else np.int64
        return self.values[order].astype(dtype), order.astype(np.float32)

    @cached_property
    def _rank_of(self) -> NDArray[np.intp] | None:
        """A table of each small whole number's rank, which saves a search. None if it would be too large."""
        ascending = self._sorted[0]
        if ascending.dtype.kind == "f" or ascending[0] < 0 or ascending[-1] > 1024 + 8 * len(ascending):
            return None
        return np.searchsorted(ascending, np.arange(ascending[-1] + 1))


_LOOKUPS: WeakKeyDictionary[ColumnCategories, Lookup] = WeakKeyDictionary()


def lookup(categories: ColumnCategories) -> Lookup:
    found = _LOOKUPS.get(categories)
    if found is None:
        found = _LOOKUPS[categories] = Lookup(categories.values)
    return found


def comparable(
    column: Column, categories: ColumnCategories, missing: float, declared: bool, from_frame: bool
) -> Column:
    """Converts the column so that it can be matched with the categories by value, or raises if it cannot be.

    `declared` says that the caller gave the column type "c", so that any bare numbers are codes.
    """
    index = lookup(categories)
    if index.beyond_floats:
        numbers = column.present() if isinstance(column, CategoryColumn) else column
        if numbers.dtype.kind == "f" and is_large(numbers):
            raise ColumnError(
                "holds floats, or integers beyond the int64 range, which cannot be matched with the model's "
                "categories beyond 2^53. Keep the column as integers, such as pandas' nullable Int64."
            )
    if isinstance(column, CategoryColumn):
        if categories.open_ended and column.declared is not None:
            return np.where(column.declared < 0, np.nan, column.declared)
        if column.is_text == index.is_text or not (len(categories.values) or categories.coded):
            return column
    elif categories.coded or not len(categories.values):
        return column
    elif declared or (categories.imported and index.is_text and not from_frame):
        if not categories.recoded:
            return decoded(column, categories.values, missing)
    elif not index.is_text and (from_frame or (index.equal_their_codes and not categories.recoded)):
        return column
    if len(found := distinct_values(column, None, missing)):
        raise _mismatch(found[:1].tolist()[0], categories, isinstance(column, CategoryColumn))
    return np.full(len(column.codes if isinstance(column, CategoryColumn) else column), np.nan, np.float32)


def positions(
    column: Column, categories: ColumnCategories, missing: float, refuse_unseen: bool
) -> NDArray[np.float32]:
    """Each row's position in the categories, or NaN, for a column that `comparable` returned."""
    index = lookup(categories)
    if isinstance(column, CategoryColumn):
        if column.is_text:
            by_code = np.array([*index.find_few(column.values.tolist()), np.nan], np.float32)
        else:
            by_code = np.append(positions(column.values, categories, missing, False), np.float32(np.nan))
        found = by_code.take(column.codes)
    else:
        found = index.find(np.trunc(column) if categories.open_ended else column)
        if categories.open_ended:
            found[np.isnan(found)] = len(categories.values)
        if categories.open_ended or missing == missing:
            found[is_missing(column, missing)] = np.nan
    if refuse_unseen and len(unseen := distinct_values(column, np.isnan(found), missing)):
        raise ColumnError(
            f"holds the category {unseen[:1].tolist()[0]!r}, which training never saw. "
            "Remove it, or let unseen categories be scored as missing."
        )
    return found


def decoded(codes: NDArray[Any], values: NDArray[Any], missing: float) -> CategoryColumn:
    """Turns codes into a CategoryColumn, in which each code stands for the entry of `values` at that position."""
    present = ~is_missing(codes, missing)
    known = present & (codes >= 0) & (codes < len(values)) & (codes == np.trunc(codes))
    if (strays := present & ~known & (codes != -1)).any():  # -1 is how pandas codes a null
        raise ColumnError(
            f"has type 'c' and holds {codes[strays][0]}, which is not a code of the model's "
            f"{len(values)} categories. Pass a frame with the categories themselves."
        )
    column = CategoryColumn(np.where(known, codes, np.int64(-1)).astype(np.int32), values)
    return column.take(np.arange(len(codes))) if len(codes) < len(values) else column


def _mismatch(example: object, categories: ColumnCategories, is_category: bool) -> ColumnError:
    known = f"{'codes' if categories.coded else 'categories'} such as {categories.values[:3].tolist()}"
    if is_category:
        return ColumnError(f"holds {example!r}, but the model was trained on {known}. Convert it to match.")
    if categories.recoded:
        return ColumnError(
            f"holds bare numbers ({example!r}), but the model numbers its {known} differently from the "
            "training data. Pass a frame with the categories themselves. For positions in the model's "
            "`get_categories()`, give that as feature_types."
        )
    return ColumnError(
        f"holds bare numbers ({example!r}), but the model was trained on {known}. Pass a frame with the "
        "categories themselves, or declare the numbers to be the model's codes with feature_types 'c'."
    )
