"""The scikit-learn estimators. The method is imported on first use, to keep `import hornbeam` quick."""

import os
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from hornbeam import formats
from hornbeam.boosting.starting import require_columns
from hornbeam.callback import TimeBudget
from hornbeam.callback.progress import DELAY, Show, delayed, progress_bar
from hornbeam.core import DMatrix
from hornbeam.data.features import Features, read_features
from hornbeam.data.info import Floats
from hornbeam.data.records import by_name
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
from hornbeam.explain.subject import Subject, outputs_of
from hornbeam.model.constraints import monotone_signs
from hornbeam.model.model import Forest, Model
from hornbeam.model.schema import Schema
from hornbeam.objectives import objective_type
from hornbeam.objectives.links import LOG
from hornbeam.parallel.thread_pool import ThreadPool, resolve_threads
from hornbeam.params import Params, explicit
from hornbeam.sklearn.functions import with_positive_code
from hornbeam.training.splits import RowIndices

if TYPE_CHECKING:
    from hornbeam.auto.design import TrainingDesign
    from hornbeam.auto.ensemble import Blend
    from hornbeam.auto.inputs import Offset

_NOT_SAVED = ("n_jobs",)
_OBJECTIVES = (
    "reg:squarederror reg:absoluteerror reg:quantileerror count:poisson reg:gamma reg:tweedie".split()
)


@with_constructor
class AutoParameters:
    effort: str = "balanced"
    time_budget: float | None = None
    eval_metric: Any = None
    cv: Any = None
    time_column: str | int | None = None
    categorical: Any = None
    monotone_constraints: Any = None
    offset: str | int | None = None
    n_jobs: int | None = None
    random_state: Any = None


