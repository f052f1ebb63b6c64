"""Cross-validation, round by round. The folds' boosters train in step, and callbacks see them as one model."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam.callback import EvalsLog, TrainingCallback
from hornbeam.callback.stopping import rewrites_earlier_rounds
from hornbeam.core import Booster, DMatrix
from hornbeam.core.booster import BestRound
from hornbeam.errors import XGBoostError
from hornbeam.params import explicit
from hornbeam.training.loop import DEFAULT_ROUNDS, Loop, Parameters, read_parameters
from hornbeam.training.splits import Fold, given_folds, k_folds, query_of_rows, take, units_of_groups


class CVPack:
    """One fold: `dtrain`, `dtest`, and a booster `bst`, which takes `param` and `custom_objective`."""

    def __init__(
        self, dtrain: DMatrix, dtest: DMatrix, param: Any, *, custom_objective: bool = False
    ) -> None:
        self.dtrain = dtrain
        self.dtest = dtest
        self.watchlist = [(dtrain, "train"), (dtest, "test")]
        self.bst = Booster(param, [dtrain, dtest], custom_objective=custom_objective)

    def __getattr__(self, name: str) -> Any:
        if name == "bst":  # not there yet, while unpickling
            raise AttributeError(name)
        return getattr(self.bst, name)

    def update(self, iteration: int, fobj: Callable[..., Any] | None) -> None:
        """Adds a round to the fold's booster. `iteration` and `fobj` are as for `Booster.update`."""
        self.bst.update(self.dtrain, iteration, fobj)

    def eval(self, iteration: int, feval: Callable[..., Any] | None, output_margin: bool) -> str:
        """The fold's training and test scores, as `Booster.eval_set` gives them for these arguments."""
        return self.bst.eval_set(self.watchlist, iteration, feval, output_margin)


class FoldModels(BestRound):
    """The folds' boosters as one model, with the part of `Booster`'s interface that the loop and callbacks use."""

    def __init__(self, cvfolds: list[CVPack], keep_best: bool = False) -> None:
        self.cvfolds = cvfolds
        self._copies_best = keep_best and any(rewrites_earlier_rounds(fold.bst) for fold in cvfolds)
        self._best: list[Booster] = []

    @contextmanager
    def working(self) -> Iterator[None]:
        """Makes the folds share one thread pool. They take turns, so its threads never have to sleep."""
        boosters = [fold.bst for fold in self.cvfolds]
        pools = [booster.threads() for booster in boosters]
        try:
            for booster in boosters:
                booster.share_threads(pools[0])
            with pools[0]:
                yield
        finally:
            for booster, pool in zip(boosters, pools, strict=True):
                booster.share_threads(pool)

    def update(self, dtrain: None, iteration: int, fobj: Callable[..., Any] | None) -> None:
        for fold in self.cvfolds:
            fold.update(iteration, fobj)

    def evaluate(
        self, evals: Any, custom_metric: Callable[..., Any] | None, output_margin: bool
    ) -> list[tuple[str, str, tuple[float, float]]]:
        """Each score's mean and standard deviation over the folds."""
        by_fold = [fold.bst.evaluate(fold.watchlist, custom_metric, output_margin) for fold in self.cvfolds]
        return [
            (alike[0][0], alike[0][1], _mean_and_spread([score for _, _, score in alike]))
            for alike in zip(*by_fold, strict=True)
        ]

    def eval(self, iteration: int, feval: Callable[..., Any] | None, output_margin: bool) -> list[str]:
        return [fold.eval(iteration, feval, output_margin) for fold in self.cvfolds]

    def reset(self) -> Self:
        for fold in self.cvfolds:
            fold.bst.reset()
        return self

    def set_param(self, params: Any, value: Any = None) -> None:
        for fold in self.cvfolds:
            fold.bst.set_param(params, value)

    def set_attr(self, **attributes: str | None) -> None:
        for fold in self.cvfolds:
            fold.bst.set_attr(**attributes)
        if self._copies_best and attributes.get("best_iteration") == str(self.num_boosted_rounds() - 1):
            self._best = [fold.bst.copy() for fold in self.cvfolds]

    def best_boosters(self) -> list[Booster]:
        """Each fold's booster as it was after `best_iteration`. Needs `keep_best`."""
        boosters = self._best or [fold.bst[: self.best_iteration + 1] for fold in self.cvfolds]
        for booster, fold in zip(boosters, self.cvfolds, strict=True):
            booster.set_attr(**fold.bst.attributes())
        return boosters

    def attr(self, key: str) -> str | None:
        return self.cvfolds[0].bst.attr(key)

    def num_boosted_rounds(self) -> int:
        return self.cvfolds[0].bst.num_boosted_rounds()


def _mean_and_spread(scores: list[float]) -> tuple[float, float]:
    # In plain Python, as NumPy's calls on so few numbers would cost a tenth of a small round.
    mean = sum(scores) / len(scores)
    return mean, math.hypot(*(score - mean for score in scores)) / math.sqrt(len(scores))


class CVResult(NamedTuple):
    history: Any  # what `cv` returns by default
    models: list[Booster] | None  # one per fold
    predictions: NDArray[Any] | None  # out of fold, in row order; NaN for a row that no fold tests


CVResult.__module__ = "hornbeam.training"  # pickles then give its public name


