"""SHAP values: each feature's share of a row's margin, and how pairs of features share it."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.table import Table
from hornbeam.model.model import Linear
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.predict.scoring import Rounds, Scoring
from hornbeam.predict.shap.forest import ForestExplainer
from hornbeam.predict.shap.linear import write_terms

_EXPLAINERS: WeakKeyDictionary[Scoring, ForestExplainer] = WeakKeyDictionary()


def explain(
    scoring: Scoring,
    table: Table,
    base_margin: NDArray[np.float64] | None,
    threads: ThreadPool | int,
    rounds: Rounds,
    interactions: bool,
    approximate: bool,
) -> NDArray[np.floating[Any]]:
    """SHAP values as (rows, outputs, features + 1), with the bias last. `interactions` makes the last axis a matrix."""
    model, learner = scoring.model, scoring.model.learner
    bias, side = scoring.start(table.n_rows, base_margin), model.schema.n_features + 1
    if isinstance(learner, Linear) and tuple(rounds) == (0, learner.n_rounds):
        rounds = (0, 0)
    trees = scoring.trees_in(rounds)
    shape = (table.n_rows, model.n_outputs, side * side if interactions else side)
    out = np.zeros(shape, np.float64 if model.float64_output else np.float32)
    if isinstance(learner, Linear):
        write_terms(learner, model.schema, table, out[:, :, :: side + 1] if interactions else out)
        bias += learner.bias[:, None]
    elif learner.trees:
        explainer = _EXPLAINERS.get(scoring)
        if explainer is None:
            explainer = _EXPLAINERS[scoring] = ForestExplainer(scoring.predictor, learner, model)
        explainer.write(table, threads, trees, interactions, approximate, out)
        bias += explainer.expected_margins(trees)
    out[:, :, -1] = bias.T
    return out.reshape(*shape[:2], side, side) if interactions else out
