"""The loop that grows a tree, and its decisions: which split a node takes, which leaves are split next, when to stop.

An engine does the work on the rows.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.page import Page
from hornbeam.jit.kernel import inline, kernel, subroutine
from hornbeam.jit.struct import Struct
from hornbeam.model.constraints import interaction_groups
from hornbeam.model.schema import Schema
from hornbeam.model.tree import Tree
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.steps import Step, in_turn, step_of, take
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params
from hornbeam.tree.engine import EngineSteps, EngineType, Gradients
from hornbeam.tree.export import Export, GrownTrees, export_tree
from hornbeam.tree.features import FeatureSampler
from hornbeam.tree.fixed_point import NotFiniteError
from hornbeam.tree.gain import child_bounds, leaf_score
from hornbeam.tree.methods import TreeMethod, with_float32_midpoints
from hornbeam.tree.state import (
    LARGEST_BATCH,
    NEEDS_ROOM,
    NONE,
    NOT_FINITE,
    TreeState,
    beats,
    best_split_slot,
    copy_split,
    cover_of,
    make_state,
    real_sums,
    reserve_nodes,
)


class _Growth(Struct):
    state: TreeState
    start: Step
    make_root: Step
    choose_features: Step
    search: Step
    split_best_leaves: Step
    partition: Step
    export: Step


@kernel
def grow_tree(growth: _Growth) -> int:
    """Grows a tree, a batch of splits at a time. If it gives NEEDS_ROOM, another call carries on."""
    state = growth.state
    if state.n_nodes == 0:
        if take(growth.start) == NOT_FINITE:
            return NOT_FINITE
        take(growth.make_root)
    while state.first_new < state.n_nodes:
        if state.n_nodes > state.capacity:
            return NEEDS_ROOM
        take(growth.choose_features, state.n_nodes - state.first_new)
        take(growth.search)
        if take(growth.split_best_leaves):
            take(growth.partition)
    return take(growth.export)


class Grower:
    """Grows trees on one page, one after another, reusing its memory.

    The page must have been binned with `method.max_bin`. Each leaf holds `n_outputs` values. Finished trees go to
    `trees`, which several growers may share.
    """

    def __init__(
        self,
        engine_type: EngineType,
        page: Page,
        schema: Schema,
        params: Params,
        method: TreeMethod,
        n_outputs: int,
        pool: ThreadPool,
        comm: Communicator,
        feature_weights: NDArray[np.float64] | None = None,
        min_split_rows: int = 0,
        trees: GrownTrees | None = None,
    ) -> None:
        self.page, self.method, self.pool = page, method, pool
        self.state = make_state(params, schema, n_outputs, pool.size, min_split_rows)
        groups = interaction_groups(params, schema)
        self.features = FeatureSampler(self.state, params, feature_weights, groups)
        self.engine = engine_type(self.state, page, method, pool, comm)
        self.trees = trees or GrownTrees(n_outputs, 1)
        self._export = step_of(export_tree, Export(self.state, schema, self.trees))
        self._engine_steps: EngineSteps | None = None
        self._reserve()

    def grow(self, gradients: Gradients, key: int, shrinkage: float) -> Tree:
        """A tree fitted to the gradients, with its leaves scaled by `shrinkage`. `key` seeds its random draws."""
        state, step = self.state, self.step()
        state.set_fields(key=key, number=self.trees.first_number, n_nodes=0)
        state.params.shrinkage = shrinkage
        self.engine.set_gradients(gradients)
        while (outcome := self.pool.take(step)) == NEEDS_ROOM:
            self.make_room()
        if outcome == NOT_FINITE:
            raise NotFiniteError
        return self.collect(1)[0]

    def step(self) -> Step:
        """`grow_tree` as a step, which serves until the engine's eval sets change."""
        if self._engine_steps is not self.engine.steps:
            self._join_steps()
        return self._grow

    def make_room(self) -> None:
        """Lets a step that gave NEEDS_ROOM carry on."""
        self.trees.make_room()
        if self.state.n_nodes > self.state.capacity:
            self._reserve()

    def collect(self, n_trees: int) -> list[Tree]:
        """Takes this many finished trees out of `trees`."""
        trees = self.trees.collect(n_trees)
        return (
            [with_float32_midpoints(tree, self.page.bins) for tree in trees] if self.method.exact else trees
        )

    def _join_steps(self) -> None:
        state, engine = self.state, self.engine.steps
        for_tree, for_nodes = self.features.steps(self.pool)
        growth = _Growth(
            state=state,
            start=in_turn(for_tree, engine.start),
            make_root=step_of(make_root, state),
            choose_features=for_nodes,
            search=engine.search,
            split_best_leaves=step_of(split_best_leaves, state),
            partition=engine.partition,
            export=self._export,
        )
        self._grow, self._engine_steps = step_of(grow_tree, growth), engine

    def _reserve(self) -> None:
        """Doubles the room for nodes, up to the most that the limits allow a tree."""
        state = self.state
        n_nodes = min(state.max_nodes, 2 * len(state.nodes) + 4 * LARGEST_BATCH)
        reserve_nodes(state, n_nodes)
        self.engine.reserve(n_nodes)
        state.capacity = n_nodes if n_nodes == state.max_nodes else n_nodes - 2 * len(state.batch)


# A gain this small beside the node's score is rounding error. It is relative, so labels may have any scale.
NOISE = 1e-12


