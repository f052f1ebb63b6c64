"""Prediction straight from a Model's definition, one node at a time."""

import numpy as np

from hornbeam.model.model import Linear
from hornbeam.model.tree import LEAF, MAX_FEATURE_VALUE


def encode(model, X):
    """A float64 matrix with each categorical value replaced by its level's position, or NaN."""
    columns = [X[name] for name in X.columns] if hasattr(X, "columns") else list(np.asarray(X).T)
    encoded = []
    for column, values in enumerate(columns):
        categories = model.schema.categories.get(column)
        if categories is None:
            encoded.append(np.clip(np.asarray(values, np.float64), -MAX_FEATURE_VALUE, MAX_FEATURE_VALUE))
            continue
        positions = {value: position for position, value in enumerate(categories.values.tolist())}
        other = len(positions) if categories.open_ended else np.nan
        encoded.append([positions.get(value, other) if value == value else np.nan for value in values])
    return np.array(encoded, np.float64).T


def tree_leaves(tree, encoded):
    leaves = np.zeros(len(encoded), np.int64)
    waiting = [(0, np.arange(len(encoded)))]
    while waiting:
        at, rows = waiting.pop()
        node = tree.nodes[at]
        if node["left"] == LEAF:
            leaves[rows] = at
            continue
        values = encoded[rows, node["feature"]]
        left = (
            ~np.isin(values, tree.right_categories(at)) if node["categorical"] else values < node["threshold"]
        )
        left[np.isnan(values)] = node["default_left"]
        waiting += [(node["left"], rows[left]), (node["right"], rows[~left])]
    return leaves


def leaves(model, X):
    """(rows, trees) node ids."""
    encoded = encode(model, X)
    return np.column_stack([tree_leaves(tree, encoded) for tree in model.learner.trees])


def intercept(model):
    objective, score = model.params["objective"], model.base_score
    if objective in ("binary:logistic", "reg:logistic"):
        return np.log(score / (1 - score))
    if objective in ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"):
        return np.log(score)
    if objective == "reg:expectileerror":
        return np.append(score[0], np.log(np.expm1(np.diff(score) - 1e-6)))
    return score


def margins(model, X):
    """(rows, outputs), in float64."""
    encoded, learner = encode(model, X), model.learner
    total = np.tile(intercept(model), (len(encoded), 1))
    if isinstance(learner, Linear):
        return total + learner.bias + np.nan_to_num(encoded) @ learner.coefficients
    for at, (tree, output) in enumerate(zip(learner.trees, learner.outputs, strict=True)):
        scale = learner.scales[at] if learner.scales else 1
        total[:, output : output + tree.values.shape[1]] += scale * tree.values[tree_leaves(tree, encoded)]
    return total
