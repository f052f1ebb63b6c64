"""The state of a growing tree, which the grower and its engine share.

Sums of gradients and hessians are fixed-point `Pair`s. A node has one for each *channel*: the tree's outputs and
then, if there is a limit on the rows in a node, a channel whose hessian counts rows.
"""

from typing import Annotated

import numpy as np

from hornbeam.jit.arrays import (
    I32,
    PAIR,
    U8,
    Array,
    F32x2,
    F64x2,
    I32x2,
    Of,
    Pair,
    Pairsx2,
    Record,
    U8x2,
    enlarged,
)
from hornbeam.jit.intrinsics import copy, to_float
from hornbeam.jit.kernel import inline
from hornbeam.jit.struct import Counter, Struct
from hornbeam.model.constraints import monotone_signs
from hornbeam.model.schema import CONSTRAINED_ZERO, Schema
from hornbeam.params import Params
from hornbeam.tree.gain import TreeParams

NONE = -1
DONE, NEEDS_ROOM, NOT_FINITE = range(3)  # how a step can end
UNLIMITED = 2**30
LARGEST_BATCH = 256  # the most leaves that one step splits
BATCH_BYTES = 1 << 24  # a batch is smaller if the memory for its splits would pass this

GROWING_NODE = np.dtype(
    [
        ("score", np.float64),  # its `leaf_score`
        ("left", np.int32),  # NONE at a leaf; the right child is the next node
        ("parent", np.int32),
        ("depth", np.int32),
        ("leaf_number", np.int32),  # a left child inherits its parent's, so these stay below the leaf count
        ("splittable", np.uint8),  # the limits would let it split, so the engine looks for a split
        ("holds_rows", np.uint8),  # its rows are listed, which is needless if it cannot be split
    ],
    align=True,
)

# The kinds of split. A categorical one lists the categories that go right, or those that go left.
NUMERIC, CATEGORIES_RIGHT, CATEGORIES_LEFT = range(3)

SPLIT = np.dtype(
    [
        ("gain", np.float64),  # 0 if there is none
        ("threshold", np.float64),
        ("feature", np.int32),
        ("n_split_categories", np.int32),
        ("kind", np.uint8),
        ("default_left", np.uint8),
    ],
    align=True,
)


class Splits(Struct):
    records: Annotated[Array, Of(SPLIT)]
    left_sums: Pairsx2  # (split, channel)
    categories: I32x2  # (split, place): one side's categories, for a categorical split


class TreeState(Struct):
    params: TreeParams
    set_params: TreeParams  # the same, with the heavier penalty for splits into two sets of categories
    number: Counter  # of the tree, in its forest
    key: Counter  # of its random draws
    first_output: Counter  # of those that it adds to
    n_outputs: int
    samples_features: bool
    in_tree: U8  # by feature: whether column sampling gives it to this tree
    max_nodes: int
    capacity: int  # the most nodes that may exist before a step, for the arrays to hold its children
    units: F64x2  # (channel, 2): what 1 stands for in the sums of gradients and of hessians

    # By node.
    nodes: Annotated[Array, Of(GROWING_NODE)]
    totals: Pairsx2  # (node, channel)
    lower: F64x2  # (node, output): bounds on the weight
    upper: F64x2
    values: F32x2  # (node, output): what a leaf of the finished tree adds to the margins
    revised_values: F32x2  # these take their place, unless empty, and may have more outputs
    chosen: Splits  # each node's best split
    queue: I32  # a heap of the leaves that have a split worth making
    n_nodes: Counter
    n_queued: Counter

    # The present step. The nodes in `batch` were just split. Their children are the nodes from `first_new`
    # on, and at the start that is the root.
    batch: I32
    n_batch: Counter
    first_new: Counter
    allowed: U8x2  # (new node, feature); no rows if a node may use any of the tree's features
    best_splits: Splits  # each thread's best split so far for each new node
    n_threads: int


def tree_params(params: Params, schema: Schema) -> TreeParams:
    """The training parameters that shape a tree, resolved against the model's columns."""
    signs = monotone_signs(params, schema)
    zero_rules = np.zeros(schema.n_features) if schema.zero_rules is None else schema.zero_rules
    return TreeParams(
        l1=params.reg_alpha,
        l2=params.reg_lambda,
        max_delta_step=params.max_delta_step or np.inf,
        min_child_weight=params.min_child_weight,
        min_child_rows=params.min_child_samples if params.min_child_samples > 1 else 0,
        min_split_gain=params.gamma,
        max_depth=min(params.max_depth or UNLIMITED, UNLIMITED),
        max_leaves=min(params.max_leaves or UNLIMITED, UNLIMITED),
        best_first=params.grow_policy == "lossguide",
        max_cat_to_onehot=params.max_cat_to_onehot,
        max_cat_threshold=params.max_cat_threshold,
        cat_smooth=params.cat_smooth,
        min_group_rows=params.min_data_per_group,
        extra_trees=params.extra_trees,
        monotone_signs=signs,
        missing_with_zero=(zero_rules == CONSTRAINED_ZERO).astype(np.uint8),
        bounded=bool(params.max_delta_step or signs.any()),
    )


