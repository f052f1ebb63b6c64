"""A file's trees, checked and converted all at once on their joined arrays."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError
from hornbeam.formats import fields
from hornbeam.formats.fields import MAX_CATEGORIES, MAX_NODES, Ragged, Records, check_limit, offsets, ranges
from hornbeam.formats.xgboost.categories import Codes, pack_sets
from hornbeam.model.schema import ColumnCategories
from hornbeam.model.tree import FLOAT32_MAX, LEAF, NODE, Tree, float32_boundary


class TreeReader:
    """Reads a file's trees. The constructor checks their shape, and `trees` builds them once categories are known.

    Nodes are numbered through the whole forest here. Those that XGBoost pruned stay as leaves that nothing
    points to, with no cover, so that the others keep their ids.
    """

    def __init__(self, records: Records, n_features: int, n_outputs: int) -> None:
        self.records = records
        self.sizes, self.widths = _shapes(records, n_outputs)
        self.starts = offsets(self.sizes)
        self.left = self._per_node(fields.integer_column, "left_children")
        self.right = self._per_node(fields.integer_column, "right_children")
        self.is_leaf = self.left == LEAF
        self.splits = np.flatnonzero(~self.is_leaf)
        self.pruned = self._check_shape()
        self.features = self._per_node(fields.integer_column, "split_indices")[self.splits]
        self._refuse(
            (self.features < 0) | (self.features >= n_features),
            self.splits,
            lambda at: f"it splits on feature {self.features[at]}, but the model has {n_features} features",
        )
        kinds = self._per_node(fields.integer_column, "split_type", optional=True)[self.splits]
        self._refuse((kinds < 0) | (kinds > 1), self.splits, lambda at: f"`split_type` is {kinds[at]}")
        self.is_categorical = kinds == 1
        self.categorical = self.splits[self.is_categorical]
        self.codes = self._read_codes()

    def numeric_columns(self, among: set[int]) -> set[int]:
        """Those of the given columns that have a numeric split."""
        if not among:
            return set()
        features = self.features[~self.is_categorical]
        return set(np.unique(features[np.isin(features, list(among))]).tolist())

    def trees(self, categories: dict[int, ColumnCategories]) -> list[Tree]:
        conditions = self._per_node(fields.float_column, "split_conditions")
        nodes = self._nodes(conditions)
        words, n_words = pack_sets(self.codes, categories)
        word_starts = offsets(n_words)
        tree_word_starts = word_starts[self.categorical.searchsorted(self.starts)]
        nodes["set_start"][self.categorical] = (
            word_starts[:-1] - tree_word_starts[self._tree_of(self.categorical)]
        )
        nodes["set_words"][self.categorical] = n_words
        weights = self._weights()
        values = self._leaf_values(conditions, weights)
        width = int(self.widths.max(initial=1))
        if (self.widths == width).all():
            cells = [Ragged(flat.reshape(-1, width), self.sizes).split() for flat in (values, weights)]
        else:
            pieces = (Ragged(flat, self.sizes * self.widths).split() for flat in (values, weights))
            cells = [
                list(map(np.reshape, each, [(size, -1) for size in self.sizes], strict=True))
                for each in pieces
            ]
        sets = [words[start:stop] for start, stop in pairwise(tree_word_starts.tolist())]
        return list(map(Tree, Ragged(nodes, self.sizes).split(), cells[0], cells[1], sets, strict=True))

    def _weights(self) -> NDArray[np.float32]:
        """All nodes' `base_weights`, flat. A tree grown on projected gradients has too few, and gets zeros."""
        weights, lengths = fields.float_column(self.records, "base_weights")
        expected = self.sizes * self.widths
        n_leaf_cells = fields.float_column(self.records, "leaf_weights")[1]
        projected = (
            (lengths < expected) & (lengths % self.sizes == 0) & (n_leaf_cells > 0) & (self.widths > 1)
        )
        kept = Ragged(weights[np.repeat(~projected, lengths)], lengths * ~projected)
        return self._per_node(lambda *_: kept, "base_weights", expected, optional=projected)

    def _per_node(
        self,
        read: Callable[[Records, str], Ragged],
        key: str,
        expected: NDArray[np.int64] | None = None,
        optional: bool | NDArray[np.bool_] = False,
    ) -> NDArray[Any]:
        """Every tree's array for `key`, joined. An optional one, which old releases omit, defaults to zeros."""
        values, lengths = read(self.records, key)
        expected = self.sizes if expected is None else expected
        absent = (lengths == 0) & optional
        for tree in np.flatnonzero((lengths != expected) & ~absent)[:1]:
            raise XGBoostError(f"tree {tree}: `{key}` has {lengths[tree]} entries, not {expected[tree]}")
        if not (absent & (expected > 0)).any():
            return values
        filled = np.zeros(expected.sum(), values.dtype)
        filled[np.repeat(~absent, expected)] = values
        return filled

    def _tree_of(self, nodes: Any) -> Any:
        return self.starts.searchsorted(nodes, side="right") - 1

    def _refuse(
        self, wrong: NDArray[np.bool_], nodes: NDArray[Any] | None, fault: Callable[[int], str]
    ) -> None:
        """Raises for the first node that is `wrong`. `nodes` gives each flag's node; None means a flag per node."""
        if wrong.any():
            at = int(wrong.argmax())
            node = at if nodes is None else nodes[at]
            tree = self._tree_of(node)
            raise XGBoostError(f"tree {tree}, node {node - self.starts[tree]}: {fault(at)}")

    def _check_shape(self) -> NDArray[np.intp]:
        """Checks that each tree's links form a tree, and returns the pruned leaves, which nothing points to."""
        splits, n_splits = self.splits, np.diff(self.splits.searchsorted(self.starts))
        roots, sizes = np.repeat(self.starts[:-1], n_splits), np.repeat(self.sizes, n_splits)
        left, right = self.left[splits], self.right[splits]
        first = np.minimum(left, right)
        self._refuse(
            (first <= 0) | (np.maximum(left, right) >= sizes),
            splits,
            lambda at: f"its children are {left[at]} and {right[at]}, but must be from 1 to {sizes[at] - 1}",
        )
        children = np.concatenate((roots + left, roots + right, self.starts[:-1]))
        is_reached = np.zeros(len(self.left), bool)
        is_reached[children] = True
        if np.count_nonzero(is_reached) < len(children):
            self._refuse(np.bincount(children) > 1, None, lambda _: "two paths lead to it, or a cycle")
        orphans = np.flatnonzero(~is_reached)
        self._refuse(~self.is_leaf[orphans], orphans, lambda _: "no path from the root reaches this split")
        if (roots + first <= splits).any():
            # Some child precedes its parent, so there may be a detached loop. Leap up, doubling the stride.
            ancestors = np.arange(len(self.left))
            ancestors[roots + left] = ancestors[roots + right] = splits
            for _ in range(int(self.sizes.max()).bit_length()):
                ancestors = ancestors[ancestors]
            self._refuse(ancestors[splits] != roots, splits, lambda _: "it lies on or below a cycle")
        return orphans

    def _read_codes(self) -> Codes:
        ids, n_sets = fields.integer_column(self.records, "categories_nodes")
        firsts = self._per_node(fields.integer_column, "categories_segments", n_sets)
        counts = self._per_node(fields.integer_column, "categories_sizes", n_sets)
        codes, n_codes = fields.integer_column(self.records, "categories")
        trees = np.repeat(np.arange(self.records.count), n_sets)
        for at in np.flatnonzero((ids < 0) | (ids >= self.sizes[trees]))[:1]:
            raise XGBoostError(
                f"tree {trees[at]}: `categories_nodes` names node {ids[at]}, which does not exist"
            )
        nodes, room = self.starts[trees] + ids, n_codes[trees]
        outside = (firsts < 0) | (counts < 0) | (counts > room) | (firsts > room - counts)
        self._refuse(outside, nodes, lambda _: "its set lies outside `categories`")
        self._refuse(np.bincount(trees, counts)[trees] > room, nodes, lambda _: "its tree's sets overlap")
        self._refuse(np.diff(nodes) <= 0, nodes[1:], lambda _: "it is out of order in `categories_nodes`")
        self._refuse(~np.isin(self.categorical, nodes), self.categorical, lambda _: "it lists no categories")
        # A split that was pruned to a leaf can leave its set behind.
        live = nodes.searchsorted(self.categorical)
        codes = codes[ranges(offsets(n_codes)[trees[live]] + firsts[live], counts[live])]
        owners = np.repeat(np.arange(len(live)), counts[live])
        self._refuse(
            (codes < 0) | (codes >= MAX_CATEGORIES),
            self.categorical[owners],
            lambda at: f"the category code {codes[at]} is not from 0 to {MAX_CATEGORIES - 1}",
        )
        return Codes(self.features[self.is_categorical], owners, codes)

    def _nodes(self, conditions: NDArray[np.float32]) -> NDArray[np.void]:
        thresholds = conditions[self.splits]
        thresholds[self.is_categorical] = 0
        self._refuse(np.isnan(thresholds), self.splits, lambda _: "its threshold is NaN")
        nodes = np.zeros(len(self.left), NODE)
        nodes["left"] = self.left
        nodes["right"] = np.where(self.is_leaf, LEAF, self.right)
        nodes["threshold"][self.splits] = float32_boundary(thresholds.clip(-FLOAT32_MAX, FLOAT32_MAX))
        nodes["threshold"][self.categorical] = 0
        nodes["feature"][self.splits] = self.features
        nodes["categorical"][self.categorical] = 1
        nodes["default_left"] = (self._per_node(fields.integer_column, "default_left") != 0) & ~self.is_leaf
        old_vectors = bool((self.widths > 1).any())  # they have no statistics before XGBoost 3.2
        gains = self._per_node(fields.float_column, "loss_changes", optional=old_vectors)
        nodes["gain"][self.splits] = gains[self.splits]
        nodes["cover"] = self._per_node(fields.float_column, "sum_hessian", optional=old_vectors)
        nodes["cover"][self.pruned] = 0
        return nodes

    def _leaf_values(
        self, conditions: NDArray[np.float32], weights: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """All nodes' leaf values, flat, with one for each of a tree's outputs. Splits and pruned nodes have 0."""
        is_live = self.is_leaf.copy()
        is_live[self.pruned] = False
        values, cell_nodes = np.where(is_live, conditions, np.float32(0)), None
        if (self.widths > 1).any():
            node_widths = np.repeat(self.widths, self.sizes)
            cell_nodes = np.repeat(np.arange(len(is_live)), node_widths)
            # Before XGBoost 3.2, a vector leaf is in `base_weights`; since then, in a row of `leaf_weights`.
            values = np.where((is_live & (node_widths > 1))[cell_nodes], weights, values[cell_nodes])
            table, n_cells = fields.float_column(self.records, "leaf_weights")
            leaves = np.flatnonzero(is_live & np.repeat((n_cells > 0) & (self.widths > 1), self.sizes))
            trees, rows, widths = self._tree_of(leaves), self.right[leaves], node_widths[leaves]
            outside = (rows < 0) | (rows >= n_cells[trees] // widths)
            self._refuse(outside, leaves, lambda at: f"`leaf_weights` has no row {rows[at]}")
            sources = ranges(offsets(n_cells)[trees] + rows * widths, widths)
            values[ranges(offsets(node_widths)[leaves], widths)] = table[sources]
        self._refuse(~np.isfinite(values), cell_nodes, lambda at: f"its leaf value is {values[at]}")
        return values


def _shapes(records: Records, n_outputs: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each tree's node count and leaf width."""
    headers = fields.column(records, "tree_param")
    known: dict[int, tuple[int, int]] = {}
    for tree, header in enumerate(headers):
        if id(header) in known:
            continue
        try:
            size = fields.count(header, "num_nodes")
            width = max(1, fields.count(header, "size_leaf_vector", "1"))
            check_limit(size, MAX_NODES, "nodes")
        except XGBoostError as error:
            raise XGBoostError(f"tree {tree}: {error}") from None
        if size == 0:
            raise XGBoostError(f"tree {tree} has no nodes")
        if width not in (1, n_outputs):
            raise XGBoostError(
                f"tree {tree} has {width} values a leaf, but the model has {n_outputs} outputs"
            )
        known[id(header)] = size, width
    sizes, widths = np.array([known[id(header)] for header in headers], np.int64).reshape(-1, 2).T.copy()
    check_limit(int(sizes.sum()), MAX_NODES, "nodes")
    return sizes, widths
