"""Weighted boosters as one model, which is then scored, explained and saved as any other is."""

from dataclasses import replace

import numpy as np

from hornbeam.auto.target import Floats
from hornbeam.core import Booster
from hornbeam.model.model import Forest, Linear, Model
from hornbeam.model.tree import LEAF
from hornbeam.objectives import make_objective


def intercept_of(booster: Booster) -> Floats:
    return make_objective(booster.params).to_margin(booster.model.base_score)


def merged(parts: list[tuple[Booster, float]]) -> Booster:
    """The weighted sum of boosters with one schema, without their intercepts. Its output is that margin."""
    first = parts[0][0].model
    learner: Forest | Linear
    if isinstance(first.learner, Linear):
        [(_, weight)] = parts
        coefficients, bias = (
            each * np.float32(weight) for each in (first.learner.coefficients, first.learner.bias)
        )
        learner = replace(first.learner, coefficients=coefficients, bias=bias)
    else:
        forests = [(booster.model.forest("Merging"), float(np.float32(weight))) for booster, weight in parts]
        trees = [tree for forest, _ in forests for tree in forest.trees]
        learner = Forest(
            trees=trees,
            outputs=[output for forest, _ in forests for output in forest.outputs],
            round_starts=list(range(0, len(trees) + 1, first.n_outputs)),
            scales=[weight for forest, weight in forests for _ in forest.trees],
        )
    params = {"objective": "reg:squarederror", "num_target": first.n_outputs}
    params |= {"booster": "gblinear"} if isinstance(learner, Linear) else {}
    model = Model(first.schema, learner, np.zeros(first.n_outputs), params, float64_output=True)
    return Booster.from_model(model, params)


def gain_shares(parts: list[tuple[Booster, float]]) -> Floats:
    """Each design column's share of the gain of all splits, times the boosters' total weight."""
    n_features = parts[0][0].num_features()
    shares = np.zeros(n_features)
    for booster, weight in parts:
        trees = booster.model.forest("Importance").trees
        nodes = np.frombuffer(b"".join(tree.nodes.tobytes() for tree in trees), trees[0].nodes.dtype)
        splits = nodes[nodes["left"] != LEAF]
        gains = np.bincount(splits["feature"], splits["gain"], n_features)
        shares += weight * gains / (gains.sum() or 1.0)
    return shares
