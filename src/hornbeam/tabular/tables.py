"""Tables as batches of cells, and the reader of text files."""

import os
import re
from abc import ABC, abstractmethod
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import numpy as np

from hornbeam.errors import XGBoostError
from hornbeam.tabular.cells import MISSING, NULL, Cells, Habits, Kind
from hornbeam.tabular.database import Database, literal, local_file
from hornbeam.tabular.layout import LONGEST_LINE, find_layout, write_clean_copy
from hornbeam.tabular.messages import counted, note
from hornbeam.tabular.names import Header
from hornbeam.tabular.numbers import PLAIN, marks_shown, read_number
from hornbeam.tabular.options import Reading

_ROWS_PER_FETCH = 256
# Planning a column's conversion takes DuckDB as long as Python takes to convert this much of it.
_SHORT_COLUMN_BYTES = 2**13
_MANY_COLUMNS = 256
_EMPTY_ROW = "an empty row"
_CONVERTING = "converting column"  # as in DuckDB's own message
_NAN_OF = dict.fromkeys(MISSING, "nan")
_SHORT = re.compile(r"-?\d{1,6}")


class Request(NamedTuple):
    name: str
    as_text: bool = False  # even if it looks like numbers


class Batch(NamedTuple):
    n_rows: int
    columns: list[Cells]


class Selected(NamedTuple):
    sql: str
    kind: Kind | None = None  # if the SQL gives numbers
    # Turns the text that the SQL gives into cells and their kind.
    convert: Callable[[Any], tuple[Any, Kind | None]] | None = None


class TableFile(ABC):
    header: Header
    has_nulls = False  # whether the format marks missing values itself, so that they need no spelling
    _mark: str | None = "usual"

    def __init__(self, path: str, database: Database, options: Reading) -> None:
        self.path, self._database, self._options = path, database, options
        self._habits: defaultdict[int, Habits] = defaultdict(lambda: Habits(self._mark))

    @abstractmethod
    def _query(self, places: Sequence[tuple[int, bool]]) -> tuple[list[Selected], str]:
        """What to select for each (column, as text), and the rest of the query."""

    def _recover(self, error: Exception) -> bool:
        """Change the query so that it may succeed, if there is a way."""
        return False

    def recall(self, ways: Mapping[str, str], numeric: Collection[str]) -> None:
        """Reads ambiguous dates and numbers in the `ways` of a model's training files. `numeric` names its numbers."""
        for name, way in ways.items():
            if (place := self.header.find(name)) is not None:
                self._habits[place].learnt = way

    def batches(self, requests: Sequence[Request], size: int | None = None) -> Generator[Batch]:
        """The rows in order, `size` at a time, or all in one batch."""
        import duckdb

        found = self.header.require([request.name for request in requests])
        places = [(place, request.as_text) for place, request in zip(found, requests, strict=True)]
        done = 0
        while True:
            selected, rest = self._query(places)
            # Nulls are replaced in SQL, which spares NumPy a mask for each column.
            columns = [
                f"coalesce({each.sql}, {literal('nan' if each.kind else NULL)}) AS v{place}"
                if each.kind or self.has_nulls
                else f"{each.sql} AS v{place}"
                for place, each in enumerate(selected)
            ]
            query = f"SELECT {', '.join(columns)} FROM {rest}" + (f" OFFSET {done}" if done else "")
            try:
                for arrays in self._fetch(query, [each.kind for each in selected], size):
                    cells = [self._cells(*each, done) for each in zip(found, selected, arrays, strict=True)]
                    done += len(arrays[0])
                    yield Batch(len(arrays[0]), cells)
                return
            except duckdb.OutOfMemoryException:
                raise MemoryError from None
            except duckdb.Error as error:
                if not self._recover(error):
                    raise unreadable(self.path, error) from None

    def _cells(self, place: int, selected: Selected, raw: Any, first_row: int) -> Cells:
        raw, kind = selected.convert(raw) if selected.convert else (raw, selected.kind)
        return Cells(
            self.header.names[place], self.path, first_row, raw, kind, self._options, self._habits[place]
        )

    def _fetch(self, query: str, kinds: list[Kind | None], size: int | None) -> Iterator[list[Any]]:
        result = self._database.connection.execute(query)
        if size is None:
            yield list(result.fetchnumpy().values())
            return
        # An empty batch comes first, so that a file with no rows still gives its columns.
        yield [np.empty(0, np.float64 if kind else object) for kind in kinds]
        while True:
            columns: list[Any] = [array("d") if kind else [] for kind in kinds]
            # Without PyArrow, DuckDB streams only rows. They are transposed a few at a time, while in cache.
            while len(columns[0]) < size and (rows := result.fetchmany(min(size, _ROWS_PER_FETCH))):
                for column, part in zip(columns, zip(*rows, strict=True), strict=True):
                    column.extend(part)
            if not columns[0]:
                return
            yield [np.asarray(each) if kind else each for each, kind in zip(columns, kinds, strict=True)]


