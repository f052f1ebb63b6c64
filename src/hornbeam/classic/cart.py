"""CART trees: growing them with the histogram engine, summarising each node's rows, and cost-complexity pruning.

A *summary* has a row for each node. A class label counts as a one-hot vector, whose mean is the classes'
shares and whose variance is the Gini impurity, so regression and classification share every formula.

With gradient -weight * target, hessian weight and no penalty, the engine's gain is the fall in weighted
squared error. With one-hot targets it is the fall in Gini impurity.
"""

import math
from dataclasses import replace
from numbers import Integral
from typing import Annotated, Any, NamedTuple

import numpy as np

from hornbeam.binning.bins import EVERY_VALUE
from hornbeam.data.features import Features
from hornbeam.jit.arrays import F32, F64, I32, Array, F32x2, F64x2, Of
from hornbeam.jit.intrinsics import fmax
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.matrix.pages import training_page
from hornbeam.model.model import Forest, Model
from hornbeam.model.schema import Schema
from hornbeam.model.tree import FLOAT32_MAX, LEAF, NODE, Tree
from hornbeam.numerics.random import Purpose, stream
from hornbeam.parallel.communicator import LOCAL
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params
from hornbeam.tree.grower import Grower
from hornbeam.tree.hist.engine import HistEngine
from hornbeam.tree.methods import TreeMethod
from hornbeam.tree.prune import prune
from hornbeam.tree.state import UNLIMITED

# A summary's columns: the number of rows of weight above 0; their weight; their weighted squared deviations from the
# mean; how far the node's split lowers those; the loss's weighted hessians; and from VALUE on, the mean.
COUNT, WEIGHT, SPREAD, GAIN, CURVATURE, VALUE = range(6)


class NodeSums(Struct):
    nodes: Annotated[Array, Of(NODE)]
    leaf_of_row: I32
    weights: F64
    targets: F64
    classes: I32
    hessian_factor: float  # a row's curvature is |target| (1 - hessian_factor * |target|)
    summary: F64x2  # zero at first