class AutoModel(Estimator, AutoParameters):
    """The base of `AutoClassifier` and `AutoRegressor`, which describe the parameters."""

    _kind: ClassVar[str]
    _blend: "Blend"
    _loaded: dict[str, Any]  # the parameters whose values came from a file
    _header: Model
    classes_: NDArray[Any]

    def __sklearn_tags__(self) -> Tags:
        return accept_any_input(super().__sklearn_tags__())

    def __sklearn_is_fitted__(self) -> bool:
        return "_blend" in vars(self)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, progress: Show | None = None
    ) -> Self:
        """Trains a new model, and returns the estimator. If this fails or is interrupted, it stays as it was.

        Parameters
        ----------
        X, y, sample_weight
            Features, labels and weights. Only the weights' ratios matter, and a weight of 0 drops the row.
        groups
            Rows with the same value are validated together. It goes to `cv` if that is a splitter.
        progress
            `progress(members, remark)` is told of each step, in place of the bar that a terminal gets.
        """
        from hornbeam.auto.fitting import AutoTask, Clock, fit_blend
        from hornbeam.auto.recipes import effort_named

        clock = Clock(None if self.time_budget is None else TimeBudget(self.time_budget).seconds)
        effort = effort_named(self.effort, has_budget=self.time_budget is not None)
        params = Params(explicit({"random_state": as_seed(self.random_state), "n_jobs": self.n_jobs}))
        self._require_labels(y)
        label, classes = self._read_labels(y)
        matrix = DMatrix.borrowing(X, label, weight=sample_weight)
        matrix.info.check_trainable(matrix.num_row())
        weight = matrix.info.weight
        kept = np.arange(matrix.num_row()) if weight is None else np.flatnonzero(weight)
        design, offset = self._prepare(matrix, kept, classes, groups, effort.enough_rows, params.seed)
        with (
            ThreadPool(resolve_threads(params.nthread)) as pool,
            progress_bar(len(effort.recipes) + 3, "Fitting", "member") as bar,
        ):
            show = progress or (delayed(bar, DELAY) if params.verbosity else lambda *_: None)
            blend, margins = fit_blend(
                AutoTask(design, offset, effort, self._metrics(), params.seed, pool, clock, show)
            )
        base_score = blend.units.objective.link.to_score(np.zeros(len(blend.intercept)))
        header = Model(blend.design.reader.schema, Forest(), base_score, explicit(blend.units.params))
        header.extras = {"estimator_type": self._kind} | (classes.to_json() if classes else {})
        return self._finish_fit(blend, header, classes, margins, kept[design.folds.held], matrix.num_row())

    def _prepare(
        self,
        matrix: DMatrix,
        kept: RowIndices,
        classes: ClassLabels | None,
        groups: Any,
        enough_rows: int,
        seed: int,
    ) -> tuple["TrainingDesign", "Offset | None"]:
        """Reads the `kept` rows as the parameters say, and divides them into folds."""
        from hornbeam.auto.design import TrainingDesign
        from hornbeam.auto.folds import Validation
        from hornbeam.auto.inputs import Offset, column_position, learn_reader
        from hornbeam.auto.target import make_target

        features, label = matrix.features, matrix.info.label
        assert label is not None
        if label.shape[1] != 1:
            raise XGBoostError(f"{type(self).__name__} learns one target, but `y` has {label.shape[1]}.")
        if len(kept) < 2:
            raise XGBoostError("Validation needs at least 2 rows of non-zero weight, but there is 1 sample.")
        require_columns(features)
        features = features if len(kept) == features.n_rows else features.take(kept)
        listed = () if self.categorical is None else np.atleast_1d(np.array(self.categorical, object))
        reader = learn_reader(features, {column_position(features, name, "categorical") for name in listed})
        inputs, roles = reader.read(features), {}
        for role in ("time_column", "offset", "exposure"):
            if (name := getattr(self, role, None)) is not None:
                roles[role] = column_position(features, name, role)
                if reader.sparse or roles[role] in reader.schema.categories:
                    raise XGBoostError(
                        f"`{role}` must name a dense column of numbers or dates, which {name!r} is not."
                    )
        params = self._objective(classes)
        if "offset" in roles and ("exposure" in roles or "num_class" in params):
            raise XGBoostError("`offset` goes neither with `exposure` nor with more than two classes.")
        offsets = [
            Offset(roles[role], role == "exposure") for role in ("offset", "exposure") if role in roles
        ]
        offset = offsets[0] if offsets else None
        target = make_target(
            label[kept, 0], _relative(matrix.info.weight), params, offset.values(inputs) if offset else None
        )
        times = inputs.numbers([roles["time_column"]])[0] if "time_column" in roles else None
        folds = Validation(self.cv, groups, times, kept, matrix.num_row(), enough_rows, seed).folds(
            features, target
        )
        unused = {offset.column} if offset else set()
        return TrainingDesign(reader, inputs, target, folds, self._signs(reader.schema), unused), offset

    def _signs(self, schema: Schema) -> NDArray[np.int8]:
        return monotone_signs(Params(explicit({"monotone_constraints": self.monotone_constraints})), schema)

    def _objective(self, classes: ClassLabels | None) -> dict[str, Any]:
        """The objective, with its parameters."""
        raise NotImplementedError

    def _from_margins(self, learnt: Floats) -> Floats:
        """Predictions, or a classifier's probabilities, from margins in the learnt units."""
        raise NotImplementedError

    @on_draft
    def _finish_fit(
        self,
        blend: "Blend",
        header: Model,
        classes: ClassLabels | None,
        margins: Floats,
        rows: RowIndices,
        n_rows: int,
    ) -> Self:
        self._adopt(blend, header, classes)
        found = self._from_margins(margins)
        self.oof_predictions_ = np.full((n_rows, *found.shape[1:]), np.nan)
        self.oof_predictions_[rows] = found
        return self

    def _read_labels(self, y: Any) -> tuple[Any, ClassLabels | None]:
        """The labels as numbers, and the classes that they stand for."""
        return y, None

    def _metrics(self) -> list[Any]:
        given = self.eval_metric
        metrics = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
        if not all(isinstance(metric, str) or callable(metric) for metric in metrics):
            raise XGBoostError(f"`eval_metric` must be a name, a function or a list of them, not {given!r}.")
        if (pos_label := getattr(self, "pos_label", None)) is None:
            return metrics
        return [with_positive_code(metric, pos_label) if callable(metric) else metric for metric in metrics]

    def _adopt(self, blend: "Blend", header: Model, classes: ClassLabels | None) -> None:
        self._blend, self._header = blend, header
        self.__dict__.pop("oof_predictions_", None)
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
        return self._blend

    def _ready(self, X: Any) -> tuple["Blend", Features, int]:
        """The blend, the features, and the number of threads, where 0 means all."""
        blend = self._fitted()
        features = read_features(by_name(X, blend.design.reader.schema.names))
        return blend, features, self._n_threads()

    def _n_threads(self) -> int:
        return Params(explicit({"n_jobs": self.n_jobs})).nthread

    @on_snapshot
    def _subject(self) -> Subject:
        from hornbeam.auto.subject import BlendSubject

        blend, threads = self._fitted(), self._n_threads()
        outputs = outputs_of(blend.units.objective, len(blend.intercept), self._by_code())
        if outputs.scale == "prediction" and blend.units.least > -np.inf:
            outputs = outputs._replace(scale=f"prediction before its floor of {blend.units.least:g}")
        schema, time = blend.design.reader.schema, self.time_column
        return BlendSubject(
            schema=schema,
            outputs=outputs,
            offset_column=blend.offset.column if blend.offset else None,
            time_column=schema.names.index(time)
            if schema.names and time in schema.names
            else cast(Any, time),
            blend=blend,
            threads=threads,
        )

    def _learnt_margins(self, X: Any) -> Floats:
        blend, features, threads = self._ready(X)
        return blend.learnt_margins(features, threads)

    def shap_values(self, X: Any) -> Floats:
        """Each input column's part in each row's margin, then the bias.

        The shape is (rows, columns + 1), or (rows, classes, columns + 1) for more than two classes.
        """
        blend, features, threads = self._ready(X)
        return _squeezed(blend.shap_values(features, threads))

    @on_snapshot
    def evaluate(self, X: Any, y: Any, sample_weight: Any = None) -> dict[str, float]:
        """The metrics of `validation_scores_` on other rows: `X`, with labels `y` and any `sample_weight`."""
        from hornbeam.auto.target import Target

        margins, classes, blend = self._learnt_margins(X), self._by_code(), self._fitted()
        label = y if classes is None else ClassLabels(classes).encode(read_labels(y))
        info = DMatrix.borrowing(margins, label, weight=sample_weight).info
        info.check_trainable(len(margins))
        assert info.label is not None
        label = info.label.reshape(len(margins))
        target = Target(blend.units, label, info.weight, label, np.zeros_like(margins), blend.intercept)
        return target.scores(self._metrics() or list(self.validation_scores_), margins)

    @property
    def feature_importances_(self) -> Floats:
        """Each input column's share of the gain."""
        return self._fitted().findings.importances.copy()

    @property
    def validation_scores_(self) -> dict[str, float]:
        """By metric, on training rows as predicted by models that did not see them."""
        return dict(self._fitted().findings.scores)

    @property
    def validation_(self) -> str:
        """In words, the kind of validation that `validation_scores_` comes from."""
        return self._fitted().findings.validation

    @property
    def n_validation_rows_(self) -> int:
        """The number of rows that `validation_scores_` is of."""
        return self._fitted().findings.n_held

    @property
    def header_(self) -> Model:
        """A model with no trees. It has the input's columns, the objective, and extras that are saved in the file."""
        self._require_fit()
        return self._header

    @property
    def members_(self) -> list[dict[str, Any]]:
        """The `name`, `weight` and `rounds` of each kind of model that was tried."""
        return [dict(member) for member in self._fitted().findings.members]

    @property
    def n_features_in_(self) -> int:
        """The number of input columns."""
        return self._fitted().design.reader.schema.n_features

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The input columns' names, if they have any."""
        names = self._fitted().design.reader.schema.names
        if names is None:
            raise AttributeError("`feature_names_in_` is defined only when `X` has named columns.")
        return np.array(names, object)

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write one JSON file, whatever its name ends in. XGBoost cannot open it."""
        from hornbeam.auto import files

        fitted: Self = pinned(self)
        blend = fitted._fitted()
        given = {
            name: value for name, value in fitted.get_params(deep=False).items() if name not in _NOT_SAVED
        }
        given = {
            name: value.tolist() if isinstance(value, np.generic | np.ndarray) else value
            for name, value in given.items()
        }
        if not _is_plain(given["monotone_constraints"]) and given["monotone_constraints"] is not None:
            given["monotone_constraints"] = fitted._signs(blend.design.reader.schema).tolist()
        settings = {name: value for name, value in given.items() if _is_plain(value)}
        header = replace(fitted._header, extras=fitted._header.extras | {"estimator": settings})
        formats.write(files.to_bytes(blend, header), fname)

    def load_model(self, fname: formats.Source) -> Self:
        """Read a model and its parameters. Parameters that were set on this estimator stay."""
        from hornbeam.auto import files

        return self._take(*files.load(fname))

    @staticmethod
    def from_file(source: formats.Source) -> "AutoModel":
        """Whichever of the two estimators saved the file."""
        from hornbeam.auto import files

        blend, header = files.load(source)
        estimator: AutoModel = AutoClassifier() if "classes" in header.extras else AutoRegressor()
        return estimator._take(blend, header)

    @on_draft
    def _take(self, blend: "Blend", header: Model) -> Self:
        kind, saved = header.extras.get("estimator_type"), header.extras.get("estimator", {})
        if kind != self._kind:
            raise TypeError(f"Loading an estimator with different type. Expecting: {self._kind}, got: {kind}")
        classes = ClassLabels.from_json(header.extras) if kind == "classifier" else None
        n_outputs = len(classes.by_code) if classes and len(classes.by_code) > 2 else 1
        objective = blend.units.objective
        fits = objective.n_outputs(1) == header.n_outputs == len(blend.intercept) and isinstance(saved, dict)
        if (
            not fits
            or (objective.task == "classification") != bool(classes)
            or (classes and n_outputs != header.n_outputs)
        ):
            raise XGBoostError(f"The model is damaged: its parts do not make a {kind}.")
        self._adopt(blend, header, classes)
        defaults = {each.name: each.default for each in fields(self) if each.name not in _NOT_SAVED}
        # A value that an earlier file gave counts as unset too.
        unset = defaults | vars(self).get("_loaded", {})
        self._loaded = {
            name: saved.get(name, defaults[name])
            for name in defaults
            if repr(getattr(self, name)) == repr(unset[name])
        }
        self.__dict__.update(self._loaded)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """The model goes as its file's bytes, so that a pickle outlives changes to these classes."""
        from hornbeam.auto import files

        state = super().__getstate__()
        if "_blend" in state:
            state["_file"] = files.to_bytes(state.pop("_blend"), state.pop("_header"))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        from hornbeam.auto import files

        super().__setstate__(vars(type(self)()) | state)
        if raw := self.__dict__.pop("_file", None):
            self._blend, self._header = files.load(raw)


