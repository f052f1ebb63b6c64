"""Exact SHAP values and interactions."""

from dataclasses import dataclass
from typing import Any

from sklearn.inspection import partial_dependence

from benchmarks.datasets import load
from benchmarks.libraries import Settings
from benchmarks.race import OURS, Bench, Row, Suite, Trial
from benchmarks.suites.prediction import trained
from benchmarks.work import native_matrix


@dataclass(frozen=True)
class Explain:
    data: str
    rows: int
    output: str = "pred_contribs"
    depth: int = 6
    trees: int = 100

    def trial(self, bench: Bench, library: str) -> Trial:
        data = load(bench, self.data)
        side = trained(bench, library, self.data, data, Settings(self.trees, self.depth))

        def explain(rows: int) -> Any:
            matrix = native_matrix(side, data.train.take(slice(rows)))
            return side.model.get_booster().predict(matrix, **{self.output: True})

        return Trial(lambda: explain(self.rows), lambda: explain(2))


@dataclass(frozen=True)
class AgainstBackground:
    """The rival is the shap library, on XGBoost's model."""

    rows: int
    background: int
    data: str = "tall"

    def trial(self, bench: Bench, library: str) -> Trial:
        data = load(bench, self.data)
        model, X = trained(bench, library, self.data, data, Settings()).model, data.train.X

        def explain(rows: int) -> Any:
            background = X[-self.background :]
            if library == OURS:
                return model.explain(X[:rows], background)
            import shap

            masker = shap.maskers.Independent(background, max_samples=self.background)
            explainer = shap.TreeExplainer(model, masker, feature_perturbation="interventional")
            return explainer.shap_values(X[:rows], check_additivity=False)

        return Trial(lambda: explain(self.rows), lambda: explain(2))


@dataclass(frozen=True)
class Dependence:
    """The rival is scikit-learn's `partial_dependence`, on XGBoost's model."""

    rows: int
    features: tuple[int, ...]
    points: int
    data: str = "tall"

    def trial(self, bench: Bench, library: str) -> Trial:
        data = load(bench, self.data)
        model, X = trained(bench, library, self.data, data, Settings()).model, data.train.X

        def depend(rows: int) -> Any:
            if library == OURS:
                return model.partial_dependence(X[:rows], self.features, max_points=self.points)
            return partial_dependence(model, X[:rows], list(self.features), grid_resolution=self.points)

        return Trial(lambda: depend(self.rows), lambda: depend(100))


SUITE = Suite(
    "Explanations",
    "These use the prediction suite's models. Values and interactions come from `Booster.predict`, with the matrix "
    "built inside the time. XGBoost's model goes through shap for a background, and through scikit-learn for partial "
    "dependence.",
    [
        Row("shap/values", "Values, 5,000 x 28", Explain("tall", 5000), 3),
        Row("shap/few", "Values, 10 x 28", Explain("tall", 10), 3),
        Row(
            "shap/deep",
            "Values, 1,000 x 28, 30 trees of depth 12",
            Explain("tall", 1000, depth=12, trees=30),
            3,
        ),
        Row("shap/strings", "Values, 5,000 rows of Flights", Explain("flights", 5000), 3),
        Row("shap/interactions", "Interactions, 200 x 28", Explain("tall", 200, "pred_interactions"), 3),
        Row("shap/background-few", "100 rows against a background of 100", AgainstBackground(100, 100), 10),
        Row("shap/background", "2,000 rows against a background of 200", AgainstBackground(2000, 200), 10),
        Row(
            "shap/background-many", "50,000 rows against 10,000", AgainstBackground(50_000, 10_000), rivals=()
        ),
        Row(
            "shap/dependence-few",
            "Partial dependence, 1,000 rows, 100 points",
            Dependence(1000, (0,), 100),
            10,
        ),
        Row("shap/dependence", "The same, 100,000 rows", Dependence(100_000, (0,), 100), 10),
        Row(
            "shap/dependence-pair",
            "Two features, 10,000 rows, 20 x 20 points",
            Dependence(10_000, (0, 1), 20),
            10,
        ),
    ],
)
