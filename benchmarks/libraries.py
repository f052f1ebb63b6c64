"""Each library's estimator at the settings nearest to XGBoost's, and the input that it needs."""

import importlib
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.datasets import Data
from benchmarks.race import OURS, THREADS, Unsupported


@dataclass(frozen=True)
class Settings:
    trees: int = 100
    depth: int = 6
    leaves: int = 0  # if given, trees grow best leaf first, to any depth
    row_share: float = 1
    column_share: float = 1
    patience: int = 0  # if given, the held-out rows are an evaluation set, with early stopping
    rate: float = 0.1
    threads: int = THREADS


class Library:
    """One object serves one model, since it remembers the categories that it met in training."""

    title: str
    module: str
    distributions: tuple[str, ...]  # any one of them provides the module
    categories: dict[str, pd.Index] | None = None
    model: Any

    @classmethod
    def installed(cls) -> str | None:
        return next((name for name in cls.distributions if any(metadata.distributions(name=name))), None)

    @classmethod
    def imported(cls) -> Any:
        return importlib.import_module(cls.module)

    def estimator(self, task: str, settings: Settings) -> Any:
        raise NotImplementedError

    def convert(self, X: Any) -> Any:
        """Strings become categories."""
        if not isinstance(X, pd.DataFrame):
            return X
        if self.categories is None:
            names = X.select_dtypes(exclude=["number", "bool"]).columns
            coded = {name: X[name].astype("category") for name in names}
            self.categories = {name: column.cat.categories for name, column in coded.items()}
        else:
            coded = {
                name: pd.Categorical.from_codes(levels.get_indexer(X[name]), levels)
                for name, levels in self.categories.items()
            }
        return X.assign(**coded) if coded else X

    def codes(self, X: Any, names: Any) -> Any:
        return X.assign(**{name: X[name].cat.codes for name in names}) if names else X

    def fit(self, data: Data, settings: Settings) -> Library:
        X = self.convert(data.train.X)
        self.model = self.estimator(data.task, settings)
        options = self.queries(data.train.info["qid"]) if data.task == "ranking" else {}
        if settings.patience:
            options |= self.watching(self.convert(data.test.X), data.test.y)
        self.model.fit(X, data.train.y, **options)
        return self

    def queries(self, qid: np.ndarray) -> dict[str, Any]:
        return {"qid": qid}

    def watching(self, X: Any, y: np.ndarray) -> dict[str, Any]:
        return {"eval_set": (X, y)}

    def predict(self, X: Any, method: str) -> np.ndarray:
        return getattr(self.model, method)(self.convert(X))

    def class_for(self, task: str, regression: str, classification: str, ranking: str = "") -> Any:
        name = {"regression": regression, "classification": classification, "ranking": ranking}[task]
        if not name:
            raise Unsupported(f"no {task}")
        return getattr(self.imported(), name)


class XGBoost(Library):
    title, module, distributions = "XGBoost", "xgboost", ("xgboost-cpu", "xgboost")

    def estimator(self, task: str, settings: Settings) -> Any:
        return self.class_for(task, "XGBRegressor", "XGBClassifier", "XGBRanker")(
            n_estimators=settings.trees,
            learning_rate=settings.rate,
            max_depth=0 if settings.leaves else settings.depth,
            max_leaves=settings.leaves,
            grow_policy="lossguide" if settings.leaves else "depthwise",
            subsample=settings.row_share,
            colsample_bytree=settings.column_share,
            early_stopping_rounds=settings.patience or None,
            n_jobs=settings.threads,
        )

    def watching(self, X: Any, y: np.ndarray) -> dict[str, Any]:
        return {"eval_set": [(X, y)], "verbose": False}


class Hornbeam(XGBoost):
    title, module, distributions = "Hornbeam", "hornbeam", ("hornbeam",)

    def convert(self, X: Any) -> Any:
        return X


class OneDAL(XGBoost):
    """Predicts with XGBoost's trees."""

    title, module, distributions = "oneDAL", "daal4py", ("scikit-learn-intelex",)

    def __init__(self, trained: Library) -> None:
        if trained.categories:
            raise Unsupported("no categorical splits")
        self.imported().daalinit(THREADS)
        self.model = importlib.import_module("daal4py.mb").convert_model(trained.model.get_booster())

    def convert(self, X: Any) -> Any:
        if sparse.issparse(X):
            raise Unsupported("differs from XGBoost on sparse input")
        return np.asarray(X)


