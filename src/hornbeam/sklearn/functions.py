"""Objectives and metrics written as `f(y_true, y_pred)`, put in the form that `train` takes."""

import inspect
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.core import DMatrix
from hornbeam.errors import XGBoostError
from hornbeam.objective import Objective

Function = Callable[..., Any]

# scikit-learn's metrics that take predicted classes, and refuse probabilities.
_JUDGING_CLASSES = frozenset(
    """accuracy_score balanced_accuracy_score cohen_kappa_score f1_score fbeta_score hamming_loss jaccard_score
    matthews_corrcoef precision_score recall_score zero_one_loss""".split()
)


def split_metrics(eval_metric: Any) -> tuple[list[Any] | None, list[Function]]:
    """Splits `eval_metric` into the names of built-in metrics, or None if there are none, and the functions."""
    given = list(eval_metric) if isinstance(eval_metric, list | tuple) else [eval_metric]
    names = [metric for metric in given if metric is not None and not callable(metric)]
    return names or None, [metric for metric in given if callable(metric)]


def name_of(function: Function) -> str:
    function = function if hasattr(function, "__name__") else _innermost(function)
    return getattr(function, "__name__", type(function).__name__)


def judges_classes(function: Function) -> bool:
    inner = _innermost(function)
    return name_of(inner) in _JUDGING_CLASSES and inner.__module__.startswith("sklearn.")


def on_probabilities(function: Function) -> Callable[[NDArray[Any], DMatrix], Any]:
    """As `on_rows`. scikit-learn's metrics are also told all the classes, since these rows may lack one."""
    score, inner = on_rows(function), _innermost(function)
    is_theirs = getattr(inner, "__module__", "").startswith("sklearn.")
    argument = inspect.signature(function).parameters.get("labels") if is_theirs else None
    if argument is None or argument.default is not None:
        return score

    def call(scores: NDArray[Any], matrix: DMatrix) -> Any:
        if _labels(matrix).ndim == 2:
            return score(scores, matrix)
        classes = np.arange(2 if scores.ndim == 1 else scores.shape[1])
        return on_rows(partial(function, labels=classes))(scores, matrix)

    return call


def with_positive_code(function: Function, pos_label: Any) -> Function:
    """Rebinds a metric's `pos_label` to 1, since metrics get class codes and the positive class has code 1."""
    if not isinstance(function, partial) or "pos_label" not in function.keywords:
        return function
    if function.keywords["pos_label"] != pos_label:
        raise XGBoostError(
            f"The metric `{name_of(function)}` has `pos_label={function.keywords['pos_label']!r}`, but the "
            f"estimator has {pos_label!r}. Metrics speak of the estimator's positive class."
        )
    coded = partial(function, pos_label=1)
    vars(coded).update(vars(function))  # it keeps any name that it was given
    return coded


def _innermost(function: Function) -> Function:
    return _innermost(function.func) if isinstance(function, partial) else function


def on_rows(function: Function) -> Callable[[NDArray[Any], DMatrix], Any]:
    """Wraps `function` to call it with a matrix's labels, the predictions, and its weights if it has any."""
    weighs = _takes_weights(function)

    def call(predictions: NDArray[Any], matrix: DMatrix) -> Any:
        weights = matrix.get_weight()
        if not len(weights):
            return function(_labels(matrix), predictions)
        if not weighs:
            raise XGBoostError(
                f"The rows are weighted, so `{name_of(function)}` must take a `sample_weight` argument."
            )
        return function(_labels(matrix), predictions, sample_weight=weights)

    return call


def on_queries(function: Function) -> Callable[[NDArray[Any], DMatrix], float]:
    """Wraps `function` to average it over the queries, by weight. As in XGBoost, a one-row query scores 1."""
    # These two want one row of scores for each query.
    shape = (1, -1) if name_of(function) in ("dcg_score", "ndcg_score") else (-1,)

    def call(predictions: NDArray[Any], matrix: DMatrix) -> float:
        labels, weights = _labels(matrix), matrix.get_weight()
        starts = matrix.get_uint_info("group_ptr")
        scores = [
            function(labels[start:end].reshape(shape), predictions[start:end].reshape(shape))
            if end - start > 1
            else 1.0
            for start, end in pairwise(starts)
        ]
        return float(np.average(scores, weights=weights if len(weights) else None))

    return call


def as_custom_objective(function: Function) -> Function:
    """Adapts `f(y_true, margins)` for `train`. An `Objective` already has the form that `train` takes."""
    return function if isinstance(function, Objective) else on_rows(function)


def as_custom_metric(functions: list[Function], adapt: Callable[[Function], Function]) -> Function | None:
    named = [(name_of(function), adapt(function)) for function in functions]

    def custom_metric(predictions: NDArray[Any], matrix: DMatrix) -> list[tuple[str, float]]:
        return [(name, float(score(predictions, matrix))) for name, score in named]

    return custom_metric if functions else None


def _labels(matrix: DMatrix) -> NDArray[np.float64]:
    """The matrix's labels in float64. They are copied, in case the user's function writes to them."""
    labels = np.array(matrix.info.label)
    return labels[:, 0] if labels.shape[1] == 1 else labels


def _takes_weights(function: Function) -> bool:
    try:
        arguments = inspect.signature(function).parameters
    except ValueError:  # compiled functions may not tell
        return True
    return "sample_weight" in arguments or any(each.kind is each.VAR_KEYWORD for each in arguments.values())
