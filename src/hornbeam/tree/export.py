"""From the state of a finished tree to a `Tree`, with its leaf values and category sets."""

from typing import Annotated

import numpy as np

from hornbeam.jit.arrays import I32, I64, U32, Array, F32x2, I64x2, Of, enlarged
from hornbeam.jit.intrinsics import atomic_add, fmin, imax
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema
from hornbeam.model.tree import FLOAT32_MAX, LEAF, NODE, Tree
from hornbeam.numerics.exp_log import INF
from hornbeam.tree.gain import leaf_weight
from hornbeam.tree.state import (
    CATEGORIES_LEFT,
    DONE,
    NEEDS_ROOM,
    NONE,
    NOT_FINITE,
    NUMERIC,
    TreeState,
    cover_of,
    real_sums,
)

NODES, WORDS = range(2)  # the words hold the category sets


class GrownTrees(Struct):
    """Finished trees, which growers on several threads may add to until Python collects them."""

    first_number: int  # of the tree that comes first
    extents: I64x2  # by tree: where its nodes start and how many they are, then the same for its words
    used: I64  # NODES and WORDS. Either passes the length of its arrays if a tree found no room
    nodes: Annotated[Array, Of(NODE)]
    values: F32x2
    weights: F32x2
    sets: U32

    def __init__(self, n_outputs: int, most_trees: int) -> None:
        values = np.empty((0, n_outputs), np.float32)
        extents, used = np.empty((most_trees, 4), np.int64), np.zeros(2, np.int64)
        super().__init__(extents=extents, used=used, values=values, weights=values)
        self._used = used.data

    def make_room(self) -> None:
        n_nodes, n_words = self._used
        if n_nodes > len(self.nodes):
            for name in ("nodes", "values", "weights"):
                setattr(self, name, enlarged(getattr(self, name), 2 * n_nodes))
            self._raw_nodes = self.nodes.view(np.uint8).data
        if n_words > len(self.sets):
            self.sets = enlarged(self.sets, 2 * n_words)

    def collect(self, n_trees: int) -> list[Tree]:
        """Takes the trees out. They are slices of one copy."""
        n_nodes, n_words = self._used
        self._used[NODES] = self._used[WORDS] = 0
        # The nodes are copied as bytes, because NumPy copies records slowly.
        nodes = np.frombuffer(bytearray(self._raw_nodes[: n_nodes * NODE.itemsize]), NODE)
        values, weights = self.values[:n_nodes].copy(), self.weights[:n_nodes].copy()
        sets, trees = self.sets[:n_words].copy(), []
        for first, count, first_word, words in self.extents[:n_trees].tolist():
            own = slice(first, first + count)
            trees.append(Tree(nodes[own], values[own], weights[own], sets[first_word : first_word + words]))
        return trees


class Export(Struct):
    state: TreeState
    n_categories: I32  # by feature
    trees: GrownTrees

    def __init__(self, state: TreeState, schema: Schema, trees: GrownTrees) -> None:
        super().__init__(state=state, n_categories=np.zeros(schema.n_features, np.int32), trees=trees)
        self.n_categories[list(schema.categories)] = [
            len(categories.values) for categories in schema.categories.values()
        ]


@kernel
def export_tree(job: Export) -> int:
    """Adds the tree to the `trees`, and sets the state's `values`. It may give NEEDS_ROOM or NOT_FINITE."""
    state, trees, n_words = job.state, job.trees, 0
    for index in range(state.n_nodes):
        n_words += (_set_bits(job, index) + 31) >> 5
    first, first_word = atomic_add(trees.used, NODES, state.n_nodes), atomic_add(trees.used, WORDS, n_words)
    if first + state.n_nodes > len(trees.nodes) or first_word + n_words > len(trees.sets):
        return NEEDS_ROOM
    extent = trees.extents[state.number - trees.first_number]
    extent[0], extent[1], extent[2], extent[3] = first, state.n_nodes, first_word, n_words
    _write_nodes(job, trees.nodes[first:], trees.sets[first_word:])
    return _write_values(state, trees.values[first:], trees.weights[first:])


@inline
def _write_values(state: TreeState, values: F32x2, weights: F32x2) -> int:
    for index in range(state.n_nodes):
        for output in range(state.n_outputs):
            grad, hess = real_sums(state, output, state.totals[index][output])
            lower, upper = state.lower[index][output], state.upper[index][output]
            weights[index][output] = leaf_weight(state.params, grad, hess, lower, upper)
            # The rounded weight is scaled, as it is for a pruned node, so that leaves keep their order.
            value = (
                weights[index][output] * state.params.shrinkage if state.nodes[index].left == NONE else 0.0
            )
            values[index][output] = state.values[index][output] = value
            if not abs(values[index][output]) + abs(weights[index][output]) < INF:
                return NOT_FINITE
    return DONE


@inline
def _set_bits(job: Export, index: int) -> int:
    """The length of a node's set, which ends with the last category that goes right. It is 0 if there is none."""
    split = job.state.chosen.records[index]
    if job.state.nodes[index].left == NONE or split.kind == NUMERIC:
        return 0
    n_bits = job.n_categories[split.feature] if split.kind == CATEGORIES_LEFT else 1
    for k in range(split.n_split_categories):
        n_bits = imax(n_bits, job.state.chosen.categories[index][k] + 1)
    return n_bits


@inline
def _write_nodes(job: Export, nodes: Array, sets: U32) -> None:
    state, n_words = job.state, 0
    for index in range(state.n_nodes):
        node, split, left = nodes[index], state.chosen.records[index], state.nodes[index].left
        node.cover = fmin(cover_of(state, index), FLOAT32_MAX)
        node.left = node.right = LEAF
        node.feature = node.default_left = node.categorical = node.set_start = node.set_words = 0
        node.threshold = node.gain = 0.0
        if left == NONE:
            continue
        node.left = left
        node.right = left + 1
        node.feature = split.feature
        node.default_left = split.default_left
        node.gain = fmin(split.gain, FLOAT32_MAX)
        if split.kind == NUMERIC:
            node.threshold = split.threshold
            continue
        categories, n_bits = state.chosen.categories[index][: split.n_split_categories], _set_bits(job, index)
        node.categorical, node.set_start, node.set_words = 1, n_words, (n_bits + 31) >> 5
        n_words += node.set_words
        _write_set(sets[node.set_start : n_words], n_bits, categories, split.kind == CATEGORIES_LEFT)


@inline
def _write_set(words: U32, n_bits: int, categories: I32, all_but: bool) -> None:
    for k in range(len(words)):
        words[k] = -1 if all_but else 0
    words[len(words) - 1] >>= -n_bits & 31
    for k in range(len(categories)):
        words[categories[k] >> 5] ^= 1 << (categories[k] & 31)