class LightGBM(Library):
    title, module, distributions = "LightGBM", "lightgbm", ("lightgbm",)
    quantized = False

    def estimator(self, task: str, settings: Settings) -> Any:
        return self.class_for(task, "LGBMRegressor", "LGBMClassifier", "LGBMRanker")(
            n_estimators=settings.trees,
            learning_rate=settings.rate,
            max_depth=-1 if settings.leaves else settings.depth,
            num_leaves=settings.leaves or 2**settings.depth,
            min_child_samples=1,
            min_child_weight=1,
            reg_lambda=1,
            subsample=settings.row_share,
            subsample_freq=int(settings.row_share < 1),
            colsample_bytree=settings.column_share,
            early_stopping_round=settings.patience,
            use_quantized_grad=self.quantized,
            n_jobs=settings.threads,
            verbose=-1,
        )

    def queries(self, qid: np.ndarray) -> dict[str, Any]:
        return {"group": np.unique(qid, return_counts=True)[1]}


class QuantizedLightGBM(LightGBM):
    title, quantized = "LightGBM quantized", True


class CatBoost(Library):
    title, module, distributions = "CatBoost", "catboost", ("catboost",)

    def convert(self, X: Any) -> Any:
        """It takes no missing category, so it gets the codes."""
        return self.codes(super().convert(X), self.categories)

    def estimator(self, task: str, settings: Settings) -> Any:
        options: dict[str, Any] = {"max_depth": settings.depth, "bootstrap_type": "No"}
        if settings.leaves:
            options |= {"grow_policy": "Lossguide", "max_leaves": settings.leaves, "max_depth": 16}
        if settings.row_share < 1:
            options |= {"bootstrap_type": "Bernoulli", "subsample": settings.row_share}
        if task == "ranking":
            options["loss_function"] = "LambdaMart"
        return self.class_for(task, "CatBoostRegressor", "CatBoostClassifier", "CatBoostRanker")(
            iterations=settings.trees,
            learning_rate=settings.rate,
            l2_leaf_reg=1,
            random_strength=0,
            leaf_estimation_iterations=1,
            boosting_type="Plain",
            rsm=settings.column_share,
            cat_features=list(self.categories or ()) or None,
            early_stopping_rounds=settings.patience or None,
            thread_count=settings.threads,
            verbose=False,
            allow_writing_files=False,
            **options,
        )

    def queries(self, qid: np.ndarray) -> dict[str, Any]:
        return {"group_id": qid}

    def predict(self, X: Any, method: str) -> np.ndarray:
        return getattr(self.model, method)(self.convert(X), thread_count=THREADS)


class ScikitLearn(Library):
    title, module, distributions = "scikit-learn", "sklearn.ensemble", ("scikit-learn",)

    def convert(self, X: Any) -> Any:
        """A column of more than 255 categories can only be given as numbers."""
        X = super().convert(_dense(X))
        return self.codes(X, [name for name, levels in (self.categories or {}).items() if len(levels) > 255])

    def estimator(self, task: str, settings: Settings) -> Any:
        if settings.row_share < 1:
            raise Unsupported("no row sampling")
        return self.class_for(task, "HistGradientBoostingRegressor", "HistGradientBoostingClassifier")(
            max_iter=settings.trees,
            learning_rate=settings.rate,
            max_depth=None if settings.leaves else settings.depth,
            max_leaf_nodes=settings.leaves or None,
            min_samples_leaf=1,
            l2_regularization=1,
            max_features=float(settings.column_share),
            early_stopping=bool(settings.patience),
            n_iter_no_change=settings.patience or 1,
            random_state=0,
        )

    def watching(self, X: Any, y: np.ndarray) -> dict[str, Any]:
        return {"X_val": X, "y_val": y}


class Bonsai(Library):
    title, module, distributions = "bonsai", "bonsai", ("bonsai-gbt",)

    def convert(self, X: Any) -> Any:
        """It has no categorical splits, so it gets the codes as numbers."""
        return self.codes(super().convert(_dense(X)), self.categories)

    def estimator(self, task: str, settings: Settings) -> Any:
        return self.class_for(task, "BonsaiRegressor", "BonsaiClassifier")(
            n_iters=settings.trees,
            learning_rate=settings.rate,
            grower="leafwise" if settings.leaves else "depthwise",
            max_depth=255 if settings.leaves else settings.depth,
            max_leaves=settings.leaves or 2**settings.depth,
            subsample=settings.row_share if settings.row_share < 1 else None,
            early_stopping_rounds=settings.patience,
            n_threads=settings.threads,
            params={"tree.min_data_in_leaf": 1, "tree.feature_fraction": float(settings.column_share)},
        )


def _dense(X: Any) -> Any:
    if sparse.issparse(X):
        raise Unsupported("no sparse input")
    return X


LIBRARIES: dict[str, type[Library]] = {
    OURS: Hornbeam,
    "xgboost": XGBoost,
    "lightgbm": LightGBM,
    "lightgbm-quantized": QuantizedLightGBM,
    "catboost": CatBoost,
    "sklearn": ScikitLearn,
    "bonsai": Bonsai,
    "onedal": OneDAL,
}
TRAINERS = ("xgboost", "lightgbm", "lightgbm-quantized", "catboost", "sklearn", "bonsai")
PREDICTORS = ("xgboost", "lightgbm", "catboost", "sklearn", "bonsai", "onedal")
