"""A forest's trees in a file's layout, converted all at once on their joined arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError
from hornbeam.formats.fields import MAX_SET_BITS, Ragged, Records, check_limit, offsets
from hornbeam.formats.xgboost.categories import unpack_sets
from hornbeam.model.schema import Schema
from hornbeam.model.tree import FLOAT32_MAX, LEAF, NODE, Tree, float32_boundary

_NO_NODE = 2**31 - 1  # the root's parent, and a pruned node's feature
_NO_CONDITION = np.float32(1e-45)


def write_trees(trees: list[Tree], schema: Schema, note: str) -> tuple[Records, dict[int, NDArray[np.int64]]]:
    """The trees as records and, by tree, the nodes whose thresholds float32 cannot hold.

    `note` goes into the first tree's header, after its count of pruned nodes.
    """
    sizes = np.array([len(tree.nodes) for tree in trees], np.int64)
    widths = np.array([tree.values.shape[1] for tree in trees], np.int64)
    starts = offsets(sizes)
    nodes = np.frombuffer(b"".join([tree.nodes.tobytes() for tree in trees]), NODE)
    left, right = nodes["left"].copy(), nodes["right"].copy()
    is_leaf = left == LEAF
    splits = np.flatnonzero(~is_leaf)
    split_type = nodes["categorical"] & ~is_leaf
    default_left = nodes["default_left"] & ~is_leaf
    features = nodes["feature"] * ~is_leaf

    categorical = np.flatnonzero(split_type)
    categories = _categories(trees, nodes, categorical, starts, schema)

    roots = np.repeat(starts[:-1], np.diff(splits.searchsorted(starts)))
    parents = np.full(len(nodes), -2, np.int32)
    parents[roots + left[splits]] = parents[roots + right[splits]] = splits - roots
    parents[starts[:-1]] = np.where(widths > 1, -1, _NO_NODE)
    pruned = np.flatnonzero(parents == -2)
    parents[pruned], features[pruned], default_left[pruned] = 0, _NO_NODE, 1

    values = _joined([tree.values for tree in trees])
    if not np.isfinite(values).all():
        raise XGBoostError("a leaf is infinite or NaN")
    weights = _finite(_joined([tree.weights for tree in trees]))
    conditions, vector_leaves = values, {}
    if (widths > 1).any():
        node_widths = np.repeat(widths, sizes)
        conditions = np.where(node_widths > 1, _NO_CONDITION, values[offsets(node_widths)[:-1]])
        has_row = is_leaf & (node_widths > 1)
        rows = offsets(has_row)
        right[has_row] = (rows[:-1] - np.repeat(rows[starts[:-1]], sizes))[has_row]
        in_table = np.repeat(has_row, node_widths)
        weights[in_table] = table = values[in_table]  # before XGBoost 3.2, `base_weights` holds the leaves
        vector_leaves["leaf_weights"] = Ragged(table, np.diff(rows[starts]) * widths)
    numeric = splits[split_type[splits] == 0] if len(categorical) else splits
    thresholds = nodes["threshold"][numeric].clip(-FLOAT32_MAX, FLOAT32_MAX)
    conditions[numeric] = rounded = thresholds.astype(np.float32)
    conditions[categorical] = _NO_CONDITION

    columns: dict[str, Any] = {
        "base_weights": Ragged(weights, sizes * widths),
        **categories,
        "default_left": Ragged(default_left, sizes),
        "id": list(range(len(trees))),
        **vector_leaves,
        "left_children": Ragged(left, sizes),
        "loss_changes": Ragged(_finite(nodes["gain"].copy()), sizes),
        "parents": Ragged(parents, sizes),
        "right_children": Ragged(right, sizes),
        "split_conditions": Ragged(conditions, sizes),
        "split_indices": Ragged(features, sizes),
        "split_type": Ragged(split_type, sizes),
        "sum_hessian": Ragged(_finite(nodes["cover"].copy()), sizes),
        "tree_param": _headers(sizes, widths, np.diff(pruned.searchsorted(starts)), schema.n_features, note),
    }
    finer = numeric[float32_boundary(rounded) != thresholds]
    bounds = finer.searchsorted(starts)
    having = np.flatnonzero(np.diff(bounds)).tolist()
    finer_by_tree = {tree: finer[bounds[tree] : bounds[tree + 1]] - starts[tree] for tree in having}
    return Records(len(trees), columns), finer_by_tree


def _joined(arrays: list[NDArray[np.float32]]) -> NDArray[np.float32]:
    return np.concatenate([np.empty(0, np.float32), *arrays], axis=None, dtype=np.float32)


def _finite(statistics: NDArray[np.float32]) -> NDArray[np.float32]:
    """Replaces infinities and NaN, which standard JSON lacks. A gain overflows float32 when labels are huge."""
    return statistics if np.isfinite(statistics).all() else np.nan_to_num(statistics)


def _categories(
    trees: list[Tree],
    nodes: NDArray[np.void],
    splits: NDArray[np.intp],
    starts: NDArray[np.int64],
    schema: Schema,
) -> dict[str, Ragged]:
    """The four arrays that describe categorical splits."""
    bounds = splits.searchsorted(starts)
    n_splits = np.diff(bounds)
    sets = [trees[tree].sets for tree in np.flatnonzero(n_splits).tolist()]
    words = np.concatenate([np.empty(0, np.uint32), *sets])
    check_limit(32 * len(words), MAX_SET_BITS, "bits in its categorical splits")
    first_words = np.repeat(offsets(np.array([len(each) for each in sets]))[:-1], n_splits[n_splits > 0])
    set_starts, set_sizes = first_words + nodes["set_start"][splits], nodes["set_words"][splits]
    _, owners, codes = unpack_sets(words, set_starts, set_sizes, nodes["feature"][splits], schema.categories)
    counts = np.bincount(owners, minlength=len(splits))
    firsts = offsets(counts)
    return {
        "categories": Ragged(codes.astype(np.int32), np.diff(firsts[bounds])),
        "categories_nodes": Ragged((splits - np.repeat(starts[:-1], n_splits)).astype(np.int32), n_splits),
        "categories_segments": Ragged(firsts[:-1] - np.repeat(firsts[bounds[:-1]], n_splits), n_splits),
        "categories_sizes": Ragged(counts.astype(np.int64), n_splits),
    }


def _headers(
    sizes: NDArray[Any], widths: NDArray[Any], n_pruned: NDArray[Any], n_features: int, note: str
) -> list[Any]:
    shapes = list(zip(sizes.tolist(), widths.tolist(), n_pruned.tolist(), strict=True))
    distinct = {
        (size, width, pruned): {
            "num_deleted": str(pruned),
            "num_feature": str(n_features),
            "num_nodes": str(size),
            "size_leaf_vector": str(width),
        }
        for size, width, pruned in set(shapes)
    }
    headers = [distinct[shape] for shape in shapes]
    if note:
        headers[0] = headers[0] | {"num_deleted": headers[0]["num_deleted"] + note}
    return headers
