"""Feature importance as bars."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from hornbeam.model.importance import importance
from hornbeam.model.outline import FilePath
from hornbeam.plotting.canvas import LITERAL, model_of, new_axes, number, row_labels, set_grid, width_beside

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 300
_OWN_AXES_INCHES = 4.5  # the axes' width in a figure sized by `width_beside`


def plot_importance(
    booster: Any,
    ax: "Axes | None" = None,
    height: float = 0.2,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Importance score",
    ylabel: str | None = "Features",
    fmap: FilePath = "",
    importance_type: str = "weight",
    max_num_features: int | None = None,
    grid: bool = True,
    show_values: bool = True,
    values_format: str = "{v}",
    **kwargs: Any,
) -> "Axes":
    """Draws bars for `booster`, which is an estimator, a Booster or a dict of scores, and returns the axes.

    The figure grows with the bars, of which there are at most 300 unless `max_num_features` allows more. A linear
    model with several outputs shows the sum of each feature's absolute coefficients.

    `importance_type` and `fmap` are as for `Booster.get_score`. `show_values` labels each bar in `values_format`.
    `height` is a bar's thickness. `ax`, `xlim`, `ylim`, `title`, `xlabel`, `ylabel` and `grid` are Matplotlib's,
    and other keywords go to `Axes.barh`.
    """
    scores = booster if isinstance(booster, Mapping) else importance(model_of(booster), importance_type, fmap)
    if not scores:
        raise ValueError("There is no importance to plot: the model has no splits.")
    for name, limits in (("xlim", xlim), ("ylim", ylim)):
        if limits is not None and np.shape(limits) != (2,):
            raise ValueError(f"`{name}` must be a pair of numbers; got {limits!r}.")
    if max_num_features is not None and max_num_features < 1:
        raise ValueError(f"`max_num_features` must be 1 or more; got {max_num_features}.")
    sizes = {str(name): float(np.abs(size).sum()) if np.ndim(size) else size for name, size in scores.items()}
    shown = sorted(sizes, key=lambda name: abs(sizes[name]))[-(max_num_features or _MOST_BARS) :]
    labels, values = row_labels(shown), [sizes[name] for name in shown]
    if ylabel and max_num_features is None and len(shown) < len(sizes):
        ylabel = f"{ylabel} (top {len(shown)} of {len(sizes):,})"

    inches = _OWN_AXES_INCHES if ax is None else ax.bbox.width / ax.figure.dpi
    ax = ax or new_axes(width_beside(labels), max(3, 1.2 + 0.2 * len(shown)))
    share = 0.05  # of the axes' width, kept free beyond the longest bar
    bars = ax.barh(range(len(shown)), values, **{"align": "center", "height": height, **kwargs})
    if show_values:
        texts = [number(each) if values_format == "{v}" else values_format.format(v=each) for each in values]
        printed = ax.bar_label(bars, texts, padding=3, **LITERAL)
        widest = max(printed, key=lambda each: len(each.get_text())).get_window_extent().width
        share = min(share + widest / ax.figure.dpi / inches, 0.4)
    ax.set_yticks(range(len(shown)), labels, **LITERAL)
    low, high = min(0, *values), max(0, *values)
    room = (high - low) * share / (1 - share * (1 + (low < 0))) or 1
    ax.set_xlim(xlim or (low - room * (low < 0), high + room))
    ax.set_ylim(ylim or (-1, len(shown)))
    for text, place in ((title, ax.set_title), (xlabel, ax.set_xlabel), (ylabel, ax.set_ylabel)):
        if text is not None:
            place(text, **LITERAL)
    set_grid(ax, grid)
    return ax
