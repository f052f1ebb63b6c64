"""Changes to a finished tree: cutting weak splits back, and fitting its nodes to other gradients."""

import math
from dataclasses import replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit.arrays import I32, Array, F32x2, F64x2, F64x3, I32x2, I64x2, I64x3, Of
from hornbeam.jit.intrinsics import fmax, fmin, to_float, to_float32
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.tree import BEYOND, LEAF, NODE, Tree
from hornbeam.parallel.communicator import Peers
from hornbeam.tree.fixed_point import SPARE_BITS, SUM_BITS, NotFiniteError, quantise
from hornbeam.tree.gain import Rules, Sums, bounded_split_score, child_weights, leaf_score, leaf_weight

Nodes = Annotated[Array, Of(NODE)]
ORDER, DEPTH, FATE = range(3)
GONE, SPLITS, ENDS = range(3)  # a node's fate


@inline
def _list_from_root(nodes: Nodes, order: I32) -> I32:
    """Parents before children. A file's tree may number its nodes otherwise, and keep pruned ones."""
    order[0], place, n_listed = 0, 0, 1
    while place < n_listed:
        node = nodes[order[place]]
        if node.left != LEAF:
            order[n_listed], order[n_listed + 1] = node.left, node.right
            n_listed += 2
        place += 1
    return order[:n_listed]


class _Pruning(Struct):
    nodes: Nodes
    gamma: float
    notes: I32x2  # (ORDER, DEPTH or FATE, node)


def prune(tree: Tree, gamma: float, max_depth: int, shrinkage: float) -> Tree:
    """Collapses, repeatedly, each split of two leaves that gains less than `gamma` or is too deep.

    A `max_depth` of 0 is no limit. The nodes that stay keep their order; if all do, this is `tree` itself.
    """
    job = _Pruning()
    job.nodes, job.gamma, job.notes = tree.nodes, gamma, np.zeros((3, len(tree.nodes)), np.int32)
    if not _decide_fates(job, min(max_depth or len(tree.nodes), len(tree.nodes))):
        return tree
    kept = job.notes[FATE] != GONE
    nodes, values, weights = tree.nodes[kept], tree.values[kept], tree.weights[kept]
    collapsed = (job.notes[FATE][kept] == ENDS) & (nodes["left"] != LEAF)
    values[collapsed] = weights[collapsed].astype(np.float64) * shrinkage
    for name in ("threshold", "feature", "set_start", "set_words", "gain", "default_left", "categorical"):
        nodes[name][collapsed] = 0
    numbers, leaves = np.cumsum(kept) - 1, collapsed | (nodes["left"] == LEAF)
    for side in ("left", "right"):
        nodes[side] = np.where(leaves, LEAF, numbers[nodes[side]])
    return Tree(nodes, values, weights, tree.sets)


@kernel
def _decide_fates(job: _Pruning, max_depth: int, _: int) -> int:
    """Returns the number of nodes that go."""
    nodes, depths, fates = job.nodes, job.notes[DEPTH], job.notes[FATE]
    order = _list_from_root(nodes, job.notes[ORDER])
    n_gone = len(nodes) - len(order)
    for place in range(len(order)):
        node = nodes[order[place]]
        if node.left != LEAF:
            depths[node.left] = depths[node.right] = depths[order[place]] + 1
    for place in range(len(order) - 1, -1, -1):
        index = order[place]
        node = nodes[index]
        fates[index] = ENDS if node.left == LEAF else SPLITS
        unwanted = node.gain < to_float32(job.gamma) or depths[index] >= max_depth
        if node.left != LEAF and unwanted and fates[node.left] == ENDS and fates[node.right] == ENDS:
            fates[index], fates[node.left], fates[node.right] = ENDS, GONE, GONE
            n_gone += 2
    return n_gone


class _Refit(Struct):
    rules: Rules
    shrinkage: float
    leaf_of_row: I32
    gradients: F32x2  # (output, 2 * row)
    scales: F64x2  # (output, 2): of gradients and of hessians
    sizes: I64x2  # (output, 2): the sums of their absolute values
    sums: I64x3  # (output, node, 2)
    bounds: F64x3  # (output, node, 2)
    order: I32
    nodes: Nodes
    values: F32x2
    weights: F32x2


