"""Parquet files, read as pandas and the estimators read them.

Durations, and pandas' periods and intervals, are marked only in a file's Arrow schema. DuckDB ignores that schema and
PyArrow is optional, so it is decoded here. The field numbers are those of Arrow's Message.fbs and Schema.fbs.
"""

import json
import re
import struct
from base64 import b64decode
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from struct import unpack_from
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.columns import seconds
from hornbeam.errors import XGBoostError
from hornbeam.tabular.cells import NULL, Kind
from hornbeam.tabular.database import Database, local_file
from hornbeam.tabular.names import Header
from hornbeam.tabular.options import Reading
from hornbeam.tabular.tables import Selected, TableFile, unreadable

_DURATION = 18  # in the union Type


class ArrowType(NamedTuple):
    ticks_per_second: int = 0  # of a duration
    extension: str = ""
    settings: Any = None  # of a pandas extension


class _FlatTable(NamedTuple):
    """A FlatBuffers table."""

    data: bytes
    at: int

    def _read(self, code: str, at: int) -> int:
        return unpack_from("<" + code, self.data, at)[0]

    def _place(self, field: int) -> int:
        offsets = self.at - self._read("i", self.at)
        offset = self._read("H", offsets + 4 + 2 * field) if 4 + 2 * field < self._read("H", offsets) else 0
        return offset and self.at + offset

    def _follow(self, at: int) -> _FlatTable:
        return _FlatTable(self.data, at + self._read("I", at))

    def number(self, field: int, code: str, default: int) -> int:
        return self._read(code, at) if (at := self._place(field)) else default

    def table(self, field: int) -> _FlatTable:
        return self._follow(self._place(field))

    def text(self, field: int) -> bytes:
        at = self.table(field).at
        return self.data[at + 4 : at + 4 + self._read("I", at)] if self._place(field) else b""

    def tables(self, field: int) -> list[_FlatTable]:
        if not self._place(field):
            return []
        at = self.table(field).at
        return [self._follow(at + 4 + 4 * item) for item in range(self._read("I", at))]


def read_arrow_types(encoded: bytes) -> list[ArrowType]:
    """Each column's type, from the value of the key ARROW:schema."""
    data = b64decode(encoded).removeprefix(b"\xff" * 4)[4:]
    types = []
    for field in _FlatTable(data, unpack_from("<I", data)[0]).table(2).tables(1):
        about = {pair.text(0): pair.text(1) for pair in field.tables(6)}
        name = about.get(b"ARROW:extension:name", b"").decode()
        ticks = 1000 ** field.table(3).number(0, "h", 1) if field.number(2, "B", 0) == _DURATION else 0
        settings = json.loads(about[b"ARROW:extension:metadata"]) if name.startswith("pandas.") else None
        types.append(ArrowType(ticks, name, settings))
    return types


_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")


