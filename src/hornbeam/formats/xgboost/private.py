"""Hornbeam's private record: what XGBoost's layout has no place for, as one JSON string in a model's attributes.

XGBoost carries attributes along while it trains on, slices or renames a model. So each fact here is
applied only where the rest of the file still agrees with it.
"""

import base64
import json
import re
import zlib
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError
from hornbeam.formats import fields
from hornbeam.formats.xgboost.categories import can_list, categories_from_file
from hornbeam.formats.xgboost.settings import same_in_float32
from hornbeam.model.model import Forest, Linear, Model
from hornbeam.model.schema import CONSTRAINED_ZERO, TIME_KINDS, ColumnCategories
from hornbeam.model.tree import FLOAT32_MAX, LEAF, Tree
from hornbeam.objectives.links import Link
from hornbeam.params import explicit
from hornbeam.params.resolved import ABOUT_THE_MACHINE

ATTRIBUTE = "hornbeam"
VERSION = 2

_REFUSED_IN_NAMES = re.compile("[][<\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")
_CATEGORY_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "O": str}


def stand_in_names(names: tuple[str, ...]) -> list[str]:
    """The names, with any that XGBoost would refuse or garble replaced by a distinct look-alike."""
    if not _REFUSED_IN_NAMES.search("".join(names)):
        return list(names)
    taken, stand_ins = set(names), []
    for column, name in enumerate(names):
        stand_in = _REFUSED_IN_NAMES.sub("_", name)
        while stand_in != name and stand_in in taken:
            stand_in += f"_{column}"
        taken.add(stand_in)
        stand_ins.append(stand_in)
    return stand_ins


def write_private(
    model: Model, file_names: list[str], finer_nodes: dict[int, NDArray[np.int64]], padded: bool
) -> str:
    schema, learner = model.schema, model.learner
    # A pass that revised the trees is over: training on from the file must grow new ones, as in XGBoost.
    revising = ("process_type", "updater") if model.params.get("process_type") == "update" else ()
    left_out = (*ABOUT_THE_MACHINE, *revising)
    record: dict[str, Any] = {
        "version": VERSION,
        "shape": [int(schema.n_features), model.n_outputs],
        "params": {name: value for name, value in model.params.items() if name not in left_out},
        "base_score": model.base_score.tolist(),
        "float64_output": bool(model.float64_output),
        "missing": float(schema.missing),
        "extras": model.extras,
        "names": {
            stand_in: name
            for name, stand_in in zip(schema.names or (), file_names, strict=True)
            if name != stand_in
        },
        "levels": [
            {
                "column": int(column),
                "type": categories.values.dtype.kind,
                "values": categories.values.tolist(),
                "coded": bool(categories.coded),
                "open_ended": bool(categories.open_ended),
            }
            for column, categories in sorted(schema.categories.items())
            if isinstance(learner, Linear) or not can_list(categories)
        ],
    }
    marked = {
        "blank": schema.blank,
        "recoded": [column for column, categories in schema.categories.items() if categories.recoded],
        "imported": [column for column, categories in schema.categories.items() if categories.imported],
    }
    record |= {mark: sorted(map(int, columns)) for mark, columns in marked.items() if columns}
    if padded:
        record["rounds_before_padding"] = learner.n_rounds
    if schema.zero_rules is not None:
        record["zero_rules"] = _pack_rules(schema.zero_rules)
    if schema.time_kinds is not None:
        record["time_kinds"] = {
            kind: sorted(int(column) for column, held in schema.time_kinds.items() if held == kind)
            for kind in TIME_KINDS
        }
    if isinstance(learner, Forest):
        record["thresholds"] = [
            {
                "tree": tree,
                "check": _fingerprint(learner.trees[tree]),
                "nodes": nodes.tolist(),
                "values": learner.trees[tree].nodes["threshold"][nodes].tolist(),
            }
            for tree, nodes in finer_nodes.items()
        ]
    else:
        record["bias"] = learner.bias.tolist()
    text = json.dumps(record, separators=(",", ":"), sort_keys=True)
    # XGBoost garbles a backslash before "u" when it saves JSON, so the text must hold no backslash.
    return text.replace("%", "%25").replace("\\", "%5C")


