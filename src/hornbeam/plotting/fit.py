"""How well the predictions fit: calibration with lift, and predicted against actual."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hornbeam.explain import subject_of
from hornbeam.explain.mixing import some_rows
from hornbeam.explain.outcomes import grouped, outcomes_of
from hornbeam.plotting.canvas import (
    BLUE,
    GREY,
    LITERAL,
    RED,
    label_axes,
    new_axes,
    row_labels,
    set_grid,
    shortened,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES = 30


def plot_calibration(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    base_margin: Any = None,
    output: Any = None,
    n_groups: int = 10,
    ax: "Axes | None" = None,
    title: str | None = "Calibration and lift",
) -> "Axes":
    """Draws the mean label of groups of rows against their mean prediction, and returns the axes.

    The rows `X`, with labels `y` and any `sample_weight` or `base_margin`, are put in `n_groups` of equal weight by
    `model`'s prediction. Points of a calibrated model lie on the diagonal, give or take their bars of two standard
    errors. The right axis gives the lift: a group's mean label over that of all rows. With an exposure, or a
    `base_margin` under a log link, rates are compared. `output` picks the class or target where there are several.
    `ax` and `title` are Matplotlib's.
    """
    if n_groups < 2:
        raise ValueError(f"`n_groups` must be 2 or more; got {n_groups}.")
    subject = subject_of(model)
    place = subject.outputs.position(output)
    outcomes = outcomes_of(subject, X, y, sample_weight, base_margin)
    groups = grouped(outcomes.as_rates(), place, n_groups)
    per = "" if outcomes.exposure is None else ", per exposure"
    ax = ax or new_axes(5.8, 4.6)
    ends = min(*groups.predicted, *groups.actual), max(*groups.predicted, *groups.actual)
    ax.plot(ends, ends, color=GREY, linestyle="--", linewidth=1, label="Perfect calibration")
    dots = {"fmt": "o-", "color": BLUE, "linewidth": 1, "markersize": 4, "capsize": 2}
    ax.errorbar(groups.predicted, groups.actual, 2 * groups.error, label="Groups of rows", **dots)  # type: ignore[arg-type]
    mean = float(np.average(groups.actual, weights=groups.weight))
    if mean > 0 and outcomes.actual[:, place].min() >= 0:
        ax.axhline(
            mean,
            color=RED,
            linestyle=":",
            linewidth=1,
            label=f"All rows (top group: {groups.actual[-1] / mean:.2g}x)",
        )
        ax.secondary_yaxis("right", (partial(np.multiply, 1 / mean), partial(np.multiply, mean))).set_ylabel(
            "Lift"
        )
    ax.legend(fontsize=8, loc="upper left")
    if subject.outputs.classes is None:
        label_axes(ax, title, f"Mean prediction{per}", f"Mean label{per}")
    else:
        name = shortened(repr(subject.outputs.names[place]), 30)
        label_axes(ax, title, f"Mean probability of {name}", f"Share of rows that are {name}")
    set_grid(ax, True)
    return ax


def plot_predicted_actual(
    model: Any,
    X: Any,
    y: Any,
    *,
    base_margin: Any = None,
    output: Any = None,
    threshold: float = 0.5,
    max_rows: int = 5000,
    ax: "Axes | None" = None,
    title: str | None = "Predicted against actual",
) -> "Axes":
    """Draws `model`'s predictions for `X` against the labels `y`, and returns the axes.

    A regressor gets a dot for each of up to `max_rows` rows, and `output` picks its target if there are several. A
    classifier gets a table of how many rows of each class were given each, for the commonest 30 classes.
    Of two classes, the positive one is given from a probability of `threshold` up.
    `base_margin` is as for `predict`, and `ax` and `title` are Matplotlib's.
    """
    subject = subject_of(model)
    predicted, actual, *_ = outcomes_of(subject, X, y, None, base_margin)
    if (classes := subject.outputs.classes) is not None:
        if output is not None:
            raise ValueError("`output` does not apply to a classifier, whose table shows all the classes.")
        if subject.outputs.size > 1:
            codes, cut = (actual.argmax(axis=1), predicted.argmax(axis=1)), ""
        else:
            codes = actual[:, 0].astype(np.intp), (predicted[:, 0] >= threshold).astype(np.intp)
            cut = f", at a threshold of {threshold:g}"
        counts = np.zeros((len(classes), len(classes)), int)
        np.add.at(counts, codes, 1)
        return _confusion(ax, counts, list(map(str, classes.tolist())), title, f"Predicted{cut}")
    place, rows = subject.outputs.position(output), some_rows(len(actual), max_rows)
    across, up = predicted[rows, place], actual[rows, place]
    ax = ax or new_axes(5.4, 4.6)
    ax.scatter(across, up, s=9, color=BLUE, alpha=0.45, linewidths=0, rasterized=True)
    ax.axline((across[0], across[0]), slope=1, color=GREY, linestyle="--", linewidth=1)
    label_axes(ax, title, "Predicted", "Actual")
    set_grid(ax, True)
    return ax


def _confusion(ax: "Axes | None", counts: Any, names: list[str], title: str | None, xlabel: str) -> "Axes":
    kept = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    shares = (counts / counts.sum(axis=1, keepdims=True).clip(1))[np.ix_(kept, kept)]
    labels = row_labels([names[at] for at in kept])
    side = max(3.6, 1.5 + 0.36 * len(kept)) + 0.07 * max(map(len, labels))
    ax = ax or new_axes(side + 0.4, side)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts[np.ix_(kept, kept)]):
        colour, size = "white" if shares[row, column] > 0.55 else "black", 9 if len(kept) < 7 else 7
        ax.text(
            column, row, f"{count:,}" if count else "", ha="center", va="center", color=colour, fontsize=size
        )
    ax.set_xticks(range(len(kept)), labels, rotation=45, ha="right", rotation_mode="anchor", **LITERAL)
    ax.set_yticks(range(len(kept)), labels, **LITERAL)
    some = f" (the commonest {len(kept)} of {len(names):,})" if len(kept) < len(names) else ""
    label_axes(ax, title, xlabel, "Actual" + some)
    return ax
