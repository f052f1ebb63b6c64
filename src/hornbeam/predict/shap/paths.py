"""The parts of TreeSHAP that depend only on the forest: its edges in depth-first order, and its nodes' mean values."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import F32, I32, Array, F64x2, Of, Record
from hornbeam.jit.intrinsics import fmax, imax
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.tree import LEAF, Tree
from hornbeam.predict.packed import PackedForest

GROUP = 4  # a quadrature rule is padded to a multiple of this, with points of no weight
EDGE = np.dtype(
    [
        ("share", np.float64),  # of the split's cover that goes this way
        ("zero", np.float64),  # the product of the shares of this feature's edges, from the root to here
        ("zero_before", np.float64),  # the same without this edge
        ("split", np.int32),  # the nodes above and below, as the packed forest numbers them
        ("node", np.int32),
        ("slot", np.int32),
        ("level", np.int32),  # 1 below the root
        ("level_before", np.int32),  # of the nearest edge above with this feature; 0 if there is none
        ("n_finished", np.int32),  # edges whose subtrees end here; 0 unless `node` is a leaf
    ]
)
OUTLINE = np.dtype([("n_edges", np.int32), ("depth", np.int32), ("n_points", np.int32), ("rule", np.int32)])
# A_STRAYS is -1 / (1 - t), the `a` of a feature whose splits a row does not follow (see `credit`).
T, WEIGHT, A_STRAYS = range(3)


class Paths(Struct):
    edges: Annotated[Array, Of(EDGE)]  # a tree's edges start at the index of its first node
    outlines: Annotated[Array, Of(OUTLINE)]  # by tree; `rule` is where its points start
    points: F64x2  # (T, WEIGHT or A_STRAYS, point)
    means: F64x2  # (output of the tree, node): the mean of the leaves below, weighted by cover


class _Tracing(Struct):
    paths: Paths
    forest: PackedForest
    covers: F32  # in each Tree's own order
    path: I32  # by level: the edge
    n_distinct: I32  # by level: features so far
    last_levels: I32  # by slot


def trace_paths(forest: PackedForest, trees: Sequence[Tree]) -> Paths:
    for index, tree in enumerate(trees):
        if tree.values.shape[1] > 1 and len(tree.nodes) > 1 and not tree.nodes["cover"].any():
            raise XGBoostError(
                f"SHAP values need each node's cover, which tree {index} lacks: XGBoost before 3.2 saved "
                "none for vector leaves. Restore it with `process_type`=update, `updater`=refresh and "
                "`refresh_leaf`=0."
            )
    sizes = [len(tree.nodes) for tree in trees]
    outlines = np.zeros(len(trees), OUTLINE)
    paths = Paths(edges=np.empty(sum(sizes), EDGE), outlines=outlines, means=np.empty(forest.values.shape))
    job = _Tracing(
        paths=paths,
        forest=forest,
        covers=np.concatenate([tree.nodes["cover"] for tree in trees]),
        path=np.zeros(max(sizes), np.int32),
        n_distinct=np.zeros(max(sizes), np.int32),
        last_levels=np.zeros(len(forest.features), np.int32),
    )
    _trace(job)
    counts, places = np.unique(paths.outlines["n_points"], return_inverse=True)
    rules = [_gauss_legendre(count) for count in counts.tolist()]
    paths.outlines["rule"] = np.cumsum([0, *(rule.shape[1] for rule in rules)])[places]
    paths.points = np.concatenate(rules, axis=1)
    return paths


@cache
def _gauss_legendre(n_points: int) -> NDArray[np.float64]:
    """Points and weights on [0, 1] that integrate any polynomial of degree below `2 * n_points` exactly."""
    rule = np.polynomial.legendre.leggauss(n_points)
    points, weights = np.pad(rule, ((0, 0), (0, -n_points % GROUP)))
    return np.array([(points + 1) / 2, weights / 2, -2 / (1 - points)])


@inline
def _share(job: _Tracing, tree: Record, split: int, node: int) -> float:
    """The share of a split's cover that goes to this child. It is a half if no row reached the split."""
    covers, ids = job.covers[tree.first_node :], job.forest.node_ids[tree.first_node :]
    left = job.forest.steps[tree.first_node + split].left
    both = fmax(0.0, covers[ids[left]]) + fmax(0.0, covers[ids[left + 1]])
    return fmax(0.0, covers[ids[node]]) / both if both > 0.0 else 0.5


@inline
def _average(job: _Tracing, tree: Record, n_nodes: int) -> None:
    for output in range(tree.width):
        means = job.paths.means[output][tree.first_node :]
        values = job.forest.values[output][tree.first_node :]
        for node in range(n_nodes - 1, -1, -1):
            left = job.forest.steps[tree.first_node + node].left
            if left == LEAF:
                means[node] = values[node]
            else:
                on_left = _share(job, tree, node, left) * means[left]
                means[node] = on_left + _share(job, tree, node, left + 1) * means[left + 1]


@kernel
def _trace(job: _Tracing) -> None:
    for index in range(len(job.forest.trees)):
        tree, outline = job.forest.trees[index], job.paths.outlines[index]
        steps, edges = job.forest.steps[tree.first_node :], job.paths.edges[tree.first_node :]
        n_seen, n_nodes = 0, 1  # counts the nodes that pruning left reachable
        while n_seen < n_nodes:
            n_seen, n_nodes = n_seen + 1, n_nodes + 2 * (steps[n_seen].left != LEAF)
        outline.n_edges, outline.n_points = n_nodes - 1, 1
        _average(job, tree, n_nodes)
        split, node, level = 0, steps[0].left, 1
        for place in range(outline.n_edges):
            edge, slot = edges[place], steps[split].slot
            before = job.last_levels[slot]
            edge.split, edge.node, edge.slot, edge.level, edge.level_before = split, node, slot, level, before
            edge.share, edge.n_finished = _share(job, tree, split, node), 0
            edge.zero_before = edges[job.path[before]].zero if before else 1.0
            edge.zero = edge.zero_before * edge.share
            job.path[level], job.last_levels[slot] = place, level
            job.n_distinct[level] = job.n_distinct[level - 1] + (before == 0)
            outline.depth = imax(outline.depth, level)
            outline.n_points = imax(outline.n_points, (job.n_distinct[level] + 1) >> 1)
            if steps[node].left != LEAF:
                split, node, level = node, steps[node].left, level + 1
                continue
            while level:  # back up, to the first left edge
                above = edges[job.path[level]]
                job.last_levels[above.slot] = above.level_before
                edge.n_finished += 1
                if above.node == steps[above.split].left:
                    split, node = above.split, above.node + 1
                    break
                level -= 1
