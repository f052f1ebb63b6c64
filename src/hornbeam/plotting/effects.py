"""How one feature acts: its SHAP values against its own values, and its partial dependence."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hornbeam.data.info import Floats
from hornbeam.explain import Explanation, subject_of
from hornbeam.explain.dependence import PartialDependence, partial_dependence
from hornbeam.explain.explanation import position_of
from hornbeam.explain.methods import explanation_of
from hornbeam.explain.mixing import some_rows
from hornbeam.explain.values import FeatureValues, as_text
from hornbeam.plotting.canvas import (
    BLUE,
    GREY,
    LITERAL,
    RED,
    label_axes,
    new_axes,
    require,
    row_labels,
    set_grid,
    shortened,
    width_beside,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def explanation_for(model: Any, X: Any, max_rows: int | None = None) -> Explanation:
    """The `Explanation` that was given, or else that of the model for `X`, for a sample of up to `max_rows`."""
    if isinstance(model, Explanation):
        if X is not None:
            raise ValueError("An Explanation has its own rows, so `X` must be left out.")
        return model[some_rows(len(model), max_rows)] if max_rows else model
    subject = subject_of(model)
    if X is None:
        raise ValueError("Pass the rows to explain as `X`, or pass `model.explain(X)` in place of the model.")
    features = subject.read(X)
    return explanation_of(subject, features.take(some_rows(features.n_rows, max_rows)) if max_rows else X)


def plot_dependence(
    model: Any,
    X: Any = None,
    *,
    feature: str | int,
    colour_by: str | int | None = None,
    output: Any = None,
    max_rows: int = 2000,
    max_categories: int = 25,
    ax: "Axes | None" = None,
    title: str | None = None,
) -> "Axes":
    """Draws a dot for each row, by its value of `feature` and that feature's SHAP value, and returns the axes.

    `model` is an estimator or a Booster, with the rows `X`, or else an `Explanation`. `colour_by` names a second
    feature, to show an interaction. `output` picks the class or target where there are several. At most `max_rows`
    rows and the commonest `max_categories` are drawn. `ax` and `title` are Matplotlib's.
    """
    explanation = explanation_for(model, X, max_rows)
    if not len(explanation):
        raise ValueError("`X` has no rows to plot.")
    values, (all_effects, _, scale) = explanation.feature(feature), explanation.of_output(output)
    effects = all_effects[:, explanation.feature_names.index(values.name)]
    label = f"Effect on the {shortened(scale)}"
    jitter, missing = np.random.default_rng(0).uniform(-0.3, 0.3, len(effects)), np.isnan(values.numbers)
    other = None if colour_by is None else explanation.feature(colour_by)
    look: dict[str, Any] = {"s": 10, "linewidths": 0, "alpha": 0.6, "rasterized": True}
    if values.categories is not None:
        _, firsts, groups, counts = np.unique(values.numbers, True, True, True)
        means = np.bincount(groups, effects) / counts
        kept = np.argsort(-counts, kind="stable")[:max_categories]
        kept = kept[means[kept].argsort()]
        ax = _category_axes(ax, values.take(firsts[kept]), len(counts), label, title)
        places = np.full(len(counts), np.nan)
        places[kept] = np.arange(len(kept))
        _scatter(ax, effects, places[groups] + jitter, other, look)
        ax.plot(means[kept], range(len(kept)), "|", color="black", markersize=11, alpha=0.8)
        ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
        return ax
    ax = _number_axes(ax, values, label, title)
    across = _across(values)
    if missing.any():
        middle, width = _place_for_missing(ax, across)
        across = np.where(missing, middle + jitter * width, across)
    _scatter(ax, across, effects, other, look)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    return ax


def plot_partial_dependence(
    model: Any,
    X: Any,
    *,
    feature: Any,
    output: Any = None,
    max_categories: int = 25,
    ax: "Axes | None" = None,
    title: str | None = None,
) -> "Axes":
    """Draws the mean margin of the rows `X` as `feature` takes each of its values, and returns the axes.

    A list of two features gets a map of colours.

    `model` is an estimator or a Booster. `output` picks the class or target where there are several. The commonest
    `max_categories` are drawn. Marks at the foot show a number's deciles. `ax` and `title` are Matplotlib's.
    """
    subject = subject_of(model)
    features = subject.read(X)
    if isinstance(feature, list | tuple) and len(feature) > 1:
        return _map(ax, partial_dependence(subject, features, feature, max_categories), output, title)
    rows, (feature,) = subject.rows(features), feature if isinstance(feature, list | tuple) else [feature]
    own = rows.values(position_of(feature, rows.names))
    is_category = own.categories is not None
    found = partial_dependence(subject, features, feature, max_categories if is_category else 100)
    (values,), (means, scale) = found.features, found.of_output(output)
    label, missing = f"Mean {shortened(scale)}", np.isnan(values.numbers)
    if is_category:
        order = means.argsort()
        ax = _category_axes(ax, values.take(order), len(np.unique(own.numbers)), label, title)
        ax.plot(means[order], range(len(order)), "o", color=BLUE)
        return ax
    ax, across = _number_axes(ax, values, label, title), _across(values)
    ax.plot(across[~missing], means[~missing], color=BLUE, marker="o" if len(across) <= 12 else "")
    if not missing.all():
        deciles = np.nanquantile(_across(own), np.linspace(0.1, 0.9, 9), method="nearest")
        ax.plot(deciles, np.full(9, 0.015), "|", color=GREY, transform=ax.get_xaxis_transform())
    if missing.any():
        ax.plot(_place_for_missing(ax, across)[0], means[missing], "o", color=RED)
    return ax


def _map(ax: "Axes | None", found: PartialDependence, output: Any, title: str | None) -> "Axes":
    """A cell for each pair of values. Numbers are at their quantiles, so cells hold about equal shares of the rows."""
    means, scale = found.of_output(output)
    across, up = (row_labels(list(map(as_text, each.objects()))) for each in found.features)
    ax = ax or new_axes(width_beside(up) + 1.5, 5 + 0.06 * max(map(len, across)))
    cells = ax.imshow(means.T, cmap="viridis", origin="lower", aspect="auto")
    ax.set_xticks(range(len(across)), across, rotation=90, fontsize=8, **LITERAL)
    ax.set_yticks(range(len(up)), up, fontsize=8, **LITERAL)
    ax.figure.colorbar(cells, ax=ax).set_label(f"Mean {shortened(scale)}", **LITERAL)
    label_axes(ax, title, *(shortened(each.name) for each in found.features))
    return ax


def _category_axes(
    ax: "Axes | None", shown: FeatureValues, n_all: int, label: str, title: str | None
) -> "Axes":
    """Axes with a line for each of these categories, from the foot up."""
    names = row_labels(list(map(as_text, shown.objects())))
    ax = ax or new_axes(width_beside(names), max(3, 1.3 + 0.22 * len(names)))
    ax.set_yticks(range(len(names)), names, **LITERAL)
    ax.set_ylim(-0.7, len(names) - 0.3)
    some = f"The commonest {len(names)} of {n_all:,}" if len(names) < n_all else None
    label_axes(ax, shortened(shown.name) if title is None else title, label, some)
    set_grid(ax, True)
    return ax


def _number_axes(ax: "Axes | None", values: FeatureValues, label: str, title: str | None) -> "Axes":
    ax, dates = ax or new_axes(6.4, 4), require("matplotlib.dates")
    if values.time_kind == "date":
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(maxticks=8))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif (
        values.time_kind is None
        and (values.numbers == values.numbers.round())[~np.isnan(values.numbers)].all()
    ):
        ax.locator_params("x", integer=True)
    if values.time_kind is None and np.nanmax(np.abs(_across(values)), initial=0) >= 1e4:
        ax.locator_params("x", nbins=5)  # more labels of this length would overlap
    unit = f", in {_unit_of(values)[0]}" if values.time_kind == "duration" else ""
    label_axes(ax, title, shortened(values.name) + unit, label)
    set_grid(ax, True)
    return ax


def _unit_of(durations: FeatureValues) -> tuple[str, float]:
    longest = np.nanmax(np.abs(durations.numbers), initial=0)
    units = [("days", 86400.0), ("hours", 3600.0), ("minutes", 60.0)]
    return next((unit for unit in units if longest >= 3 * unit[1]), ("seconds", 1.0))


def _across(values: FeatureValues) -> Floats:
    """The values as places on the axis. An infinite one is drawn at the end of the others."""
    finite = values.numbers[np.isfinite(values.numbers)]
    numbers = values.numbers.clip(*((finite.min(), finite.max()) if len(finite) else (0, 0)))
    if values.time_kind == "date":
        return require("matplotlib.dates").date2num(np.datetime64(0, "s")) + numbers / 86400
    return numbers / _unit_of(values)[1] if values.time_kind else numbers


def _place_for_missing(ax: "Axes", across: Floats) -> tuple[float, float]:
    """Shades a band to the left of the values, and returns its middle and its width."""
    present = across[~np.isnan(across)]
    low, width = (present.min(), 0.07 * np.ptp(present) or 1.0) if len(present) else (0.0, 1.0)
    ax.axvspan(low - 1.5 * width, low - 0.5 * width, color="#EBEBEB", linewidth=0, zorder=1.4)
    ax.text(
        low - width, 1.01, "missing", ha="center", va="bottom", fontsize=8, transform=ax.get_xaxis_transform()
    )
    ax.xaxis.set_major_formatter(_blank_below(ax, low - 0.5 * width))
    return float(low - width), float(width)


def _blank_below(ax: "Axes", limit: float) -> Any:
    """The axis's formatter, without labels under the band, where they would pass for values."""
    formatter = ax.xaxis.get_major_formatter()
    format_ticks = formatter.format_ticks
    formatter.format_ticks = lambda values: [  # type: ignore[method-assign]
        text if value >= limit else "" for value, text in zip(values, format_ticks(values), strict=True)
    ]
    return formatter