class Private:
    """Reads a file's private record. It is empty if the file has none, or it describes a model of another shape."""

    def __init__(self, text: str | None, n_features: int, n_outputs: int) -> None:
        self.n_features = n_features
        self.record: dict[str, Any] = {}
        if text is None:
            return
        try:
            record = json.loads(text.replace("%5C", "\\").replace("%25", "%"))
        except ValueError, RecursionError:
            raise XGBoostError(f"the attribute `{ATTRIBUTE}` is damaged") from None
        if fields.field(record, "version", int) > VERSION:
            raise XGBoostError("a newer release of Hornbeam wrote it; upgrade to read it")
        if record.get("shape") == [n_features, n_outputs]:
            self.record = record

    def params(self) -> dict[str, Any]:
        return explicit(fields.field(self.record, "params", dict, {}))

    def extras(self) -> dict[str, Any]:
        return fields.field(self.record, "extras", dict, {})

    def missing(self) -> float:
        return fields.field(self.record, "missing", float, np.nan)

    def bias(self) -> NDArray[np.float32] | None:
        return fields.floats(self.record, "bias") if "bias" in self.record else None

    def intercept(
        self, stated: NDArray[np.float64], link: Link, linear: bool
    ) -> tuple[NDArray[np.float64], bool]:
        """The unrounded base score, and whether predictions need float64. A `linear` file states one score only."""
        if self.record:
            exact, compared = fields.doubles(self.record, "base_score"), slice(1 if linear else None)
            agrees = same_in_float32(exact[compared].tolist(), stated[compared].tolist())
            if agrees and exact.shape == stated.shape and np.isfinite(exact).all():
                return exact, fields.field(self.record, "float64_output", bool, False)
        return link.storable(stated), False

    def without_padding(self, forest: Forest) -> Forest:
        """The forest without the round of zeros that was added for old releases of XGBoost, if that is its last."""
        n_rounds = fields.field(self.record, "rounds_before_padding", int, -1)
        if n_rounds < 0 or n_rounds != forest.n_rounds - 1:
            return forest
        is_empty = not any(tree.values.any() for tree in forest.trees[forest.round_starts[-2] :])
        return forest.first_rounds(n_rounds) if is_empty else forest

    def names(self, stated: list[str]) -> list[str]:
        originals = fields.field(self.record, "names", dict, {})
        return [fields.field(originals, name, str, name) for name in stated] if originals else stated

    def categories(self) -> dict[int, ColumnCategories]:
        found = {}
        for entry in fields.field(self.record, "levels", list, []):
            column, items = fields.field(entry, "column", int), fields.field(entry, "values", list)
            kind = _CATEGORY_TYPES.get(fields.field(entry, "type", str))
            if not (0 <= column < self.n_features and kind and all(type(item) is kind for item in items)):
                raise XGBoostError(f"the attribute `{ATTRIBUTE}` has damaged categories for feature {column}")
            dtype = object if kind is str else kind
            values = fields.integers(entry, "values") if kind is int else np.array(items, dtype)
            flags = (fields.field(entry, flag, bool) for flag in ("coded", "open_ended"))
            found[column] = categories_from_file(values, column, *flags)
        return found

    def marked(self, mark: str, holder: dict[str, Any] | None = None) -> frozenset[int]:
        holder = self.record if holder is None else holder
        columns = fields.integers(holder, mark).tolist() if mark in holder else []
        if not all(0 <= column < self.n_features for column in columns):
            raise XGBoostError(f"the attribute `{ATTRIBUTE}` has damaged `{mark}` features")
        return frozenset(columns)

    def time_kinds(self) -> dict[int, str] | None:
        if "time_kinds" not in self.record:
            return None
        by_kind = fields.field(self.record, "time_kinds", dict)
        return {column: kind for kind in TIME_KINDS for column in self.marked(kind, by_kind)}

    def with_origins(self, categories: dict[int, ColumnCategories]) -> dict[int, ColumnCategories]:
        """The categories, marked as `recoded` or `imported`, which decides whether bare codes may stand for them."""
        recoded, imported = self.marked("recoded"), self.marked("imported") if self.record else categories
        found = dict(categories)
        for column, own in categories.items():
            if not own.coded:
                found[column] = (
                    own.as_recoded() if column in recoded else replace(own, imported=column in imported)
                )
        return found

    def blank(self, learner: Forest | Linear, categories: dict[int, ColumnCategories]) -> frozenset[int]:
        """The columns that training found empty, unless XGBoost has used them since."""
        if not (blank := self.marked("blank").difference(categories)):
            return blank
        if isinstance(learner, Linear):
            return blank.difference(np.flatnonzero(learner.coefficients.any(axis=1)).tolist())
        splits = (tree.nodes["feature"][tree.nodes["left"] != LEAF] for tree in learner.trees)
        return blank.difference(*(features.tolist() for features in splits))

    def zero_rules(self) -> NDArray[np.uint8] | None:
        if "zero_rules" not in self.record:
            return None
        rules = _unpack_rules(self.record["zero_rules"], self.n_features)
        if rules is None:
            raise XGBoostError(f"the attribute `{ATTRIBUTE}` has damaged `zero_rules`")
        return rules

    def with_exact_thresholds(self, trees: list[Tree]) -> list[Tree]:
        """Restores float64 thresholds. Trees are matched by fingerprint, since XGBoost may slice or refresh them."""
        entries = fields.field(self.record, "thresholds", list, [])
        if not entries:
            return trees
        checks = dict(enumerate(map(_fingerprint, trees)))
        by_place = {fields.field(entry, "tree", int): entry for entry in entries}
        by_check = {fields.field(entry, "check", int): entry for entry in entries}
        if any(checks.get(tree) != entry["check"] for tree, entry in by_place.items()):
            by_place = {tree: by_check[check] for tree, check in checks.items() if check in by_check}
        return [_refined(tree, by_place[at], at) if at in by_place else tree for at, tree in enumerate(trees)]


