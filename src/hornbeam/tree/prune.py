"""Pruning: collapsing the weak splits of a finished tree, from the leaves up."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit.arrays import I32, Array, I32x2, Of
from hornbeam.jit.intrinsics import to_float32
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.tree import LEAF, NODE, Tree

Nodes = Annotated[Array, Of(NODE)]
ORDER, DEPTH, FATE = range(3)
GONE, SPLITS, ENDS = range(3)  # a node's fate


@inline
def list_from_root(nodes: Nodes, order: I32) -> I32:
    """Lists the nodes with parents before children. A file may number them otherwise, and keep pruned ones."""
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
def _decide_fates(job: _Pruning, max_depth: int) -> int:
    """Marks each node as gone, a split or a leaf. Returns the number that go."""
    nodes, depths, fates = job.nodes, job.notes[DEPTH], job.notes[FATE]
    order = list_from_root(nodes, job.notes[ORDER])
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


def values_by_unpruned_node(tree: Tree, pruned: Tree) -> NDArray[np.float32]:
    """For each node of `tree`, the value that `pruned` gives to its rows."""
    if pruned is tree:
        return tree.values
    kept_left, counterparts = pruned.nodes["left"].tolist(), [0] * len(tree.nodes)
    for node, left in enumerate(tree.nodes["left"].tolist()):
        if left > 0:
            counterpart = counterparts[node]
            kept = kept_left[counterpart]
            counterparts[left : left + 2] = (kept, kept + 1) if kept > 0 else (counterpart, counterpart)
    return pruned.values[counterparts]
