"""Feature importance as bars."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hornbeam.explain import Explainable, Explanation, subject_of
from hornbeam.model.importance import importance
from hornbeam.model.model import Linear
from hornbeam.model.outline import FilePath
from hornbeam.plotting.canvas import (
    LITERAL,
    label_axes,
    model_of,
    new_axes,
    number,
    row_labels,
    set_grid,
    width_beside,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Default(str):
    """Marks the default measure, to tell it from the same one given by the caller."""


_UNCHOSEN, _XLABEL = _Default("weight"), "Importance score"
_MEASURES = {
    "weight": "number of splits",
    "gain": "mean gain of a split",
    "cover": "mean cover of a split",
    "total_gain": "total gain",
    "total_cover": "total cover",
}
_MOST_BARS = 300
_OWN_AXES_INCHES = 4.5  # the axes' width in a figure sized by `width_beside`


def plot_importance(
    booster: Any,
    ax: "Axes | None" = None,
    height: float = 0.2,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = _XLABEL,
    ylabel: str | None = "Features",
    fmap: FilePath = "",
    importance_type: str = _UNCHOSEN,
    max_num_features: int | None = None,
    grid: bool = True,
    show_values: bool = True,
    values_format: str = "{v}",
    **kwargs: Any,
) -> "Axes":
    """Draws bars of importance, and returns the axes. The axis says which measure they are.

    `booster` is any estimator, a Booster, an `Explanation` or a dict of scores. The figure grows with the bars, of
    which there are at most 300 unless `max_num_features` allows more. A linear model with several outputs shows the
    sum of each feature's absolute coefficients.

    `importance_type` and `fmap` are as for `Booster.get_score`, but the Auto and classic estimators have only
    "total_gain". `show_values` labels each bar in `values_format`, and `height` is a bar's thickness. `ax`, `xlim`,
    `ylim`, `title`, `xlabel`, `ylabel` and `grid` are Matplotlib's, and other keywords go to `Axes.barh`.
    """
    scores, measure = _scores(booster, None if importance_type is _UNCHOSEN else importance_type, fmap)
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
    label_axes(ax, title, f"{xlabel}: {measure}" if measure and xlabel == _XLABEL else xlabel, ylabel)
    set_grid(ax, grid)
    return ax


def _scores(source: Any, kind: str | None, fmap: FilePath) -> tuple[Mapping[Any, Any], str | None]:
    """The scores by feature, and their measure in words."""
    if isinstance(source, Mapping):
        return source, None
    if isinstance(source, Explanation):
        if kind is not None:
            raise ValueError(
                "`importance_type` does not apply to an Explanation, whose measure is the mean SHAP value."
            )
        return {name: size for name, size in source.importance().items() if size}, "mean absolute SHAP value"
    if (
        isinstance(source, Explainable)
        and not hasattr(source, "get_booster")
        and not hasattr(source, "snapshot")
    ):
        if kind not in (None, "total_gain"):
            raise ValueError(
                f"The only `importance_type` of {type(source).__name__} is total_gain, not {kind}."
            )
        names, shares = subject_of(source).schema.names, cast(Any, source).feature_importances_.tolist()
        return {
            names[at] if names else f"f{at}": share for at, share in enumerate(shares) if share
        }, "share of total gain"
    model = model_of(source)
    scores = importance(model, kind or "weight", fmap)
    return scores, "coefficient" if isinstance(model.learner, Linear) else _MEASURES[kind or "weight"]
