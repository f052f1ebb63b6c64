"""Every row's SHAP values for the features that matter most, as swarms of dots."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.columns import CategoryColumn, is_missing
from hornbeam.data.features import Features, read_features
from hornbeam.data.table import SparseTable
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.model.schema import Schema
from hornbeam.plotting.canvas import LITERAL, model_of, new_axes, require, row_labels, width_beside

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GREY = "#8C8C8C"
_SWARM_BINS = 100


def plot_shap_summary(
    model: Any,
    X: Any,
    *,
    output: int | None = None,
    max_num_features: int = 20,
    max_rows: int = 2000,
    feature_names: list[str] | None = None,
    ax: "Axes | None" = None,
    title: str | None = "SHAP summary",
    cmap: Any = "coolwarm",
    **kwargs: Any,
) -> "Axes":
    """Draws a dot for each row and feature, across by its SHAP value, and returns the axes.

    `model` is an estimator, a Booster, or SHAP values for `X`, with or without the bias column. `output` picks the
    class or target where there are several, and `feature_names` replaces the names. The first `max_num_features` are
    shown, by mean absolute value over all rows, and at most `max_rows` rows.

    `cmap` colours a dot by the rank of the feature's value. Categories and missing values are grey. `ax` and `title`
    are Matplotlib's, and other keywords go to `Axes.scatter`.
    """
    if max_num_features < 1 or max_rows < 1:
        raise ValueError("`max_num_features` and `max_rows` must be 1 or more.")
    features = X.features if isinstance(X, DMatrix) else read_features(X)
    values, schema = _explain(model, X, features)
    values = _one_output(values, output, features.n_rows, schema.n_features)
    names = feature_names or schema.names or features.names or [f"f{at}" for at in range(schema.n_features)]
    if len(names) != schema.n_features:
        raise ValueError(f"`feature_names` has {len(names)} entries for {schema.n_features} features.")
    columns = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:max_num_features][::-1].tolist()
    rows = np.random.default_rng(0).permutation(features.n_rows)[:max_rows]
    sample, labels = features.take(rows), row_labels([str(names[column]) for column in columns])

    ax = ax or new_axes(width_beside(labels) + 1, max(3, 1.2 + 0.34 * len(columns)))
    across = values[np.ix_(rows, columns)].T.astype(np.float64)
    span = np.ptp(across) or 1.0
    heights = [place + _swarm((dots - across.min()) / span) for place, dots in enumerate(across)]
    shades = [_ranks(_numbers(sample, schema, column)) for column in columns]
    colours = require("matplotlib.pyplot").get_cmap(cmap).with_extremes(bad=_GREY)
    look = {"s": 9, "linewidths": 0, "rasterized": True, **kwargs}
    dots = ax.scatter(
        across, heights, c=np.array(shades), cmap=colours, vmin=0, vmax=1, plotnonfinite=True, **look
    )
    ax.axvline(0, color=_GREY, linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(columns)), labels, **LITERAL)
    ax.set_ylim(-0.7, len(columns) - 0.3)
    ax.set_xlabel("SHAP value (effect on the margin)")
    if len(columns) < schema.n_features:
        ax.set_ylabel(f"Features (top {len(columns)} of {schema.n_features:,})")
    ax.set_title(title or "", **LITERAL)
    key = ax.figure.colorbar(dots, ax=ax, aspect=max(20, 2 * len(columns)), pad=0.02)
    key.set_ticks([0, 1], labels=["Low", "High"])
    key.set_label("Value (grey: category or missing)", labelpad=-12)
    return ax


def _explain(model: Any, X: Any, features: Features) -> tuple[NDArray[Any], Schema]:
    if hasattr(model, "shap_values"):
        return model.shap_values(X), model_of(model).schema
    if hasattr(model, "predict"):
        schema = model_of(model).schema
        # A bare array goes by position, as it does for an estimator.
        matrix = X if isinstance(X, DMatrix) else DMatrix.borrowing(features)
        return model.predict(matrix, pred_contribs=True, validate_features=features.names is not None), schema
    return np.asarray(model), Schema(features.n_features, features.names)


def _one_output(values: NDArray[Any], output: int | None, n_rows: int, n_features: int) -> NDArray[Any]:
    if values.ndim not in (2, 3) or len(values) != n_rows or values.shape[-1] - n_features not in (0, 1):
        raise ValueError(
            f"SHAP values of shape {values.shape} do not fit {n_rows} rows of {n_features} features."
        )
    if not n_rows:
        raise ValueError("`X` has no rows to plot.")
    by_output = values.reshape(n_rows, -1, values.shape[-1])
    n_outputs = by_output.shape[1]
    if (output is None and n_outputs > 1) or not 0 <= (output or 0) < n_outputs:
        raise ValueError(f"The model has {n_outputs} outputs: choose `output` from 0 to {n_outputs - 1}.")
    return by_output[:, output or 0, :n_features]


def _numbers(sample: Features, schema: Schema, column: int) -> NDArray[np.float64]:
    """A feature's values, with NaN wherever there is no order to show."""
    numbers = np.full(sample.n_rows, np.nan)
    if column in schema.categories:
        return numbers
    if schema.names and sample.names and schema.names[column] in sample.names:
        column = sample.names.index(schema.names[column])  # a ranker's frame may hold a `qid` column too
    if isinstance(table := sample.values, SparseTable):
        entries = np.flatnonzero(table.columns == column)
        numbers[table.row_starts.searchsorted(entries, side="right") - 1] = table.values[entries]
    elif not isinstance(found := sample.column(column), CategoryColumn):
        numbers[:] = found
    numbers[is_missing(numbers, schema.missing if sample.missing is None else sample.missing)] = np.nan
    return numbers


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
