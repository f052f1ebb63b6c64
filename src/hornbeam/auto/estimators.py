"""The scikit-learn estimators. The method is imported on first use, to keep `import hornbeam` quick."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from hornbeam import formats
from hornbeam.auto.members import Method
from hornbeam.auto.target import Floats, Metric, Target
from hornbeam.callback import TimeBudget
from hornbeam.core import DMatrix
from hornbeam.data.features import Features, read_features
from hornbeam.errors import XGBoostError
from hornbeam.estimators.base import (
    Estimator,
    accept_any_input,
    as_seed,
    on_draft,
    on_snapshot,
    pinned,
    with_constructor,
)
from hornbeam.estimators.labels import POSITIVE_FIRST, ClassLabels, read_labels
from hornbeam.model.model import Forest, Model
from hornbeam.parallel.thread_pool import ThreadPool, resolve_threads
from hornbeam.params import Params, explicit
from hornbeam.sklearn.functions import with_positive_code

if TYPE_CHECKING:
    from hornbeam.auto.ensemble import Blend

_SAVED = ("time_budget", "eval_metric", "cv", "random_state", "pos_label")


@with_constructor
class AutoParameters:
    time_budget: float | None = None
    eval_metric: Any = None
    cv: Any = None
    n_jobs: int | None = None
    random_state: Any = None


class AutoModel(Estimator, AutoParameters):
    """The base of `AutoClassifier` and `AutoRegressor`, which describe the parameters."""

    _kind: ClassVar[str]
    _method = Method()
    _ensemble: "Blend"
    _loaded: dict[str, Any]  # the parameters whose values came from a file
    _header: Model
    classes_: NDArray[Any]

    def __sklearn_tags__(self) -> Tags:
        return accept_any_input(super().__sklearn_tags__())

    def __sklearn_is_fitted__(self) -> bool:
        return "_ensemble" in vars(self)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Train a new model. If this fails or is interrupted, the estimator stays as it was.

        Only the ratios of `sample_weight` matter. Rows with the same value in `groups` are validated
        together, and `groups` goes to `cv` if that is a splitter.
        """
        from hornbeam.auto.fitting import AutoTask, Clock, fit_ensemble
        from hornbeam.auto.folds import Validation

        clock = Clock(None if self.time_budget is None else TimeBudget(self.time_budget).seconds)
        params = Params(explicit({"random_state": as_seed(self.random_state), "n_jobs": self.n_jobs}))
        self._require_labels(y)
        label, classes = self._read_labels(y)
        matrix = DMatrix.borrowing(X, label, weight=sample_weight)
        features, info = matrix.features, matrix.info
        info.check_trainable(features.n_rows, needs_labels=True)
        assert info.label is not None
        if info.label.shape[1] != 1:
            raise XGBoostError(f"{type(self).__name__} learns one target, but `y` has {info.label.shape[1]}.")
        kept = np.arange(features.n_rows) if info.weight is None else np.flatnonzero(info.weight)
        if len(kept) < 2:
            raise XGBoostError("Validation needs at least 2 rows of non-zero weight, but there is 1 sample.")
        label, weight = info.label[kept, 0].astype(np.float64), _relative(info.weight)
        target = Target.of(label, weight, classes.by_code if classes else None)
        validation = Validation(self.cv, groups, target, kept, features.n_rows, params.seed)
        features = features if len(kept) == features.n_rows else features.take(kept)
        with ThreadPool(resolve_threads(params.nthread)) as pool:
            job = AutoTask(
                features, target, validation, self._metrics(), params.seed, pool, clock, self._method
            )
            ensemble = fit_ensemble(job)
        header = Model(ensemble.encoder.schema, Forest(), np.full(target.n_outputs, 0.5), target.params)
        header.extras = {"estimator_type": self._kind} | (classes.to_json() if classes else {})
        return self._finish_fit(ensemble, header, classes)

    @on_draft
    def _finish_fit(self, ensemble: "Blend", header: Model, classes: ClassLabels | None) -> Self:
        self._adopt(ensemble, header, classes)
        return self

    def _read_labels(self, y: Any) -> tuple[Any, ClassLabels | None]:
        """The labels as numbers, and the classes that they stand for."""
        return y, None

    def _metrics(self) -> list[Metric]:
        given = self.eval_metric
        metrics = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
        if not all(isinstance(metric, str) or callable(metric) for metric in metrics):
            raise XGBoostError(f"`eval_metric` must be a name, a function or a list of them, not {given!r}.")
        if (pos_label := getattr(self, "pos_label", None)) is None:
            return metrics
        return [with_positive_code(metric, pos_label) if callable(metric) else metric for metric in metrics]

    def _adopt(self, ensemble: "Blend", header: Model, classes: ClassLabels | None) -> None:
        self._ensemble, self._header = ensemble, header
        if classes is not None:
            self.classes_ = classes.sorted

    @property
    def _positive_first(self) -> bool:
        return bool(self._header.extras.get(POSITIVE_FIRST))

    def _by_code(self) -> NDArray[Any] | None:
        """A classifier's classes, in the order of the codes that it was trained on."""
        classes = getattr(self, "classes_", None)
        return classes[::-1] if classes is not None and self._positive_first else classes

    def _fitted(self) -> "Blend":
        self._require_fit()
        return self._ensemble

    def _ready(self, X: Any) -> tuple["Blend", Features]:
        ensemble, threads = self._fitted(), Params(explicit({"n_jobs": self.n_jobs})).nthread
        for booster in ensemble.boosters():
            if booster.params.nthread != threads:
                booster.set_param("nthread", threads)
        return ensemble, read_features(X)

    def _margins(self, X: Any) -> Floats:
        ensemble, features = self._ready(X)
        return ensemble.margins(features)

    def shap_values(self, X: Any) -> Floats:
        """Each input column's part in each row's margin, then the bias.

        The shape is (rows, columns + 1), or (rows, classes, columns + 1) for more than two classes.
        """
        ensemble, features = self._ready(X)
        values = ensemble.shap_values(features)
        return values[:, 0] if values.shape[1] == 1 else values

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None) -> dict[str, float]:
        """The metrics of `validation_scores_`, on other rows."""
        fitted: Self = pinned(self)
        margins, classes = fitted._margins(X), fitted._by_code()
        label = y if classes is None else ClassLabels(classes).encode(read_labels(y))
        info = DMatrix.borrowing(margins, label, weight=sample_weight).info
        info.check_trainable(len(margins), needs_labels=True)
        assert info.label is not None
        label = info.label.reshape(len(margins))
        target = replace(Target.of(label, info.weight, classes), shift=0.0, scale=1.0)
        with ThreadPool(1) as pool:
            return target.scores(pool, fitted._metrics() or list(fitted.validation_scores_), margins)

    @property
    def feature_importances_(self) -> Floats:
        """Each input column's share of the gain."""
        return self._fitted().importances.copy()

    @property
    def validation_scores_(self) -> dict[str, float]:
        """By metric, on training rows as predicted by models that did not see them."""
        return dict(self._fitted().scores)

    @property
    def n_validation_rows_(self) -> int:
        """The number of rows that `validation_scores_` is of."""
        return self._fitted().n_held

    @property
    def header_(self) -> Model:
        """A model with no trees. It has the input's columns, the objective, and extras that are saved in the file."""
        self._require_fit()
        return self._header

    @property
    def members_(self) -> list[dict[str, Any]]:
        """The `name`, `weight` and `rounds` of each kind of model that was tried."""
        return [dict(member) for member in self._fitted().members]

    @property
    def n_features_in_(self) -> int:
        """The number of input columns."""
        return self._fitted().encoder.schema.n_features

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The input columns' names, if they have any."""
        names = self._fitted().encoder.schema.names
        if names is None:
            raise AttributeError("`feature_names_in_` is defined only when `X` has named columns.")
        return np.array(names, object)

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write one JSON file, whatever its name ends in. XGBoost cannot open it."""
        from hornbeam.auto import files

        fitted: Self = pinned(self)
        ensemble = fitted._fitted()
        given = {name: getattr(fitted, name, None) for name in _SAVED}
        given = {
            name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()
        }
        settings = {name: value for name, value in given.items() if _is_plain(value)}
        header = replace(fitted._header, extras=fitted._header.extras | {"estimator": settings})
        formats.write(files.to_bytes(ensemble, header), fname)

    def load_model(self, fname: formats.Source) -> Self:
        """Read a model and its parameters. Parameters that were set on this estimator stay."""
        from hornbeam.auto import files

        return self._take(*files.load(fname))

    @staticmethod
    def from_file(source: formats.Source) -> "AutoModel":
        """Whichever of the two estimators saved the file."""
        from hornbeam.auto import files

        ensemble, header = files.load(source)
        estimator: AutoModel = AutoClassifier() if "classes" in header.extras else AutoRegressor()
        return estimator._take(ensemble, header)

    @on_draft
    def _take(self, ensemble: "Blend", header: Model) -> Self:
        kind, saved = header.extras.get("estimator_type"), header.extras.get("estimator", {})
        if kind != self._kind:
            raise TypeError(f"Loading an estimator with different type. Expecting: {self._kind}, got: {kind}")
        classes = ClassLabels.from_json(header.extras) if kind == "classifier" else None
        n_outputs = len(classes.by_code) if classes and len(classes.by_code) > 2 else 1
        whole = isinstance(saved, dict) and (classes is None) == (ensemble.intervals is not None)
        if {len(ensemble.intercept), header.n_outputs} != {n_outputs} or not whole:
            raise XGBoostError(f"The model is damaged: its parts do not make a {kind}.")
        self._adopt(ensemble, header, classes)
        earlier = vars(self).get("_loaded", {})
        unset = [name for name in _SAVED if name in vars(self) and getattr(self, name) is earlier.get(name)]
        self._loaded = {name: saved.get(name) for name in unset}
        self.__dict__.update(self._loaded)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """The model goes as its file's bytes, so that a pickle outlives changes to these classes."""
        from hornbeam.auto import files

        state = super().__getstate__()
        if "_ensemble" in state:
            state["_file"] = files.to_bytes(state.pop("_ensemble"), state.pop("_header"))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        from hornbeam.auto import files

        super().__setstate__(vars(type(self)()) | state)
        if raw := self.__dict__.pop("_file", None):
            self._ensemble, self._header = files.load(raw)


