"""`hornbeam predict`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated, Any

import numpy as np
from typer import Option

from hornbeam.auto import AutoClassifier, AutoRegressor
from hornbeam.cli import results
from hornbeam.cli.columns import Columns
from hornbeam.cli.commands.explain import BATCH_VALUES
from hornbeam.cli.options import AsJson, Files, Ids, ModelPath
from hornbeam.cli.scoring import AnyModel, feature_names, load_estimator, model_of, positive_of, read_rows
from hornbeam.cli.terminal import Report, progress
from hornbeam.data.features import Features
from hornbeam.errors import XGBoostError
from hornbeam.explain import subject_of
from hornbeam.explain.explanation import Direction
from hornbeam.explain.values import as_text, unseen_categories
from hornbeam.objectives import objective_type
from hornbeam.reporting.notes import describe_unseen
from hornbeam.sklearn import XGBClassifier, XGBModel
from hornbeam.tabular.messages import counted, note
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
    threshold: Annotated[
        float | None,
        Option(metavar="P", help="Predict the positive class from this probability up. [default: over 0.5]"),
    ] = None,
    reasons: Annotated[
        int, Option(min=0, metavar="N", help="Add the N features that move each row's margin most.")
    ] = 0,
    direction: Annotated[
        Direction, Option(help="Keep only the reasons that raise the margin, or lower it.")
    ] = "either",
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Predict each row of some files, in order."""
    paths = expand(files)
    check_output(out, [model, *paths])
    estimator = load_estimator(model, reading.threads)
    saved = model_of(estimator)
    target = Columns.of(saved).target or "prediction"
    if threshold is not None and not 0 <= threshold <= 1:
        raise XGBoostError(f"--threshold is a probability, from 0 to 1, not {threshold}.")
    if threshold is not None and (margin or positive_of(estimator) is None):
        raise XGBoostError("--threshold needs a model of two classes, and does not go with --margin.")

    if reasons and saved.n_outputs > 1 and subject_of(estimator).outputs.classes is None:
        raise XGBoostError(
            "--reasons needs a model of classes or of one output. Use `explain --out` for this one."
        )
    unseen: dict[int, Counter[Any]] = defaultdict(Counter)

    with (
        progress("Predicting", shown=out is not None) as update,
        closing(read_rows(saved, paths, reading, id)) as source,
    ):

        def batches() -> Iterator[results.ResultColumns]:
            done = 0
            for rows in source:
                predictions = _predictions(estimator, rows.features, target, margin, threshold)
                yield rows.ids + predictions + _reasons(estimator, rows.features, reasons, direction)
                for column, counts in unseen_categories(rows.features, saved.schema).items():
                    unseen[column].update(counts)
                done += rows.features.n_rows
                update(done, counted(done, "row"))

        n_rows = results.write_results(batches(), out, as_json)
    for column, counts in sorted(unseen.items()):
        note(describe_unseen(repr(feature_names(saved)[column]), counts, n_rows))
    if out is not None:
        report = Report(as_json)
        report.line("Predicted", f"{counted(n_rows, 'row')}, in {out}", rows=n_rows, predictions=out)
        report.positive(positive_of(estimator))
        report.finish()


def _predictions(
    estimator: AnyModel, features: Features, target: str, margin: bool, threshold: float | None
) -> results.ResultColumns:
    if margin or not isinstance(estimator, XGBClassifier | AutoClassifier):
        if isinstance(estimator, AutoClassifier | AutoRegressor):
            values = estimator.predict(features, output_margin=margin)
        else:
            values = XGBModel.predict(estimator, features, output_margin=margin)
        return results.numbered("margin" if margin else target, values)
    chances, classes, model = estimator.predict_proba(features), estimator.classes_, model_of(estimator)
    is_multi_label = model.n_outputs > 1 and not objective_type(model.params["objective"]).is_multiclass
    if is_multi_label:
        labels = estimator.predict(features) if threshold is None else (chances >= threshold).astype(int)
        return results.numbered(target, labels) + results.numbered("probability", chances)
    chances = chances[:, : len(classes)]
    chosen = np.argmax(chances, axis=1)
    if threshold is not None:
        positive = classes.tolist().index(positive_of(estimator))
        chosen = np.where(chances[:, positive] >= threshold, positive, 1 - positive)
    return [(target, classes[chosen]), *results.probabilities(classes, chances)]


def _reasons(
    estimator: AnyModel, features: Features, count: int, direction: Direction
) -> results.ResultColumns:
    """For each rank, a column with the feature and its value, and one with its SHAP value."""
    count = min(count, features.n_features)
    step = BATCH_VALUES // (features.n_features * model_of(estimator).n_outputs) + 1
    texts = np.full((count, features.n_rows), "", object)
    effects = np.zeros((count, features.n_rows), np.float32)
    for start in range(0, features.n_rows if count else 0, step):
        explanation = estimator.explain(features.take(slice(start, start + step)))
        for row, reasons in enumerate(explanation.top_reasons(count, direction), start):
            for rank, reason in enumerate(reasons):
                texts[rank, row] = f"{reason.feature} = {as_text(reason.value)}"
                effects[rank, row] = reason.effect
    pairs = (
        [(f"reason_{rank + 1}", texts[rank]), (f"effect_{rank + 1}", effects[rank])] for rank in range(count)
    )
    return [column for pair in pairs for column in pair]
