"""A forest rearranged for scoring.

Each feature that the trees use is binned by their own thresholds, so that a split compares small integers
and missing values need no branch. Nodes are renumbered breadth first, with siblings next to each other.
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.bins import Bins, code_of, make_bins
from hornbeam.jit.arrays import I32, I64, U32, Array, F32x2, Of, Record
from hornbeam.jit.intrinsics import choose, copy, imin, unsigned_below
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Counter, Struct
from hornbeam.model.schema import Schema
from hornbeam.model.tree import LEAF, NODE, Tree

# A numeric step goes right if `low <= code < low + span`, which one unsigned comparison tells. A categorical
# step has `low` negative: it goes right if bit `min(code, span)` is set, in the words from `~low` on.
STEP = np.dtype([("slot", np.int32), ("low", np.int32), ("span", np.int32), ("left", np.int32)])
# What is added to a category's code. The word before the categories holds the bit for missing values, code 0.
CATEGORY_OFFSET = 32

TREE = np.dtype(
    [
        ("first_node", np.int64),
        ("n_nodes", np.int32),
        ("output", np.int32),
        ("width", np.int32),
        ("categorical", np.uint8),
    ],
    align=True,
)


class PackedForest(Struct):
    bins: Bins
    features: I32  # those in use; a feature's *slot* is its place here
    slots: I32  # by feature; -1 if it is not in use
    trees: Annotated[Array, Of(TREE)]
    steps: Annotated[Array, Of(STEP)]  # by node; `left` counts from the tree's first, and is LEAF at a leaf
    sets: U32
    node_ids: I32  # by node: its number in its Tree
    values: F32x2  # (output of the tree, node)


class _Packing(Struct):
    forest: PackedForest
    nodes: Annotated[Array, Of(NODE)]
    values: F32x2  # (node, output of the tree)
    sets: U32
    first_sets: I64  # by tree
    n_words: Counter


def pack(trees: Sequence[Tree], outputs: Sequence[int], schema: Schema) -> PackedForest:
    nodes = np.frombuffer(b"".join([tree.nodes.data for tree in trees]), NODE)  # NumPy joins records slowly
    splits = nodes["left"] != LEAF
    categorical = splits & (nodes["categorical"] != 0)
    numeric = splits & ~categorical
    bins = _threshold_bins(nodes["feature"][numeric], nodes["threshold"][numeric], schema)
    n_splits = np.bincount(nodes["feature"][splits], minlength=schema.n_features)
    features = np.flatnonzero(n_splits).astype(np.int32)
    slots = np.full(schema.n_features, -1, np.int32)
    slots[features] = np.arange(len(features))

    records = np.zeros(len(trees), TREE)
    records["first_node"] = starts_of([len(tree.nodes) for tree in trees])[:-1]
    records["output"], records["width"] = outputs, [tree.values.shape[1] for tree in trees]
    width = int(records["width"].max(initial=1))
    forest = PackedForest(
        bins=bins,
        features=features,
        slots=slots,
        trees=records,
        steps=np.full(4 * len(nodes), LEAF, np.int32).view(STEP),
        sets=np.zeros(
            int(nodes["set_words"][categorical].sum()) + 2 * np.count_nonzero(categorical) + 1, np.uint32
        ),
        node_ids=np.zeros(len(nodes), np.int32),
        values=np.empty((width, len(nodes)), np.float32),
    )
    values = [
        t.values if t.values.shape[1] == width else np.resize(t.values.T, (width, len(t.values))).T
        for t in trees
    ]
    job = _Packing(
        forest=forest,
        nodes=nodes,
        values=np.ascontiguousarray(np.concatenate([*values, np.empty((0, width), np.float32)])),
        sets=np.frombuffer(b"".join([tree.sets.data for tree in trees]), np.uint32),
        first_sets=starts_of([len(tree.sets) for tree in trees]),
    )
    _pack(job)
    return forest


def starts_of(sizes: Sequence[int] | NDArray[np.integer]) -> NDArray[np.int64]:
    starts = np.zeros(len(sizes) + 1, np.int64)
    starts[1:] = np.cumsum(sizes)
    return starts


def _threshold_bins(features: NDArray[np.int32], thresholds: NDArray[np.float64], schema: Schema) -> Bins:
    distinct, ranks = np.unique(thresholds, return_inverse=True)
    pairs = np.sort(features.astype(np.int64) << 32 | ranks)
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    n_edges = np.bincount(pairs >> 32, minlength=schema.n_features)
    # One more category stands for any code that an imported model does not list.
    return make_bins(distinct[pairs & 0xFFFFFFFF], n_edges, schema, spare=1)


@kernel
def _pack(job: _Packing) -> None:
    forest = job.forest
    for index in range(len(forest.trees)):
        tree, first = forest.trees[index], forest.trees[index].first_node
        ids, place, tree.n_nodes = forest.node_ids[first:], 0, 1
        while place < tree.n_nodes:
            node, step = job.nodes[first + ids[place]], forest.steps[first + place]
            for output in range(tree.width):
                forest.values[output][first + place] = job.values[first + ids[place]][output]
            step.left, step.slot, step.low, step.span = LEAF, 0, 0, 0
            place += 1
            if node.left == LEAF:
                continue
            step.left, step.slot = tree.n_nodes, forest.slots[node.feature]
            ids[step.left], ids[step.left + 1] = node.left, node.right
            tree.n_nodes += 2
            if node.categorical:
                tree.categorical = True
                _pack_set(job, node, step, job.sets[job.first_sets[index] :])
            else:
                step.low = code_of(forest.bins, node.feature, node.threshold)
                step.span = forest.bins.counts[node.feature] - step.low + 1 - node.default_left


@inline
def _pack_set(job: _Packing, node: Record, step: Record, sets: U32) -> None:
    """Packs a categorical split: a word for missing values, the categories' bits, and zeros for any later category."""
    words = job.forest.sets[job.n_words :]
    words[0] = 1 - node.default_left
    copy(words[1:], sets[node.set_start : node.set_start + node.set_words])
    step.low, step.span = ~job.n_words, CATEGORY_OFFSET + 32 * node.set_words
    job.n_words += node.set_words + 2


@inline
def child_of(step: Record, code: int, sets: U32, categorical: bool) -> int:
    """The child that a code goes to, or LEAF at a leaf. A constant False for `categorical` compiles that case out."""
    right = unsigned_below(code - step.low, step.span)
    if not categorical:
        return step.left + right
    bit = imin(code, step.span)
    word = sets[choose(step.low < 0, ~step.low + (bit >> 5), 0)]
    return step.left + choose(step.low < 0, (word >> (bit & 31)) & 1, int(right))
