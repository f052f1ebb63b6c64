"""Fits of hundreds of rounds, as people run them, with this processor's instructions and with AVX2 alone."""

import os
from dataclasses import dataclass, replace
from functools import partial
from statistics import geometric_mean
from typing import Any

from benchmarks.charts import against_xgboost
from benchmarks.libraries import Settings
from benchmarks.race import Bench, Row, Suite, Trial, Verdict
from benchmarks.results import Results, mean_verdict, worst_verdict
from benchmarks.work import Fit

RIVALS = "xgboost", "lightgbm", "bonsai"
USUAL = Settings(trees=500, rate=0.03, row_share=0.8, column_share=0.8)


@dataclass(frozen=True)
class FitAtLevel(Fit):
    level: str = "native"

    def trial(self, bench: Bench, library: str) -> Trial:
        os.environ["HORNBEAM_CPU_LEVEL"] = self.level  # this process is new, so it has loaded no kernel yet
        return super().trial(bench, library)


def _fit(title: str, data: str, **changes: Any) -> tuple[str, str, Settings]:
    return title, data, replace(USUAL, **changes)


_UNSAMPLED = {"row_share": 1, "column_share": 1}
_FITS = {
    "ames": _fit("Ames, 1,460 x 79", "ames"),
    "heloc": _fit("Home equity loans, 10k x 23, unsampled", "heloc", **_UNSAMPLED),
    "higgs": _fit("Higgs, 7,500 x 28", "higgs_7k"),
    "pendigits": _fit("Pen digits, 11k x 16, 10 classes", "pendigits"),
    "california": _fit("California, 21k x 9", "california"),
    "magic": _fit("Magic, 19k x 10, depth 10", "magic", depth=10),
    "diamonds": _fit("Diamonds, 54k x 9", "diamonds"),
    "electricity": _fit(
        "Electricity, 45k x 8, depth 8, with an eval set", "electricity", depth=8, patience=500
    ),
    "adult": _fit("Adult, 49k x 14, with an eval set", "adult", patience=500),
    "covertype": _fit("Covertype, 50k x 54, 7 classes", "covertype_50k"),
    "broad": _fit("Generated, 70k x 130", "broad"),
    "medium": _fit("Generated, 200k x 28, depth 4, unsampled", "medium", depth=4, **_UNSAMPLED),
    "flights": _fit("Flights, 329k x 20", "flights"),
    "tall": _fit("Generated, 1M x 28, 300 rounds", "tall", trees=300),
}


def _verdicts(name: str, rows: list[Row], targets: tuple[float, ...], results: Results) -> list[Verdict]:
    xgboost, fastest = results.speed_ups(rows, ["xgboost"]), results.speed_ups(rows, RIVALS)
    return [
        *mean_verdict(f"{name} against XGBoost, geometric mean", xgboost, targets[0]),
        *worst_verdict(f"{name} against XGBoost, worst row", xgboost, targets[1]),
        *mean_verdict(f"{name} against each row's fastest rival, geometric mean", fastest, targets[2]),
        *worst_verdict(f"{name} against each row's fastest rival, worst row", fastest, targets[3]),
    ]


def _rows(prefix: str, level: str, target: float) -> list[Row]:
    return [
        Row(f"{prefix}/{name}", title, FitAtLevel(data, settings, level), target, RIVALS)
        for name, (title, data, settings) in _FITS.items()
    ]


_NATIVE, _AVX2 = _rows("long", "native", 3), _rows("long-avx2", "x86-64-v3", 2.5)


def _avx2_verdicts(results: Results) -> list[Verdict]:
    verdicts = _verdicts("Long fits with AVX2", _AVX2, (3.5, 2.5, 2.5, 1.5), results)
    # Each is taken against XGBoost's time in its own race, since the machine's speed drifts between the two suites.
    pairs = [[results.speed_up(row) for row in rows] for rows in zip(_AVX2, _NATIVE, strict=True)]
    if ratios := [native / level for level, native in pairs if level and native]:
        mean, what = (
            geometric_mean(ratios),
            "Long fits' time for `x86-64-v3` over that for this very processor",
        )
        verdicts.append(Verdict(what, "at most 1.05x", f"{mean:.2f}x, geometric mean", mean <= 1.05))
    return verdicts


NATIVE = Suite(
    "Long fits",
    "The estimators' `fit`: 500 rounds at rate 0.03, each on 80% of the rows and of the columns, unless the row says "
    "otherwise. The kernels are compiled for this very processor.",
    _NATIVE,
    partial(_verdicts, "Long fits", _NATIVE, (4, 3, 3, 2)),
    {"long": partial(against_xgboost, "Long fits, ingest included", _NATIVE)},
)
AVX2 = Suite(
    "Long fits with AVX2 alone",
    "The same, with Hornbeam's kernels compiled for `x86-64-v3`. The wheel has these for most laptops.",
    _AVX2,
    _avx2_verdicts,
)
