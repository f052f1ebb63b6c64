"""Which features a tree, and each of its nodes, may split on: column sampling and interaction constraints."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit.arrays import F64, I64, U8, I64x2, U8x2
from hornbeam.jit.intrinsics import clear, fmax, mix
from hornbeam.jit.kernel import inline, kernel, subroutine
from hornbeam.jit.struct import Struct
from hornbeam.numerics.exp_log import log
from hornbeam.numerics.random import uniform
from hornbeam.numerics.sorting import select_lowest, sort_key
from hornbeam.parallel.steps import Step, in_turn, step_of
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params
from hornbeam.tree.state import NONE, TreeState

TREE, LEVEL, NODE = range(3)  # each draws from its own stream


class FeatureSampler(Struct):
    state: TreeState
    weights: F64  # by feature; empty if all are equally likely
    n_for_level: int
    n_for_node: int
    of_tree: I64  # the tree's features
    groups: U8x2  # (group, feature): the features that may share a path
    scratch: I64x2  # two rows a thread

    def __init__(
        self, state: TreeState, params: Params, weights: NDArray[np.float64] | None, groups: list[list[int]]
    ):
        n_features = len(state.params.monotone_signs)
        n_for_tree = _share(params.colsample_bytree, n_features)
        n_for_level = _share(params.colsample_bylevel, n_for_tree)
        super().__init__(
            state=state,
            weights=np.empty(0) if weights is None else weights,
            n_for_level=n_for_level,
            n_for_node=_share(params.colsample_bynode, n_for_level),
            of_tree=np.arange(n_for_tree, dtype=np.int64),
            groups=np.zeros((len(groups), n_features), np.uint8),
        )
        for row, features in zip(self.groups, groups, strict=True):
            row[features] = 1
        state.samples_features = n_for_tree < n_features
        self.varies_by_node = self.n_for_node < n_for_tree or bool(groups)
        self.random = self.n_for_node < n_features
        if state.samples_features or self.varies_by_node:
            self.scratch = np.empty((2 * state.n_threads, n_features), np.int64)
        if self.varies_by_node:
            state.allowed = np.empty((2 * len(state.batch), n_features), np.uint8)

    def steps(self, pool: ThreadPool) -> tuple[Step, Step]:
        """The steps that choose for a new tree, and for a `count` of new nodes."""
        for_tree = step_of(_choose_for_tree, self) if self.state.samples_features else in_turn()
        return for_tree, pool.step(_choose_for_node, self) if self.varies_by_node else in_turn()


def _share(rate: float, count: int) -> int:
    """Rounded as XGBoost rounds it."""
    return count if rate == 1 else min(count, max(1, int(np.float32(rate) * np.float32(count))))


@subroutine
def _draw(sampler: FeatureSampler, features: I64, count: int, stream: int, counter: int, spare: I64) -> None:
    """Moves a random `count` of the features to the front: those whose exponential clocks ring first."""
    if count == len(features):
        return
    key = mix(mix(sampler.state.key, stream), counter)
    for i in range(len(features)):
        feature = features[i]
        time = uniform(key, feature)
        if len(sampler.weights):
            time = -log(1.0 - time) / fmax(sampler.weights[feature], 1e-200)
        features[i] = (sort_key(time) & -(2**31)) | feature
    select_lowest(features, count, spare)
    for i in range(count):
        features[i] &= 2**31 - 1


@kernel
def _choose_for_tree(sampler: FeatureSampler) -> None:
    features, spare = sampler.scratch[0], sampler.scratch[1]
    for feature in range(len(features)):
        features[feature] = feature
    _draw(sampler, features, len(sampler.of_tree), TREE, 0, spare)
    clear(sampler.state.in_tree)
    for i in range(len(sampler.of_tree)):
        sampler.of_tree[i] = features[i]
        sampler.state.in_tree[features[i]] = 1


@kernel
def _choose_for_node(sampler: FeatureSampler, new: int, thread: int) -> None:
    state, features = sampler.state, sampler.scratch[2 * thread][: len(sampler.of_tree)]
    node, allowed = state.first_new + new, state.allowed[new]
    if not state.nodes[node].splittable:
        return
    for i in range(len(features)):
        features[i] = sampler.of_tree[i]
    spare = sampler.scratch[2 * thread + 1]
    _draw(sampler, features, sampler.n_for_level, LEVEL, state.nodes[node].depth, spare)
    spare = sampler.scratch[2 * thread + 1]
    _draw(sampler, features[: sampler.n_for_level], sampler.n_for_node, NODE, node, spare)
    constrained = len(sampler.groups) > 0 and node > 0
    clear(allowed)
    if constrained:
        _mark_compatible(sampler, node, allowed)
    for i in range(sampler.n_for_node):
        allowed[features[i]] += 1 if constrained else 2
    for feature in range(len(allowed)):
        allowed[feature] >>= 1


@inline
def _mark_compatible(sampler: FeatureSampler, node: int, marks: U8) -> None:
    """Marks the features on the node's path, and those of every group that holds all of them."""
    nodes, splits = sampler.state.nodes, sampler.state.chosen.records
    for index in range(len(sampler.groups)):
        group, holds_path, above = sampler.groups[index], 1, nodes[node].parent
        while above != NONE:
            marks[splits[above].feature] = 1
            holds_path &= group[splits[above].feature]
            above = nodes[above].parent
        if holds_path:
            for feature in range(len(marks)):
                marks[feature] |= group[feature]
