"""UBJSON (ubjson.org), written in the one encoding that XGBoost uses, which shap and Treelite rely on.

Typed arrays are NumPy arrays. No length in a file is believed until that many bytes are seen to follow.
"""

import struct
from collections.abc import Callable, Iterable
from io import BytesIO
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from hornbeam.errors import XGBoostError
from hornbeam.formats.fields import MAX_NESTING, Ragged, Records

_FORMATS = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}
_NUMBERS = {marker: struct.Struct(code) for marker, code in _FORMATS.items()}
_DTYPES = {marker: np.dtype(code) for marker, code in _FORMATS.items()}
_MARKERS = {dtype: marker for marker, dtype in _DTYPES.items()}
_CONSTANTS = {b"T": True, b"F": False, b"Z": None}
_SMALL_OBJECT_BYTES = 256


def encode(value: Any) -> bytes:
    out = BytesIO()
    _write(value, out)
    return out.getvalue()


def _length(count: int) -> bytes:
    return b"L" + count.to_bytes(8)


def _text(text: str) -> bytes:
    raw = text.encode()
    return _length(len(raw)) + raw


def _number(value: int | float) -> bytes:
    if isinstance(value, float):
        return b"d" + _NUMBERS[b"d"].pack(value)
    size = value.bit_length()
    marker = b"i" if size < 8 else b"I" if size < 16 else b"l" if size < 32 else b"L"
    return marker + _NUMBERS[marker].pack(value)


def _write(value: Any, out: BytesIO) -> None:
    if isinstance(value, str):
        out.write(b"S" + _text(value))
    elif isinstance(value, int | float):
        out.write(_number(value))
    elif isinstance(value, np.ndarray):
        big = value.astype(value.dtype.newbyteorder(">"))
        out.writelines([b"[$" + _MARKERS[big.dtype] + b"#" + _length(len(big)), big.tobytes()])
    elif isinstance(value, list):
        out.writelines([b"[#" + _length(len(value)), *_each(value)])
    elif isinstance(value, Records):
        out.write(b"[#" + _length(value.count))
        out.writelines(_record_pieces(value))
    else:
        out.write(b"{")
        for key, item in value.items():
            out.write(_text(key))
            _write(item, out)
        out.write(b"}")


def _each(items: list[Any]) -> list[bytes]:
    """Encodes each item on its own. An object that recurs, as `tree_param` does, is encoded once."""
    if set(map(type, items)) <= {int, float}:
        return list(map(_number, items))
    distinct = {id(item): item for item in items}
    encoded = {key: encode(item) for key, item in distinct.items()}
    return [encoded[id(item)] for item in items]


def _record_pieces(records: Records) -> Iterable[bytes]:
    slots: list[Iterable[bytes]] = [repeat(b"{")]
    for key, column in records.columns.items():
        if isinstance(column, Ragged):
            big = column.values.astype(column.values.dtype.newbyteorder(">"))
            head = _text(key) + b"[$" + _MARKERS[big.dtype] + b"#"
            lengths = column.lengths.tolist()
            heads = {length: head + _length(length) for length in set(lengths)}
            slots.append(map(heads.__getitem__, lengths))
            if len(big):
                slots.append(map(BytesIO(big.data).read, (column.lengths * big.itemsize).tolist()))
        else:
            slots += [repeat(_text(key)), _each(column)]
    # Joined an object at a time, so that the small pieces are made and freed while they are in cache.
    return map(b"".join, zip(*slots, repeat(b"}", records.count), strict=False))


def decode(raw: bytes) -> Any:
    """Decodes a document. Its list of `trees` comes as `Records` if all of them are laid out alike."""
    decoder = _Decoder(raw)
    document = decoder.value(0)
    if decoder.at != len(raw):
        raise decoder.damaged("data follows the end of the model")
    return document


