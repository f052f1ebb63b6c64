"""`train`'s fit, on matrices in external memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.callback import EvalsLog
from hornbeam.cli.dataset import Dataset
from hornbeam.cli.files.database import database
from hornbeam.cli.fitting import Fit, Scores, prepared, score_matrix, watching
from hornbeam.cli.options import Reading, Roles, Task
from hornbeam.cli.recipe import Recipe, choose_estimator, infer_task
from hornbeam.cli.streamed.rows import MOST_TARGETS, StreamedFiles
from hornbeam.cli.terminal import progress
from hornbeam.core import DataIter, DMatrix, ExtMemQuantileDMatrix
from hornbeam.data.features import Features
from hornbeam.errors import XGBoostError
from hornbeam.external.budget import Budget
from hornbeam.sklearn import XGBClassifier, labels
from hornbeam.sklearn.samples import Sample
from hornbeam.training import train

_HELD_ROW_BYTES = 22  # margin, label, position and leaf
_LISTED_ROWS = 1000  # of the stand-in for the target, which only needs to show that its values repeat


class _Share(DataIter):
    """The training rows, or the held-out ones."""

    def __init__(
        self, files: StreamedFiles, held: bool, task: Task, classes: Any, factors: NDArray[np.float64] | None
    ) -> None:
        super().__init__()
        self._files, self._held, self._task, self._classes, self._factors = (
            files,
            held,
            task,
            classes,
            factors,
        )

    def reset(self) -> None:
        self._batches: Iterator[Any] = self._files.batches()

    def next(self, input_data: Callable[..., None]) -> bool:
        if (rows := next(self._batches, None)) is None:
            return False
        kept = np.flatnonzero(rows.is_held == self._held)
        label, weight = rows.label[kept], None if rows.weight is None else rows.weight[kept]
        if self._classes is not None:
            label = labels.encode(label.astype(self._classes.dtype), self._classes)
        if self._factors is not None:
            weight = self._factors[label.astype(np.intp)] * (1.0 if weight is None else weight)
        features, qid = self._files.features(rows), rows.groups[kept] if self._task == "ranking" else None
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
        plan = estimator._plan(None)
        factors = None
        if task == "ranking":
            plan.params.setdefault("objective", "rank:ndcg")
        else:
            estimator._prepare(plan, Sample(None, listed), [])
        if isinstance(estimator, XGBClassifier) and (setting := estimator._needing_pos_label(plan)):
            classes = np.asarray(plan.classes)
            labels.refuse_commoner_positive(
                classes, np.array([files.target_rows[c] for c in classes]), setting
            )
        if plan.classes is not None and (class_weight := estimator.get_params()["class_weight"]) is not None:
            codes, factors = labels.encode(listed, plan.classes).astype(np.intp), np.ones(len(plan.classes))
            weighed = labels.weigh_classes(class_weight, plan.classes, codes, totals)
            factors[codes] = np.divide(weighed, totals, out=np.ones(len(totals)), where=totals > 0)

        def matrix(ref: DMatrix | None) -> DMatrix:
            held = ref is not None
            return ExtMemQuantileDMatrix(
                _Share(files, held, task, plan.classes, None if held else factors),
                ref=ref,
                memory_limit=max((budget.limit or 0) - _HELD_ROW_BYTES * files.n_held, 1),
                max_bin=plan.params.get("max_bin"),
                missing=estimator.missing,
                nthread=estimator.n_jobs,
                enable_categorical=estimator.enable_categorical,
                feature_types=estimator.feature_types,
                feature_weights=estimator.feature_weights,
            )

        with progress("Binning"):
            training = matrix(None)
            held = matrix(training) if files.n_held else None
        history: EvalsLog = {}
        with watching(estimator, recipe.patience, "Training") as watch:
            booster = train(
                plan.params,
                training,
                plan.n_rounds,
                evals=[(held, "validation_0")] if held else [],
                evals_result=history,
                verbose_eval=False,
                **estimator._train_arguments(plan),
            )
        estimator._adopt(booster, history, plan.classes)
        files.columns.save_in(booster.model)
        scores = Scores(score_matrix(estimator, held) if held else {}, files.n_held)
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
