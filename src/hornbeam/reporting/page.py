"""The report's HTML. Everything that comes from the user passes through `escape`, or is drawn into a picture."""

import base64
import io
import os
from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from typing import Any

import numpy as np

from hornbeam import plotting
from hornbeam.data.features import Features
from hornbeam.data.info import RowInfo
from hornbeam.errors import XGBoostError
from hornbeam.explain import Explanation, subject_of
from hornbeam.explain.methods import explanation_of
from hornbeam.explain.mixing import some_rows
from hornbeam.explain.outcomes import outcomes_of
from hornbeam.explain.subject import own_fields
from hornbeam.formats.atomic import atomic_writer
from hornbeam.plotting.canvas import number, off_screen, require
from hornbeam.reporting import notes

DRIFT_ROWS, DEPENDENCE_ROWS = 20_000, 500
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; margin: 2rem auto; max-width: 72rem;
  padding: 0 1rem; overflow-wrap: anywhere; }}
h2 {{ border-bottom: 1px solid #ddd; margin-top: 2.5rem; }}
th {{ font-weight: normal; padding-right: 2rem; text-align: left; }}
td {{ font-variant-numeric: tabular-nums; font-weight: 600; text-align: right; }}
.pictures {{ align-items: start; display: grid; gap: 1rem;
  grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); }}
table {{ margin-bottom: 1rem; }}
img {{ width: 100%; }}
</style>
</head>
<body>
<h1>{title}</h1>
{body}
</body>
</html>
"""


def report(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    sample_weight: Any = None,
    base_margin: Any = None,
    output: Any = None,
    threshold: float = 0.5,
    max_num_features: int = 6,
    max_rows: int = 2000,
    title: str = "Model report",
) -> str | None:
    """Makes one self-contained page about a model on some rows, which should be ones that it did not learn from.

    Parameters
    ----------
    model
        Any trained estimator, or a Booster.
    X, y
        The rows, and their labels. Without labels there are no scores, and no search for a leak.
    out
        A path to write the page to.
    sample_weight, base_margin
        Each row's weight in the scores, and its starting margin. By default, those of a DMatrix.
    output
        The class or target to draw, where there are several. By default, the one with the largest mean prediction.
    threshold
        For two classes, the probability from which a row counts as positive.
    max_num_features
        How many of the leading features get plots of their own.
    max_rows
        How many rows are explained. The scores are of all.
    title
        The page's heading.

    Returns
    -------
    The page's HTML, if there is no `out`.
    """
    from hornbeam.reporting.scores import scores_of

    require("matplotlib")
    subject = subject_of(model)
    features, outputs = subject.read(X), subject.outputs
    if not features.n_rows or max_rows < 1 or max_num_features < 0:
        raise XGBoostError(
            "A report needs some rows, `max_rows` of 1 or more, and `max_num_features` of 0 or more."
        )
    if not 0 <= threshold <= 1:
        raise XGBoostError(f"`threshold` is a probability, from 0 to 1, not {threshold}.")
    sample_weight, base_margin = own_fields(X, sample_weight, base_margin)
    info = RowInfo().updated(
        features.n_rows, features.n_features, weight=sample_weight, base_margin=base_margin
    )
    sampled = some_rows(features.n_rows, max_rows)
    sample = features.take(sampled)
    margins = None if info.base_margin is None else info.base_margin[sampled]
    explanation = explanation_of(subject, sample, base_margin=margins)
    if output is None and outputs.size > 1:
        output = outputs.names[int(subject.predictions(sample, margins).mean(axis=0).argmax())]
    scale = explanation.of_output(output)[2]
    about = f"{type(model).__name__} on {features.n_rows:,} rows of {features.n_features:,} columns."
    blocks = [_text(f"{about} Effects are on the {scale}, and {len(sampled):,} rows are explained.")]
    found: list[str] = []

    if y is not None and outputs.predicts_label:
        outcomes = outcomes_of(subject, features, y, sample_weight, base_margin)
        blocks += ["<h2>Scores</h2>", _table(scores_of(outcomes, outputs, threshold))]
        fit = {"y": y, "base_margin": base_margin}
        weighted = {"sample_weight": sample_weight, "output": output}
        chosen = {"threshold": threshold} if outputs.classes is not None else {"output": output}
        blocks.append(
            _pictures(
                {
                    "Calibration and lift": lambda: plotting.plot_calibration(
                        model, features, **fit, **weighted
                    ),
                    "Predicted against actual": lambda: plotting.plot_predicted_actual(
                        model, features, **fit, **chosen
                    ),
                }
            )
        )
        found += notes.bias_notes(outcomes)
        found += notes.leak_notes(
            explanation, outcomes_of(subject, sample, np.asarray(y)[sampled], None, margins)
        )
    elif y is not None:
        blocks.append(
            _text("There are no scores, as this model's predictions are no estimates of its labels.")
        )
    found += [
        *notes.unseen_notes(subject.rows(features)),
        *notes.unused_notes(explanation, subject.offset_column),
    ]
    compared = some_rows(features.n_rows, DRIFT_ROWS)
    weight = np.ones(len(compared)) if info.weight is None else info.weight[compared]
    found += notes.drift_notes(subject, subject.rows(features.take(compared)), weight)
    listed = "".join(f"<li>{escape(note)}</li>" for note in found)
    blocks.insert(
        1, "<h2>Notes on the data</h2>" + (f"<ul>{listed}</ul>" if found else _text("Nothing stood out."))
    )
    blocks += _effects(model, sample, explanation, output, max_num_features)

    page = _PAGE.format(title=escape(title), body="\n".join(blocks))
    if out is None:
        return page
    with atomic_writer(out) as file:
        file.write(page.encode(errors="backslashreplace"))
    return None


def _effects(
    model: Any, sample: Features, explanation: Explanation, output: Any, count: int
) -> Iterator[str]:
    leading = [name for name, size in explanation.importance().items() if size]
    if not leading:
        return
    yield "<h2>What matters</h2>"
    yield _pictures(
        {
            "Feature importance": partial(
                plotting.plot_importance, explanation, max_num_features=15, height=0.6
            ),
            "SHAP summary": partial(
                plotting.plot_shap_summary, explanation, output=output, max_num_features=10
            ),
        }
    )
    yield "<h2>How the leading features act</h2>"
    yield _text(
        "The first picture has each row's SHAP value. The second has the mean if every row had that value."
    )
    few = sample.take(some_rows(sample.n_rows, DEPENDENCE_ROWS))
    for name in leading[:count]:
        yield f"<h3>{escape(name)}</h3>"
        yield _pictures(
            {
                f"SHAP values of {name}": partial(
                    plotting.plot_dependence, explanation, feature=name, output=output
                ),
                f"Partial dependence on {name}": partial(
                    plotting.plot_partial_dependence, model, few, feature=name, output=output
                ),
            }
        )
    values, base, _ = explanation.of_output(output)
    margins = base + values.sum(axis=1)
    waterfall = partial(plotting.plot_waterfall, explanation, output=output)
    yield "<h2>The highest and the lowest of the explained rows</h2>"
    yield _pictures(
        {
            "The highest row's reasons": partial(waterfall, row=int(margins.argmax())),
            "The lowest row's reasons": partial(waterfall, row=int(margins.argmin())),
        }
    )


def _text(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(scores: dict[str, float]) -> str:
    rows = (f"<tr><th>{escape(name)}</th><td>{number(score)}</td></tr>" for name, score in scores.items())
    return f"<table>{''.join(rows)}</table>"


def _pictures(plots: dict[str, Callable[[], Any]]) -> str:
    images = []
    for description, draw in plots.items():
        with off_screen():
            draw().figure.savefig(png := io.BytesIO(), format="png", dpi=130)
        data = base64.b64encode(png.getvalue()).decode()
        images.append(f'<img alt="{escape(description)}" src="data:image/png;base64,{data}">')
    return f'<div class="pictures">{"".join(images)}</div>'