def cv(
    params: Parameters,
    dtrain: Any,
    num_boost_round: int = DEFAULT_ROUNDS,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: str | Sequence[str] = (),
    obj: Callable[..., Any] | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Callable[..., Any] | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[TrainingCallback] | None = None,
    shuffle: bool = True,
    custom_metric: Callable[..., Any] | None = None,
    *,
    label: Any = None,
    weight: Any = None,
    qid: Any = None,
    groups: Any = None,
    time_budget: float | None = None,
    return_models: bool = False,
    return_predictions: bool = False,
) -> Any:
    """Each metric's mean and standard deviation over the folds, for each round.

    Arguments that are not described here are `train`'s. Early stopping follows the test mean and, when
    it fires, the result ends at the best round.

    Parameters
    ----------
    dtrain
        A `DMatrix`, or a frame or array with `label`.
    nfold, stratified, shuffle, seed
        How to draw folds. Queries and `groups` are kept whole.
    folds
        A scikit-learn splitter or a list of (training rows, test rows), in place of drawn folds.
    metrics
        Replaces `eval_metric`.
    fpreproc
        `fpreproc(dtrain, dtest, params)` returns the same three, for each fold.
    as_pandas
        Return a data frame, if pandas is installed, rather than a dictionary of lists.
    label, weight, qid
        As for `DMatrix`, when `dtrain` is not one. A column's name takes that column out of the frame.
    groups
        An id for each row, or a column's name. Rows that share an id share a fold.
    return_models, return_predictions
        Return a `CVResult`, whose models and out-of-fold predictions are those of the history's last round.
    """
    settings, n_rounds = read_parameters(params, num_boost_round)
    loop = Loop(
        n_rounds=n_rounds,
        obj=obj,
        custom_metric=custom_metric,
        callbacks=callbacks,
        early_stopping_rounds=early_stopping_rounds,
        maximize=maximize,
        time_budget=time_budget,
        verbose_eval=verbose_eval,
        verbosity=settings.get("verbosity"),
        is_cv=True,
        show_stdv=show_stdv,
    )
    if metrics is not None and len(metrics):
        settings |= explicit({"eval_metric": metrics})
    matrix, groups = _read(dtrain, {"label": label, "weight": weight, "qid": qid, "groups": groups})
    n_rows, labels = matrix.num_row(), matrix.get_label()
    units = query_of_rows(matrix) if groups is None else units_of_groups(groups, n_rows)
    if folds is None:
        splits = k_folds(n_rows, nfold, seed, shuffle, units, labels if stratified else None)
    else:
        splits = given_folds(folds, n_rows, units, labels if len(labels) else None)
    if return_predictions and np.bincount(np.concatenate([test for _, test in splits])).max() > 1:
        raise XGBoostError("`return_predictions` needs `folds` that test each row at most once.")

    packs = []
    for training, test in splits:
        fold = (take(matrix, training), take(matrix, test), settings)
        if fpreproc is not None:
            fold = fpreproc(*fold[:2], _as_given(params, settings))
        packs.append(CVPack(*fold, custom_objective=obj is not None))
    outcome = loop.run(FoldModels(packs, keep_best=return_models or return_predictions))

    best = outcome.model.attr("best_iteration") if outcome.stopped else None
    n_kept = None if best is None else int(best) + 1
    history = _table(outcome.history, n_kept, as_pandas)
    if not (return_models or return_predictions):
        return history
    models = [pack.bst for pack in packs] if best is None else outcome.model.best_boosters()
    predictions = _out_of_fold(models, packs, splits, matrix.num_row()) if return_predictions else None
    return CVResult(history, [model.reset() for model in models] if return_models else None, predictions)


def _read(data: Any, fields: dict[str, Any]) -> tuple[DMatrix, Any]:
    """The matrix and the rows' groups. Fields that name a column are taken out of the frame."""
    if isinstance(data, DMatrix):
        for name in ("label", "weight", "qid"):
            if fields[name] is not None:
                raise XGBoostError(f"`{name}` is for a frame or array; a DMatrix carries its own.")
        return data, fields["groups"]
    if fields["label"] is None:
        raise XGBoostError("`cv` needs a DMatrix, or `label` beside a frame or array.")
    if columns := {name: column for name, column in fields.items() if isinstance(column, str)}:
        import narwhals as nw

        frame = nw.from_native(data, eager_only=True, pass_through=True)
        for name, column in columns.items():
            if not isinstance(frame, nw.DataFrame) or column not in frame.columns:
                raise XGBoostError(f"`{name}` names the column {column!r}, which the data does not have.")
            fields[name] = frame[column].to_numpy()
        data = frame.drop(list(dict.fromkeys(columns.values()))).to_native()
    matrix = DMatrix.borrowing(data, fields["label"], weight=fields["weight"], qid=fields["qid"])
    return matrix, fields["groups"]


def _as_given(params: Parameters, settings: dict[str, Any]) -> dict[str, Any]:
    """A copy of the parameters for `fpreproc`, in the caller's own spellings."""
    given = {name: value for name, value in dict(params or {}).items() if name != "n_estimators"}
    return given | {name: settings[name] for name in ("eval_metric",) if name in settings}


def _table(history: EvalsLog, n_rounds: int | None, as_pandas: bool) -> Any:
    columns = {
        f"{data}-{metric}-{statistic}": [pair[position] for pair in scores[:n_rounds]]
        for data, metrics in history.items()
        for metric, scores in metrics.items()
        for position, statistic in enumerate(("mean", "std"))
    }
    if not as_pandas or find_spec("pandas") is None:
        return columns
    import pandas as pd

    return pd.DataFrame(columns)


def _out_of_fold(models: list[Booster], packs: list[CVPack], splits: list[Fold], n_rows: int) -> NDArray[Any]:
    parts = [model.predict(pack.dtest) for model, pack in zip(models, packs, strict=True)]
    predictions = np.full((n_rows, *parts[0].shape[1:]), np.nan, np.result_type(*parts))
    for (_, test), part in zip(splits, parts, strict=True):
        if len(part) != len(test):
            raise XGBoostError("`return_predictions` needs an `fpreproc` that keeps the test rows.")
        predictions[test] = part
    return predictions
