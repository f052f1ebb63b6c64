"""Learning to rank."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from hornbeam.core import DMatrix
from hornbeam.errors import XGBoostError
from hornbeam.estimators.base import pinned
from hornbeam.sklearn.functions import Function, as_custom_metric, on_queries, split_metrics
from hornbeam.sklearn.model import FitPlan, XGBModel, up_to_best
from hornbeam.sklearn.samples import Sample, evaluation_samples


class XGBRanker(XGBModel):
    """Scores rows so as to order those of each query. `XGBModel` describes the parameters.

    A frame's column named `qid` gives the queries, and is not a feature.
    """

    _estimator_type = "ranker"

    def __init__(self, objective: str | None = "rank:ndcg", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        group: Any = None,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Any = None,
        eval_group: Any = None,
        eval_qid: Any = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        feature_weights: Any = None,
    ) -> Self:
        """Train a new model. Arguments that are not described here are those of `XGBModel.fit`.

        Parameters
        ----------
        group, qid
            The queries' sizes in row order, or each row's query id, ascending.
        sample_weight
            One weight for each query.
        eval_group, eval_qid
            One entry for each pair in `eval_set`.
        """
        if callable(self.objective):
            raise XGBoostError("XGBRanker takes no function as its `objective`; pass it to `train` as `obj`.")
        watched = evaluation_samples(
            eval_set,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
            eval_group=eval_group,
            eval_qid=eval_qid,
        )
        training = X if isinstance(X, Sample) else Sample(X, y, sample_weight, base_margin, group, qid)
        return self._fit(training, watched, verbose, xgb_model, feature_weights)

    def _prepare(self, plan: FitPlan, training: Sample, watched: list[Sample]) -> tuple[Sample, list[Sample]]:
        plan.params.setdefault("objective", "rank:ndcg")
        grouped = _with_queries(training, "")
        return grouped, [
            grouped if each.is_same(training) else _with_queries(each, "eval_") for each in watched
        ]

    def _adapt_metric(self, function: Function) -> Function:
        return on_queries(function)

    def _features(self, X: Any) -> Any:
        return _split_qid(X)[0]

    def score(self, X: Any, y: Any) -> float:
        """The last metric of `eval_metric`, for the trees that `predict` uses. `X` needs a `qid` column."""
        features, qid = _split_qid(X)
        if qid is None:
            raise XGBoostError("The special column `qid` is required in `X` for ranking task.")
        fitted: Self = pinned(self)
        booster = fitted.get_booster().copy()
        _, end = up_to_best(booster.snapshot, None)
        scorer = booster[:end] if end else booster
        names, functions = split_metrics(fitted.eval_metric)
        if names:
            scorer.set_param("eval_metric", names)
        matrix = DMatrix.borrowing(features, y, qid=qid, **fitted._reading())
        scores = scorer.evaluate([(matrix, "eval")], as_custom_metric(functions, on_queries))
        return scores[-1][2]


def _with_queries(sample: Sample, prefix: str) -> Sample:
    features, column = _split_qid(sample.data)
    given = sum(each is not None for each in (sample.group, sample.qid, column))
    if given == 0:
        where = ", given for each pair in `eval_set` as `eval_group` or `eval_qid`" if prefix else ""
        raise XGBoostError(f"Either `group` or `qid` is required for ranking task{where}.")
    if given > 1:
        raise XGBoostError(f"Give only one of `{prefix}group`, `{prefix}qid` and a column named `qid`.")
    return sample if column is None else replace(sample, data=features, qid=column)


def _split_qid(X: Any) -> tuple[Any, Any]:
    """The features, and a frame's `qid` column if it has one."""
    if isinstance(X, np.ndarray):
        return X, None
    if "qid" not in (X.column_names if hasattr(X, "column_names") else getattr(X, "columns", ())):
        return X, None
    import narwhals as nw

    frame = nw.from_native(X, eager_only=True)
    return frame.drop("qid").to_native(), frame["qid"].to_numpy()
