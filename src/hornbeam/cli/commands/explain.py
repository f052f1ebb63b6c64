"""`hornbeam explain`: a model's features by how much they matter, and SHAP values for a sample of rows."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from typer import Argument, Option

from hornbeam import plotting
from hornbeam.auto import AutoModel
from hornbeam.cli import results
from hornbeam.cli.options import AsJson, Ids, ModelPath
from hornbeam.cli.scoring import (
    AnyModel,
    ScoredRows,
    classes_by_output,
    feature_names,
    load_estimator,
    model_of,
    positive_of,
    read_rows,
)
from hornbeam.cli.terminal import Report, figure, progress
from hornbeam.data.features import Features
from hornbeam.data.joining import joined
from hornbeam.errors import XGBoostError
from hornbeam.formats.atomic import atomic_writer
from hornbeam.model.model import Linear
from hornbeam.objectives import objective_type
from hornbeam.plotting.canvas import require
from hornbeam.tabular.messages import counted, listed
from hornbeam.tabular.options import Reading
from hornbeam.tabular.paths import check_output, expand


def importance_of(estimator: AnyModel, kind: str | None) -> tuple[str, dict[str, float]]:
    """The measure used and its scores. A linear model's are its absolute coefficients."""
    if isinstance(estimator, AutoModel):
        if kind not in (None, "total_gain"):
            raise XGBoostError(f"This model is a blend, whose only --importance is total_gain, not {kind}.")
        shares = zip(feature_names(model_of(estimator)), estimator.feature_importances_.tolist(), strict=True)
        return "total_gain", {name: share for name, share in shares if share}
    booster = estimator.get_booster()
    kind = kind or ("weight" if isinstance(booster.model.learner, Linear) else "total_gain")
    scores = booster.get_score(importance_type=kind)
    return kind, {name: float(np.abs(score).sum()) for name, score in scores.items()}


def report_features(report: Report, measure: str, scores: Mapping[str, float], top: int) -> None:
    total = sum(scores.values()) or 1.0
    shown = sorted(scores.items(), key=lambda pair: -pair[1])[: top or None]
    report.table(
        ["Feature", measure, "share"],
        [[name, figure(score), f"{score / total:.1%}"] for name, score in shown],
        [score for _, score in shown],
        measure=measure,
        features=[{"name": name, "score": score, "share": score / total} for name, score in shown],
    )


def own_generator(seed: int) -> np.random.Generator:
    """A generator with a stream of its own. `default_rng(seed)` may repeat the draws that a column was made from."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(b"hornbeam")))


def sample_rows(batches: Iterable[Features], size: int) -> tuple[Features, NDArray[np.intp], int]:
    """A uniform sample of `size` rows, their positions, and the number of all rows. The lowest random keys win."""
    generator = own_generator(0)
    sample, keys, positions, n_rows = None, np.empty(0), np.empty(0, np.intp), 0
    for batch in batches:
        positions = np.concatenate([positions, n_rows + np.arange(batch.n_rows)])
        keys, n_rows = np.concatenate([keys, generator.random(batch.n_rows)]), n_rows + batch.n_rows
        kept = np.sort(np.argsort(keys)[:size])
        sample = (batch if sample is None else joined([sample, batch])).take(kept)
        keys, positions = keys[kept], positions[kept]
    if sample is None or not n_rows:
        raise XGBoostError("There are no rows to explain.")
    return sample, positions, n_rows


_PICTURES = (".png", ".svg", ".pdf")
BATCH_VALUES = 2**20  # SHAP values are dense, however sparse the rows
Measure = Literal["total_gain", "gain", "weight", "cover", "total_cover"]


def explain(
    *,
    model: ModelPath,
    files: Annotated[list[str] | None, Argument(help="Rows to explain with SHAP values.")] = None,
    plot: Annotated[str | None, Option(metavar="FILE", help="Draw a picture: .png, .svg or .pdf.")] = None,
    out: Annotated[
        str | None,
        Option("--out", "-o", metavar="FILE", help="Write every row's SHAP values, as `predict` would."),
    ] = None,
    top: Annotated[int, Option(min=0, metavar="N", help="Features to show; 0 for all.")] = 20,
    importance: Annotated[
        Measure | None, Option(help="The measure, without files. [default: total_gain]")
    ] = None,
    output: Annotated[
        str | None, Option("--class", metavar="LABEL", help="The class, or output number, to explain.")
    ] = None,
    rows: Annotated[int, Option(min=1, metavar="N", help="Rows to sample for the table and picture.")] = 2000,
    id: Ids = None,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Show which features matter: by importance, or given files, by SHAP values."""
    paths, report = expand(files or []), Report(as_json)
    if not paths and (out or output or id):
        raise XGBoostError("--out, --class and --id apply to SHAP values, which need a file of rows.")
    if paths and importance:
        raise XGBoostError("--importance comes from the model alone. Leave out the files, or leave it out.")
    for path in (plot, out):
        check_output(path, [model, *paths])
    if plot:
        if Path(plot).suffix.lower() not in _PICTURES:
            raise XGBoostError(f"--plot must end in one of {', '.join(_PICTURES)}.")
        require("matplotlib").use("agg")
    estimator = load_estimator(model, reading.threads)
    saved = model_of(estimator)

    if not paths:
        measure, scores = importance_of(estimator, importance)
        report.line("Importance", f"{measure}, of the {counted(len(scores), 'feature')} that the model uses")
        if plot:
            _plot_importance(measure, scores, top, plot)
    else:
        outputs = _chosen_outputs(estimator, output)
        if plot and len(outputs) > 1:
            raise XGBoostError(
                f"A picture shows one output. Pass --class with one of {listed([*outputs.values()])}."
            )
        with progress("Explaining"):
            with closing(read_rows(saved, paths, reading, id)) as source:
                sample, _, n_rows = sample_rows((each.features for each in source), rows)
            names = feature_names(saved)
            batches = _shap(estimator, sample, outputs)
            totals = sum(np.abs(values[:, :, :-1]).sum((0, 1), np.float64) for _, values in batches)
            measure = "mean |SHAP|"
            scores = dict(zip(names, np.divide(totals, sample.n_rows).tolist(), strict=True))
            if plot:
                _plot_shap(estimator, sample, outputs, scores, top, plot)
            if out:
                with closing(read_rows(saved, paths, reading, id)) as source:
                    results.write_results(_shap_columns(estimator, source, outputs), out)
        of = f"{sample.n_rows:,} of " if sample.n_rows < n_rows else ""
        named = "".join(f", for {output}" for output in outputs.values() if output)
        which = ", summed over the outputs" if len(outputs) > 1 else named
        text = f"effects on the margin in {of}{counted(n_rows, 'row')}{which}"
        report.line("SHAP", text, rows=sample.n_rows)
    report.positive(positive_of(estimator))
    for title, path in (("Picture", plot), ("Values", out)):
        if path:
            report.line(title, path, **{title.lower(): path})
    report_features(report, measure, scores, top)
    report.finish()


