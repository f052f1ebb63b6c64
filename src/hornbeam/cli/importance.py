"""A model's features, by how much they matter."""

from collections.abc import Mapping

import numpy as np

from hornbeam.auto import AutoModel
from hornbeam.cli.scoring import AnyModel, feature_names, model_of
from hornbeam.cli.terminal import Report, figure
from hornbeam.errors import XGBoostError
from hornbeam.model.model import Linear


def importance_of(estimator: AnyModel, kind: str | None) -> tuple[str, dict[str, float]]:
    """The measure used and its scores. A linear model's are its absolute coefficients."""
    if isinstance(estimator, AutoModel):
        if kind not in (None, "total_gain"):
            raise XGBoostError(f"This model is a blend, whose only --importance is total_gain, not {kind}.")
        shares = zip(feature_names(model_of(estimator)), estimator.feature_importances_.tolist(), strict=True)
        return "total_gain", {name: share for name, share in shares if share}
    booster = estimator.get_booster()
    kind = kind or ("weight" if isinstance(booster.model.learner, Linear) else "total_gain")
    scores = booster.get_score(importance_type=kind)
    return kind, {name: float(np.abs(score).sum()) for name, score in scores.items()}


def report_features(report: Report, measure: str, scores: Mapping[str, float], top: int) -> None:
    total = sum(scores.values()) or 1.0
    shown = sorted(scores.items(), key=lambda pair: -pair[1])[: top or None]
    report.table(
        ["Feature", measure, "share"],
        [[name, figure(score), f"{score / total:.1%}"] for name, score in shown],
        [score for _, score in shown],
        measure=measure,
        features=[{"name": name, "score": score, "share": score / total} for name, score in shown],
    )
