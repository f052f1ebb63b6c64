"""The estimators' `fit`, on each shape of data and at each kind of setting, against every rival."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn.model_selection import GridSearchCV, cross_val_score

from benchmarks.charts import against_xgboost
from benchmarks.datasets import Data
from benchmarks.libraries import LIBRARIES, TRAINERS, Settings
from benchmarks.race import Bench, Row, Suite, Trial, Verdict
from benchmarks.results import Results, mean_verdict, memory_verdict, worst_verdict
from benchmarks.work import Fit, fitting_trial


@dataclass(frozen=True)
class Search:
    """scikit-learn's cross-validation, alone or in a grid search."""

    data: str
    trees: int
    grid: dict[str, list[Any]] | None = None

    def trial(self, bench: Bench, library: str) -> Trial:
        def search(data: Data, trees: int) -> float:
            model = LIBRARIES[library]().estimator(data.task, Settings(trees))
            X, y, options = data.train.X, data.train.y, {"scoring": "neg_log_loss", "error_score": "raise"}
            if self.grid:
                return GridSearchCV(model, self.grid, cv=3, refit=False, **options).fit(X, y).best_score_
            return cross_val_score(model, X, y, cv=5, **options).mean()

        return fitting_trial(bench, self.data, self.trees, search, lambda score, _: -score)


def _shape(name: str, title: str, data: str, trees: int = 100, target: float = 2, large: bool = False) -> Row:
    return Row(
        f"shapes/{name}", f"{title}, {trees} rounds", Fit(data, Settings(trees)), target, TRAINERS, large
    )


def _setting(name: str, title: str, trees: int = 30, data: str = "medium", **settings: Any) -> Row:
    return Row(
        f"settings/{name}", f"{title}, {trees} rounds", Fit(data, Settings(trees, **settings)), 2, TRAINERS
    )


_SHAPES = [
    _shape("ames", "Ames, 1,460 x 79, 43 string columns", "ames"),
    _shape("california", "California, 21k x 9", "california"),
    _shape("adult", "Adult, 49k x 14", "adult"),
    _shape("flights", "Flights, 329k x 20, 4,000 categories", "flights"),
    _shape("covertype", "Covertype, 581k x 54, few-valued", "covertype_binary"),
    _shape("tall", "Tall, 1M x 28", "tall", target=2.5),
    _shape("tall-nan", "Tall with 10% missing", "tall_nan", target=2.5),
    _shape("tall-10m", "Tall, 10M x 28", "tall_10m", 30, large=True),
    _shape("wide", "Wide, 20k x 2,000", "wide", 5),
    _shape("wide-long", "Wide, 20k x 2,000", "wide", large=True),
    _shape("one-hot", "Adult, one-hot coded", "adult_onehot", 50),
    _shape("missing", "200k x 50, 80% missing", "gappy", 30),
    _shape("imdb", "IMDB words, sparse 5k x 122k", "imdb_bow", 10),
    _shape("amazon-onehot", "Amazon, sparse 33k x 16k", "amazon_onehot", 100),
    _shape("sparse", "Real values, sparse 200k x 10k", "sparse", 3),
    _shape("sparse-long", "Real values, sparse 200k x 10k", "sparse", large=True),
    _shape("amazon", "Amazon, 33k x 9, 7,500 categories", "amazon", 50),
    _shape("7-classes", "Covertype, 50k x 54, 7 classes", "covertype_50k", 20),
    _shape("26-classes", "Letter, 20k x 16, 26 classes", "letter", 30),
    _shape("ranking", "MQ2008, 15k x 46, ranking", "mq2008"),
]
_SETTINGS = [
    _setting("depth-3", "Depth 3", depth=3),
    _setting("depth-6", "Depth 6"),
    _setting("depth-12", "Depth 12", 15, depth=12),
    _setting("leaves-31", "Lossguide, 31 leaves", leaves=31),
    _setting("leaves-255", "Lossguide, 255 leaves", 15, leaves=255),
    _setting("row-sampling", "Half the rows", row_share=0.5),
    _setting("column-sampling", "Half the columns", column_share=0.5),
    _setting("one-thread", "One thread", threads=1),
    _setting("early-stopping", "Adult, early stopping", 1000, "adult", patience=10),
    Row("settings/cv", "Five folds of 50k x 28, 15 rounds", Search("small", 15), 2, TRAINERS),
    Row(
        "settings/grid-search",
        "Grid of 4 by three folds of 50k x 28, 10 rounds",
        Search("small", 10, {"max_depth": [4, 6], "learning_rate": [0.1, 0.3]}),
        2,
        TRAINERS,
    ),
]


def _verdicts(results: Results) -> list[Verdict]:
    rows = _SHAPES + _SETTINGS
    xgboost = results.speed_ups(rows, ["xgboost"])
    fastest = results.speed_ups([row for row in rows if len(results.entries(row)) > 2], TRAINERS)
    return [
        *mean_verdict("Fit against XGBoost, geometric mean", xgboost, 3),
        *worst_verdict("Fit against XGBoost, worst row", xgboost, 2),
        *mean_verdict("Fit against each row's fastest rival, geometric mean", fastest, 2),
        *worst_verdict("Fit against each row's fastest rival, worst row", fastest, 1),
        *memory_verdict("Peak memory of a fit", results, rows),
    ]


SHAPES = Suite(
    "Fitting each shape of data",
    "The scikit-learn estimators' `fit`. The speed-up is against XGBoost's `hist`.",
    _SHAPES,
    _verdicts,
    {"fit": partial(against_xgboost, "Fitting, ingest included", _SHAPES)},
)
SETTINGS = Suite(
    "Fitting at each setting",
    "On 200k x 28 generated rows, unless the row names other data. Early stopping watches the held-out rows.",
    _SETTINGS,
    charts={"settings": partial(against_xgboost, "Fitting, by setting", _SETTINGS)},
)
