"""The state of a tree being grown, which the grower and its engine share.

Sums are fixed-point `Pair`s, one for each *channel*: the tree's outputs, and then, if leaves have a least
number of rows, one whose hessian counts them.
"""

from typing import Annotated

import numpy as np

from hornbeam.jit.arrays import I32, Array, F64x2, I32x2, Of, Pair, Pairsx2, Record, U8x2
from hornbeam.jit.intrinsics import copy, to_float
from hornbeam.jit.kernel import inline
from hornbeam.jit.struct import Counter, Struct
from hornbeam.tree.gain import Rules

NONE = -1

GROWING_NODE = np.dtype(
    [
        ("score", np.float64),  # as a leaf
        ("left", np.int32),  # NONE at a leaf; the right child is the next node
        ("parent", np.int32),
        ("depth", np.int32),
        ("leaf_number", np.int32),  # a left child inherits its parent's, so these stay below the leaf count
        ("searched", np.uint8),  # the limits would let it split, so the engine looks for a split
        ("holds_rows", np.uint8),  # its rows are listed; a last split only tells each row its leaf
    ],
    align=True,
)

NUMERIC, MEMBERS_RIGHT, MEMBERS_LEFT = range(3)

SPLIT = np.dtype(
    [
        ("gain", np.float64),  # 0 if there is none
        ("threshold", np.float64),
        ("feature", np.int32),
        ("n_members", np.int32),
        ("kind", np.uint8),
        ("default_left", np.uint8),
    ],
    align=True,
)


class Splits(Struct):
    records: Annotated[Array, Of(SPLIT)]
    left_sums: Pairsx2  # (split, channel)
    members: I32x2  # (split, levels): one side's levels, for a categorical split


class Growth(Struct):
    rules: Rules
    n_outputs: int
    units: F64x2  # (channel, 2): what 1 stands for in the sums of gradients and of hessians

    # By node.
    nodes: Annotated[Array, Of(GROWING_NODE)]
    totals: Pairsx2  # (node, channel)
    lower: F64x2  # (node, output): bounds on the weight
    upper: F64x2
    chosen: Splits
    queue: I32  # a heap of the leaves that have a split worth making
    n_nodes: Counter
    n_queued: Counter

    # The present step. The nodes in `batch` were just split. Their children are the nodes from `first_new`
    # on, and at the start that is the root.
    batch: I32
    n_batch: Counter
    first_new: Counter
    allowed: U8x2  # (new node, feature); no rows if a node may use any of the tree's features
    offers: Splits  # each thread's best split so far for each new node
    n_threads: int


@inline
def offer_index(growth: Growth, node: int, thread: int) -> int:
    return thread * 2 * len(growth.batch) + node - growth.first_new


@inline
def may_use(growth: Growth, node: int, feature: int) -> bool:
    return len(growth.allowed) == 0 or growth.allowed[node - growth.first_new][feature] != 0


@inline
def beats(gain: float, feature: int, rival: Record) -> bool:
    """The lowest feature wins a tie, so the order in which features are searched does not matter."""
    return gain > rival.gain or (gain == rival.gain and gain > 0.0 and feature < rival.feature)


@inline
def real_sums(growth: Growth, channel: int, sums: Pair) -> tuple[float, float]:
    units = growth.units[channel]
    return to_float(sums.grad) * units[0], to_float(sums.hess) * units[1]


@inline
def cover_of(growth: Growth, node: int) -> float:
    cover = 0.0
    for output in range(growth.n_outputs):
        cover += real_sums(growth, output, growth.totals[node][output])[1]
    return cover


@inline
def copy_split(target: Splits, to: int, source: Splits, index: int) -> None:
    target.records[to] = source.records[index]
    copy(target.left_sums[to], source.left_sums[index])
    copy(target.members[to], source.members[index][: source.records[index].n_members])