@kernel
def make_root(state: TreeState) -> None:
    """Starts a tree of one leaf, whose totals the engine has set."""
    state.n_nodes, state.n_queued, state.n_batch, state.first_new = 1, 0, 0, 0
    for output in range(state.n_outputs):
        state.lower[0][output] = -state.params.max_delta_step
        state.upper[0][output] = state.params.max_delta_step
    _make_leaf(state, 0, NONE, 0)
    state.nodes[0].holds_rows = True


@kernel
def split_best_leaves(state: TreeState) -> int:
    """Queues the new nodes that are worth splitting, and then splits a batch of leaves. Returns how many."""
    for node in range(state.first_new, state.n_nodes):
        if state.nodes[node].splittable and _choose_split(state, node):
            _push(state, node)

    state.n_batch, state.first_new = 0, state.n_nodes
    while state.n_queued and state.n_batch < len(state.batch) and _n_leaves(state) < state.params.max_leaves:
        node = _pop(state)
        state.batch[state.n_batch] = node
        state.n_batch += 1
        _split(state, node)
    return state.n_batch


@inline
def _n_leaves(state: TreeState) -> int:
    return (state.n_nodes + 1) >> 1


@inline
def _choose_split(state: TreeState, node: int) -> bool:
    """Gives the node the best of the splits that the threads found, and says whether it gains enough."""
    found, best = state.best_splits.records, best_split_slot(state, node, 0)
    for thread in range(1, state.n_threads):
        slot = best_split_slot(state, node, thread)
        if beats(found[slot].gain, found[slot].feature, found[best]):
            best = slot
    copy_split(state.chosen, node, state.best_splits, best)
    gain = found[best].gain
    return gain > NOISE * abs(state.nodes[node].score) and gain >= state.params.min_split_gain


@inline
def _split(state: TreeState, node: int) -> None:
    """Gives the node two children, with the totals and bounds that its chosen split implies."""
    left, right = state.n_nodes, state.n_nodes + 1
    state.n_nodes += 2
    state.nodes[node].left = left
    split, totals = state.chosen.records[node], state.totals
    if state.params.missing_with_zero[split.feature]:
        split.default_left = split.threshold > 0.0
    for channel in range(len(totals[node])):
        totals[left][channel] = state.chosen.left_sums[node][channel]
        totals[right][channel] = totals[node][channel] - totals[left][channel]

    sign = state.params.monotone_signs[split.feature]
    for output in range(state.n_outputs):
        bounds = state.lower[node][output], state.upper[node][output]
        left_sums = real_sums(state, output, totals[left][output])
        right_sums = real_sums(state, output, totals[right][output])
        left_bounds, right_bounds = child_bounds(state.params, left_sums, right_sums, bounds, sign)
        state.lower[left][output], state.upper[left][output] = left_bounds
        state.lower[right][output], state.upper[right][output] = right_bounds

    _make_leaf(state, left, node, state.nodes[node].leaf_number)
    _make_leaf(state, right, node, _n_leaves(state) - 1)
    holds_rows = state.nodes[left].splittable | state.nodes[right].splittable
    state.nodes[left].holds_rows = state.nodes[right].holds_rows = holds_rows


@subroutine
def _make_leaf(state: TreeState, index: int, parent: int, leaf_number: int) -> None:
    """Scores a new node whose totals and bounds are set, and notes whether the limits would let it split."""
    params, node, totals = state.params, state.nodes[index], state.totals[index]
    node.left, node.parent, node.leaf_number, node.score = NONE, parent, leaf_number, 0.0
    node.depth = 0 if parent == NONE else state.nodes[parent].depth + 1
    for output in range(state.n_outputs):
        grad, hess = real_sums(state, output, totals[output])
        lower, upper = state.lower[index][output], state.upper[index][output]
        node.score += leaf_score(params, grad, hess, lower, upper, params.bounded)
    node.splittable = (
        (node.depth < params.max_depth)
        & (_n_leaves(state) < params.max_leaves)
        & (cover_of(state, index) >= 2 * params.min_child_weight * state.n_outputs)
        & (totals[len(totals) - 1].hess >= params.min_split_rows or not params.min_split_rows)
    )
    for thread in range(state.n_threads):
        best_split = state.best_splits.records[best_split_slot(state, index, thread)]
        best_split.gain, best_split.n_split_categories = 0.0, 0


# The queue is a binary heap. Depthwise growth takes its leaves in order of age, and lossguide in order of gain.


@inline
def _goes_before(state: TreeState, node: int, other: int) -> bool:
    gain, other_gain = state.chosen.records[node].gain, state.chosen.records[other].gain
    return gain > other_gain if state.params.best_first and gain != other_gain else node < other


@inline
def _push(state: TreeState, node: int) -> None:
    queue, place = state.queue, state.n_queued
    state.n_queued += 1
    while place and _goes_before(state, node, queue[(place - 1) >> 1]):
        queue[place] = queue[(place - 1) >> 1]
        place = (place - 1) >> 1
    queue[place] = node


@inline
def _pop(state: TreeState) -> int:
    queue = state.queue
    state.n_queued -= 1
    first, last, place = queue[0], queue[state.n_queued], 0
    while 2 * place + 1 < state.n_queued:
        child = 2 * place + 1
        child += child + 1 < state.n_queued and _goes_before(state, queue[child + 1], queue[child])
        if _goes_before(state, last, queue[child]):
            break
        queue[place] = queue[child]
        place = child
    queue[place] = last
    return first