def make_state(
    params: Params, schema: Schema, n_outputs: int, n_threads: int, min_split_rows: int
) -> TreeState:
    """A state with room for one step's splits, and none yet for nodes."""
    limits = tree_params(params, schema)
    limits.min_split_rows = max(2 * limits.min_child_rows, min_split_rows if min_split_rows > 2 else 0)
    max_categories = max((len(categories.values) for categories in schema.categories.values()), default=0)
    if (params.cat_smooth or params.min_data_per_group) and max_categories >= limits.max_cat_to_onehot:
        limits.min_split_rows = max(limits.min_split_rows, 2)  # these two limits need the rows counted
    set_limits = limits
    if params.cat_l2:
        set_limits = tree_params(params, schema)
        set_limits.l2 += params.cat_l2
    n_channels = n_outputs + (limits.min_split_rows > 0)
    n_listed = min(limits.max_cat_threshold, max_categories)
    max_nodes = 2 * min(2 ** min(limits.max_depth, 30), limits.max_leaves) - 1
    split_bytes = max_categories + 2 * schema.n_features + 2 * n_threads * (4 * n_listed + 16 * n_channels)
    batch = max(1, min(LARGEST_BATCH, BATCH_BYTES // split_bytes, max_nodes // 4 + 1))
    if limits.best_first:
        batch = 1

    def splits(count: int) -> Splits:
        sums, listed = np.zeros((count, n_channels), PAIR), np.zeros((count, n_listed), np.int32)
        return Splits(records=np.zeros(count, SPLIT), left_sums=sums, categories=listed)

    return TreeState(
        params=limits,
        set_params=set_limits,
        n_outputs=n_outputs,
        in_tree=np.ones(schema.n_features, np.uint8),
        max_nodes=max_nodes,
        units=np.ones((n_channels, 2)),
        totals=np.empty((0, n_channels), PAIR),
        lower=np.empty((0, n_outputs)),
        upper=np.empty((0, n_outputs)),
        values=np.empty((0, n_outputs), np.float32),
        chosen=splits(0),
        batch=np.empty(batch, np.int32),
        best_splits=splits(n_threads * 2 * batch),
        n_threads=n_threads,
    )


def reserve_nodes(state: TreeState, n_nodes: int) -> None:
    """Lengthens the arrays that have an entry for each node."""
    for name in ("nodes", "totals", "lower", "upper", "values", "queue"):
        setattr(state, name, enlarged(getattr(state, name), n_nodes))
    for name in Splits.fields:
        setattr(state.chosen, name, enlarged(getattr(state.chosen, name), n_nodes))


@inline
def own_outputs(state: TreeState, gradients: F32x2, count: int) -> F32x2:
    """The tree's `count` outputs, from gradients that hold either all of the model's or only those."""
    return gradients[state.first_output if len(gradients) > count else 0 :][:count]


@inline
def best_split_slot(state: TreeState, node: int, thread: int) -> int:
    """Where in `best_splits` this thread keeps its best split for a new node."""
    return thread * 2 * len(state.batch) + node - state.first_new


@inline
def may_use(state: TreeState, node: int, feature: int) -> bool:
    """Whether column sampling and the interaction constraints let a new node split on the feature."""
    return len(state.allowed) == 0 or state.allowed[node - state.first_new][feature] != 0


@inline
def beats(gain: float, feature: int, rival: Record) -> bool:
    """Whether a split is better than its rival. The lowest feature wins a tie, so any order of search agrees."""
    return gain > rival.gain or (gain == rival.gain and gain > 0.0 and feature < rival.feature)


@inline
def real_sums(state: TreeState, channel: int, sums: Pair) -> tuple[float, float]:
    """Fixed-point sums as floats."""
    units = state.units[channel]
    return to_float(sums.grad) * units[0], to_float(sums.hess) * units[1]


@inline
def cover_of(state: TreeState, node: int) -> float:
    """The sum of the node's hessians, over all outputs."""
    cover = 0.0
    for output in range(state.n_outputs):
        cover += real_sums(state, output, state.totals[node][output])[1]
    return cover


@inline
def copy_split(target: Splits, to: int, source: Splits, index: int) -> None:
    target.records[to] = source.records[index]
    copy(target.left_sums[to], source.left_sums[index])
    copy(target.categories[to], source.categories[index][: source.records[index].n_split_categories])
