"""From the state of a finished tree to a `Tree`, with its leaf values and category sets."""

from typing import Annotated

import numpy as np

from hornbeam.jit.arrays import I32, U32, Array, F32x2, Of
from hornbeam.jit.intrinsics import fmin, imax
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema
from hornbeam.model.tree import FLOAT32_MAX, LEAF, NODE, Tree
from hornbeam.numerics.exp_log import INF
from hornbeam.tree.fixed_point import NotFiniteError
from hornbeam.tree.gain import leaf_weight
from hornbeam.tree.state import CATEGORIES_LEFT, NONE, NUMERIC, TreeState, cover_of, real_sums

_NO_SETS = np.empty(0, np.uint32)


class Export(Struct):
    state: TreeState
    n_categories: I32  # by feature
    nodes: Annotated[Array, Of(NODE)]
    values: F32x2
    weights: F32x2
    sets: U32

    def __init__(self, state: TreeState, schema: Schema) -> None:
        super().__init__(state=state, n_categories=np.zeros(schema.n_features, np.int32))
        self.n_categories[list(schema.categories)] = [
            len(categories.values) for categories in schema.categories.values()
        ]

    def reserve(self, n_nodes: int) -> None:
        self.nodes = np.zeros(n_nodes, NODE)
        self.values, self.weights = np.zeros((2, n_nodes, self.state.n_outputs), np.float32)
        self._raw_nodes = self.nodes.view(np.uint8).data

    def tree(self) -> Tree:
        while (n_words := _export(self)) > len(self.sets):
            self.sets = np.empty(2 * n_words, np.uint32)
        if n_words < 0:
            raise NotFiniteError
        n_nodes = self.state.n_nodes
        # The nodes are copied as bytes, because NumPy copies records slowly.
        nodes = np.frombuffer(bytearray(self._raw_nodes[: n_nodes * NODE.itemsize]), NODE)
        sets = self.sets[:n_words].copy() if n_words else _NO_SETS
        return Tree(nodes, self.values[:n_nodes].copy(), self.weights[:n_nodes].copy(), sets)


@kernel
def _export(job: Export) -> int:
    """Writes the nodes, and the category sets if there is room. Returns the sets' words, or -1 on overflow."""
    state, n_words = job.state, 0
    for index in range(state.n_nodes):
        node, split, left = job.nodes[index], state.chosen.records[index], state.nodes[index].left
        for output in range(state.n_outputs):
            grad, hess = real_sums(state, output, state.totals[index][output])
            lower, upper = state.lower[index][output], state.upper[index][output]
            weight = leaf_weight(state.params, grad, hess, lower, upper)
            job.weights[index][output] = weight
            # The rounded weight is scaled, as it is for a pruned node, so that leaves keep their order.
            value = job.weights[index][output] * state.params.shrinkage
            job.values[index][output] = value if left == NONE else 0.0
            if not abs(job.values[index][output]) + abs(job.weights[index][output]) < INF:
                return -1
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
        # The set ends with the last category that goes right.
        categories = state.chosen.categories[index][: split.n_split_categories]
        n_bits = job.n_categories[split.feature] if split.kind == CATEGORIES_LEFT else 1
        for k in range(len(categories)):
            n_bits = imax(n_bits, categories[k] + 1)
        node.categorical, node.set_start, node.set_words = 1, n_words, (n_bits + 31) >> 5
        n_words += node.set_words
        if n_words <= len(job.sets):
            _write_set(job.sets[node.set_start : n_words], n_bits, categories, split.kind == CATEGORIES_LEFT)
    return n_words


@inline
def _write_set(words: U32, n_bits: int, categories: I32, all_but: bool) -> None:
    for k in range(len(words)):
        words[k] = -1 if all_but else 0
    words[len(words) - 1] >>= -n_bits & 31
    for k in range(len(categories)):
        words[categories[k] >> 5] ^= 1 << (categories[k] & 31)
