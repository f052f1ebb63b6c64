"""The scores that training reports, and stops early on."""

import re

from hornbeam.errors import XGBoostError
from hornbeam.metrics import curves, ranking, rowwise, survival
from hornbeam.metrics.base import Metric, Scorer
from hornbeam.objectives import Objective
from hornbeam.params import Params, porting

__all__ = ["METRICS", "Metric", "Scorer", "is_maximised", "make_metric"]

METRICS: dict[str, type[Metric]] = {
    "rmse": rowwise.Rmse,
    "rmsle": rowwise.Rmsle,
    "mae": rowwise.Mae,
    "mape": rowwise.Mape,
    "mphe": rowwise.Mphe,
    "quantile": rowwise.Quantile,
    "expectile": rowwise.Expectile,
    "poisson-nloglik": rowwise.PoissonNloglik,
    "gamma-nloglik": rowwise.GammaNloglik,
    "gamma-deviance": rowwise.GammaDeviance,
    "tweedie-nloglik": rowwise.TweedieNloglik,
    "normal-nloglik": rowwise.NormalNloglik,
    "logloss": rowwise.LogLoss,
    "error": rowwise.Error,
    "mlogloss": rowwise.MultiLogLoss,
    "merror": rowwise.MultiError,
    "auc": curves.Auc,
    "aucpr": curves.AucPr,
    "ams": curves.Ams,
    "ndcg": ranking.Ndcg,
    "map": ranking.Map,
    "pre": ranking.Precision,
    "cox-nloglik": survival.CoxNloglik,
    "aft-nloglik": survival.AftNloglik,
    "interval-regression-accuracy": survival.IntervalAccuracy,
}


def _stem(name: str) -> str:
    return name.partition("@")[0].removesuffix("-")


def _kind(name: str) -> type[Metric] | None:
    stem = _stem(name)
    kind = METRICS.get(stem)
    return kind if kind and re.fullmatch(kind.suffix, name[len(stem) :], re.ASCII) else None


def is_maximised(name: str) -> bool | None:
    """Whether higher is better, or None if this is not the whole name of a built-in metric."""
    kind = _kind(name)
    return kind.maximised if kind else None


def make_metric(name: str, params: Params, objective: Objective) -> Metric:
    if kind := _kind(name):
        return kind(name, params, objective)
    if advice := porting.advice_for(name, porting.METRICS):
        raise XGBoostError(f"Unknown `eval_metric` {name!r}. {advice}")
    import difflib

    nearest = difflib.get_close_matches(_stem(name).lower(), METRICS, n=1)
    if not nearest:
        raise XGBoostError(f"Unknown `eval_metric` {name!r}. Choose from {', '.join(METRICS)}.")
    raise XGBoostError(
        f"Unknown `eval_metric` {name!r}. Did you mean {METRICS[nearest[0]].usage or nearest[0]}?"
    )
