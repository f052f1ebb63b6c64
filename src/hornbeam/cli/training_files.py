"""Training files as batches of cells, and what a pass through them shows of each column.

Training in memory and under `--memory-limit` both read through this, so they decide alike.
"""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.cli.columns import Columns
from hornbeam.cli.options import Roles
from hornbeam.data.columns import CategoryColumn, Column
from hornbeam.data.features import Features
from hornbeam.errors import XGBoostError
from hornbeam.tabular import open_table
from hornbeam.tabular.cells import (
    Cells,
    Kind,
    as_categories,
    as_labels,
    as_numbers,
    joined_kind,
    refuse_missing,
)
from hornbeam.tabular.database import Database
from hornbeam.tabular.dates import Years
from hornbeam.tabular.messages import counted, listed, note
from hornbeam.tabular.names import Header, folded
from hornbeam.tabular.numbers import are_amounts
from hornbeam.tabular.options import Reading
from hornbeam.tabular.tables import Request, TableFile

# What pandas, R and Spark call a saved index when they read it back. It may have been shuffled or stacked.
SAVED_INDEX = re.compile(
    r"(?i:unnamed[:._ ]*0([._]\d+)*)|__index_level_\d+__|\.\.\.1|X\.\.\.1|row\.?names|_c0"
)
# These names have other uses, so the column counts rows only if its numbers are distinct.
_INDEX = re.compile(r"(?i)_?index|idx|level_0|row([ _.]?(id|index|n[or]|num|number))?")
# A column with one of these names counts rows only if its numbers go up one by one.
_SERIAL = re.compile(
    r"(?i:(.*[ _.])?id|(s[lr]?|serial)?[ _.]*n[or]\.?|serial|#|obs(ervation)?|record|seq|rn"
    r"|([cvx]|col|column|field|var)[ _]?[01])|.*[a-z]I[dD]|X(\.\d+)?"
)
_SAMPLE_ROWS = 10_000
_FEWEST_ROWS = 10


def find_row_counters(table: TableFile, names: Sequence[str]) -> list[str]:
    """The columns that only number the rows. The name must say so too, since a day or a dose may also run 1, 2, 3."""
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


Named = dict[str, Cells]  # a batch

_FEATURE_TYPES = {"category": "c", "boolean": "i"}
_TIME_KINDS = {"date": "date", "time": "duration"}
_CODE = re.compile(r"(?!YES$|NO$|TRUE$|FALSE$)[A-Z]{2,5}")  # such as EU or LATAM, among which NA may be one
_MOST_CODES = 100_000  # distinct texts that are looked at


class _Evidence:
    """What the cells of one column have shown."""

    def __init__(self) -> None:
        self.examples: dict[Kind | None, Cells] = {}  # under None, cells that may be amounts or codes
        self.scaled: set[str] = set()  # texts such as 3M
        self.ways: defaultdict[Kind, set[str]] = defaultdict(set)  # orders of dates, and decimal marks
        self.markers: set[str] = set()  # the spellings of a missing value
        self.years = Years()
        self.is_whole = True  # all its text is whole numbers
        self.is_long = False  # it has numbers that float64 rounds
        self.is_text = False
        self.is_coded = True  # all its text is short codes in capitals


