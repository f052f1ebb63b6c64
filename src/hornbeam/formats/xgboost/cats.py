"""The `cats` object, in which XGBoost lists each column's string or integer categories."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError
from hornbeam.formats import fields
from hornbeam.formats.records import offsets
from hornbeam.formats.xgboost.limits import MAX_CATEGORIES, check_limit
from hornbeam.model.schema import ColumnCategories, Schema

_INTEGER_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=9))
_INT64 = 15
# XGBoost orders strings by signed bytes, so whatever is not ASCII comes first.
_SIGNED_ORDER = bytes(byte ^ 0x80 for byte in range(256))


def can_list(categories: ColumnCategories) -> bool:
    if categories.coded or not len(categories.values):
        return False
    if categories.values.dtype.kind != "O":
        return categories.values.dtype.kind == "i"
    try:
        "".join(categories.values).encode()
    except UnicodeEncodeError:
        return False
    return True


def write_cats(schema: Schema) -> dict[str, Any]:
    listed = {
        column: categories for column, categories in sorted(schema.categories.items()) if can_list(categories)
    }
    none = np.empty(0, np.int32)
    if not listed:
        return {"enc": [], "feature_segments": none, "sorted_idx": none}
    encodings: list[dict[str, Any]] = [{"offsets": none, "values": np.empty(0, np.int8)}] * schema.n_features
    counts, orders = np.zeros(schema.n_features, np.int64), []
    for column, categories in listed.items():
        encodings[column], order = _encode(categories.values)
        counts[column] = len(order)
        orders.append(order)
    # XGBoost 3.5 prefers a new key, under which it expects unsigned order. For ASCII one order suits both keys.
    texts = [encoding for encoding in encodings if "offsets" in encoding]
    if all((encoding["values"] >= 0).all() for encoding in texts):
        for encoding in texts:
            encoding["utf8_bytes"] = encoding["values"].view(np.uint8)
    return {
        "enc": encodings,
        "feature_segments": offsets(counts).astype(np.int32),
        "sorted_idx": np.concatenate(orders).astype(np.int32),
    }


def _encode(values: NDArray[Any]) -> tuple[dict[str, Any], NDArray[np.intp]]:
    if values.dtype.kind == "i":
        return {"type": _INT64, "values": values.astype(np.int64)}, np.argsort(values)
    texts = [value.encode() for value in values]
    keys = [text.translate(_SIGNED_ORDER) for text in texts]
    encoding = {
        "offsets": offsets(np.array([len(text) for text in texts])).astype(np.int32),
        "values": np.frombuffer(b"".join(texts), np.int8),
    }
    return encoding, np.array(sorted(range(len(keys)), key=keys.__getitem__))


def read_cats(booster_model: dict[str, Any], n_features: int) -> dict[int, ColumnCategories]:
    encodings = fields.field(fields.field(booster_model, "cats", dict, {}), "enc", list, [])
    if len(encodings) not in (0, n_features):
        raise XGBoostError(f"`cats` describes {len(encodings)} features, but the model has {n_features}")
    listed = {}
    for column, encoding in enumerate(encodings):
        try:
            values = _decode(encoding)
        except XGBoostError as error:
            raise XGBoostError(f"in the categories of feature {column}, {error}") from None
        if len(values):
            listed[column] = checked_categories(values, column)
    return listed


def checked_categories(
    values: NDArray[Any], column: int, coded: bool = False, open_ended: bool = False
) -> ColumnCategories:
    check_limit(len(values), MAX_CATEGORIES, f"categories in feature {column}")
    if len(set(values.tolist())) < len(values):
        raise XGBoostError(f"feature {column} lists a category twice")
    if coded and (values.dtype.kind != "i" or not ((values >= 0) & (values < MAX_CATEGORIES)).all()):
        raise XGBoostError(
            f"feature {column}'s category codes must be integers from 0 to {MAX_CATEGORIES - 1}"
        )
    return ColumnCategories(values, coded, open_ended)


def _decode(encoding: Any) -> NDArray[Any]:
    renamed = isinstance(encoding, dict) and "utf8_bytes" in encoding  # since XGBoost 3.5
    values = fields.integers(encoding, "utf8_bytes" if renamed else "values")
    if "type" in encoding:
        dtype = _INTEGER_TYPES.get(fields.field(encoding, "type", int))
        if dtype is None:
            raise XGBoostError(f"`type` {encoding['type']} is not an integer type")
        if dtype == "u8" and (values < 0).any():
            raise XGBoostError("a value is too large for int64")
        return values.astype(dtype).astype(np.int64)  # unsigned values are stored as their signed twins
    bounds, raw = fields.integers(encoding, "offsets").tolist(), values.astype(np.uint8).tobytes()
    if bounds and (bounds != sorted(bounds) or bounds[0] < 0 or bounds[-1] > len(raw)):
        raise XGBoostError("`offsets` do not fit `values`")
    try:
        return np.array([raw[start:stop].decode() for start, stop in pairwise(bounds)], object)
    except UnicodeDecodeError:
        raise XGBoostError("a name is not UTF-8") from None