class _Decoder:
    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.at = 0
        self.small_objects: dict[bytes, dict[str, Any]] = {}
        self.met_trees = False

    def damaged(self, fault: str) -> XGBoostError:
        return XGBoostError(f"its UBJSON is damaged at byte {self.at}: {fault}")

    def take(self, size: int) -> bytes:
        start, self.at = self.at, self.at + size
        if self.at > len(self.raw):
            raise XGBoostError(f"its UBJSON seems to be cut short: byte {start} starts more than remains")
        return self.raw[start : self.at]

    def skip(self, expected: bytes) -> bool:
        found = self.raw.startswith(expected, self.at)
        self.at += found * len(expected)
        return found

    def length(self) -> int:
        marker = self.take(1)
        is_integer = marker in b"iUIlL"
        length = int.from_bytes(self.take(_NUMBERS[marker].size), signed=marker != b"U") if is_integer else -1
        if length < 0:
            raise self.damaged("a length was expected")
        return length

    def text(self) -> str:
        try:
            return self.take(self.length()).decode()
        except UnicodeDecodeError:
            raise self.damaged("a string is not UTF-8") from None

    def value(self, depth: int) -> Any:
        marker = self.take(1)
        if marker in _NUMBERS:
            return _NUMBERS[marker].unpack(self.take(_NUMBERS[marker].size))[0]
        if marker in b"{[":
            if depth >= MAX_NESTING:
                raise XGBoostError(f"its UBJSON is nested more than {MAX_NESTING} deep")
            return self.object(depth + 1) if marker == b"{" else self.array(depth + 1)
        if marker == b"S":
            return self.text()
        if marker == b"C":
            return self.take(1).decode("latin-1")
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        raise self.damaged(f"{marker!r} starts no value")

    def object(self, depth: int) -> dict[str, Any]:
        # Small objects recur, a few distinct `tree_param`s above all, so each is decoded once and shared.
        end = self.raw.find(b"}", self.at, self.at + _SMALL_OBJECT_BYTES) + 1
        spelling = self.raw[self.at : end]
        if spelling in self.small_objects:
            self.at = end
            return self.small_objects[spelling]
        members: dict[str, Any] = {}
        count = self.length() if self.skip(b"#") else None
        while not self.skip(b"}") if count is None else len(members) < count:
            key = self.text()
            members[key] = self.trees(depth) if key == "trees" and not self.met_trees else self.value(depth)
        if self.at == end:
            self.small_objects[spelling] = members
        return members

    def array(self, depth: int) -> Any:
        if self.skip(b"$"):
            dtype = _DTYPES.get(self.take(1))
            if dtype is None or not self.skip(b"#"):
                raise self.damaged("a typed array needs a numeric type and a count")
            return np.frombuffer(self.take(self.length() * dtype.itemsize), dtype)
        if self.skip(b"#"):
            return [self.value(depth) for _ in range(self.length())]
        items = []
        while not self.skip(b"]"):
            items.append(self.value(depth))
        return items

    def trees(self, depth: int) -> Any:
        self.met_trees, start = True, self.at
        records = self.records(self.length(), depth + 2) if self.skip(b"[#") else None
        if records is None:
            self.at = start
        return records or self.value(depth)

    def records(self, count: int, depth: int) -> Records | None:
        """Reads `count` objects as `Records`. Gives None if any differs from the first in keys or array types."""
        start = self.at
        first = self.value(depth) if count else None
        if not isinstance(first, dict) or not first:
            return None
        members = [_Entry.like(key, item, opens=not place) for place, (key, item) in enumerate(first.items())]
        steps: list[Any] = [tuple(member) for member in members]  # plain tuples unpack faster
        raw, at = self.raw, start
        try:
            for _ in range(count):
                for head, read_head, head_size, item_size, found, joined in steps:
                    found_head, length = read_head(raw, at)
                    if found_head != head:
                        return None
                    at += head_size
                    if item_size:
                        found.append(length)
                        joined += raw[at : (at := at + length * item_size)]
                    else:
                        self.at = at
                        found.append(self.value(depth))
                        at = self.at
                if not raw.startswith(b"}", at):
                    return None
                at += 1
        except struct.error, OverflowError:
            return None
        self.at = at
        columns: dict[str, Ragged | list[Any]] = {
            key: Ragged(np.frombuffer(member.joined, item.dtype), np.array(member.found, np.int64))
            if member.item_size
            else member.found
            for (key, item), member in zip(first.items(), members, strict=True)
        }
        return Records(count, columns)


class _Entry(NamedTuple):
    """One key of a run of like objects, and what has been read for it."""

    head: bytes  # all that precedes the value, or a typed array's count
    read_head: Callable[[bytes, int], tuple[Any, ...]]  # gives the head and that count
    head_size: int
    item_size: int  # 0 unless it is a typed array
    found: list[Any]  # each object's value, or its array's length
    joined: bytearray

    @classmethod
    def like(cls, key: str, item: Any, opens: bool) -> _Entry:
        typed = isinstance(item, np.ndarray)
        head = b"{" * opens + _text(key) + (b"[$" + _MARKERS[item.dtype] + b"#L" if typed else b"")
        layout = struct.Struct(f">{len(head)}s{'Q' if typed else '0s'}")
        return cls(head, layout.unpack_from, layout.size, item.itemsize if typed else 0, [], bytearray())