class ParquetFile(TableFile):
    """A Parquet file. With `version_1`, names and types are DuckDB's own, as models of that format learnt them."""

    has_nulls = True

    def __init__(self, path: str, database: Database, options: Reading, version_1: bool = False) -> None:
        import duckdb

        super().__init__(path, database, options)
        self._source = f"read_parquet({local_file(path)}, hive_partitioning = false)"
        self._version_1 = version_1
        try:
            names, self._types, *_ = zip(*self._rows(f"DESCRIBE FROM {self._source}"), strict=True)
            self._arrow = [ArrowType()] * len(names)
            if not version_1:
                names, self._arrow = self._own_names(), self._arrow_types() or self._arrow
        except duckdb.Error as error:
            raise unreadable(path, error) from None
        shown = ["" if re.fullmatch(r"__index_level_\d+__", name) else name.strip() for name in names]
        self.header = Header(shown, path)

    def _rows(self, query: str) -> list[Any]:
        return self._database.connection.execute(query).fetchall()

    def _own_names(self) -> tuple[str, ...]:
        """The column names as the file has them. DuckDB renames one that differs from another only in case."""
        names, nested = [], 0
        for name, n_children in self._rows(
            f"SELECT name, num_children FROM parquet_schema({local_file(self.path)})"
        )[1:]:
            if not nested:
                names.append(name)
            nested = max(nested - 1, 0) + (n_children or 0)
        return tuple(names)

    def _arrow_types(self) -> list[ArrowType]:
        about = dict(self._rows(f"SELECT key, value FROM parquet_kv_metadata({local_file(self.path)})"))
        try:
            types = read_arrow_types(about[b"ARROW:schema"]) if b"ARROW:schema" in about else []
        except struct.error, ValueError, KeyError:
            raise XGBoostError(f"Cannot read {self.path}: its Arrow schema is damaged.") from None
        # A tool that drops columns may leave the old schema behind, which is then of no use.
        return types if len(types) == len(self._types) else []

    def _query(self, places: Sequence[tuple[int, bool]]) -> tuple[list[Selected], str]:
        return [self._select(*each) for each in places], self._source

    def _select(self, place: int, as_text: bool) -> Selected:
        column, stored, arrow = f"#{place + 1}", self._types[place], self._arrow[place]
        if arrow.extension == "pandas.interval":
            if re.search("duration|tz=", arrow.settings["subtype"]):
                raise XGBoostError(
                    f"Column {self.header.names[place]!r} of {self.path} holds intervals of durations or of "
                    "times with a zone, which cannot be read. Save it as text, with astype(str)."
                )
            return Selected(_interval_text(column, arrow.settings["closed"]))
        if stored.endswith("]") or stored.startswith(("STRUCT", "MAP", "UNION")):
            name = self.header.names[place]
            raise XGBoostError(
                f"Column {name!r} of {self.path} holds several values a row. Pass --drop {name!r}."
            )
        if arrow.extension == "pandas.period":
            return self._periods(place, as_text)
        if stored == "BLOB" and not self._version_1:
            return Selected(f"hex({column})", None, _decoded)
        if arrow.ticks_per_second and stored == "BIGINT":
            in_seconds = _seconds(column, arrow.ticks_per_second)
            return Selected(f"({in_seconds})::VARCHAR") if as_text else Selected(in_seconds, "time")
        if as_text:
            return Selected(f"{column}::VARCHAR")
        if _NUMERIC.fullmatch(stored):
            # By way of text, a decimal is rounded correctly.
            return Selected(f"{column}{'::VARCHAR' * stored.startswith('DECIMAL')}::DOUBLE", "number")
        if stored.startswith("TIMESTAMP") and not self._version_1:
            unit, ticks = ("ns", 10**9) if stored.endswith("_NS") else ("us", 10**6)
            return Selected(_seconds(f"epoch_{unit}({column})", ticks), "date")
        if stored.startswith(("DATE", "TIME", "INTERVAL")):
            is_date = stored.startswith(("DATE", "TIMESTAMP"))
            return Selected(f"epoch({column})", "date" if is_date else "time")
        return Selected(f"{column}::VARCHAR")

    def _periods(self, place: int, as_text: bool) -> Selected:
        """Selects a column of periods. Each is stored as an ordinal, which only pandas can turn into a date."""
        if find_spec("pandas") is None:
            name = self.header.names[place]
            raise XGBoostError(f"Column {name!r} of {self.path} holds periods. Run: pip install pandas")
        import pandas as pd

        def convert(numbers: Any) -> tuple[Any, Kind | None]:
            absent = np.array([number == NULL for number in numbers], bool)
            ordinals = np.array([pd.NaT.value if each == NULL else int(each) for each in numbers], np.int64)
            dtype = pd.PeriodDtype(self._arrow[place].settings["freq"])
            periods = pd.arrays.PeriodArray(ordinals, dtype=dtype)
            if as_text:
                return np.where(absent, "", periods.astype(str)).tolist(), None
            return seconds(np.asarray(periods.to_timestamp())), "date"

        return Selected(f"#{place + 1}::VARCHAR", None, convert)


class ColumnarParquetFile(ParquetFile):
    """A Parquet file that is streamed through PyArrow, which is much faster than fetching rows."""

    def _fetch(self, query: str, kinds: list[Kind | None], size: int | None) -> Iterator[list[Any]]:
        import duckdb

        try:
            for batch in self._database.connection.sql(query).to_arrow_reader(size):
                yield [column.to_numpy(zero_copy_only=False) for column in batch.columns]
        except OSError as error:  # as Arrow passes DuckDB's errors on
            raise duckdb.Error(str(error)) from None


def _seconds(ticks: str, per_second: int) -> str:
    """SQL that turns ticks into seconds. It adds the fraction last, to give the bits of `data.columns.seconds`."""
    rest = f"(({ticks} % {per_second} + {per_second}) % {per_second})"
    return f"(({ticks} - {rest}) // {per_second})::DOUBLE + {rest}::DOUBLE / {per_second}"


def _interval_text(column: str, closed: str) -> str:
    left, right = (rf"regexp_replace(({column})['{end}']::VARCHAR, '\.0$', '')" for end in ("left", "right"))
    opening, closing = "[" if closed in ("left", "both") else "(", "]" if closed in ("right", "both") else ")"
    return f"'{opening}' || {left} || ', ' || {right} || '{closing}'"


def _decoded(texts: Any) -> tuple[list[str], None]:
    return [t if t == NULL else bytes.fromhex(t).decode(errors="surrogateescape") for t in texts], None
