"""`train`'s fit, on matrices in external memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam.cli.dataset import Dataset
from hornbeam.cli.fitting import Fit, Scores, prepared, score_matrix, watching
from hornbeam.cli.options import Roles, Task
from hornbeam.cli.recipe import Recipe, choose_estimator, infer_task
from hornbeam.cli.streamed.rows import MOST_TARGETS, StreamedFiles
from hornbeam.cli.terminal import progress
from hornbeam.core import DataIter, DMatrix, ExtMemQuantileDMatrix
from hornbeam.data.features import Features
from hornbeam.errors import XGBoostError
from hornbeam.estimators.labels import ClassLabels
from hornbeam.external.budget import Budget
from hornbeam.params import explicit
from hornbeam.sklearn.samples import Sample
from hornbeam.tabular.database import database
from hornbeam.tabular.options import Reading

_HELD_ROW_BYTES = 22  # margin, label, position and leaf
_LISTED_ROWS = 1000  # of the stand-in for the target, which only needs to show that its values repeat


@dataclass(frozen=True, eq=False, kw_only=True)
class _StreamedSample(Sample):
    """The training rows or the held-out ones. `label` lists the target's values, and `weight` their totals."""

    files: StreamedFiles
    is_held: bool
    settings: dict[str, Any]  # of the matrix
    matrices: list[DMatrix]  # those made so far, which the two samples share
    classes: ClassLabels | None = None
    factors: NDArray[np.float64] | None = None  # by class

    def is_same(self, other: Sample) -> bool:
        return self is other

    def encoded(self, classes: ClassLabels, name: str) -> Self:
        return replace(super().encoded(classes, name), classes=classes)

    def class_counts(self, n_classes: int) -> NDArray[Any]:
        return np.bincount(self.label, list(self.files.target_rows.values()), n_classes)

    def weighted(self, factors: NDArray[np.float64]) -> Self:
        return replace(self, factors=factors)

    def matrix(self, **settings: Any) -> DMatrix:
        ref = self.matrices[0] if self.is_held else None
        self.matrices.append(ExtMemQuantileDMatrix(_Batches(self), ref=ref, **self.settings, **settings))
        return self.matrices[-1]


class _Batches(DataIter):
    def __init__(self, sample: _StreamedSample) -> None:
        super().__init__()
        self._sample = sample

    def reset(self) -> None:
        self._batches: Iterator[Any] = self._sample.files.batches()

    def next(self, input_data: Callable[..., None]) -> bool:
        sample = self._sample
        if (rows := next(self._batches, None)) is None:
            return False
        kept = np.flatnonzero(rows.is_held == sample.is_held)
        label, weight = rows.label[kept], None if rows.weight is None else rows.weight[kept]
        if sample.classes is not None:
            label = sample.classes.encode(label.astype(sample.classes.by_code.dtype))
        if sample.factors is not None:
            weight = sample.factors[label.astype(np.intp)] * (1.0 if weight is None else weight)
        features, qid = sample.files.features(rows), rows.groups[kept] if sample.qid else None
        input_data(
            features if len(kept) == features.n_rows else features.take(kept), label, weight=weight, qid=qid
        )
        return True


def fit_streamed(
    paths: Sequence[str],
    roles: Roles,
    reading: Reading,
    recipe: Recipe,
    memory_limit: str,
    describe: Callable[[Dataset, Task, str], None],
) -> tuple[Fit, Task, Scores]:
    budget = Budget.of(memory_limit)
    with database(reading.threads) as engine:
        with progress("Reading"):
            files = StreamedFiles(paths, engine, roles, reading, recipe, budget.buffer_bytes)
        outline, task, reason = _outline(files, recipe)
        describe(outline, task, reason)
        if files.n_held == files.n_rows or (recipe.validation and not files.n_held):
            raise XGBoostError("There are too few rows or groups to hold any out. Pass --validation 0.")
        totals = np.array(list(files.targets.values()))
        listed = prepared(replace(outline, label=outline.label[: len(totals)], groups=None), task).label
        estimator = choose_estimator(task, recipe.with_positive(listed, task))
        settings = {
            "memory_limit": max((budget.limit or 0) - _HELD_ROW_BYTES * files.n_held, 1),
            "max_bin": explicit({"max_bin": estimator.max_bin}).get("max_bin"),
        }
        qid = True if task == "ranking" else None  # the files have the queries
        training = _StreamedSample(
            None, listed, totals, qid=qid, files=files, is_held=False, settings=settings, matrices=[]
        )
        held = [(replace(training, is_held=True), None)] if files.n_held else []
        with watching(estimator, recipe.patience, "Training") as watch:
            watch.update(0, "binning")
            estimator.fit(training, None, eval_set=held, verbose=False)
        files.columns.save_in(estimator.get_booster().model)
        scores = Scores(score_matrix(estimator, training.matrices[1]) if held else {}, files.n_held)
    return Fit(estimator, None, watch.rounds), task, scores


def _outline(files: StreamedFiles, recipe: Recipe) -> tuple[Dataset, Task, str]:
    """A data set without features, whose label lists the target's values, and the task that it suggests."""
    columns, values = files.columns, list(files.targets)
    listed = np.array(values, object if isinstance(values[0], str) else np.float64)
    label = np.resize(listed, min(files.n_rows, max(2 * len(listed), _LISTED_ROWS)))
    groups = np.array([files.n_groups - 1]) if columns.group else None
    outline = Dataset(Features([], files.n_rows, len(columns.features)), label, None, groups, columns)
    task, reason = infer_task(outline, recipe, files.target_rows)
    if len(values) >= MOST_TARGETS:
        if task == "classification":
            raise XGBoostError(f"The target {columns.target!r} has {MOST_TARGETS:,} classes or more.")
        reason = reason.replace(" has ", " has at least ", 1) if task == "regression" else reason
    if task == "ranking" and files.scattered_group is not None:
        raise XGBoostError(
            f"With --memory-limit, each query's rows must be together, but those of {files.scattered_group!r} "
            f"are not. Sort the rows by {columns.group!r}."
        )
    return outline, task, reason