def _rounded(thresholds: NDArray[np.float64]) -> NDArray[np.float32]:
    return thresholds.clip(-FLOAT32_MAX, FLOAT32_MAX).astype("<f4") + np.float32(0)  # -0 becomes 0


def _fingerprint(tree: Tree) -> int:
    splits = tree.nodes[(tree.nodes["left"] != LEAF) & (tree.nodes["categorical"] == 0)]
    parts = splits["feature"].astype("<i4"), _rounded(splits["threshold"]), tree.values.astype("<f4")
    return zlib.crc32(b"".join(part.tobytes() for part in parts))


def _refined(tree: Tree, entry: dict[str, Any], place: int) -> Tree:
    ids, exact, nodes = fields.integers(entry, "nodes"), fields.doubles(entry, "values"), tree.nodes.copy()
    in_range = ((ids >= 0) & (ids < len(nodes))).all()
    if not in_range or not np.array_equal(_rounded(exact), _rounded(nodes["threshold"][ids])):
        raise XGBoostError(f"the attribute `{ATTRIBUTE}` has damaged thresholds for tree {place}")
    nodes["threshold"][ids] = exact
    return replace(tree, nodes=nodes)


def _pack_rules(rules: NDArray[np.uint8]) -> int | str:
    """The one rule that all features share, or else two bits per feature in base64.

    Not compressed, as zlib's builds give different bytes and a model's file must not depend on the machine.
    """
    if len(rules) and (rules == rules[0]).all():
        return int(rules[0])
    return base64.b64encode(np.packbits(np.stack((rules >> 1, rules & 1), axis=1)).tobytes()).decode()


def _unpack_rules(packed: Any, n_features: int) -> NDArray[np.uint8] | None:
    if isinstance(packed, int):
        return np.full(n_features, packed, np.uint8) if 0 <= packed <= CONSTRAINED_ZERO else None
    try:
        bits = np.unpackbits(np.frombuffer(base64.b64decode(packed), np.uint8))[: 2 * n_features]
    except TypeError, ValueError:
        return None
    return (bits[::2] << 1 | bits[1::2]).astype(np.uint8) if len(bits) == 2 * n_features else None
