"""Exact SHAP values and interactions."""

from dataclasses import dataclass
from typing import Any

from benchmarks.datasets import load
from benchmarks.libraries import Settings
from benchmarks.race import Bench, Row, Suite, Trial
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


SUITE = Suite(
    "SHAP",
    "`Booster.predict` on the prediction suite's models, with the matrix built inside the time.",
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
    ],
)