def _chosen_outputs(estimator: AnyModel, wanted: str | None) -> dict[int, str]:
    """Each output's label, by its number. A binary model's one margin speaks for its positive class."""
    model = model_of(estimator)
    classes = [str(label) for label in classes_by_output(estimator)]
    if model.n_outputs == 1:
        labels = classes[-1:] or [""]
    else:
        is_multiclass = objective_type(model.params["objective"]).is_multiclass
        labels = classes if is_multiclass else [str(number) for number in range(model.n_outputs)]
    if wanted is None:
        return dict(enumerate(labels))
    if wanted not in labels:
        choices = f"takes one of {listed(labels)}" if labels != [""] else "does not apply to a single output"
        raise XGBoostError(f"For this model, --class {choices}.")
    return {labels.index(wanted): wanted}


def _shap(
    estimator: AnyModel, features: Features, outputs: dict[int, str]
) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Yields ranges of rows, with their SHAP values as (rows, outputs, features + 1)."""
    n_outputs, width = model_of(estimator).n_outputs, estimator.n_features_in_ + 1
    step = max(BATCH_VALUES // (n_outputs * width), 1)
    for start in range(0, features.n_rows, step):
        rows = slice(start, start + step)
        yield rows, estimator.shap_values(features.take(rows)).reshape(-1, n_outputs, width)[:, list(outputs)]


def _shap_columns(
    estimator: AnyModel, source: Iterable[ScoredRows], outputs: dict[int, str]
) -> Iterator[results.ResultColumns]:
    """Yields the SHAP values as columns to write. With several outputs, each row of data gives a row per output."""
    names = [*feature_names(model_of(estimator)), "bias"]
    labels = np.array(list(outputs.values()), object)
    for batch in source:
        for rows, values in _shap(estimator, batch.features, outputs):
            ids = [(name, texts[rows].repeat(len(labels))) for name, texts in batch.ids]
            classes = [("class", np.tile(labels, len(values)))] if len(labels) > 1 else []
            yield [*ids, *classes, *zip(names, values.reshape(-1, len(names)).T, strict=True)]


def _plot_importance(measure: str, scores: dict[str, float], top: int, path: str) -> None:
    total = sum(scores.values()) or 1.0
    axes = plotting.plot_importance(
        {name: 100 * score / total for name, score in scores.items()},
        height=0.6,
        xlabel=f"Share of {measure}, %",
        max_num_features=top or None,
        values_format="{v:.1f}",
    )
    _save(axes, path)


def _plot_shap(
    estimator: AnyModel,
    sample: Features,
    outputs: dict[int, str],
    scores: dict[str, float],
    top: int,
    path: str,
) -> None:
    [(number, label)] = outputs.items()
    explanation = estimator.explain(sample)
    axes = plotting.plot_shap_summary(
        explanation,
        output=explanation.output_names[number],
        max_num_features=top or len(scores),
        max_rows=sample.n_rows,
        title=f"SHAP summary for {label}" if label else "SHAP summary",
    )
    _save(axes, path)


def _save(axes: Any, path: str) -> None:
    try:
        with atomic_writer(path) as file:
            axes.figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=150)
    finally:
        require("matplotlib.pyplot").close(axes.figure)
