"""Cross-validation and searches over parameters, which fit the same data many times."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.datasets import Data
from benchmarks.libraries import LIBRARIES, Settings
from benchmarks.race import Bench, Row, Suite, Trial, Verdict
from benchmarks.results import Results, mean_verdict
from benchmarks.suites.native import CrossValidate
from benchmarks.work import fitting_trial, held_out_loss

SAMPLED = {"eta": 0.03, "subsample": 0.8, "colsample_bytree": 0.8}
ROUNDS = 100


@dataclass(frozen=True)
class Search:
    """Every library gets the same seeded trials, which a tuner that adapts would not give them."""

    data: str

    def trial(self, bench: Bench, library: str) -> Trial:
        def search(data: Data, n_trials: int) -> float:
            rng, best = np.random.default_rng(0), np.inf
            for _ in range(n_trials):
                rate, depth = 10 ** rng.uniform(-1.7, -0.7), int(rng.integers(3, 10))
                shares: dict[str, Any] = {name: rng.uniform(0.5, 1) for name in ("row_share", "column_share")}
                model = LIBRARIES[library]().fit(data, Settings(ROUNDS, depth, rate=rate, **shares))
                best = min(best, held_out_loss(model, data))
            return best

        return fitting_trial(bench, self.data, 50, search, lambda best, _: best)


_FOLDS = [
    Row(
        f"search/cv-{data}",
        f"`cv` on {title}, five folds of 300 rounds",
        CrossValidate(data, 300, SAMPLED),
        4,
    )
    for data, title in {"higgs_7k": "Higgs", "california": "California", "adult": "Adult"}.items()
]
_SEARCHES = [
    Row(f"search/{data}", f"50 trials on {title}", Search(data), 4)
    for data, title in {"heloc": "Home equity loans", "diamonds": "Diamonds"}.items()
]


def _verdicts(results: Results) -> list[Verdict]:
    return [
        *mean_verdict("Five-fold `cv`, geometric mean", results.speed_ups(_FOLDS, ["xgboost"]), 4),
        *mean_verdict("A 50-trial search, geometric mean", results.speed_ups(_SEARCHES, ["xgboost"]), 4),
    ]


SUITE = Suite(
    "Cross-validation and searches",
    f"`cv` has the long fits' settings. A trial fits {ROUNDS} rounds of depth 3 to 9, with a random rate and random "
    "shares of rows and columns, and scores the held-out rows.",
    _FOLDS + _SEARCHES,
    _verdicts,
)
