"""Refreshing: fitting the nodes of a finished tree to other gradients."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit.arrays import I32, F32x2, F64x2, F64x3, I64x2, I64x3
from hornbeam.jit.intrinsics import fmax, fmin, to_float
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.tree import FLOAT32_MAX, LEAF, Tree
from hornbeam.parallel.communicator import Communicator
from hornbeam.tree.fixed_point import NotFiniteError, first_scale, quantise, rescaling
from hornbeam.tree.gain import Sums, TreeParams, bounded_split_score, child_bounds, leaf_score, leaf_weight
from hornbeam.tree.prune import Nodes, list_from_root


class _Refresh(Struct):
    params: TreeParams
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


def refresh(
    tree: Tree,
    leaf_of_row: NDArray[np.int32],
    gradients: NDArray[np.float32],
    params: TreeParams,
    shrinkage: float,
    comm: Communicator,
    refresh_leaf: bool = True,
) -> Tree:
    """The same splits, with the cover, gain, weights and (if `refresh_leaf`) leaf values of these gradients.

    `gradients` is (outputs, 2 * rows), and sets the new tree's width. Monotone constraints in `params` hold.
    """
    n_outputs, n_nodes = len(gradients), len(tree.nodes)
    if gradients.shape[1] != 2 * len(leaf_of_row) or not (refresh_leaf or n_outputs == tree.values.shape[1]):
        raise ValueError("the gradients do not fit the rows, or the leaves that are to be kept")
    job = _Refresh(
        params=params,
        shrinkage=shrinkage,
        leaf_of_row=leaf_of_row,
        gradients=gradients,
        bounds=np.empty((n_outputs, n_nodes, 2)),
        order=np.empty(n_nodes, np.int32),
        nodes=tree.nodes.copy(),
        values=np.zeros((n_nodes, n_outputs), np.float32),
        weights=np.zeros((n_nodes, n_outputs), np.float32),
    )
    _sum_by_leaf(job, comm)
    _fit_nodes(job)
    if not (np.isfinite(job.weights).all() and np.isfinite(job.values).all()):
        raise NotFiniteError
    values = job.values if refresh_leaf else tree.values
    return replace(tree, nodes=job.nodes, values=values, weights=job.weights)


def _sum_by_leaf(job: _Refresh, comm: Communicator) -> None:
    """Adds up each leaf's gradients, at the fixed-point scale that growing a tree on them would choose."""
    n_outputs, n_rows = len(job.gradients), sum(comm.allgather(len(job.leaf_of_row)))
    sizes = np.abs(job.gradients)
    largest = np.max(comm.allgather([sizes[:, part::2].max(1, initial=0) for part in range(2)]), axis=0).T
    if not np.isfinite(largest).all():
        raise NotFiniteError
    job.scales = np.array([[first_scale(value, n_rows) for value in both] for both in largest.tolist()])
    for attempt in range(2):
        job.sums = np.zeros((n_outputs, len(job.nodes), 2), np.int64)
        job.sizes = np.zeros((n_outputs, 2), np.int64)
        for output in range(n_outputs):
            _add_rows(job, output)
        factors = np.array(
            [[rescaling(size, n_rows) for size in both] for both in comm.allreduce_sum(job.sizes).tolist()]
        )
        if attempt or factors.max() == 1:
            break
        job.scales *= factors
    job.sums = comm.allreduce_sum(job.sums)


@kernel
def _add_rows(job: _Refresh, output: int) -> None:
    gradients = job.gradients[output]
    sums, grad_scale, hess_scale = job.sums[output], job.scales[output][0], job.scales[output][1]
    grad_size = hess_size = 0
    for row in range(len(job.leaf_of_row)):
        grad, hess = quantise(gradients[2 * row] * grad_scale, gradients[2 * row + 1] * hess_scale, False)
        leaf = sums[job.leaf_of_row[row]]
        leaf[0] += grad
        leaf[1] += hess
        grad_size, hess_size = grad_size + abs(grad), hess_size + abs(hess)
    job.sizes[output][0], job.sizes[output][1] = grad_size, hess_size


@inline
def _real_sums(job: _Refresh, output: int, node: int) -> Sums:
    sums, scales = job.sums[output][node], job.scales[output]
    return to_float(sums[0]) / scales[0], to_float(sums[1]) / scales[1]


@kernel
def _fit_nodes(job: _Refresh) -> None:
    params, nodes = job.params, job.nodes
    order = list_from_root(nodes, job.order)
    for output in range(len(job.sums)):
        sums = job.sums[output]
        for place in range(len(order) - 1, -1, -1):
            node = nodes[order[place]]
            if node.left != LEAF:
                for part in range(2):
                    sums[order[place]][part] = sums[node.left][part] + sums[node.right][part]
        job.bounds[output][0][0], job.bounds[output][0][1] = -params.max_delta_step, params.max_delta_step

    for place in range(len(order)):
        index = order[place]
        node, cover, gain = nodes[index], 0.0, 0.0
        for output in range(len(job.sums)):
            grad, hess = _real_sums(job, output, index)
            lower, upper = job.bounds[output][index][0], job.bounds[output][index][1]
            weight = leaf_weight(params, grad, hess, lower, upper)
            job.weights[index][output] = weight
            cover += hess
            if node.left == LEAF:
                job.values[index][output] = job.weights[index][output] * job.shrinkage
                continue
            sign = params.monotone_signs[node.feature] if len(params.monotone_signs) else 0
            left, right = _real_sums(job, output, node.left), _real_sums(job, output, node.right)
            gain += bounded_split_score(params, left, right, (lower, upper), sign, False)
            gain -= leaf_score(params, grad, hess, lower, upper, True)
            left_bounds, right_bounds = child_bounds(params, left, right, (lower, upper), sign)
            job.bounds[output][node.left][0], job.bounds[output][node.left][1] = left_bounds
            job.bounds[output][node.right][0], job.bounds[output][node.right][1] = right_bounds
        node.cover, node.gain = fmin(cover, FLOAT32_MAX), fmax(fmin(gain, FLOAT32_MAX), -FLOAT32_MAX)
