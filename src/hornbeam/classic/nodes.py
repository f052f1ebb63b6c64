"""What a tree's training rows add up to in each node, in float64, and pruning by those sums.

A *summary* has a row for each node. A class label counts as a one-hot vector, whose mean is the classes'
shares and whose variance is the Gini impurity, so regression and classification share every formula.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np

from hornbeam.jit.arrays import F64, I32, Array, F64x2, Of
from hornbeam.jit.intrinsics import fmax
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.model import Forest, Model
from hornbeam.model.schema import Schema
from hornbeam.model.tree import FLOAT32_MAX, LEAF, NODE, Tree
from hornbeam.tree.prune import prune

# Rows of weight above 0; their weight; their weighted squared deviations from the mean; how far the node's
# split lowers those; the loss's weighted second derivatives; and from VALUE on, the mean.
COUNT, WEIGHT, SPREAD, GAIN, CURVATURE, VALUE = range(6)


class Tally(Struct):
    nodes: Annotated[Array, Of(NODE)]
    leaf_of_row: I32
    weights: F64
    targets: F64
    classes: I32
    hessian_factor: float  # a row's curvature is |target| (1 - bend |target|)
    summary: F64x2  # zero at first


@kernel
def summarise_targets(job: Tally) -> None:
    """Sums are taken about a leaf's first target, so an offset costs no digits and a pure leaf is exact."""
    for row in range(len(job.leaf_of_row)):
        sums, target, weight = job.summary[job.leaf_of_row[row]], job.targets[row], job.weights[row]
        if sums[COUNT] == 0.0:
            sums[VALUE] = target
        deviation = target - sums[VALUE]
        sums[COUNT] += 1.0 if weight > 0.0 else 0.0
        sums[WEIGHT] += weight
        sums[SPREAD] += weight * deviation * deviation
        sums[GAIN] += weight * deviation  # a leaf has no gain, so the place is free
        sums[CURVATURE] += weight * abs(target) * (1.0 - job.hessian_factor * abs(target))
    for node in range(len(job.summary)):
        sums = job.summary[node]
        if sums[WEIGHT] > 0.0:
            shift = sums[GAIN] / sums[WEIGHT]
            sums[VALUE] += shift
            sums[SPREAD], sums[GAIN] = fmax(sums[SPREAD] - shift * sums[GAIN], 0.0), 0.0
    _merge_upwards(job)


@kernel
def summarise_classes(job: Tally) -> None:
    for row in range(len(job.leaf_of_row)):
        sums, weight = job.summary[job.leaf_of_row[row]], job.weights[row]
        sums[COUNT] += 1.0 if weight > 0.0 else 0.0
        sums[WEIGHT] += weight
        sums[VALUE + job.classes[row]] += weight
    for node in range(len(job.summary)):
        sums = job.summary[node]
        if sums[WEIGHT] > 0.0:
            for column in range(VALUE, len(sums)):
                share = sums[column] / sums[WEIGHT]
                sums[SPREAD] += sums[column] * (1.0 - share)
                sums[column] = share
    _merge_upwards(job)


@inline
def _merge_upwards(job: Tally) -> None:
    """The grower numbers children after their parent."""
    for node in range(len(job.summary) - 1, -1, -1):
        if job.nodes[node].left == LEAF:
            continue
        sums, left = job.summary[node], job.summary[job.nodes[node].left]
        right = job.summary[job.nodes[node].right]
        for column in range(VALUE):
            sums[column] = left[column] + right[column]
        share, distance = right[WEIGHT] / sums[WEIGHT], 0.0
        for column in range(VALUE, len(sums)):
            gap = right[column] - left[column]
            sums[column] = left[column] + share * gap
            distance += gap * gap
        sums[GAIN] = left[WEIGHT] * share * distance
        sums[SPREAD] += sums[GAIN]


def prune_by_cost(tree: Tree, summary: Array, cost: float) -> tuple[Tree, Array, Array]:
    """The smallest subtree with the least impurity plus `cost` a leaf (Breiman et al., 1984).

    Returns it, its summary, and the node that now stands for each old one.
    """
    lefts, rights = tree.nodes["left"].tolist(), tree.nodes["right"].tolist()
    profits = (summary[:, GAIN] / summary[0, WEIGHT] - cost).tolist()
    for node in reversed(range(len(lefts))):
        below = profits[lefts[node]] + profits[rights[node]]
        profits[node] = 0.0 if lefts[node] == LEAF else max(profits[node] + below, 0.0)
    stand_ins = np.arange(len(lefts))
    for node, left in enumerate(lefts):
        if left != LEAF and not profits[stand_ins[node]]:
            stand_ins[left] = stand_ins[rights[node]] = stand_ins[node]
    kept, splits = stand_ins == np.arange(len(lefts)), np.array(profits)[stand_ins] > 0

    marked = tree.nodes.copy()
    marked["gain"] = splits
    summary = summary[kept]
    summary[:, GAIN] *= splits[kept]
    numbers = (np.cumsum(kept) - 1)[stand_ins].astype(np.int32)
    return prune(replace(tree, nodes=marked), 0.5, 0, 1.0), summary, numbers


def file_tree(tree: Tree, summary: Array, scale: float = 0.0) -> Tree:
    """The tree with the figures that XGBoost expects, which are float32."""
    nodes = tree.nodes.copy()
    nodes["gain"], nodes["cover"] = _single(summary[:, GAIN]), _single(summary[:, WEIGHT])
    means = summary[:, VALUE : VALUE + 1]
    values = np.where(nodes["left"][:, None] == LEAF, means * scale, 0.0)
    return Tree(nodes, _single(values), _single(means), tree.sets)


def _single(values: Array) -> Array:
    return values.clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32)


def model_of_trees(trees: list[Tree], schema: Schema) -> Model:
    """A model that only carries these trees to a file."""
    forest = Forest(trees, [0] * len(trees), list(range(len(trees) + 1)))
    return Model(schema, forest, np.zeros(1), {"objective": "reg:squarederror"})
