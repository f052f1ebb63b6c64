"""A forest rearranged for scoring.

Each feature that the trees use is binned by their own thresholds, so that a split compares small integers
and missing values need no branch. Nodes are renumbered breadth first, with siblings next to each other.
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.bins import Bins, code_of, make_bins
from hornbeam.model.schema import Schema
from hornbeam.model.tree import LEAF, NODE, Tree
from hornbeam.runtime.arrays import I32, I64, U32, Array, F32x2, Of, Record
from hornbeam.runtime.intrinsics import copy, local_u8
from hornbeam.runtime.kernel import inline, kernel
from hornbeam.runtime.struct import Counter, Struct

# A numeric step goes right if `low <= code < low + span`, which one unsigned comparison tells. A categorical
# step has `low` negative: it goes right if bit `min(code, span)` is set, in the words from `~low` on.
STEP = np.dtype([("slot", np.int32), ("low", np.int32), ("span", np.int32), ("left", np.int32)])
LEVEL_OFFSET = 32  # a level's code; the word before the levels holds the bit for missing values, code 0

# The *crown* is a tree's upper numeric splits, while their children's numbers fit a byte. They compare
# bytes: plane p of a feature holds its code less `PLANE_CODES * p`, clipped, or 255 for missing.
CROWN_STEP = np.dtype(
    [("plane", np.int32), ("node", np.uint8), ("left", np.uint8), ("low", np.uint8), ("span", np.uint8)]
)
PLANE_CODES = 254

TREE = np.dtype(
    [
        ("first_node", np.int64),
        ("first_crown", np.int64),
        ("n_crown", np.int32),
        ("output", np.int32),
        ("width", np.int32),
        ("all_crown", np.uint8),
        ("categorical", np.uint8),
    ],
    align=True,
)


class PackedForest(Struct):
    bins: Bins
    features: I32  # those in use; a feature's *slot* is its place here
    slots: I32  # by feature; -1 if it is not in use
    first_planes: I32  # (slots + 1,)
    trees: Annotated[Array, Of(TREE)]
    steps: Annotated[Array, Of(STEP)]  # by node; `left` counts from the tree's first, and is LEAF at a leaf
    crowns: Annotated[Array, Of(CROWN_STEP)]
    sets: U32
    node_ids: I32  # by node: its number in its Tree
    values: F32x2  # (output of the tree, node)


class _Packing(Struct):
    forest: PackedForest
    nodes: Annotated[Array, Of(NODE)]
    values: F32x2  # (node, output of the tree)
    sets: U32
    first_sets: I64  # by tree
    n_crowns: Counter
    n_words: Counter


def pack(trees: Sequence[Tree], outputs: Sequence[int], schema: Schema) -> PackedForest:
    nodes = np.frombuffer(b"".join([tree.nodes.data for tree in trees]), NODE)  # NumPy joins records slowly
    splits = nodes["left"] != LEAF
    categorical = splits & (nodes["categorical"] != 0)
    numeric = splits & ~categorical
    bins = _threshold_bins(nodes["feature"][numeric], nodes["threshold"][numeric], schema)
    features = np.flatnonzero(np.bincount(nodes["feature"][splits], minlength=schema.n_features)).astype(
        np.int32
    )
    slots = np.full(schema.n_features, -1, np.int32)
    slots[features] = np.arange(len(features))
    n_planes = -(-np.diff(bins.edge_starts)[features] // PLANE_CODES)

    records = np.zeros(len(trees), TREE)
    records["first_node"] = _starts([len(tree.nodes) for tree in trees])[:-1]
    records["output"], records["width"] = outputs, [tree.values.shape[1] for tree in trees]
    width = int(records["width"].max(initial=1))
    forest = PackedForest(
        bins=bins,
        features=features,
        slots=slots,
        first_planes=_starts(n_planes).astype(np.int32),
        trees=records,
        steps=np.empty(len(nodes), STEP),
        crowns=np.empty(np.count_nonzero(numeric), CROWN_STEP),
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
        first_sets=_starts([len(tree.sets) for tree in trees]),
    )
    _pack(job)
    return forest


def _starts(sizes: Sequence[int] | NDArray[np.integer]) -> NDArray[np.int64]:
    starts = np.zeros(len(sizes) + 1, np.int64)
    starts[1:] = np.cumsum(sizes)
    return starts


def _threshold_bins(features: NDArray[np.int32], thresholds: NDArray[np.float64], schema: Schema) -> Bins:
    distinct, ranks = np.unique(thresholds, return_inverse=True)
    pairs = np.sort(features.astype(np.int64) << 32 | ranks)
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    n_edges = np.bincount(pairs >> 32, minlength=schema.n_features)
    # One more level stands for any code that an imported model does not list.
    return make_bins(distinct[pairs & 0xFFFFFFFF], n_edges, schema, spare=1)


@kernel
def _pack(job: _Packing, _: int, __: int) -> None:
    forest = job.forest
    for index in range(len(forest.trees)):
        tree = forest.trees[index]
        nodes, steps, ids = (
            job.nodes[tree.first_node :],
            forest.steps[tree.first_node :],
            forest.node_ids[tree.first_node :],
        )
        tree.first_crown, tree.all_crown = job.n_crowns, True
        in_crown = local_u8(258)  # by node: the crown reaches it
        in_crown[0], place, n_listed = True, 0, 1
        while place < n_listed:
            node, step = nodes[ids[place]], steps[place]
            for output in range(tree.width):
                forest.values[output][tree.first_node + place] = job.values[tree.first_node + ids[place]][
                    output
                ]
            step.left, step.slot, step.low, step.span = LEAF, 0, 0, 0
            if node.left != LEAF:
                step.left, step.slot = n_listed, forest.slots[node.feature]
                ids[n_listed], ids[n_listed + 1] = node.left, node.right
                crowned = n_listed < 255 and in_crown[place] != 0 and not node.categorical
                if node.categorical:
                    tree.categorical = True
                    _pack_set(job, node, step, job.sets[job.first_sets[index] :])
                else:
                    step.low = code_of(forest.bins, node.feature, node.threshold)
                    step.span = forest.bins.counts[node.feature] - step.low + 1 - node.default_left
                if crowned:
                    _pack_crown(job, place, step, node.default_left)
                tree.all_crown &= crowned
                if n_listed < 256:
                    in_crown[n_listed] = in_crown[n_listed + 1] = crowned
                n_listed += 2
            place += 1
        tree.n_crown = job.n_crowns - tree.first_crown


@inline
def _pack_set(job: _Packing, node: Record, step: Record, sets: U32) -> None:
    """The bit for missing values, the levels' bits, and a word of zeros for every later level."""
    words = job.forest.sets[job.n_words :]
    words[0] = 1 - node.default_left
    copy(words[1:], sets[node.set_start : node.set_start + node.set_words])
    step.low, step.span = ~job.n_words, LEVEL_OFFSET + 32 * node.set_words
    job.n_words += node.set_words + 2


@inline
def _pack_crown(job: _Packing, place: int, step: Record, default_left: int) -> None:
    crown, plane = job.forest.crowns[job.n_crowns], (step.low - 1) // PLANE_CODES
    crown.plane, crown.node, crown.left = job.forest.first_planes[step.slot] + plane, place, step.left
    crown.low = step.low - plane * PLANE_CODES
    crown.span = 256 - crown.low - default_left
    job.n_crowns += 1