class TrainingFiles:
    def __init__(
        self,
        paths: Sequence[str],
        engine: Database,
        roles: Roles,
        reading: Reading,
        numeric_target: bool,
        in_passes: bool = False,
    ) -> None:
        if roles.target is None:
            raise XGBoostError("Name the column to predict with --target.")
        expected = [roles.target]
        self._tables = [open_table(path, engine, reading, expected, in_passes=in_passes) for path in paths]
        first = self._tables[0]
        columns, self._categorical = _assign_roles(first.header, roles)
        _refuse_new_columns(first.header, [table.header for table in self._tables[1:]])
        numeric = [name for name in columns.features if name not in self._categorical]
        counters = find_row_counters(first, numeric)
        if 0 < len(counters) < len(columns.features):
            note(f"Ignored {listed(counters)}, which only numbers the rows. To learn from it, rename it.")
            features = tuple(name for name in columns.features if name not in counters)
            columns = replace(columns, features=features, dropped=(*columns.dropped, *counters))
        self.columns = replace(columns, missing=tuple(reading.na or ()))
        self.target = columns.target or ""
        self.names = [*columns.features, *filter(None, (columns.target, columns.weight, columns.group))]
        self._reading, self._numeric_target = reading, numeric_target
        self._spared_classes: set[str] = set()
        self._spellings: dict[str, str] = {}
        self._evidence: defaultdict[str, _Evidence] = defaultdict(_Evidence)
        self._n_rows = 0
        self.skipped = array("q")  # the rows with no target, counted through all the files

    def survey[Result](self, read: Callable[[Iterator[Named]], Result], size: int | None = None) -> Result:
        """Runs the first pass through `read`, which must exhaust it. It repeats if a column must be read as text."""
        result = read(self.batches(size, observed=True))
        if codes := self._find_codes():
            self._categorical |= codes
            self._evidence.clear()
            self.skipped.clear()
            self._n_rows = 0
            result = read(self.batches(size, observed=True))
        if not self._n_rows:
            lacks = f"no row with a value of {self.target!r}" if self.skipped else "no rows of data"
            raise XGBoostError(f"{self._tables[0].path} has {lacks}.")
        if self.skipped:
            target = self._evidence[self.target]
            words = sorted(target.markers - self._spared_classes - {"", *self.columns.missing})
            may_be_class = words and target.is_text
            hint = f" If {words[0]!r} is a class, pass --not-na {words[0]!r}." if may_be_class else ""
            note(f"Skipped {counted(len(self.skipped), 'row')} with no value of {self.target!r}.{hint}")
        self._settle_features()
        return result

    def batches(self, size: int | None, observed: bool = False) -> Iterator[Named]:
        """Yields the rows that have a target. With `observed`, it also gathers the evidence on each column."""
        as_text = {*self._categorical, self.columns.group}
        requests = [Request(name, name in as_text) for name in self.names]
        for table in self._tables:
            for batch in table.batches(requests, size):
                cells = dict(zip(self.names, batch.columns, strict=True))
                absent = cells[self.target].absent(self._spared_classes)
                kept = np.flatnonzero(~absent)
                if observed:
                    self.skipped.extend((np.flatnonzero(absent) + self._n_rows + len(self.skipped)).tolist())
                    self._observe_target(cells[self.target])
                    self._n_rows += len(kept)
                if not len(kept):
                    continue
                if len(kept) < batch.n_rows:
                    cells = {name: each.take(kept) for name, each in cells.items()}
                if observed:
                    for name in self.columns.features:
                        self._observe(name, cells[name])
                yield cells

    def _observe_target(self, cells: Cells) -> None:
        seen = self._evidence[self.target]
        seen.markers |= cells.markers()
        if not self._numeric_target:
            seen.is_long |= cells.has_long_numbers
            seen.is_text |= cells.has_words
            seen.is_coded = seen.is_coded and all(map(_CODE.fullmatch, cells.present))

    def _observe(self, name: str, cells: Cells) -> None:
        seen = self._evidence[name]
        kind = "category" if name in self._categorical else None if cells.may_be_amounts else cells.kind()
        seen.examples.setdefault(kind, cells)
        seen.markers |= cells.markers()
        seen.is_whole = seen.is_whole and (kind == "empty" or (not cells.known and cells.are_whole_numbers()))
        seen.is_long |= kind == "number" and cells.has_long_numbers
        seen.is_coded = seen.is_coded and all(map(_CODE.fullmatch, cells.present))
        if name not in self._categorical and len(seen.scaled) < _MOST_CODES:
            seen.scaled.update(cells.scaled)
        if kind in ("number", "date"):
            seen.ways[kind] |= cells.ways(kind)
        if kind == "date":
            cells.add_years_to(seen.years)

    def _spared(self, name: str) -> set[str]:
        """The usual spellings of a missing value that are real values in this column of text.

        `NA` is one, such as North America, where the missing values have their own single spelling.
        """
        markers, spared = self._evidence[name].markers, set(self._reading.not_na or ())
        if len(markers - {"NA"}) == 1 or all(table.has_nulls for table in self._tables):
            spared.add("NA")
        return (spared & markers) - set(self.columns.missing)

    def _find_codes(self) -> set[str]:
        """The columns that turn out to hold codes, which the first pass read as something else."""
        long = {name for name, seen in self._evidence.items() if seen.is_long} - self._categorical
        codes = set(filter(self._has_long_codes, long))
        target, told = self._evidence[self.target], {*(self._reading.not_na or ()), *self.columns.missing}
        if not target.is_text:
            return codes
        spared = self._spared(self.target)
        if "NA" in target.markers - told and not all(table.has_nulls for table in self._tables):
            if not target.is_coded:
                spared.discard("NA")
            elif "NA" not in spared:
                raise XGBoostError(
                    f"The target {self.target!r} has 'NA' among other codes. Pass --not-na NA if it is a class, "
                    "or --na NA to skip those rows."
                )
        self._spared_classes = spared
        return codes | {self.target} if spared else codes

    def _has_long_codes(self, name: str) -> bool:
        """Whether the column has recurring whole numbers that float64 would merge. Nanoseconds, say, stay numbers."""
        counts: Counter[int] = Counter()
        for table in self._tables:
            with closing(table.batches([Request(name, True)], _MOST_CODES)) as batches:
                while len(counts) < _MOST_CODES and (batch := next(batches, None)):
                    if (found := batch.columns[0].count_whole_numbers()) is None:
                        return False
                    counts += found
        if len(set(map(float, counts))) == len(counts):
            return False
        if 2 * len(counts) > counts.total():
            note(f"Column {name!r} is rounded to 16 digits. If it holds codes, pass --categorical {name!r}.")
            return False
        return True

    def _settle_features(self) -> None:
        """Decides each feature's kind, date order or decimal mark, and span of years, from the first pass."""
        kinds: list[Kind] = []
        years, ways = {}, {}
        for name in self.columns.features:
            seen = self._evidence[name]
            parts, amounts = [*seen.examples.values()], are_amounts(seen.scaled, "number" in seen.examples)
            kinds.append("category" if name in self._categorical else joined_kind(parts, amounts))
            seen.examples.clear()
            if len(seen.ways[kinds[-1]]) == 1:
                ways[name] = min(seen.ways[kinds[-1]])
            is_lost = "NA" in seen.markers - self._spared(name) - set(self.columns.missing)
            if kinds[-1] == "category" and seen.is_coded and is_lost:
                note(f"Column {name!r} has 'NA', read as missing. If it is a code, pass --not-na NA.")
            if seen.years.may_be_days and not (self._reading.dates or self._reading.first_year):
                raise XGBoostError(
                    f"The two-digit years of column {name!r} may be days of the month. Pass --dates ymd if "
                    f"the year comes first, --first-year 2000 if they are years, or --categorical {name!r}."
                )
            if kinds[-1] == "date":
                span = self._reading.years or seen.years.span()
                years[name] = [span[0], span[-1]]
        self.columns = replace(self.columns, kinds=tuple(kinds), years=years, ways=ways)

    def label(self, parts: Sequence[Cells]) -> NDArray[Any]:
        categorical = self.target in self._categorical
        return as_labels(parts, self._numeric_target, categorical, self._spared_classes, self._spellings)

    def group(self, parts: Sequence[Cells]) -> CategoryColumn:
        column = as_categories(parts, self._reading.not_na or ())
        refuse_missing(parts, column.codes < 0, "a group")
        return column

    def features(self, columns: Iterable[Sequence[Cells]], n_rows: int) -> Features:
        """Builds the features. `columns` gives the parts of each feature in turn."""
        names, kinds = self.columns.features, self.columns.kinds
        values: list[Column] = [
            as_categories(parts, self._spared(name), self._evidence[name].is_whole)
            if kind == "category"
            else as_numbers(parts, kind, self.columns.span_of(name))
            for name, kind, parts in zip(names, kinds, columns, strict=True)
        ]
        types = tuple(_FEATURE_TYPES.get(kind, "float") for kind in kinds)
        times = {place: _TIME_KINDS[kind] for place, kind in enumerate(kinds) if kind in _TIME_KINDS}
        return Features(values, n_rows, len(values), names, types, from_frame=True, time_kinds=times)