@with_constructor
class AutoClassifier(ClassifierMixin, AutoModel):
    """A classifier that chooses its own settings, with calibrated probabilities.

    Parameters
    ----------
    effort
        "fast", "balanced" or "best": how many members are trained.
    time_budget
        Seconds for `fit` to aim at. It cuts the work short, or spends spare time on the members of "best". Without
        it, the model depends on the data and `random_state` alone.
    time_column
        The name or position of a column of times. Each fold is then tested on times after those that it learnt from.
    categorical
        The names or positions of columns of numbers that are codes of categories.
    monotone_constraints
        As for `XGBModel`: +1 or -1 by column, as a dict or a sequence.
    offset
        The name or position of a column that is added to the margin, and not learnt from.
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

    def _objective(self, classes: ClassLabels | None) -> dict[str, Any]:
        n_classes = len(classes.by_code) if classes else 0
        if n_classes > 2:
            return {"objective": "multi:softprob", "num_class": n_classes}
        return {"objective": "binary:logistic"}

    def _from_margins(self, learnt: Floats) -> Floats:
        if len(self.classes_) == 1:
            return np.ones((len(learnt), 1))
        if learnt.shape[1] > 1:
            return softmax(learnt, axis=1)
        return expit(learnt * ([1, -1] if self._positive_first else [-1, 1]))

    @on_snapshot
    def decision_function(self, X: Any) -> Floats:
        """A score for each class or, as scikit-learn's scorers expect, the log-odds of the second in `classes_`."""
        margins = self.predict(X, output_margin=True)
        return -margins if self._positive_first else margins

    @on_snapshot
    def predict_proba(self, X: Any) -> Floats:
        """A row for each of `X`, with a probability for each of `classes_`."""
        return self._from_margins(self._learnt_margins(X))

    @on_snapshot
    def predict(self, X: Any, output_margin: bool = False) -> NDArray[Any]:
        """The likeliest labels of `X`, or if `output_margin` the margins to which SHAP values add up."""
        margins = self._learnt_margins(X)
        return (
            _squeezed(margins) if output_margin else self.classes_[self._from_margins(margins).argmax(axis=1)]
        )


