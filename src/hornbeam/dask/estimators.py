"""The scikit-learn estimators, for Dask arrays and frames."""

from functools import partial
from typing import Any, ClassVar

from distributed import Client

from hornbeam.dask import classes
from hornbeam.dask.matrix import DaskDMatrix, SortingDaskDMatrix
from hornbeam.dask.partitions import is_frame
from hornbeam.dask.prediction import for_tasks, map_rows
from hornbeam.dask.training import train
from hornbeam.dask.waiting import call, client_or_default
from hornbeam.errors import XGBoostError
from hornbeam.sklearn import XGBClassifier, XGBModel, XGBRanker, XGBRegressor, XGBRFClassifier, XGBRFRegressor
from hornbeam.sklearn.fitted import Rounds
from hornbeam.sklearn.labels import refuse_commoner_positive
from hornbeam.sklearn.model import Plan
from hornbeam.sklearn.samples import Sample
from hornbeam.sklearn.whole import drafting, pinned


class DaskModel(XGBModel):
    """Fits on the cluster of `client`, or else on the default one, and predicts lazily.

    `coll_cfg` configures XGBoost's tracker; there is none here, so it has no effect.
    """

    _local: ClassVar[type[XGBModel]]  # the same estimator, for data in memory
    _matrix_type: ClassVar[type[DaskDMatrix]] = DaskDMatrix
    _client: Client | None = None

    @property
    def client(self) -> Client:
        return client_or_default(self._client)

    @client.setter
    def client(self, client: Client | None) -> None:
        self._client = client and client_or_default(client)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_client"}

    def __sklearn_clone__(self) -> Any:
        twin = super().__sklearn_clone__()
        twin._client = self._client
        return twin

    def _fit(
        self, training: Sample, watched: list[Sample], verbose: Any, xgb_model: Any, feature_weights: Any
    ) -> Any:
        if self.validation_fraction is not None:
            raise XGBoostError(
                "`validation_fraction` needs the rows in one process. On a cluster, split the data, "
                "as with `DataFrame.random_split`, and pass `eval_set`."
            )
        if training.label is None:
            raise XGBoostError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if feature_weights is not None and self.feature_weights is not None:
            raise XGBoostError("Give `feature_weights` to the constructor or to `fit`, but not to both.")
        weights = self.feature_weights if feature_weights is None else feature_weights
        client, plan = self.client, self._plan(xgb_model)

        def fit() -> Any:
            dtrain, evals = self._matrices(plan, *self._prepare(plan, training, watched), weights)
            keywords = self._train_arguments(plan) | {"evals": evals, "verbose_eval": verbose}
            result = train(client, plan.params, dtrain, plan.n_rounds, **keywords)
            with drafting(self) as draft:
                draft._adopt(result["booster"], result["history"], plan.classes)
            return self

        return call(client, fit)

    def _matrices(self, plan: Plan, training: Sample, watched: list[Sample], feature_weights: Any) -> Any:
        build = partial(
            self._matrix_type,
            self.client,
            missing=self.missing,
            feature_types=self.feature_types,
            enable_categorical=self.enable_categorical,
        )
        dtrain = build(**training._asdict(), feature_weights=feature_weights)
        matrices = [dtrain if each.is_same(training) else build(**each._asdict()) for each in watched]
        return dtrain, [(matrix, f"validation_{i}") for i, matrix in enumerate(matrices)]

    def _lazily(self, method: str, X: Any, base_margin: Any = None, **keywords: Any) -> Any:
        if isinstance(X, DaskDMatrix):
            raise TypeError("An estimator predicts from a Dask array or frame, not from a DaskDMatrix.")
        fitted = pinned(self)
        local: Any = self._local(
            missing=fitted.missing,
            feature_types=fitted.feature_types,
            enable_categorical=fitted.enable_categorical,
        )
        local.__dict__.update(
            {name: value for name, value in vars(fitted).items() if name.endswith("classes_")}
        )
        local._Booster = for_tasks(fitted.get_booster())
        predictor = partial(_call_method, local, method, keywords)
        return call(self.client, lambda: map_rows(predictor, X, base_margin))

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds | None = None,
    ) -> Any:
        """An array for an array, and for a frame a series or frame with its index."""
        return self._lazily(
            "predict",
            X,
            base_margin,
            output_margin=output_margin,
            validate_features=validate_features,
            iteration_range=iteration_range,
        )

    def apply(self, X: Any, iteration_range: Rounds | None = None) -> Any:
        """The leaf that each row reaches in each tree that `predict` uses."""
        return self._lazily("apply", X, iteration_range=iteration_range)

    def shap_values(self, X: Any, *, base_margin: Any = None, iteration_range: Rounds | None = None) -> Any:
        """Each feature's part in each row's margin, then the bias."""
        return self._lazily("shap_values", X, base_margin, iteration_range=iteration_range)


