"""The scikit-learn estimators for Dask arrays and frames. Classes, codes and weights come out as in one process."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from distributed import Client
from numpy.typing import NDArray

from hornbeam.dask.matrix import DaskDMatrix, SortingDaskDMatrix
from hornbeam.dask.partitions import Partitions, is_frame, matched_partitions
from hornbeam.dask.prediction import for_tasks, map_rows
from hornbeam.dask.training import train
from hornbeam.dask.waiting import call, client_or_default, results
from hornbeam.data.records import is_records
from hornbeam.distributed.shards import in_partition
from hornbeam.errors import XGBoostError
from hornbeam.estimators.base import pinned
from hornbeam.estimators.labels import ClassLabels, read_labels
from hornbeam.predict.scoring import Rounds
from hornbeam.sklearn import XGBClassifier, XGBModel, XGBRanker, XGBRegressor, XGBRFClassifier, XGBRFRegressor
from hornbeam.sklearn.model import FitPlan
from hornbeam.sklearn.samples import Sample


@dataclass(frozen=True, eq=False)
class DaskSample(Sample):
    """A `Sample` on a cluster. Each method does to every partition what `Sample`'s does to the whole."""

    client: Client = field(kw_only=True)

    def with_labels_read(self, name: str) -> Self:
        """Computes all fields from one graph, so that what they share is computed once."""
        arrays = matched_partitions(**self.arrays())
        futures = iter(self.client.compute([each for partitions in arrays.values() for each in partitions]))
        computed: dict[str, Any] = {
            key: Partitions(next(futures) for _ in own) for key, own in arrays.items()
        }
        return replace(self, **computed)

    def some_labels(self) -> NDArray[Any]:
        numbers = range(len(self.label))
        found = results(self.client, self.client.map(_distinct, numbers, self.label, pure=False))
        return np.concatenate([each for each in found if len(each)] or found)

    def encoded(self, classes: ClassLabels, name: str) -> Self:
        numbers = range(len(self.label))
        codes = self.client.map(_encode, numbers, self.label, by_code=classes.by_code, name=name, pure=False)
        return replace(self, label=Partitions(codes))

    def class_counts(self, n_classes: int) -> NDArray[Any]:
        counts = self.client.map(_count, self.label, n_classes=n_classes, pure=False)
        return np.sum(results(self.client, counts), axis=0)

    def class_totals(self, n_classes: int) -> NDArray[np.float64]:
        totals: Any = np.zeros(n_classes)
        for codes, weights in zip(self.label, self._weights(), strict=True):
            totals = self.client.submit(_add_weights, totals, codes, weights, pure=False)
        return results(self.client, [totals])[0]

    def weighted(self, factors: NDArray[np.float64]) -> Self:
        weights = self.client.map(_weigh, self.label, self._weights(), factors=factors, pure=False)
        return replace(self, weight=Partitions(weights))

    def _weights(self) -> list[Any]:
        return self.weight or [None] * len(self.label)


def _distinct(number: int, y: Any) -> NDArray[Any]:
    with in_partition(number):
        given = read_labels(y)
        classes = ClassLabels.fit(given)  # refuses bad labels here, before they are sent to the client
        present = classes.by_code[np.unique(classes.encode(given)).astype(np.intp)]
        return present if given.ndim == 1 else present[:, None]


def _encode(number: int, y: Any, by_code: NDArray[Any], name: str) -> NDArray[Any]:
    with in_partition(number):
        return ClassLabels(by_code).encode(read_labels(y, name), name)


def _count(codes: NDArray[Any], n_classes: int) -> NDArray[Any]:
    return Sample(None, codes).class_counts(n_classes)


def _add_weights(totals: NDArray[np.float64], codes: NDArray[Any], weights: Any) -> NDArray[Any]:
    """Adds a partition's weights to the class totals row by row, which gives the bits of one pass over all rows."""
    weights = Sample(None, codes, weights).row_weights()
    return np.bincount(np.append(np.arange(len(totals)), codes).astype(np.intp), np.append(totals, weights))


def _weigh(codes: NDArray[Any], weights: Any, factors: NDArray[np.float64]) -> NDArray[np.float64]:
    return Sample(None, codes, weights).weighted(factors).weight