@with_constructor
class AutoRegressor(RegressorMixin, AutoModel):
    """A regressor that chooses its own settings, with prediction intervals.

    It takes `AutoClassifier`'s parameters without `pos_label`, and these.

    Parameters
    ----------
    objective
        "reg:squarederror", "reg:absoluteerror", "reg:quantileerror", "count:poisson", "reg:gamma" or "reg:tweedie".
    quantile_alpha, tweedie_variance_power
        The level or ascending levels of "reg:quantileerror", and the power of "reg:tweedie".
    exposure
        The name or position of a column that the prediction is proportional to, such as a policy's years. It needs
        one of the last three objectives.

    Examples
    --------
    >>> import hornbeam as hb
    >>> rows = [[number % 7] for number in range(140)]
    >>> model = hb.AutoRegressor(effort="fast").fit(rows, [10 * row[0] for row in rows])
    >>> model.predict([[3], [5]]).round().tolist()
    [30.0, 50.0]
    """

    _kind = "regressor"

    objective: str = "reg:squarederror"
    quantile_alpha: Any = None
    tweedie_variance_power: float | None = None
    exposure: str | int | None = None

    def _objective(self, classes: ClassLabels | None) -> dict[str, Any]:
        if not isinstance(self.objective, str) or self.objective not in _OBJECTIVES:
            raise XGBoostError(
                f"`objective` must be one of {', '.join(_OBJECTIVES)}; got {self.objective!r}."
            )
        kind, params = objective_type(self.objective), {"objective": self.objective}
        if self.exposure is not None and kind.link is not LOG:
            raise XGBoostError("`exposure` needs the objective count:poisson, reg:gamma or reg:tweedie.")
        for name in ("quantile_alpha", "tweedie_variance_power"):
            if (value := getattr(self, name)) is not None:
                if name not in kind.file_section[1]:
                    raise XGBoostError(f"`{name}` does not apply to the objective {self.objective}.")
                params[name] = value
        return params

    def _from_margins(self, learnt: Floats) -> Floats:
        return _squeezed(self._fitted().units.predictions(learnt))

    @on_snapshot
    def predict(self, X: Any, output_margin: bool = False) -> Floats:
        """Each row's prediction, or a row of them for several quantiles. None is negative if no label was.

        With `output_margin`, they are the margins to which SHAP values add up, before the link and that bound.
        """
        learnt = self._learnt_margins(X)
        return (
            _squeezed(self._fitted().units.margins(learnt)) if output_margin else self._from_margins(learnt)
        )

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """The (rows, 2) lower and upper bounds for `X`, which hold the share `coverage` of new labels."""
        blend, features, threads = self._ready(X)
        if blend.intervals is None:
            raise XGBoostError(
                "A model of several quantiles has no other intervals. Use two columns of `predict`."
            )
        return blend.bounds(features, coverage, threads)


def _squeezed(values: Floats) -> Floats:
    return values[:, 0] if values.shape[1] == 1 else values


def _relative(weight: Floats | None) -> Floats | None:
    """The weights above 0, with a mean of 1, or None if they are all alike."""
    if weight is None:
        return None
    weight = weight[weight > 0] / weight.max()
    return None if weight.min() == 1 else weight / weight.mean()


def _is_plain(value: Any) -> bool:
    """Whether JSON gives the value back: text, a number, or a list or a dict by name of those."""
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        value = list(value.values())
    items = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(item, str | int | float) for item in items)
