"""Cross-validation, round by round. Callbacks see the folds' boosters as one model."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.callback import EvalsLog, TrainingCallback
from hornbeam.core import Booster, DMatrix
from hornbeam.errors import XGBoostError
from hornbeam.params import explicit
from hornbeam.training.folds import CVPack, FoldModels
from hornbeam.training.loop import DEFAULT_ROUNDS, Loop, Parameters, read_parameters
from hornbeam.training.splits import Fold, given_folds, k_folds, query_of_rows, take, units_of_groups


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
