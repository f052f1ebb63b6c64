"""`hornbeam predict`."""

from collections.abc import Iterator
from contextlib import closing
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from typer import Option

from hornbeam.auto import AutoClassifier, AutoRegressor
from hornbeam.cli import results
from hornbeam.cli.columns import Columns
from hornbeam.cli.options import AsJson, Files, Ids, ModelPath
from hornbeam.cli.scoring import AnyModel, load_estimator, model_of, positive_of, read_rows
from hornbeam.cli.terminal import Report, progress
from hornbeam.data.features import Features
from hornbeam.objectives import objective_type
from hornbeam.sklearn import XGBClassifier, XGBModel
from hornbeam.tabular.messages import counted
from hornbeam.tabular.options import Reading
from hornbeam.tabular.paths import check_output, expand


def predict(
    *,
    model: ModelPath,
    files: Files,
    out: Annotated[
        str | None,
        Option("--out", "-o", metavar="FILE", help=".csv, .tsv, .parquet, .json or .jsonl. [default: print]"),
    ] = None,
    id: Ids = None,
    margin: Annotated[bool, Option("--margin", help="Write raw margins instead.")] = False,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Predict each row of some files, in order."""
    paths = expand(files)
    check_output(out, [model, *paths])
    estimator = load_estimator(model, reading.threads)
    saved = model_of(estimator)
    target = Columns.of(saved).target or "prediction"

    with (
        progress("Predicting", shown=out is not None) as update,
        closing(read_rows(saved, paths, reading, id)) as source,
    ):

        def batches() -> Iterator[results.ResultColumns]:
            done = 0
            for rows in source:
                yield rows.ids + _predictions(estimator, rows.features, target, margin)
                done += rows.features.n_rows
                update(done, counted(done, "row"))

        n_rows = results.write_results(batches(), out, as_json)
    if out is not None:
        report = Report(as_json)
        report.line("Predicted", f"{counted(n_rows, 'row')}, in {out}", rows=n_rows, predictions=out)
        report.positive(positive_of(estimator))
        report.finish()


def _predictions(estimator: AnyModel, features: Features, target: str, margin: bool) -> results.ResultColumns:
    if margin or not isinstance(estimator, XGBClassifier | AutoClassifier):
        if isinstance(estimator, AutoClassifier):
            values = estimator.predict(features, output_margin=True)
        elif isinstance(estimator, AutoRegressor):
            values = estimator.predict(features)
        else:
            values = XGBModel.predict(estimator, features, output_margin=margin)
        return _numbered("margin" if margin else target, values)
    chances, classes = estimator.predict_proba(features), estimator.classes_
    model = model_of(estimator)
    if (
        model.n_outputs > 1 and not objective_type(model.params["objective"]).is_multiclass
    ):  # several yes-or-no labels
        return _numbered(target, estimator.predict(features)) + _numbered("probability", chances)
    chances = chances[:, : len(classes)]
    named = [(f"probability_{label}", column) for label, column in zip(classes, chances.T, strict=True)]
    return [(target, classes[np.argmax(chances, axis=1)]), *named]


def _numbered(name: str, values: NDArray[Any]) -> results.ResultColumns:
    return (
        [(name, values)] if values.ndim == 1 else [(f"{name}_{at}", each) for at, each in enumerate(values.T)]
    )
