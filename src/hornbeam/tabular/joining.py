"""One column from its parts, of which each file has one."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.columns import CategoryColumn
from hornbeam.errors import XGBoostError
from hornbeam.tabular.cells import Cells, Kind
from hornbeam.tabular.messages import counted
from hornbeam.tabular.years import SURE_YEARS


def joined_kind(parts: Sequence[Cells], are_amounts: bool = False) -> Kind:
    found = {kind: part for part in parts if (kind := part.kind(are_amounts)) != "empty"}
    if len(found) > 1:
        places = " and ".join(f"{kind} in {part.path}" for kind, part in found.items())
        name = parts[0].name
        raise XGBoostError(
            f"Column {name!r} has the type {places}. Correct it, or pass --categorical {name!r}."
        )
    return next(iter(found), "empty")


def as_numbers(parts: Sequence[Cells], kind: Kind, span: range = SURE_YEARS) -> NDArray[np.float64]:
    arrays = [part.values(None if kind == "empty" else kind, span) for part in parts]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def as_categories(
    parts: Sequence[Cells], spared: Collection[str] = (), may_be_numbers: bool = True
) -> CategoryColumn:
    """Whole numbers stay numbers, so that 20 matches 20.0, and a frame's integers match in Python."""
    whole = (
        may_be_numbers and any(part.present for part in parts) and all(p.are_whole_numbers() for p in parts)
    )
    columns = [
        CategoryColumn(np.full(len(part), -1), np.empty(0, np.int64 if whole else object))
        if part.known
        else part.numeric_categories()
        if whole
        else part.categories(spared)
        for part in parts
    ]
    if len(columns) == 1:
        return columns[0]
    starts = np.cumsum([0, *(len(column.values) for column in columns)])
    shifted = [np.where(c.codes < 0, -1, c.codes + start) for c, start in zip(columns, starts, strict=False)]
    return CategoryColumn(np.concatenate(shifted), np.concatenate([column.values for column in columns]))


def as_labels(
    parts: Sequence[Cells],
    numeric: bool,
    categorical: bool,
    spared: Collection[str],
    spellings: dict[str, str],
) -> NDArray[Any]:
    """Numbers, or else each row's text as it was written. `spellings` keeps the first of each boolean."""
    kind = "number" if numeric else "category" if categorical else joined_kind(parts)
    if kind in ("date", "time"):
        raise XGBoostError(f"The target {parts[0].name!r} holds {kind}s. Turn them into numbers or classes.")
    are_codes = kind == "number" and not numeric and any(part.has_leading_zeros for part in parts)
    if kind in ("number", "empty") and not (are_codes and not any(part.known for part in parts)):
        numbers = as_numbers(parts, "number").astype(np.float64)
        refuse_missing(parts, ~np.isfinite(numbers), "a finite target")
        return numbers
    column = as_categories(parts, spared, may_be_numbers=not spared)
    texts = column.values.astype(str).tolist()
    if kind == "boolean":  # TRUE and true are one class
        texts = [spellings.setdefault(text.lower(), text) for text in texts]
    return np.array(texts, object)[column.codes]


def refuse_missing(parts: Sequence[Cells], bad: NDArray[np.bool_], what: str) -> None:
    if not bad.any():
        return
    row = int(bad.argmax())
    for part in parts:
        if row < len(part):
            text = "" if part.known else part.texts()[row]
            hint = f", or pass --not-na {text!r} if that is a name" if text and what == "a group" else ""
            raise XGBoostError(
                f"Column {part.name!r} lacks {what} in {counted(int(bad.sum()), 'row')}, first in data row "
                f"{part.row_number(row)} of {part.path}. Fill in or remove such rows{hint}."
            )
        row -= len(part)
