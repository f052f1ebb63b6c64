"""Charts of the stored results."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.libraries import LIBRARIES
from benchmarks.race import OURS, Row
from benchmarks.results import Results

COLOURS = dict(
    zip(
        LIBRARIES,
        ["#1b7837", "#555555", "#0072b2", "#56b4e9", "#e69f00", "#d55e00", "#cc79a7", "#5e3c99"],
        strict=True,
    )
)


def save(draw: Callable[[Any, Results], None], results: Results, path: Path) -> str:
    """Returns the chart's title, or nothing if there was nothing to draw."""
    from matplotlib.figure import Figure

    axes = Figure(figsize=(9, 4.5), layout="constrained").subplots()
    draw(axes, results)
    if not axes.get_legend_handles_labels()[0]:
        return ""
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.legend(loc="outside lower center", ncols=4, frameon=False)
    axes.figure.savefig(path, dpi=110)
    return axes.get_title()


def against_xgboost(title: str, rows: Sequence[Row], axes: Any, results: Results) -> None:
    """A bar for Hornbeam and a dot for each rival. Capped times are not known, and are left out."""
    rows = [row for row in rows if results.speed_up(row, ["xgboost"])]
    if not rows:
        return
    for library, about in LIBRARIES.items():
        speeds = {
            place: (results.entry(row, "xgboost").seconds or 0) / entry.seconds
            for place, row in enumerate(rows)
            if (entry := results.entry(row, library)).seconds and not entry.capped
        }
        style = {"color": COLOURS[library], "label": about.title}
        if library == OURS:
            lengths = [speed - 1 for speed in speeds.values()]
            bars = axes.barh(list(speeds), lengths, left=1, height=0.6, alpha=0.75, **style)
            axes.bar_label(bars, [f"{speed:.1f}x" for speed in speeds.values()], padding=5)
        elif library == "xgboost":
            axes.axvline(1, linewidth=1, **style)
        elif speeds:
            axes.scatter(list(speeds.values()), list(speeds), s=30, zorder=3, edgecolors="white", **style)
    axes.figure.set_figheight(1.8 + 0.32 * len(rows))
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.use_sticky_edges = False
    axes.margins(x=0.1, y=0.02)
    axes.set_yticks(range(len(rows)), [row.title for row in rows])
    axes.invert_yaxis()
    axes.set(title=title, xlabel="Speed as a multiple of XGBoost's (further right is faster)")
