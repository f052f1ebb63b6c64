"""Columns that only number the rows. In a file sorted by its target, they give the target away."""

import re
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from hornbeam.tabular.tables import Request, TableFile

# What pandas, R and Spark call a saved index when they read it back. It may have been shuffled or stacked.
SAVED_INDEX = re.compile(
    r"(?i:unnamed[:._ ]*0([._]\d+)*)|__index_level_\d+__|\.\.\.1|X\.\.\.1|row\.?names|_c0"
)
# These have other uses, so their numbers must also be distinct.
_INDEX = re.compile(r"(?i)_?index|idx|level_0|row([ _.]?(id|index|n[or]|num|number))?")
# And these must go up one by one.
_SERIAL = re.compile(
    r"(?i:(.*[ _.])?id|(s[lr]?|serial)?[ _.]*n[or]\.?|serial|#|obs(ervation)?|record|seq|rn"
    r"|([cvx]|col|column|field|var)[ _]?[01])|.*[a-z]I[dD]|X(\.\d+)?"
)
_SAMPLE_ROWS = 10_000
_FEWEST_ROWS = 10


def find_row_counters(table: TableFile, names: Sequence[str]) -> list[str]:
    """The name must say so too, since a day or a dose may also run 1, 2, 3."""
    names = [name for name in names if any(each.fullmatch(name) for each in (SAVED_INDEX, _INDEX, _SERIAL))]
    if not names:
        return []
    with closing(table.batches([Request(name, True) for name in names], _SAMPLE_ROWS)) as batches:
        sample = next((batch for batch in batches if batch.n_rows), None)
    if sample is None or sample.n_rows < _FEWEST_ROWS:
        return []
    return [cells.name for cells in sample.columns if _counts_rows(cells.name, cells.texts())]


def _counts_rows(name: str, texts: list[str]) -> bool:
    if not all(re.fullmatch(r"[0-9]{1,15}(\.0)?", text) for text in texts):
        return False
    numbers = np.array(texts, np.float64)
    if _INDEX.fullmatch(name):
        return len(np.unique(numbers)) == len(numbers)
    return bool(SAVED_INDEX.fullmatch(name) or (np.diff(numbers) == 1).all())