@with_constructor
class AutoClassifier(ClassifierMixin, AutoModel):
    """A classifier that chooses its own settings, with calibrated probabilities.

    Parameters
    ----------
    time_budget
        Seconds for `fit` to aim at. Without it, the model depends on the data and `random_state` alone.
    eval_metric
        What chooses the number of rounds: a name, `f(y_true, y_pred[, sample_weight])`, or a list of them,
        of which the last decides. By default, log loss.
    cv
        A number of folds, a scikit-learn splitter, or a list of (training rows, test rows).
    n_jobs
        Threads; by default all. The model does not depend on it.
    random_state
        Decides the folds and the sampling. None means 0.
    pos_label
        Which of two classes is positive; by default the later in `classes_`. Metrics, margins and SHAP values
        speak of that class.
    """

    _kind = "classifier"

    pos_label: Any = None

    def _read_labels(self, y: Any) -> tuple[Any, ClassLabels]:
        given = read_labels(y)
        if given.ndim != 1:
            raise XGBoostError(f"AutoClassifier learns one target, but `y` has {given.shape[1]}.")
        classes = ClassLabels.fit(given, self.pos_label)
        codes = classes.encode(given)
        if self.pos_label is None:
            classes.refuse_commoner_positive(lambda: np.bincount(codes, minlength=2), 1, self._metrics())
        return codes, classes

    @property
    @on_snapshot
    def pos_label_(self) -> Any:
        """The positive one of two classes, whether or not `pos_label` named it."""
        classes = self._by_code()
        if classes is None or len(classes) != 2:
            raise AttributeError("`pos_label_` is defined only after a fit on two classes.")
        return classes[1]

    def decision_function(self, X: Any) -> Floats:
        """A score for each class or, as scikit-learn's scorers expect, the log-odds of the second in `classes_`."""
        fitted: Self = pinned(self)
        margins = fitted.predict(X, output_margin=True)
        return -margins if fitted._positive_first else margins

    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`."""
        fitted: Self = pinned(self)
        scores = fitted.decision_function(X)
        if len(fitted.classes_) == 1:
            return np.ones((len(scores), 1))
        return softmax(scores, axis=1) if scores.ndim == 2 else expit(scores[:, None] * [-1, 1])

    def predict(self, X: Any, output_margin: bool = False) -> NDArray[Any]:
        """The likeliest labels, or the margins to which SHAP values add up: the positive class's log-odds."""
        fitted: Self = pinned(self)
        if not output_margin:
            codes = fitted.predict_proba(X).argmax(axis=1)
            return fitted.classes_[codes]
        margins = fitted._margins(X)
        return margins[:, 0] if margins.shape[1] == 1 else margins


class AutoRegressor(RegressorMixin, AutoModel):
    """A regressor that chooses its own settings, with prediction intervals.

    Its parameters are `AutoClassifier`'s without `pos_label`, and its default `eval_metric` is RMSE.
    """

    _kind = "regressor"

    def predict(self, X: Any) -> Floats:
        """Each row's predicted label, which is also its margin."""
        return self._margins(X)[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """(rows, 2) lower and upper bounds, which hold the share `coverage` of new labels. Widths vary by row."""
        ensemble, features = self._ready(X)
        return ensemble.bounds(features, coverage)


def _relative(weight: Floats | None) -> Floats | None:
    """The weights above 0, with a mean of 1, or None if they are all alike."""
    if weight is None:
        return None
    weight = weight[weight > 0] / weight.max()
    return None if weight.min() == 1 else weight / weight.mean()


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | int | float) or (
        isinstance(value, list) and all(isinstance(item, str) for item in value)
    )