def read_weights(parts: Sequence[Cells]) -> NDArray[np.float64]:
    weights = as_numbers(parts, "number").astype(np.float64)
    refuse_missing(parts, ~(np.isfinite(weights) & (weights >= 0)), "a finite weight of 0 or more")
    return weights


def _assign_roles(header: Header, roles: Roles) -> tuple[Columns, set[str]]:
    def one(name: str | None) -> str | None:
        return None if name is None else header.names[header.require([name])[0]]

    target, weight, group = one(roles.target), one(roles.weight), one(roles.group)
    ids, dropped = header.spelled(roles.id), header.spelled(roles.drop)
    taken = Counter(filter(None, [target, weight, *dropped, *{group, *ids}]))
    if twice := [name for name, count in taken.items() if count > 1]:
        raise XGBoostError(f"Column {twice[0]!r} is given two roles. Keep one of the options that name it.")
    if unnamed := [place + 1 for place, name in enumerate(header.names) if not name]:
        note(f"Ignored column {listed(unnamed)} of {header.path}, for want of a name.")
    features = tuple(name for name in header.names if name and name not in taken)
    if not features:
        raise XGBoostError(f"{header.path} has no columns left to learn from.")
    columns = Columns(features, (), target, weight, group, tuple(ids), tuple(dropped))
    return columns, set(header.spelled(roles.categorical))


def _refuse_new_columns(first: Header, others: list[Header]) -> None:
    known = {"", *map(folded, first.names)}
    for header in others:
        if new := [
            name for name in header.names if folded(name) not in known and not SAVED_INDEX.fullmatch(name)
        ]:
            raise XGBoostError(f"{header.path} has the column {listed(new)}, which {first.path} lacks.")
