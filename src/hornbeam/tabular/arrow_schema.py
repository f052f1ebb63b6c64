"""What a Parquet file's Arrow schema adds to its own types: durations, and pandas' periods and intervals.

DuckDB ignores that schema, and the command line does not need PyArrow. The field numbers below are those of
Arrow's Message.fbs and Schema.fbs.
"""

import json
from base64 import b64decode
from struct import unpack_from
from typing import Any, NamedTuple

_DURATION = 18  # in the union Type


class ArrowType(NamedTuple):
    ticks_per_second: int = 0  # of a duration
    extension: str = ""
    settings: Any = None  # of a pandas extension


class _Table(NamedTuple):
    """A FlatBuffers table."""

    data: bytes
    at: int

    def _read(self, code: str, at: int) -> int:
        return unpack_from("<" + code, self.data, at)[0]

    def _place(self, field: int) -> int:
        offsets = self.at - self._read("i", self.at)
        offset = self._read("H", offsets + 4 + 2 * field) if 4 + 2 * field < self._read("H", offsets) else 0
        return offset and self.at + offset

    def _follow(self, at: int) -> "_Table":
        return _Table(self.data, at + self._read("I", at))

    def number(self, field: int, code: str, default: int) -> int:
        return self._read(code, at) if (at := self._place(field)) else default

    def table(self, field: int) -> "_Table":
        return self._follow(self._place(field))

    def text(self, field: int) -> bytes:
        at = self.table(field).at
        return self.data[at + 4 : at + 4 + self._read("I", at)] if self._place(field) else b""

    def tables(self, field: int) -> list["_Table"]:
        if not self._place(field):
            return []
        at = self.table(field).at
        return [self._follow(at + 4 + 4 * item) for item in range(self._read("I", at))]


def read_arrow_types(encoded: bytes) -> list[ArrowType]:
    """Each column's type, from the value of the key ARROW:schema."""
    data = b64decode(encoded).removeprefix(b"\xff" * 4)[4:]
    types = []
    for field in _Table(data, unpack_from("<I", data)[0]).table(2).tables(1):
        about = {pair.text(0): pair.text(1) for pair in field.tables(6)}
        name = about.get(b"ARROW:extension:name", b"").decode()
        ticks = 1000 ** field.table(3).number(0, "h", 1) if field.number(2, "B", 0) == _DURATION else 0
        settings = json.loads(about[b"ARROW:extension:metadata"]) if name.startswith("pandas.") else None
        types.append(ArrowType(ticks, name, settings))
    return types