def _call_method(estimator: XGBModel, method: str, keywords: dict[str, Any], rows: Any, margin: Any) -> Any:
    return getattr(estimator, method)(rows, **keywords, **({} if margin is None else {"base_margin": margin}))


class _DaskClassifying(DaskModel, XGBClassifier):
    _local = XGBClassifier

    def _prepare(self, plan: Plan, training: Sample, watched: list[Sample]) -> tuple[Sample, list[Sample]]:
        client = self.client
        given = classes.computed(client, training)
        distinct = classes.distinct_labels(client, given.label)
        known = self._plan_classes(plan, distinct)
        coded = classes.encoded(client, given, known, "y")
        if setting := self._needing_pos_label(plan):
            refuse_commoner_positive(known, classes.counts(client, coded, len(known)), setting)
        watched = [
            coded
            if each.is_same(training)
            else classes.encoded(client, classes.computed(client, each), known, f"eval_set[{i}]")
            for i, each in enumerate(watched)
        ]
        if self.class_weight is None:
            return coded, watched
        return classes.weighed(client, coded, known, self.class_weight), watched

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds | None = None,
    ) -> Any:
        """A column for each of `classes_`. For multi-label data, each label's probability."""
        return self._lazily(
            "predict_proba",
            X,
            base_margin,
            validate_features=validate_features,
            iteration_range=iteration_range,
        )


class DaskXGBRegressor(DaskModel, XGBRegressor):
    """`XGBRegressor` on a cluster."""

    _local = XGBRegressor

    def __init__(self, *, coll_cfg: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.coll_cfg = coll_cfg


class DaskXGBClassifier(_DaskClassifying):
    """`XGBClassifier` on a cluster."""

    def __init__(self, *, coll_cfg: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.coll_cfg = coll_cfg


class DaskXGBRFRegressor(DaskModel, XGBRFRegressor):
    """`XGBRFRegressor` on a cluster."""

    _local = XGBRegressor

    def __init__(self, *, coll_cfg: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.coll_cfg = coll_cfg


class DaskXGBRFClassifier(_DaskClassifying, XGBRFClassifier):
    """`XGBRFClassifier` on a cluster."""

    def __init__(self, *, coll_cfg: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.coll_cfg = coll_cfg


class DaskXGBRanker(DaskModel, XGBRanker):
    """`XGBRanker` on a cluster. Rows that are not in order of `qid` are sorted by it, stably.

    A query is always kept whole, whatever `allow_group_split` says. With `qid`, weights are given by row.
    """

    _local, _matrix_type = XGBRanker, SortingDaskDMatrix

    def __init__(self, *, allow_group_split: bool = False, coll_cfg: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.allow_group_split, self.coll_cfg = allow_group_split, coll_cfg

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        group: Any = None,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Any = None,
        eval_group: Any = None,
        eval_qid: Any = None,
        verbose: bool | int | None = False,
        xgb_model: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        feature_weights: Any = None,
    ) -> Any:
        """As `XGBRanker.fit`, but quiet by default, like XGBoost's."""
        return super().fit(
            X,
            y,
            group=group,
            qid=qid,
            sample_weight=sample_weight,
            base_margin=base_margin,
            eval_set=eval_set,
            eval_group=eval_group,
            eval_qid=eval_qid,
            verbose=verbose,
            xgb_model=xgb_model,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
            feature_weights=feature_weights,
        )

    def _prepare(self, plan: Plan, training: Sample, watched: list[Sample]) -> tuple[Sample, list[Sample]]:
        split = _with_qid_apart(training)
        watched = [split if each.is_same(training) else _with_qid_apart(each) for each in watched]
        return super()._prepare(plan, split, watched)

    def score(self, X: Any, y: Any) -> float:
        """As `XGBRanker.score`. It brings `X` and `y` to this process."""
        return super().score(*self.client.gather(self.client.compute([X, y])))


def _with_qid_apart(sample: Sample) -> Sample:
    frame = sample.data
    if not is_frame(frame) or "qid" not in getattr(frame, "columns", ()):
        return sample
    if sample.group is not None or sample.qid is not None:
        raise XGBoostError("Give only one of `group`, `qid` and a column named `qid`.")
    return sample._replace(data=frame.drop(columns="qid"), qid=frame["qid"])