class TextFile(TableFile):
    """A delimited text file. DuckDB converts columns that begin as plain numbers; any it fails on are read as text."""

    def __init__(self, path: str, database: Database, options: Reading, expected: Collection[str]) -> None:
        super().__init__(path, database, options)
        layout = self._layout = find_layout(path, expected, options)
        self.header = Header(layout.names, path)
        if titles := [" ".join(row).strip() for row in layout.skipped if "".join(row).strip()]:
            note(f"Skipped {counted(len(titles), 'line')} above the header of {path}: {titles[0][:60]!r}.")
        samples = [set(column) - set(MISSING) for column in zip(*layout.sample, strict=True)]
        self._mark = self._decimal_mark(samples)
        plain = {place for place, each in enumerate(samples) if each and all(map(PLAIN.fullmatch, each))}
        self._numeric = plain if self._mark in ("point", "usual") else set()
        # The CSV reader converts a column fastest, but knows no spelling of a missing value but "".
        spelled = {place for row in layout.sample for place, cell in enumerate(row) if cell in MISSING[1:]}
        self._direct = self._numeric - spelled
        self._short = {place for place in self._direct if all(map(_SHORT.fullmatch, samples[place]))}
        width = len(layout.names)
        self._is_flat = width > _MANY_COLUMNS and os.path.getsize(path) < _SHORT_COLUMN_BYTES * width
        self._direct = set() if self._is_flat else self._direct
        self._copy: str | None = None
        self._retried = False
        is_utf8 = options.encoding.lower().replace("-", "") in ("utf8", "utf8sig")
        self._needs_copy = bool(layout.skipped) or not is_utf8 or Path(path).suffix.lower() in (".bz2", ".xz")

    def recall(self, ways: Mapping[str, str], numeric: Collection[str]) -> None:
        """Recalls training's ways, but drops a decimal mark if the columns that had it now show only the other."""
        for mark in {"point", "comma"}.intersection(ways.values()):
            alike = [name for name in numeric if ways.get(name, "point") == mark]
            places = {place for name in alike if (place := self.header.find(name)) is not None}
            texts = {cell for row in self._layout.sample for place, cell in enumerate(row) if place in places}
            if (shown := marks_shown(read_number(text.strip()) for text in texts)) and mark not in shown:
                ways = {name: way for name, way in ways.items() if way != mark}
            elif mark == "comma":
                self._numeric -= places
        super().recall(ways, numeric)

    def _decimal_mark(self, samples: list[set[str]]) -> str | None:
        """The file's decimal mark, for columns that give no clue. Semicolons suggest that 1.234 may mean 1234."""
        if self._options.decimal:
            return self._options.decimal
        texts = [text.strip() for column in samples for text in column if "," in text or "." in text]
        if self._layout.separator != ";" and not any("," in text for text in texts):
            return "usual"
        readings = [[read_number(text.strip()) for text in column] for column in samples]
        marks = marks_shown(each for column in readings if all(column) for each in column)
        if self._layout.separator == ",":  # a quoted 1,5 says nothing about the unquoted cells
            return "point" if marks == {"point"} else "usual"
        if marks:
            return marks.pop() if len(marks) == 1 else None
        return None if self._layout.separator == ";" else "usual"

    def _query(self, places: Sequence[tuple[int, bool]]) -> tuple[list[Selected], str]:
        layout, width = self._layout, len(self._layout.names)
        if self._needs_copy and self._copy is None:
            self._copy = os.path.join(mkdtemp(dir=self._database.folder), "clean.csv")
            if n_empty := write_clean_copy(self.path, layout, self._options, self._copy):
                note(f"Skipped {counted(n_empty, 'empty row')} in {self.path}.")
        numeric = self._numeric.intersection(place for place, as_text in places if not as_text)
        direct = numeric & self._direct
        texts = [f"c{place}" for place in range(width) if place not in direct]
        types = ", ".join(
            f"c{place}: '{'DOUBLE' if place in direct else 'VARCHAR'}'" for place in range(width)
        )
        settings = [
            local_file(self._copy or self.path),
            f"auto_detect = false, strict_mode = true, hive_partitioning = false, columns = {{{types}}}",
            """quote = '"', escape = '"'""",
            f"max_line_size = {LONGEST_LINE}, buffer_size = {2 * LONGEST_LINE}",
            f"delim = {literal(',' if self._copy else layout.separator)}",
            f"header = {layout.has_header and not self._copy}",
            f"compression = '{'gzip' if (self._copy or self.path).lower().endswith('.gz') else 'none'}'",
            *([f"force_not_null = [{', '.join(map(literal, texts))}]"] if texts else []),
        ]
        rest = f"read_csv({', '.join(settings)})"
        if not self._copy:  # the copy leaves out rows of bare separators, and counts them
            blanks = [f"c{place} IS NULL" for place in direct] + [
                f"trim(concat({', '.join(texts) or 'NULL'})) = ''"
            ]
            rest += f" WHERE CASE WHEN {' AND '.join(blanks)} THEN error('{_EMPTY_ROW}') ELSE true END"
        return [
            Selected(f"c{place}") if as_text or place not in numeric else self._as_number(place)
            for place, as_text in places
        ], rest

    def _as_number(self, place: int) -> Selected:
        cell, failure = f"c{place}", f"error('{_CONVERTING} \"c{place}\"')"
        if self._is_flat:
            return Selected(cell, None, _as_numbers)
        if place not in self._direct:
            number = f"coalesce(try_cast({cell} AS DOUBLE), {failure})"
            cell = f"CASE WHEN {cell} IN ({', '.join(map(literal, MISSING))}) THEN NULL ELSE {number} END"
        elif place in self._short:  # half the memory, where that loses nothing; DuckDB's integers would round
            cell = f"CASE WHEN {cell} <> {cell}::FLOAT THEN {failure} ELSE {cell}::FLOAT END"
        return Selected(cell, "number")

    def _recover(self, error: Exception) -> bool:
        """Falls back a step after an error: to casts in SQL, to reading as text, or to a clean copy of the file."""
        failed = re.search(rf'{_CONVERTING} "c(\d+)"', str(error))
        if self._direct and (failed or "Conversion" in type(error).__name__):
            self._direct = set()
        elif failed and int(failed[1]) in self._numeric:
            # Another failure suggests a whole row of text, and each try reads the file again.
            self._numeric = set() if self._retried else self._numeric - {int(failed[1])}
            self._retried = True
        else:
            self._needs_copy = True
            return self._copy is None
        return True


def _as_numbers(texts: Sequence[str]) -> tuple[Any, Kind | None]:
    try:
        return np.array(list(map(float, map(_NAN_OF.get, texts, texts, strict=True)))), "number"
    except ValueError:
        return texts, None


def unreadable(path: str, error: Exception) -> XGBoostError:
    return XGBoostError(f"Cannot read {path}: {str(error).splitlines()[0]}")