class DaskModel(XGBModel):
    """Fits on the cluster of `client`, or else on the default one, and predicts lazily.

    `coll_cfg` configures XGBoost's tracker; there is none here, so it has no effect.
    """

    _local: ClassVar[type[XGBModel]]  # the same estimator, for data in memory
    _matrix_type: ClassVar[type[DaskDMatrix]] = DaskDMatrix
    _client: Client | None = None

    @property
    def client(self) -> Client:
        """The client of the cluster that `fit` and `predict` use."""
        return client_or_default(self._client)

    @client.setter
    def client(self, client: Client | None) -> None:
        self._client = client and client_or_default(client)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_client"}

    def __sklearn_clone__(self) -> Any:
        twin: Self = super().__sklearn_clone__()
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
        client = self.client
        rows, *others = (DaskSample(**each.arrays(), client=client) for each in (training, *watched))
        return call(client, partial(super()._fit, rows, [*others], verbose, xgb_model, feature_weights))

    def _make_matrices(
        self, plan: FitPlan, training: Sample, watched: list[Sample], feature_weights: Any
    ) -> Any:
        reading = {name: value for name, value in self._reading().items() if name != "nthread"}
        build = partial(self._matrix_type, self.client, **reading)
        dtrain = build(**training.arrays(), feature_weights=feature_weights)
        return [dtrain, *(dtrain if each.is_same(training) else build(**each.arrays()) for each in watched)]

    def _train(self, params: dict[str, Any], dtrain: Any, n_rounds: int, **arguments: Any) -> Any:
        result = train(self.client, params, dtrain, n_rounds, **arguments)
        return result["booster"], result["history"]

    def _lazily(self, method: str, X: Any, base_margin: Any = None, **keywords: Any) -> Any:
        if isinstance(X, DaskDMatrix):
            raise TypeError("An estimator predicts from a Dask array or frame, not from a DaskDMatrix.")
        fitted = pinned(self)
        local: Any = self._local.from_booster(
            for_tasks(fitted.get_booster()),
            missing=fitted.missing,
            feature_types=fitted.feature_types,
            enable_categorical=fitted.enable_categorical,
        )
        # A file holds objects such as dates only as text, so the classes come from the estimator.
        vars(local).update({name: value for name, value in vars(fitted).items() if name.endswith("classes_")})
        predictor = partial(_call_method, local, method, keywords)
        if is_records(X):  # these rows are here, so the cluster is not needed
            return predictor(X, base_margin)
        return call(self.client, lambda: map_rows(predictor, X, base_margin))

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds | None = None,
    ) -> Any:
        """As `XGBModel.predict`: an array for an array, and for a frame a series or frame with its index."""
        options = {"output_margin": output_margin, "validate_features": validate_features}
        return self._lazily("predict", X, base_margin, iteration_range=iteration_range, **options)

    def apply(self, X: Any, iteration_range: Rounds | None = None) -> Any:
        """As `XGBModel.apply`, lazily."""
        return self._lazily("apply", X, iteration_range=iteration_range)

    def shap_values(self, X: Any, *, base_margin: Any = None, iteration_range: Rounds | None = None) -> Any:
        """As `XGBModel.shap_values`, lazily."""
        return self._lazily("shap_values", X, base_margin, iteration_range=iteration_range)


def _call_method(estimator: XGBModel, method: str, keywords: dict[str, Any], rows: Any, margin: Any) -> Any:
    return getattr(estimator, method)(rows, **keywords, **({} if margin is None else {"base_margin": margin}))


class _DaskClassifying(DaskModel, XGBClassifier):
    _local = XGBClassifier

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds | None = None,
    ) -> Any:
        """As `XGBClassifier.predict_proba`, lazily."""
        options = {"validate_features": validate_features, "iteration_range": iteration_range}
        return self._lazily("predict_proba", X, base_margin, **options)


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
        by_set = eval_group, eval_qid, verbose, xgb_model, sample_weight_eval_set, base_margin_eval_set
        return super().fit(X, y, group, qid, sample_weight, base_margin, eval_set, *by_set, feature_weights)

    def _prepare(self, plan: FitPlan, training: Sample, watched: list[Sample]) -> tuple[Sample, list[Sample]]:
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
    return replace(sample, data=frame.drop(columns="qid"), qid=frame["qid"])
