"""`hornbeam report`."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from typer import Option

from hornbeam import reporting
from hornbeam.cli.columns import Columns
from hornbeam.cli.commands.explain import sample_rows
from hornbeam.cli.options import AsJson, Files, ModelPath
from hornbeam.cli.scoring import ScoredRows, load_estimator, model_of, read_rows
from hornbeam.cli.terminal import Report, progress
from hornbeam.data.columns import CategoryColumn
from hornbeam.data.features import Features
from hornbeam.errors import XGBoostError
from hornbeam.explain import subject_of
from hornbeam.plotting.canvas import require
from hornbeam.tabular.cells import Cells, tidied
from hornbeam.tabular.messages import counted, listed, note
from hornbeam.tabular.options import Reading
from hornbeam.tabular.paths import check_output, expand
from hornbeam.tabular.tables import Request


def report(
    *,
    model: ModelPath,
    files: Files,
    out: Annotated[str, Option("--out", "-o", metavar="FILE", help="The page.")] = "report.html",
    target: Annotated[
        str | None, Option("--target", "-t", metavar="COLUMN", help="The labels. [default: as in training]")
    ] = None,
    output: Annotated[
        str | None, Option("--class", metavar="LABEL", help="The class, or output number, to draw.")
    ] = None,
    threshold: Annotated[
        float, Option(metavar="P", help="The probability from which a row is positive.")
    ] = 0.5,
    top: Annotated[int, Option(min=0, metavar="N", help="Features that get plots of their own.")] = 6,
    rows: Annotated[
        int, Option(min=1, metavar="N", help="The most rows to use; more are sampled.")
    ] = 200_000,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Write one page with a model's scores, plots and warnings for some files."""
    paths = expand(files)
    check_output(out, [model, *paths])
    require("matplotlib")
    estimator = load_estimator(model, reading.threads)
    saved, outputs = Columns.of(model_of(estimator)), subject_of(estimator).outputs
    by_text = {str(name): name for name in outputs.names}
    if output is not None and output not in by_text:
        raise XGBoostError(f"For this model, --class takes one of {listed(list(by_text))}.")
    label, weights_name, classes = target or saved.target or "", saved.weight or "", outputs.classes
    as_text = classes is not None and classes.dtype.kind in "OU"
    wanted = [Request(name, as_text and name == label) for name in (label, weights_name) if name]
    labels, weights = [], []

    def batches(source: Iterator[ScoredRows]) -> Iterator[Features]:
        for batch in source:
            found, blank = batch.others, np.full(batch.features.n_rows, np.nan)
            if target and target not in found:
                raise XGBoostError(f"--target names {target!r}, which is not a column of every file.")
            labels.append(_labels(found[label], classes) if label in found else blank)
            weights.append(
                found[weights_name].values("number") if weights_name in found else np.ones_like(blank)
            )
            yield batch.features

    with progress("Reporting"):
        with closing(read_rows(model_of(estimator), paths, reading, None, wanted)) as source:
            features, chosen, n_rows = sample_rows(batches(source), rows)
        y, weight = np.concatenate(labels)[chosen], np.concatenate(weights)[chosen]
        if (labelled := ~np.isnan(y)).any() and not labelled.all():
            note(f"Left out {counted(int((~labelled).sum()), 'row')} with no {label!r}.")
            features, y, weight = features.take(labelled), y[labelled], weight[labelled]
        if not labelled.any():
            note("The rows have no labels, so the page has no scores. --target names their column.")
        given = None if not labelled.any() else y if classes is None else classes[y.astype(np.intp)]
        title = f"{Path(model).name} on {', '.join(Path(each).name for each in files)}"
        drawn: dict[str, Any] = {
            "output": by_text.get(output or ""),
            "max_num_features": top,
            "threshold": threshold,
        }
        reporting.report(estimator, features, given, out=out, sample_weight=weight, title=title, **drawn)
    shown = Report(as_json)
    of = f"{features.n_rows:,} of " if features.n_rows < n_rows else ""
    shown.line("Report", f"{out}, on {of}{counted(n_rows, 'row')}", report=out, rows=features.n_rows)
    shown.finish()


def _labels(cells: Cells, classes: NDArray[Any] | None) -> NDArray[np.float64]:
    """Numbers, or places among the classes, with NaN for a missing label."""
    if classes is None:
        return cells.values("number")
    if classes.dtype.kind in "OU":
        places = {tidied(str(name)): place for place, name in enumerate(classes.tolist())}
        column = cells.categories(spared=places)
    else:
        places = {name: place for place, name in enumerate(classes.tolist())}
        numbers = cells.values(None)
        values, codes = np.unique(numbers, return_inverse=True)
        column = CategoryColumn(np.where(np.isnan(numbers), -1, codes), values)
    if strays := [value for value in column.present().tolist() if value not in places]:
        raise XGBoostError(
            f"The label {strays[0]!r} is not among the model's classes: {listed(list(map(str, places)))}."
        )
    return np.array([*(places.get(value, np.nan) for value in column.values.tolist()), np.nan])[column.codes]
