"""Two curves: exact's time as empty columns are added, and accuracy against the number of bins."""

from dataclasses import dataclass, replace
from typing import Any

from benchmarks.charts import COLOURS
from benchmarks.datasets import PADDED_WIDTHS
from benchmarks.libraries import LIBRARIES
from benchmarks.race import OURS, Bench, Row, Suite, Trial, Verdict
from benchmarks.results import Results
from benchmarks.work import Train


@dataclass(frozen=True)
class TrainOnce(Train):
    """For rows that are there for their loss."""

    def trial(self, bench: Bench, library: str) -> Trial:
        return replace(super().trial(bench, library), patience=0)


_PADDED = {
    width: Row(
        f"empty-columns/{width}", f"{width:,} columns", Train(f"padded_{width}", 10, {"tree_method": "exact"})
    )
    for width in PADDED_WIDTHS
}


def _binned(method: str, bins: int) -> Row:
    work = TrainOnce("california_onehot", 50, {"tree_method": method, "max_bin": bins, "eta": 0.3})
    return Row(f"bins/{method}-{bins}", f"{method}, {bins} bins", work)


_BINNED = {
    method: {bins: _binned(method, bins) for bins in (4, 16, 64, 256, 1024)} for method in ("hist", "approx")
}
_EXACT = Row("bins/exact", "exact", TrainOnce("california_onehot", 50, {"tree_method": "exact", "eta": 0.3}))


def _times(results: Results, library: str) -> dict[int, float]:
    entries = {width: results.entry(row, library) for width, row in _PADDED.items()}
    return {width: entry.seconds for width, entry in entries.items() if entry.seconds and not entry.capped}


def _padding_verdicts(results: Results) -> list[Verdict]:
    times, least, most = _times(results, OURS), min(_PADDED), max(_PADDED)
    if least not in times or most not in times:
        return []
    growth = times[most] / times[least]
    what = f"exact, with {most // least:,} times the columns and the same stored entries"
    return [Verdict(what, "at most 1.5x the time", f"{growth:.2f}x", growth <= 1.5)]


def _draw_padding(axes: Any, results: Results) -> None:
    for library in (OURS, "xgboost"):
        if times := _times(results, library):
            axes.plot(
                list(times),
                list(times.values()),
                "o-",
                color=COLOURS[library],
                label=LIBRARIES[library].title,
            )
    axes.set(title="exact as empty columns are added", xscale="log", xlabel="Columns", ylabel="Seconds")
    axes.set_ylim(bottom=0)


def _draw_bins(axes: Any, results: Results) -> None:
    for library in (OURS, "xgboost"):
        name, colour = LIBRARIES[library].title, COLOURS[library]
        for (method, rows), style in zip(_BINNED.items(), ("o-", "s--"), strict=True):
            losses = {
                bins: loss
                for bins, row in rows.items()
                if (loss := results.entry(row, library).figures.get("loss"))
            }
            if losses:
                axes.plot(list(losses), list(losses.values()), style, color=colour, label=f"{name} {method}")
        if exact := results.entry(_EXACT, library).figures.get("loss"):
            axes.axhline(exact, color=colour, linestyle=":", label=f"{name} exact")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(title="Accuracy against max_bin", xlabel="max_bin", ylabel="Held-out RMSE, dollars")


EMPTY_COLUMNS = Suite(
    "Sparse exact as empty columns are added",
    "30,000 rows with about 17 stored entries each, all in the first 100 columns; 10 rounds.",
    list(_PADDED.values()),
    _padding_verdicts,
    {"empty-columns": _draw_padding},
)
BINS = Suite(
    "Accuracy against the number of bins",
    "California house values, one-hot coded; 50 rounds at a learning rate of 0.3, timed once.",
    [*(row for rows in _BINNED.values() for row in rows.values()), _EXACT],
    charts={"bins": _draw_bins},
)