def _scatter(
    ax: "Axes", across: Floats, up: Floats, other: FeatureValues | None, look: dict[str, Any]
) -> None:
    """Draws the dots, in the colours of any other feature."""
    look = look | {"zorder": 2}
    if other is None:
        ax.scatter(across, up, color=BLUE, **look)
    elif other.categories is None:
        colours = require("matplotlib.pyplot").get_cmap("coolwarm").with_extremes(bad=GREY)
        shades = _across(other)
        low, high = np.nanquantile(shades, [0.05, 0.95]) if not np.isnan(shades).all() else (0, 1)
        dots = ax.scatter(across, up, c=shades, cmap=colours, vmin=low, vmax=high, plotnonfinite=True, **look)
        written = require("matplotlib.dates").DateFormatter("%Y-%m-%d") if other.time_kind == "date" else None
        unit = f", in {_unit_of(other)[0]}" if other.time_kind == "duration" else ""
        ax.figure.colorbar(dots, ax=ax, format=written).set_label(shortened(other.name) + unit, **LITERAL)
    else:
        _, firsts, groups, counts = np.unique(other.numbers, True, True, True)
        leading = np.argsort(-counts, kind="stable")[:7]
        names = row_labels(list(map(as_text, other.take(firsts[leading]).objects())))
        rest = ~np.isin(groups, leading)
        others = [ax.scatter(across[rest], up[rest], color="#BBBBBB", **look)] if rest.any() else []
        kinds = [ax.scatter(across[groups == group], up[groups == group], **look) for group in leading]
        legend = ax.legend(
            [*kinds, *others],
            [*names, *["others"] * len(others)],
            title=shortened(other.name, 24),
            fontsize=8,
            markerscale=2,
        )
        for text in (*legend.get_texts(), legend.get_title()):
            text.set(**LITERAL)
