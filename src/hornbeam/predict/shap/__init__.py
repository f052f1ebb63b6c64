"""SHAP values: each feature's share of a row's margin, and how pairs of features share it."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.table import Table
from hornbeam.errors import XGBoostError
from hornbeam.model.model import Forest, Linear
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
        explainer = _explainer(scoring, learner)
        explainer.write(table, threads, trees, interactions, approximate, out)
        bias += explainer.expected_margins(trees)
    out[:, :, -1] = bias.T
    return out.reshape(*shape[:2], side, side) if interactions else out


def explain_against(
    scoring: Scoring,
    table: Table,
    background: Table,
    base_margin: NDArray[np.float64] | None,
    threads: ThreadPool | int,
    rounds: Rounds,
) -> NDArray[np.floating[Any]]:
    """As `explain`, with interventional values. The bias is the background's mean margin."""
    model, learner = scoring.model, scoring.model.learner
    if not background.n_rows:
        raise XGBoostError("`X_background` has no rows.")
    if isinstance(learner, Linear):
        out, known = (
            explain(scoring, each, None, threads, rounds, False, False) for each in (table, background)
        )
        out -= known.mean(axis=0, dtype=np.float64)
    else:
        shape = table.n_rows, model.n_outputs, model.schema.n_features + 1
        out = np.zeros(shape, np.float64 if model.float64_output else np.float32)
        if learner.trees:
            _explainer(scoring, learner).write_against(
                table, background, threads, scoring.trees_in(rounds), out
            )
    mean = scoring.margins(background, None, threads, rounds).mean(axis=1)
    out[:, :, -1] = scoring.start(table.n_rows, base_margin).T + (mean - scoring.intercept)
    return out


def _explainer(scoring: Scoring, forest: Forest) -> ForestExplainer:
    if scoring not in _EXPLAINERS:
        _EXPLAINERS[scoring] = ForestExplainer(scoring.predictor, forest, scoring.model)
    return _EXPLAINERS[scoring]
