"""`hornbeam train`."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Annotated

from typer import Option

from hornbeam.cli.automatic import fit_auto, report_auto
from hornbeam.cli.dataset import Dataset, load_dataset
from hornbeam.cli.fitting import Fit, Scores, fit, prepared, score
from hornbeam.cli.importance import importance_of, report_features
from hornbeam.cli.options import AsJson, Files, Learning, Roles, Task
from hornbeam.cli.recipe import Recipe, infer_task
from hornbeam.cli.scoring import Estimator, positive_of
from hornbeam.cli.streamed.fitting import fit_streamed
from hornbeam.cli.terminal import Report, figure, progress
from hornbeam.tabular.messages import counted, note
from hornbeam.tabular.options import Reading
from hornbeam.tabular.paths import check_output, expand


def train(
    *,
    files: Files,
    out: Annotated[
        str, Option("--out", "-o", metavar="FILE", help="The model: .json or .ubj.")
    ] = "model.json",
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
    paths, recipe, report = expand(files), Recipe.of(learning, reading.threads), Report(as_json)
    check_output(out, paths)
    if memory_limit is None:
        data, task = load_and_describe(paths, roles, reading, recipe, report)
        recipe = recipe.with_positive(data.label, task)
        if recipe.is_automatic(task):
            estimator = fit_auto(data, task, recipe)
            estimator.save_model(out)
            report_auto(report, estimator)
            return _report_model(report, estimator, out, started)
        result = fit(data, task, recipe)
        held = result.held
        scores = Scores(score(result.estimator, held, task), len(held.label)) if held else Scores({}, 0)
    else:
        result, task, scores = fit_streamed(
            paths, roles, reading, recipe, memory_limit, partial(_describe, report)
        )
    result.estimator.save_model(out)

    _report_fit(report, result, scores, task, recipe)
    return _report_model(report, result.estimator, out, started)


def _report_model(report: Report, estimator: Estimator, out: str, started: float) -> None:
    seconds = time.perf_counter() - started
    report.positive(positive_of(estimator))
    report.line("Model", f"{out}, in {seconds:.1f} s", model=out, seconds=round(seconds, 3))
    report_features(report, *importance_of(estimator, getattr(estimator, "importance_type", None)), top=10)
    report.finish()


def load_and_describe(
    paths: Sequence[str], roles: Roles, reading: Reading, recipe: Recipe, report: Report
) -> tuple[Dataset, Task]:
    with progress("Reading"):
        data = load_dataset(paths, roles, reading, recipe.numeric_target)
    task, reason = infer_task(data, recipe)
    _describe(report, data, task, reason)
    return prepared(data, task), task


def _describe(report: Report, data: Dataset, task: Task, reason: str) -> None:
    columns = data.columns
    kinds = dict(zip(columns.features, columns.kinds, strict=True))
    report.line("Data", data.describe(), rows=data.features.n_rows, columns=kinds, target=columns.target)
    report.line("Task", reason, task=task)
    for name in columns.features:
        if name.lower() == "id":
            note(f"{name!r} is being used as a feature. If it only names the rows, pass --id {name}.")


def _report_fit(report: Report, result: Fit, held: Scores, task: Task, recipe: Recipe) -> None:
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
    scores, n_held = held
    text = ", ".join(f"{metric} {figure(value)}" for metric, value in scores.items())
    report.line(
        "Score",
        f"{text} on {counted(n_held, 'held-out row')}"
        if scores
        else "none, as nothing was held out or measured",
        scores=scores,
        validation_rows=n_held,
    )
    if (
        recipe.patience
        and "n_estimators" not in recipe.params
        and kept > 0.95 * estimator.get_num_boosting_rounds()
    ):
        note("The score was still improving. Raise --rounds for a better model.")