def refit(
    tree: Tree,
    leaf_of_row: NDArray[np.int32],
    gradients: NDArray[np.float32],
    rules: Rules,
    shrinkage: float,
    peers: Peers,
    refresh_leaf: bool = True,
) -> Tree:
    """The same splits, with the cover, gain, weights and (if `refresh_leaf`) leaf values of these gradients.

    `gradients` is (outputs, 2 * rows), and sets the new tree's width. Monotone constraints in `rules` hold.
    """
    n_outputs, n_nodes = len(gradients), len(tree.nodes)
    if gradients.shape[1] != 2 * len(leaf_of_row) or not (refresh_leaf or n_outputs == tree.values.shape[1]):
        raise ValueError("the gradients do not fit the rows, or the leaves that are to be kept")
    job = _Refit(
        rules=rules,
        shrinkage=shrinkage,
        leaf_of_row=leaf_of_row,
        gradients=gradients,
        bounds=np.empty((n_outputs, n_nodes, 2)),
        order=np.empty(n_nodes, np.int32),
        nodes=tree.nodes.copy(),
        values=np.zeros((n_nodes, n_outputs), np.float32),
        weights=np.zeros((n_nodes, n_outputs), np.float32),
    )
    _sum_by_leaf(job, peers)
    _fit_nodes(job)
    if not (np.isfinite(job.weights).all() and np.isfinite(job.values).all()):
        raise NotFiniteError
    values = job.values if refresh_leaf else tree.values
    return replace(tree, nodes=job.nodes, values=values, weights=job.weights)


def _sum_by_leaf(job: _Refit, peers: Peers) -> None:
    """In fixed point, at the scale that growing a tree on these gradients would choose."""
    n_outputs, n_rows = len(job.gradients), sum(peers.gather(len(job.leaf_of_row)))
    sizes = np.abs(job.gradients)
    largest = np.max(peers.gather([sizes[:, part::2].max(1, initial=0) for part in range(2)]), axis=0).T
    if not np.isfinite(largest).all():
        raise NotFiniteError
    job.scales = np.ldexp(1.0, SUM_BITS - n_rows.bit_length() - np.frexp(largest)[1], order="C")
    for attempt in range(2):
        job.sums = np.zeros((n_outputs, len(job.nodes), 2), np.int64)
        job.sizes = np.zeros((n_outputs, 2), np.int64)
        for output in range(n_outputs):
            _add_rows(job, output)
        totals = peers.add(job.sizes).ravel().tolist()
        spare = [SUM_BITS - (total + n_rows).bit_length() if total else 0 for total in totals]
        if attempt or max(spare) < SPARE_BITS:
            break
        job.scales *= np.reshape([math.ldexp(1, bits * (bits >= SPARE_BITS)) for bits in spare], (-1, 2))
    job.sums = peers.add(job.sums)


@kernel
def _add_rows(job: _Refit, output: int, _: int) -> None:
    gradients = job.gradients[output]
    sums, grad_scale, hess_scale = job.sums[output], job.scales[output][0], job.scales[output][1]
    grad_size = hess_size = 0
    for row in range(len(job.leaf_of_row)):
        grad, hess = quantise(gradients[2 * row], gradients[2 * row + 1], grad_scale, hess_scale)
        leaf = sums[job.leaf_of_row[row]]
        leaf[0] += grad
        leaf[1] += hess
        grad_size, hess_size = grad_size + abs(grad), hess_size + abs(hess)
    job.sizes[output][0], job.sizes[output][1] = grad_size, hess_size


@inline
def _real_sums(job: _Refit, output: int, node: int) -> Sums:
    sums, scales = job.sums[output][node], job.scales[output]
    return to_float(sums[0]) / scales[0], to_float(sums[1]) / scales[1]


@kernel
def _fit_nodes(job: _Refit, _: int, __: int) -> None:
    rules, nodes = job.rules, job.nodes
    order = _list_from_root(nodes, job.order)
    for output in range(len(job.sums)):
        sums = job.sums[output]
        for place in range(len(order) - 1, -1, -1):
            node = nodes[order[place]]
            for part in range(2 if node.left != LEAF else 0):
                sums[order[place]][part] = sums[node.left][part] + sums[node.right][part]
        job.bounds[output][0][0], job.bounds[output][0][1] = -rules.max_step, rules.max_step

    for place in range(len(order)):
        index = order[place]
        node, cover, gain = nodes[index], 0.0, 0.0
        for output in range(len(job.sums)):
            grad, hess = _real_sums(job, output, index)
            lower, upper = job.bounds[output][index][0], job.bounds[output][index][1]
            weight = leaf_weight(rules, grad, hess, lower, upper)
            job.weights[index][output] = weight
            cover += hess
            if node.left == LEAF:
                job.values[index][output] = job.weights[index][output] * job.shrinkage
                continue
            sign = rules.signs[node.feature] if len(rules.signs) else 0
            left, right = _real_sums(job, output, node.left), _real_sums(job, output, node.right)
            gain += bounded_split_score(rules, left, right, (lower, upper), sign, False)
            gain -= leaf_score(rules, grad, hess, lower, upper, True)
            on_left, on_right, _pooled = child_weights(rules, left, right, (lower, upper), sign)
            middle = (on_left + on_right) / 2
            job.bounds[output][node.left][0] = middle if sign < 0 else lower
            job.bounds[output][node.left][1] = middle if sign > 0 else upper
            job.bounds[output][node.right][0] = middle if sign > 0 else lower
            job.bounds[output][node.right][1] = middle if sign < 0 else upper
        node.cover, node.gain = fmin(cover, BEYOND), fmax(fmin(gain, BEYOND), -BEYOND)
