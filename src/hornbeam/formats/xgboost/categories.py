"""Categories in a file: the `cats` object that lists them, and splits as lists of codes in place of bit sets."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError
from hornbeam.formats import fields
from hornbeam.formats.fields import MAX_CATEGORIES, MAX_SET_BITS, check_limit, offsets, ranges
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
            listed[column] = categories_from_file(values, column)
    return listed


def categories_from_file(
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


class Codes(NamedTuple):
    """The codes that go right at each of a forest's categorical splits."""

    features: NDArray[Any]  # (splits,)
    owners: NDArray[Any]  # (codes,): the split that each belongs to, ascending
    codes: NDArray[Any]  # (codes,)


def spare_code(categories: ColumnCategories) -> int:
    """A code that no category has. XGBoost cannot read an empty set, so this stands in for one."""
    if not categories.coded:
        return len(categories.values)
    return int(np.setdiff1d(np.arange(len(categories.values) + 1), categories.values)[0])


def settle_categories(
    splits: Codes,
    declared: set[int],
    listed: dict[int, ColumnCategories],
    remembered: dict[int, ColumnCategories],
) -> dict[int, ColumnCategories]:
    """Decides each categorical column's categories.

    They are those that `cats` lists; else ours, if the splits still fit them; else the codes that the splits name.
    """
    categories = dict(listed)
    features = splits.features[splits.owners].astype(np.int64)
    unlisted = ~np.isin(features, list(listed))
    keys = np.unique(features[unlisted] * MAX_CATEGORIES + splits.codes[unlisted])
    for column in (declared | set(splits.features.tolist())) - set(listed):
        start, stop = keys.searchsorted([column * MAX_CATEGORIES, (column + 1) * MAX_CATEGORIES])
        named, ours = keys[start:stop] % MAX_CATEGORIES, remembered.get(column)
        if ours is not None:
            known = ours.values if ours.coded else np.arange(len(ours.values))
            if np.isin(named, np.append(known, spare_code(ours))).all():
                categories[column] = ours
                continue
        categories[column] = ColumnCategories(named, coded=True, open_ended=True)
    return dict(sorted(categories.items()))


def pack_sets(
    splits: Codes, categories: dict[int, ColumnCategories]
) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """Packs the splits' codes as bit sets, dropping unknown ones. Returns the words, and how many each split has."""
    n_categories, is_coded, first_code, _ = _lookup(categories, splits.features)
    positions = splits.codes.astype(np.int64)
    coded = is_coded[splits.owners]
    if coded.any():
        keys = np.concatenate(
            [column * MAX_CATEGORIES + found.values for column, found in categories.items() if found.coded]
            + [[np.iinfo(np.int64).max]]
        )
        order, owners = np.argsort(keys), splits.owners[coded]
        wanted = splits.features[owners].astype(np.int64) * MAX_CATEGORIES + positions[coded]
        nearest = order[keys[order].searchsorted(wanted)]
        positions[coded] = np.where(keys[nearest] == wanted, nearest - first_code[owners], MAX_CATEGORIES)
    kept = positions < n_categories[splits.owners]
    owners, positions = splits.owners[kept], positions[kept]
    n_words = np.zeros(len(splits.features), np.int64)
    np.maximum.at(n_words, owners, (positions >> 5) + 1)
    starts = offsets(n_words)
    check_limit(32 * int(starts[-1]), MAX_SET_BITS, "bits in its categorical splits")
    words = np.zeros(starts[-1], np.uint32)
    np.bitwise_or.at(words, starts[owners] + (positions >> 5), (1 << (positions & 31)).astype(np.uint32))
    return words, n_words


def unpack_sets(
    words: NDArray[np.uint32],
    starts: NDArray[Any],
    n_words: NDArray[Any],
    features: NDArray[Any],
    categories: dict[int, ColumnCategories],
) -> Codes:
    """Unpacks the splits' bit sets into the codes that go right at each."""
    n_categories, is_coded, first_code, category_codes = _lookup(categories, features)
    sources = ranges(starts, n_words)
    occupied = np.flatnonzero(words[sources])
    packed = words[sources[occupied]].astype("<u4").view(np.uint8)
    bits = np.flatnonzero(np.unpackbits(packed, bitorder="little"))
    owners = np.repeat(np.arange(len(features)), n_words)[occupied][bits >> 5]
    positions = (sources[occupied][bits >> 5] - starts[owners]) * 32 + (bits & 31)

    kept = positions < n_categories[owners]
    owners, codes = owners[kept], positions[kept]
    coded = is_coded[owners]
    codes[coded] = category_codes[first_code[owners[coded]] + codes[coded]]

    empty = np.flatnonzero(np.bincount(owners, minlength=len(features)) == 0)
    spares = {column: spare_code(categories[column]) for column in set(features[empty].tolist())}
    owners = np.append(owners, empty)
    codes = np.append(codes, np.array([spares[column] for column in features[empty].tolist()], np.int64))
    if len(codes) and codes.max() >= MAX_CATEGORIES:
        raise XGBoostError(f"a model file cannot hold the category code {codes.max()}")
    order = np.argsort(owners * MAX_CATEGORIES + codes, kind="stable")
    return Codes(features, owners[order], codes[order])


def _lookup(categories: dict[int, ColumnCategories], features: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """Describes each split's column: its number of categories, whether it is coded, and where its codes start.

    A fourth array, which those starts index, joins the codes of all coded columns.
    """
    columns = np.array(list(categories), np.int64)
    order = np.argsort(columns)
    index = order[columns[order].searchsorted(features)]
    counts = np.array([len(found.values) for found in categories.values()], np.int64)
    coded = np.array([found.coded for found in categories.values()], bool)
    codes = np.concatenate(
        [np.empty(0, np.int64), *(found.values for found in categories.values() if found.coded)]
    )
    return counts[index], coded[index], offsets(counts * coded)[index], codes.astype(np.int64)
