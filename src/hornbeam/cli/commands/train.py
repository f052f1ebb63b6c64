"""`hornbeam train`, and `hornbeam cv`, which runs it on each fold."""

import os
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Annotated

import numpy as np
from typer import Option

from hornbeam.auto.estimators import AutoClassifier, AutoModel
from hornbeam.auto.folds import forward_folds
from hornbeam.cli.commands.explain import importance_of, report_features
from hornbeam.cli.dataset import Dataset, Outline, TrainingData, labels_for, load_dataset
from hornbeam.cli.fitting import Fit, Recipe, fit, fit_auto, infer_task, rounds_of, score
from hornbeam.cli.options import AsJson, Files, Learning, Roles
from hornbeam.cli.results import ResultColumns, numbered, probabilities, write_results
from hornbeam.cli.scoring import AnyModel, positive_of, read_rows
from hornbeam.cli.streamed import StreamedDataset
from hornbeam.cli.terminal import Report, figure, progress
from hornbeam.errors import XGBoostError
from hornbeam.objectives.base import Task
from hornbeam.tabular.database import database
from hornbeam.tabular.messages import counted, note
from hornbeam.tabular.options import Reading
from hornbeam.tabular.paths import check_output, expand
from hornbeam.training.splits import Fold, k_folds, units_of_groups