@kernel
def summarise_targets(job: NodeSums) -> None:
    """Fills a regression tree's summary.

    Sums are taken about a leaf's first target, so an offset costs no digits and a pure leaf is exact.
    """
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
def summarise_classes(job: NodeSums) -> None:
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
def _merge_upwards(job: NodeSums) -> None:
    """Fills each split's summary from its children's. It goes backwards, as children are numbered after parents."""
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
    """The smallest subtree with the least impurity plus `cost` per leaf (Breiman et al., 1984).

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
    """The tree as a model file holds it, with float32 gains, covers and values taken from the summary."""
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


LEAST_WEIGHT = 2.0**-120  # with the greatest near 1; float32 would round less to 0, and drop the row


class Grown(NamedTuple):
    tree: Tree
    summary: Array
    leaf_of_row: Array  # valid until the next tree


class _Targets(NodeSums):
    """The job that writes gradients. They are float32, so targets and weights are scaled near 1 by powers of two."""

    centre: float
    target_scale: float
    weight_scale: float
    gradients: F32x2
    row_weights: F32  # the engine multiplies by these exactly; empty if every weight is 0 or 1


@kernel
def _write_gradients(job: _Targets, weights_only: int) -> None:
    weights = job.weights
    for row in range(len(job.row_weights)):
        job.row_weights[row] = fmax(weights[row] * job.weight_scale, LEAST_WEIGHT)
    if weights_only:
        return
    for output in range(len(job.gradients)):
        out = job.gradients[output]
        for row in range(len(job.targets)):
            gradient = (job.centre - job.targets[row]) * job.target_scale
            out[2 * row] = gradient if weights[row] > 0.0 else 0.0
            out[2 * row + 1] = 1.0 if weights[row] > 0.0 else 0.0
        for row in range(len(job.classes)):
            out[2 * row] = -1.0 if (weights[row] > 0.0) & (job.classes[row] == output) else 0.0
            out[2 * row + 1] = 1.0 if weights[row] > 0.0 else 0.0


def features_per_node(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features)))
    if isinstance(max_features, Integral):
        return int(max_features)
    return max(1, int(max_features * n_features))


def _rows(limit: Any, n_rows: int) -> int:
    return min(int(limit) if isinstance(limit, Integral) else math.ceil(limit * n_rows), UNLIMITED)


def _inverse_power_of_two(size: float) -> float:
    return math.ldexp(1.0, -max(math.frexp(size)[1], -1000))


class TreeFitter:
    """Fits trees to one set of features, with other targets and weights each time.

    `limits` holds scikit-learn's tree parameters, whose fractions are of `n_rows`. `typical` is like the
    weights to come; None promises that they are 0 or 1. With `copies`, a weight is a number of rows.
    Every value gets a bin, so that a row of weight 0 finds the leaf that prediction would give it.
    """

    def __init__(
        self,
        features: Features,
        schema: Schema,
        limits: dict[str, Any],
        pool: ThreadPool,
        n_rows: int,
        typical: Array | None,
        n_classes: int = 0,
        copies: bool = False,
    ) -> None:
        self._limits, self._n_values = limits, max(n_classes, 1)
        width = n_classes if n_classes > 2 else 1  # two classes need only one output, with half the impurity
        self._gain_share = 0.5 if n_classes == 2 else 1.0
        least_rows = _rows(limits["min_samples_leaf"], n_rows)
        # If weights count rows, so do the hessians, and the engine needs no channel to count them in.
        weights_count = typical is None or copies
        self._least_cover = least_rows if weights_count and least_rows > 1 else 0
        n_drawn = features_per_node(limits["max_features"], schema.n_features)
        self._draws_features = n_drawn < schema.n_features
        params = {
            "reg_lambda": 0.0,
            "min_child_weight": 0.0,
            "min_child_samples": 0 if weights_count else least_rows,
            "max_depth": int(limits["max_depth"] or 0),
            "max_leaves": int(limits["max_leaf_nodes"] or 0),
            "grow_policy": "lossguide" if limits["max_leaf_nodes"] else "depthwise",
            "colsample_bynode": min((n_drawn + 0.5) / schema.n_features, 1.0),
            "max_cat_to_onehot": 4,  # with more categories, the best split may be of two sets
            "max_cat_threshold": UNLIMITED,
        }
        least_split = _rows(limits["min_samples_split"], n_rows)
        self._grower = Grower(
            HistEngine,
            training_page(DMatrix.borrowing(features), schema, EVERY_VALUE, pool, width),
            schema,
            Params(params),
            TreeMethod(EVERY_VALUE, classic=True),
            width,
            pool,
            LOCAL,
            min_split_rows=least_split if least_split > 2 * least_rows else 0,
        )
        self._job = _Targets(
            target_scale=1.0,
            weight_scale=1.0 if typical is None else _inverse_power_of_two(typical.max()),
            gradients=np.empty((width, 2 * features.n_rows), np.float32),
            row_weights=np.empty(0 if typical is None else features.n_rows, np.float32),
        )
        self._grower.engine.set_row_weights(self._job.row_weights)

    def expect(self, targets: Array, centre: float = 0.0, hessian_factor: float = 0.0) -> None:
        """Sets the centre and scale of the gradients, from targets like those that `fit` will get."""
        scale = _inverse_power_of_two(np.abs(targets - centre).max())
        self._job.set_fields(centre=centre, target_scale=scale, hessian_factor=hessian_factor)

    def fit(self, targets: Array, weights: Array, seed: int) -> Grown:
        """Fits a tree to float64 values or int32 classes. With the same class array, the same rows must have weight."""
        job, limits, params = self._job, self._limits, self._grower.state.params
        of_classes = targets.dtype == np.int32
        unchanged = job.classes is targets
        setattr(job, "classes" if of_classes else "targets", targets)
        job.weights = weights
        _write_gradients(job, unchanged)

        share, decrease = limits["min_weight_fraction_leaf"], limits["min_impurity_decrease"]
        mass = float(weights.sum()) if share or decrease else 0.0
        params.min_child_weight = max(share * mass, self._least_cover) * job.weight_scale
        scale = job.target_scale
        params.min_split_gain = decrease * self._gain_share * (mass * job.weight_scale) * scale * scale
        key = stream(seed, Purpose.COLUMNS) if self._draws_features else 0
        tree = self._grower.grow(job.gradients, key, 1.0)

        job.nodes, job.leaf_of_row = tree.nodes, self._grower.engine.training_rows.leaves()
        job.summary = np.zeros((len(tree.nodes), VALUE + self._n_values))
        (summarise_classes if of_classes else summarise_targets)(job)
        if not limits["ccp_alpha"]:
            return Grown(tree, job.summary, job.leaf_of_row)
        tree, summary, numbers = prune_by_cost(tree, job.summary, limits["ccp_alpha"])
        return Grown(tree, summary, numbers[job.leaf_of_row])
