"""What a model remembers about its input columns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

# How training met zero in a column, so that sparse and dense forms of the same rows score alike.
ZERO_AS_GIVEN = 0  # a zero is a value and an absent sparse entry is missing, as in XGBoost
ZERO_IS_MISSING = 1  # training had absent entries and no stored zero
ABSENT_IS_ZERO = 2  # training had nothing missing
# As ZERO_IS_MISSING, but under a monotone constraint. Absent and missing values are then zero, and trees send
# missing values the way of zero, so that XGBoost scores sparse rows alike.
CONSTRAINED_ZERO = ABSENT_IS_ZERO | ZERO_IS_MISSING

TIME_KINDS = ("date", "duration")  # both are held as seconds; a time of day is a duration


@dataclass(frozen=True, eq=False)
class ColumnCategories:
    """A categorical column's distinct values. Trees refer to a category by its position here."""

    values: NDArray[Any]  # int64, float64, bool, or object holding str
    # The column came as bare codes (feature type "c"). `values` then holds the codes, and a model file
    # stores them in its splits; otherwise a file's splits store positions, and it lists the values.
    coded: bool = False
    # XGBoost's files do not list the codes that training saw, and it sends any code outside a split's
    # set left. Such a code is read as position `len(values)`, rather than as missing.
    open_ended: bool = False
    # Each category's code in the training data's own dtype, or -1 if it has had several; None without such a
    # dtype. Trees never depend on these. They only tell whether a bare code has a single meaning.
    declared: NDArray[np.int64] | None = None
    imported: bool = False  # XGBoost listed the values, and it reads any array's numbers as their codes

    @cached_property
    def recoded(self) -> bool:
        """Whether the codes that the user knows differ from the positions here."""
        return self.declared is not None and not np.array_equal(self.declared, np.arange(len(self.values)))

    def as_recoded(self) -> ColumnCategories:
        return replace(self, declared=np.full(len(self.values), -1))


@dataclass(frozen=True, eq=False)
class Schema:
    n_features: int
    names: tuple[str, ...] | None = None
    types: tuple[str, ...] | None = None  # XGBoost's spellings: "float", "int", "i", "q", "c"
    # By column, for categorical columns only.
    categories: dict[int, ColumnCategories] = field(default_factory=dict)
    missing: float = np.nan  # stands for a missing value, besides NaN, unless the caller names another
    zero_rules: NDArray[np.uint8] | None = None  # (n_features,); None means ZERO_AS_GIVEN throughout
    blank: frozenset[int] = frozenset()  # dense columns with no value in training, whose type is still open
    # The columns that held dates or durations, each as one of TIME_KINDS. None if that is not known, because
    # training had a bare array, or the model comes from XGBoost or from format version 1.
    time_kinds: dict[int, str] | None = None

    def is_untyped(self, column: int) -> bool:
        """Whether training met no value in the column."""
        categories = self.categories.get(column)
        return not (len(categories.values) or categories.coded) if categories else column in self.blank

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"categories" if key == "levels" else key: value for key, value in state.items()})


Levels = ColumnCategories  # pickles of format version 1 use this name, and `levels` for the schema's field
