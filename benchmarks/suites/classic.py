"""Friedman's gradient boosting and AdaBoost against scikit-learn's, and the four ensembles on Ames."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks.datasets import Data
from benchmarks.libraries import LIBRARIES
from benchmarks.race import THREADS, Bench, Row, Suite, Trial, Verdict
from benchmarks.results import Results
from benchmarks.work import fitting_trial

LEVEL = 1.05  # errors within this ratio are level: ties and random draws differ between libraries


@dataclass(frozen=True)
class Ensemble:
    """A class that both libraries have under the same name."""

    estimator: str
    data: str
    trees: int
    params: dict[str, Any] = field(default_factory=dict)

    def trial(self, bench: Bench, library: str) -> Trial:
        build = getattr(LIBRARIES[library].imported(), self.estimator)

        def fit(data: Data, trees: int) -> Any:
            return build(n_estimators=trees, random_state=0, **self.params).fit(data.train.X, data.train.y)

        return fitting_trial(
            bench, self.data, self.trees, fit, lambda model, data: 1 - model.score(data.test.X, data.test.y)
        )


def _classic(name: str, estimator: str, data: str, trees: int, target: float) -> Row:
    title = f"`{estimator}` on {data}, {trees} trees"
    return Row(f"classic/{name}", title, Ensemble(estimator, data, trees), target, ["sklearn"])


_AMES = [
    _classic("gbm-ames", "GradientBoostingRegressor", "ames_onehot", 100, 5),
    _classic("adaboost-ames", "AdaBoostRegressor", "ames_onehot", 50, 5),
    Row(
        "classic/xgb-ames",
        "`XGBRegressor` on ames_onehot, 100 trees of depth 3",
        Ensemble(
            "XGBRegressor", "ames_onehot", 100, {"max_depth": 3, "learning_rate": 0.1, "n_jobs": THREADS}
        ),
    ),
    Row(
        "classic/forest-ames",
        "`XGBRFRegressor` on ames_onehot, 100 trees",
        Ensemble("XGBRFRegressor", "ames_onehot", 100, {"n_jobs": THREADS}),
    ),
]


def _verdicts(results: Results) -> list[Verdict]:
    verdicts = []
    for row in _AMES:
        ours, theirs = (results.entry(row, name).figures.get("loss") for name in ("hornbeam", row.rivals[0]))
        if ours and theirs:
            measured = f"{ours:.3f} against {LIBRARIES[row.rivals[0]].title}'s {theirs:.3f}"
            verdicts.append(Verdict(f"1 - R² of {row.title}", "within 5%", measured, ours <= LEVEL * theirs))
    return verdicts


SUITE = Suite(
    "Classic gradient boosting and AdaBoost",
    "Default parameters, same splits. The loss is 1 - R² or the error rate. scikit-learn's classes run "
    "on one thread, as they have no other way.",
    [
        *_AMES,
        _classic("gbm-diamonds", "GradientBoostingRegressor", "diamonds_onehot", 50, 10),
        _classic("gbm-50k", "GradientBoostingClassifier", "small", 6, 10),
        _classic("adaboost-diamonds", "AdaBoostRegressor", "diamonds_onehot", 30, 10),
        _classic("adaboost-50k", "AdaBoostClassifier", "small", 15, 10),
        _classic("adaboost-classes", "AdaBoostClassifier", "covertype_50k", 30, 10),
        _classic("adaboost-five", "AdaBoostClassifier", "five_classes", 10, 10),
        _classic("gbm-sparse", "GradientBoostingClassifier", "sparse_50k", 10, 10),
    ],
    _verdicts,
)