def train(
    *,
    files: Files,
    out: Annotated[
        str, Option("--out", "-o", metavar="FILE", help="The model: .json or .ubj.")
    ] = "model.json",
    oof: Annotated[
        str | None, Option(metavar="FILE", help="Write a blend's out-of-fold prediction for each row.")
    ] = None,
    roles: Roles,
    learning: Learning,
    reading: Reading,
    memory_limit: Annotated[
        str | None, Option(metavar="SIZE", help="Such as 2GB: keep the features on disk, not in memory.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Train a model and save it: a blend that needs no tuning or, given its settings, one booster."""
    started = time.perf_counter()
    paths, recipe, report = (
        expand(files),
        Recipe.of(learning, reading.threads, oof is not None),
        Report(as_json),
    )
    check_output(out, paths)
    check_output(oof, paths)
    if oof is not None and os.path.realpath(oof) == os.path.realpath(out):
        raise XGBoostError("--oof and --out name the same file.")
    with ExitStack() as resources:
        data: TrainingData
        estimator: AnyModel
        with progress("Reading"):
            if memory_limit is None:
                data = load_dataset(paths, roles, reading, recipe.numeric_target)
            else:
                engine = resources.enter_context(database(reading.threads))
                data = StreamedDataset(paths, engine, roles, reading, recipe, memory_limit)
        task, recipe = settle_task(data.outline(), recipe, report)
        data = data.for_task(task)
        if isinstance(data, Dataset) and recipe.is_automatic(task):
            estimator = fit_auto(data, task, recipe)
            estimator.save_model(out)
            _report_auto(report, estimator)
            if oof is not None:
                write_results(_out_of_fold(estimator, data, paths, reading), oof)
                report.line("OOF", oof, oof=oof)
        else:
            result = fit(data, task, recipe)
            scores = score(result.estimator, result.held, task) if result.held else ({}, 0)
            (estimator := result.estimator).save_model(out)
            _report_fit(report, result, task, recipe)
            _report_scores(report, *scores)
    _report_model(report, estimator, out, started)


def _out_of_fold(
    estimator: AutoModel, data: Dataset, paths: Sequence[str], reading: Reading
) -> Iterator[ResultColumns]:
    """Each row of the files with its ids. One that had no target, or that no fold tested, gets NaN."""
    places = np.array(data.skipped, np.intp) - np.arange(len(data.skipped))
    values, done = np.insert(estimator.oof_predictions_, places, np.nan, axis=0), 0
    with closing(read_rows(estimator.header_, paths, reading, None)) as source:
        for rows in source:
            own = values[done : (done := done + rows.features.n_rows)]
            if isinstance(estimator, AutoClassifier):
                yield rows.ids + probabilities(estimator.classes_, own)
            else:
                yield rows.ids + numbered(data.columns.target or "prediction", own)


def _report_model(report: Report, estimator: AnyModel, out: str, started: float) -> None:
    seconds = time.perf_counter() - started
    report.positive(positive_of(estimator))
    report.line("Model", f"{out}, in {seconds:.1f} s", model=out, seconds=round(seconds, 3))
    report_features(report, *importance_of(estimator, getattr(estimator, "importance_type", None)), top=10)
    report.finish()


def settle_task(data: Outline, recipe: Recipe, report: Report) -> tuple[Task, Recipe]:
    """Tells the user what was read. Returns the task, and the recipe with its positive class."""
    columns, (task, reason) = data.columns, infer_task(data, recipe)
    kinds = dict(zip(columns.features, columns.kinds, strict=True))
    report.line("Data", data.describe(), rows=data.n_rows, columns=kinds, target=columns.target)
    report.line("Task", reason, task=task)
    for name in columns.features:
        if name.lower() == "id":
            note(f"{name!r} is being used as a feature. If it only names the rows, pass --id {name}.")
    return task, recipe.with_columns(columns.features).with_positive(labels_for(data.targets, task), task)


def _report_fit(report: Report, result: Fit, task: Task, recipe: Recipe) -> None:
    estimator = result.estimator
    booster = estimator.get_booster()
    kept, params = booster.num_boosted_rounds(), booster.params
    rounds = f"{kept:,}" + (f", the best of {result.rounds_run:,}" if kept < result.rounds_run else "")
    report.line(
        "Rounds",
        f"{rounds} ({params.objective}, learning rate {params.eta:g})",
        rounds=kept,
        rounds_run=result.rounds_run,
        params=params.given,
        classes=estimator.classes_.tolist() if task == "classification" else None,
    )
    ran_out = kept > 0.95 * estimator.get_num_boosting_rounds()
    if recipe.patience and "n_estimators" not in recipe.params and ran_out:
        note("The score was still improving. Raise --rounds for a better model.")


def _report_auto(report: Report, estimator: AutoModel) -> None:
    used = [f"{each['name']} ({each['weight']:.2f})" for each in estimator.members_ if each["weight"]]
    report.line(
        "Blend",
        f"{', '.join(used)}; for a file that XGBoost opens, pass --rounds",
        members=estimator.members_,
        classes=estimator.classes_.tolist() if isinstance(estimator, AutoClassifier) else None,
    )
    report.line("Validation", estimator.validation_, validation=estimator.validation_)
    _report_scores(report, estimator.validation_scores_, estimator.n_validation_rows_)


def _report_scores(report: Report, scores: dict[str, float], n_held: int) -> None:
    text = ", ".join(f"{metric} {figure(value)}" for metric, value in scores.items())
    text = (
        f"{text} on {counted(n_held, 'held-out row')}"
        if scores
        else "none, as nothing was held out or measured"
    )
    report.line("Score", text, scores=scores, validation_rows=n_held)


def cv(
    *,
    files: Files,
    folds: Annotated[int, Option(min=2, metavar="N", help="The number of folds.")] = 5,
    roles: Roles,
    learning: Learning,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Estimate how well `train` does, by running it on each fold.

    A fold stops early on rows held out of its own training part, so its test rows decide nothing.
    """
    recipe, report = Recipe.of(learning, reading.threads), Report(as_json)
    with progress("Reading"):
        data = load_dataset(expand(files), roles, reading, recipe.numeric_target)
    task, recipe = settle_task(data.outline(), recipe, report)
    data, results, positive = data.for_task(task), [], None
    for number, (training, test) in enumerate(_folds(data, task, folds, recipe), 1):
        title = f"Fold {number}/{folds}"
        if recipe.is_automatic(task):
            blend, held = fit_auto(data.take(training), task, recipe, title), data.take(test)
            scores = blend.evaluate(held.features, held.label, held.weight)
            results.append((len(test), rounds_of(blend), scores))
            positive = positive_of(blend)
            continue
        estimator = fit(data.take(training), task, recipe, title).estimator
        scores, _ = score(estimator, data.take(test).sample(task), task)
        results.append((len(test), estimator.get_booster().num_boosted_rounds(), scores))
        positive = positive_of(estimator)

    report.positive(positive)
    metrics = list(results[0][2])
    table = np.array([list(scores.values()) for *_, scores in results])
    mean, std = table.mean(axis=0).tolist(), table.std(axis=0).tolist()
    rows = [
        [str(number), f"{n_rows:,}", f"{rounds:,}", *map(figure, scores.values())]
        for number, (n_rows, rounds, scores) in enumerate(results, 1)
    ]
    report.table(
        ["Fold", "rows", "rounds", *metrics],
        [*rows, ["mean", "", "", *map(figure, mean)], ["std", "", "", *map(figure, std)]],
        folds=[{"rows": n_rows, "rounds": rounds, "scores": scores} for n_rows, rounds, scores in results],
        mean=dict(zip(metrics, mean, strict=True)),
        std=dict(zip(metrics, std, strict=True)),
    )
    report.finish()


def _folds(data: Dataset, task: Task, count: int, recipe: Recipe) -> list[Fold]:
    if recipe.automatic and (column := recipe.automatic.get("time_column")):
        times = data.features.column(data.columns.features.index(column))
        if not isinstance(times, np.ndarray):
            raise XGBoostError(f"--time must name a column of numbers or dates, which {column!r} is not.")
        return forward_folds(times, count)
    n_units = len(data.label) if data.groups is None else int(data.groups.max()) + 1
    if count > n_units:
        raise XGBoostError(f"--folds is {count}, but there are only {n_units} rows or groups.")
    codes = data.class_codes() if task == "classification" else None
    with warnings.catch_warnings(action="ignore"):  # of small classes; those too small are refused below
        units = None if data.groups is None else units_of_groups(data.groups, len(data.label))
        folds = k_folds(len(data.label), count, recipe.seed % 2**32, True, units, codes)
    if codes is None:
        return folds
    for training, _ in folds:
        if (unseen := ~np.isin(codes, codes[training])).any():
            label = data.label[unseen].tolist()[0]
            raise XGBoostError(
                f"The class {label!r} is all in one fold, so it cannot be both learnt and tested."
            )
    return folds
