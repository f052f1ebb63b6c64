"""`hornbeam cv`."""

import warnings
from typing import Annotated

import numpy as np
from typer import Option

from hornbeam.cli.commands.train import settle_task
from hornbeam.cli.dataset import Dataset, load_dataset
from hornbeam.cli.fitting import fit, fit_auto, rounds_of, score
from hornbeam.cli.options import AsJson, Files, Learning, Roles
from hornbeam.cli.recipe import Recipe
from hornbeam.cli.scoring import positive_of
from hornbeam.cli.terminal import Report, figure, progress
from hornbeam.errors import XGBoostError
from hornbeam.objectives.base import Task
from hornbeam.tabular.options import Reading
from hornbeam.tabular.paths import expand
from hornbeam.training.splits import Fold, k_folds, units_of_groups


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
    for number, (training, test) in enumerate(_folds(data, task, folds, recipe.seed), 1):
        title = f"Fold {number}/{folds}"
        if recipe.is_automatic(task):
            blend, held = fit_auto(data.take(training), task, recipe, title), data.take(test)
            results.append(
                (len(test), rounds_of(blend), blend.evaluate(held.features, held.label, held.weight))
            )
            positive = positive_of(blend)
            continue
        estimator = fit(data.take(training), task, recipe, title).estimator
        results.append(
            (
                len(test),
                estimator.get_booster().num_boosted_rounds(),
                score(estimator, data.take(test).sample(task), task)[0],
            )
        )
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


def _folds(data: Dataset, task: Task, count: int, seed: int) -> list[Fold]:
    n_units = len(data.label) if data.groups is None else int(data.groups.max()) + 1
    if count > n_units:
        raise XGBoostError(f"--folds is {count}, but there are only {n_units} rows or groups.")
    codes = data.class_codes() if task == "classification" else None
    with warnings.catch_warnings(action="ignore"):  # of small classes; those too small are refused below
        units = None if data.groups is None else units_of_groups(data.groups, len(data.label))
        folds = k_folds(len(data.label), count, seed % 2**32, True, units, codes)
    if codes is None:
        return folds
    for training, _ in folds:
        if (unseen := ~np.isin(codes, codes[training])).any():
            label = data.label[unseen].tolist()[0]
            raise XGBoostError(
                f"The class {label!r} is all in one fold, so it cannot be both learnt and tested."
            )
    return folds
