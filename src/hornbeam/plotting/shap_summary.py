"""Every row's SHAP values for the features that matter most, as swarms of dots."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.align import align
from hornbeam.data.features import read_features
from hornbeam.data.info import Floats
from hornbeam.data.summary import learn_schema
from hornbeam.explain import Explainable, Explanation
from hornbeam.explain.subject import Outputs
from hornbeam.explain.values import FeatureValues, Rows, as_text
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.plotting.canvas import GREY, LITERAL, new_axes, require, row_labels, shortened, width_beside
from hornbeam.plotting.effects import explanation_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SWARM_BINS = 100
_CATEGORY_COLOURS = "#1B7837", "#B35806", "#762A83", "#01817A", "#8C7B00", "#C51B7D"


def plot_shap_summary(
    model: Any,
    X: Any = None,
    *,
    output: Any = None,
    max_num_features: int = 20,
    max_rows: int = 2000,
    feature_names: list[str] | None = None,
    ax: "Axes | None" = None,
    title: str | None = "SHAP summary",
    cmap: Any = "coolwarm",
    **kwargs: Any,
) -> "Axes":
    """Draws a dot for each row and feature, across by its SHAP value, and returns the axes.

    `model` is an estimator or a Booster, or SHAP values with or without the bias column, for the rows `X`. Or it is an
    `Explanation`. `output` picks the class or target where there are several, and `feature_names` replaces the names.
    The first `max_num_features` are shown, by mean absolute value over all rows, and at most `max_rows` rows.

    `cmap` colours a dot by the rank of the feature's value, and a missing value is grey. Categories have colours of
    their own, and those with the lowest and highest effects are named. `ax` and `title` are Matplotlib's, and other
    keywords go to `Axes.scatter`.
    """
    if max_num_features < 1 or max_rows < 1:
        raise ValueError("`max_num_features` and `max_rows` must be 1 or more.")
    explanation = _explanation(model, X)
    if not len(explanation):
        raise ValueError("`X` has no rows to plot.")
    values, _, scale = explanation.of_output(output)
    n_features, names = values.shape[1], feature_names or explanation.feature_names
    if len(names) != n_features:
        raise ValueError(f"`feature_names` has {len(names)} entries for {n_features} features.")
    columns = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:max_num_features][::-1].tolist()
    rows = np.random.default_rng(0).permutation(len(values))[:max_rows]
    sample = [explanation.feature(column).take(rows) for column in columns]
    labels = row_labels([str(names[column]) for column in columns])

    ax = ax or new_axes(width_beside(labels) + 1, max(3, 1.2 + 0.4 * len(columns)))
    across = values[np.ix_(rows, columns)].T.astype(np.float64)
    span = np.ptp(across) or 1.0
    heights = [place + _swarm((dots - across.min()) / span) for place, dots in enumerate(across)]
    shades = [_ranks(each.numbers if each.categories is None else each.numbers * np.nan) for each in sample]
    colours = require("matplotlib.pyplot").get_cmap(cmap).with_extremes(bad=GREY)
    look = {"s": 9, "linewidths": 0, "rasterized": True, **kwargs}
    dots = ax.scatter(
        across, heights, c=np.array(shades), cmap=colours, vmin=0, vmax=1, plotnonfinite=True, **look
    )
    for place, each in enumerate(sample):
        if each.categories is not None:
            _mark_categories(ax, each, across[place], heights[place], place, look)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(columns)), labels, **LITERAL)
    ax.set_ylim(-0.7, len(columns) - 0.3)
    ax.set_xlabel(f"SHAP value (effect on the {shortened(scale)})", **LITERAL)
    if len(columns) < n_features:
        ax.set_ylabel(f"Features (top {len(columns)} of {n_features:,})")
    ax.set_title(title or "", **LITERAL)
    key = ax.figure.colorbar(dots, ax=ax, aspect=max(20, 2 * len(columns)), pad=0.02)
    key.set_ticks([0, 1], labels=["Low", "High"])
    key.set_label("Value (grey: missing)", labelpad=-12)
    return ax


def _explanation(model: Any, X: Any) -> Explanation:
    if isinstance(model, Explanation | Explainable):
        return explanation_for(model, X)
    features, values = X.features if isinstance(X, DMatrix) else read_features(X), np.asarray(model)
    n_rows, width = features.n_rows, features.n_features
    if values.ndim not in (2, 3) or len(values) != n_rows or values.shape[-1] - width not in (0, 1):
        raise ValueError(f"SHAP values of shape {values.shape} do not fit {n_rows} rows of {width} features.")
    values, schema = values[..., :width], learn_schema(features)
    outputs = Outputs(values.shape[1] if values.ndim == 3 else 1, "margin")
    values = values.transpose(0, 2, 1) if outputs.size > 1 else values.reshape(n_rows, width)
    rows, positions = Rows(features, align(features, schema), schema), np.arange(n_rows)
    return Explanation(values, np.zeros_like(values[:, 0]), positions, rows, positions, outputs)


def _mark_categories(
    ax: "Axes", feature: FeatureValues, across: Floats, heights: Floats, place: int, look: dict[str, Any]
) -> None:
    """Colours the dots by category, and names the two categories whose mean effects lie furthest apart."""
    present = np.flatnonzero(~np.isnan(feature.numbers))
    if not len(present):
        return
    _, firsts, groups, counts = np.unique(feature.numbers[present], True, True, True)
    means = np.bincount(groups, across[present]) / counts
    colours = np.array(_CATEGORY_COLOURS)[means.argsort().argsort() % len(_CATEGORY_COLOURS)]
    ax.scatter(across[present], heights[present], c=colours[groups], **look)
    common = np.flatnonzero(counts >= min(5, int(counts.max())))
    for side, group in {
        "right": common[means[common].argmin()],
        "left": common[means[common].argmax()],
    }.items():
        name = shortened(as_text(feature.take([present[firsts[group]]]).objects()[0]), 22)
        style = {
            "ha": side,
            "va": "bottom",
            "fontsize": 7,
            "color": colours[group],
            "clip_on": True,
            **LITERAL,
        }
        if side == "left" or len(common) > 1:
            box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.5}
            ax.text(means[group], place + 0.2, name, bbox=box, **style).set_in_layout(False)


def _ranks(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each value's rank, scaled from 0 to 1. Dots are coloured by rank, so that outliers cannot wash out the rest."""
    present = np.sort(numbers[~np.isnan(numbers)])
    ranks = np.add(present.searchsorted(numbers, "left"), present.searchsorted(numbers, "right"), dtype=float)
    ranks[np.isnan(numbers)] = np.nan
    if not len(present) or present[0] == present[-1]:
        return ranks * 0 + 0.5
    return (ranks - np.nanmin(ranks)) / (np.nanmax(ranks) - np.nanmin(ranks))


def _swarm(positions: NDArray[np.float64]) -> NDArray[np.float64]:
    """Offsets that stack dots with nearly one position (0 to 1) alternately above and below their line."""
    bins = (positions * _SWARM_BINS).round()
    order = np.argsort(bins, kind="stable")
    depth = np.empty(len(bins), np.int64)
    depth[order] = np.arange(len(bins)) - bins[order].searchsorted(bins[order])
    offsets = (depth + 1) // 2 * np.where(depth % 2, 1, -1)
    return 0.4 * offsets / max(8, np.abs(offsets).max())
