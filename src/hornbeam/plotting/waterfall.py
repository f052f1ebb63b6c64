"""How one row's features lead from the base value to its margin."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hornbeam.explain import Explanation, subject_of
from hornbeam.explain.methods import explanation_of
from hornbeam.explain.subject import own_fields
from hornbeam.explain.values import as_text
from hornbeam.plotting.canvas import (
    BLUE,
    GREY,
    LITERAL,
    RED,
    label_axes,
    new_axes,
    number,
    set_grid,
    shortened,
    width_beside,
)
from hornbeam.plotting.effects import explanation_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_waterfall(
    model: Any,
    X: Any = None,
    *,
    row: int = 0,
    output: Any = None,
    max_num_features: int = 10,
    ax: "Axes | None" = None,
    title: str | None = None,
) -> "Axes":
    """Draws the SHAP values of the `row` at this position as steps from the base value, and returns the axes.

    `model` is an estimator or a Booster, with the rows `X`, or else an `Explanation`. Among several classes, `output`
    defaults to the row's likeliest. Features past the first `max_num_features` share one step. `ax` and `title` are
    Matplotlib's.
    """
    if not isinstance(model, Explanation) and X is not None:
        subject, (_, margins) = subject_of(model), own_fields(X, None, None)
        one_row, start = subject.read(X).take([row]), None if margins is None else margins[[row]]
        model, X, row = explanation_of(subject, one_row, base_margin=start), None, 0
    one = explanation_for(model, X)[row]
    if output is None and one.values.ndim == 3:
        output = one.output_names[int(one.margins[0].argmax())]
    (values,), (base,), scale = one.of_output(output)
    reasons = one.top_reasons(max_num_features, output=output)[0][::-1]
    labels = [f"{shortened(each.feature, 32)} = {shortened(as_text(each.value), 40)}" for each in reasons]
    steps, n_others = [each.effect for each in reasons], np.count_nonzero(values) - len(reasons)
    if n_others:
        steps.insert(0, float(values.sum(dtype=np.float64)) - sum(steps))
        labels.insert(0, f"{n_others:,} other feature" + ("s" if n_others > 1 else ""))
    ends = base + np.cumsum([0.0, *steps])

    ax = ax or new_axes(width_beside(labels or [""]) + 0.5, max(3, 1.5 + 0.3 * len(steps)))
    bars = ax.barh(
        range(len(steps)), steps, 0.65, ends[:-1], color=[RED if step > 0 else BLUE for step in steps]
    )
    ax.bar_label(bars, ["+" * (step > 0) + number(step) for step in steps], padding=3, fontsize=9)
    ax.axvline(base, color=GREY, linestyle=":")
    ax.axvline(ends[-1], color="black", linewidth=0.8, zorder=0.8)
    ax.set_yticks(range(len(steps)), labels, **LITERAL)
    room = 0.2 * np.ptp(ends) or 1.0
    ax.set_xlim(ends.min() - room, ends.max() + room)
    told = f"From {number(float(base))} (dotted) to {number(ends[-1])}"
    label_axes(ax, told if title is None else title, shortened(scale[0].upper() + scale[1:]), None)
    set_grid(ax, True)
    return ax
