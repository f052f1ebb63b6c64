"""A tree's nodes and features as people read them: the one description behind dumps, tables and pictures."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.errors import XGBoostError
from hornbeam.model.schema import Schema
from hornbeam.model.tree import LEAF, Tree, float32_boundary

FilePath = str | os.PathLike[str]


class FeatureMap:
    """Features' names and types: the model's own, except where a feature map file gives others."""

    def __init__(self, schema: Schema, fmap: FilePath | None = "") -> None:
        self.schema = schema
        self.mapped = _read(fmap) if fmap else {}

    def name(self, feature: int) -> str:
        if feature in self.mapped:
            return self.mapped[feature][0]
        return self.schema.names[feature] if self.schema.names else f"f{feature}"

    def kind(self, feature: int) -> str:
        if feature in self.mapped:
            return self.mapped[feature][1]
        return self.schema.types[feature] if self.schema.types else "q"


def _read(path: FilePath) -> dict[int, tuple[str, str]]:
    try:
        lines = Path(path).expanduser().read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise XGBoostError(f"Cannot read the feature map {path}: {error}") from error
    mapped: dict[int, tuple[str, str]] = {}
    names = set()
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        match = re.fullmatch(r"([0-9]{1,18})\s+(.*\S)\s+(i|q|int|float|c)", line.strip())
        if not match or int(match[1]) in mapped or match[2] in names:
            raise XGBoostError(
                f"Line {number} of the feature map {path} should hold a new index, a new name and a type "
                f"(i, q, int, float or c), separated by tabs; got {line[:80]!r}."
            )
        mapped[int(match[1])] = match[2], match[3]
        names.add(match[2])
    return mapped


@dataclass(slots=True)
class Leaf:
    id: int
    depth: int
    cover: float
    values: list[float]


@dataclass(slots=True)
class Split:
    """A split as a question: is the value below `threshold`, or among `codes`, or (for an indicator) set?"""

    id: int
    depth: int
    cover: float
    gain: float
    name: str
    left: int
    right: int
    yes: int
    missing: int
    threshold: float | None = None
    threshold_text: str = ""
    codes: list[int] | None = None  # as a model file stores them
    categories: list[Any] | None = None  # the values that the codes stand for
    flag_ways: tuple[int, int] | None = None  # for a feature of type "i": the children that 0 and 1 go to

    @property
    def no(self) -> int:
        return self.right if self.yes == self.left else self.left

    @property
    def is_indicator(self) -> bool:
        return self.threshold is None and self.codes is None


def outline(tree: Tree, features: FeatureMap) -> list[Leaf | Split]:
    """Describes a tree's nodes, depth first and left before right. Nodes that were pruned away are left out."""
    nodes, values = tree.nodes, tree.values.tolist()
    rounded = nodes["threshold"].astype(np.float32)
    is_fine = float32_boundary(rounded) != nodes["threshold"]
    thresholds = np.where(is_fine, nodes["threshold"], rounded + np.float32(0)).tolist()
    gains, covers = (np.nan_to_num(nodes[key]).tolist() for key in ("gain", "cover"))
    links = nodes[["left", "right", "feature", "default_left", "categorical"]].tolist()
    described: list[Leaf | Split] = []
    waiting = [(0, 0)]
    while waiting:
        at, depth = waiting.pop()
        left, right, feature, default_left, categorical = links[at]
        if left == LEAF:
            described.append(Leaf(at, depth, covers[at], values[at]))
            continue
        missing = left if default_left else right
        split = Split(at, depth, covers[at], gains[at], features.name(feature), left, right, left, missing)
        if categorical:
            _ask_about_categories(split, tree, feature, features)
        else:
            _ask_about_number(split, thresholds[at], bool(is_fine[at]), feature, features)
        described.append(split)
        waiting += [(right, depth + 1), (left, depth + 1)]
    return described


def _ask_about_categories(split: Split, tree: Tree, feature: int, features: FeatureMap) -> None:
    categories, positions = features.schema.categories[feature], tree.right_categories(split.id)
    split.yes = split.right
    positions = positions[positions < len(categories.values)]
    split.categories = categories.values[positions].tolist()
    split.codes = split.categories if categories.coded else positions.tolist()


def _ask_about_number(
    split: Split, threshold: float, is_fine: bool, feature: int, features: FeatureMap
) -> None:
    kind = features.kind(feature)
    if kind == "i":
        # An indicator shows two ways, "set" and "not set or missing", so it serves only where that is true.
        # In a feature map, "not set" means absent rather than zero.
        if_zero, if_one = (split.left if value < threshold else split.right for value in (0, 1))
        split.flag_ways = if_zero, if_one
        if if_one != split.missing and (if_zero == split.missing or feature in features.mapped):
            split.yes = if_one
            return
    split.threshold = threshold
    if kind in ("i", "int") and abs(threshold) < 2**63:
        split.threshold_text = str(math.ceil(threshold))
    else:
        split.threshold_text = repr(threshold) if is_fine else f"{threshold:.9g}"
