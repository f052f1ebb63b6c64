"""`python -m benchmarks.large_machine gpu` or `threads` races XGBoost on a GPU, or on 1 to 16 cores.

Each time is the least of a few runs from a NumPy array in host memory, after a warm-up.
"""

import argparse
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import xgboost
from sklearn.metrics import log_loss

import hornbeam
from benchmarks.datasets import Data, synthetic
from benchmarks.race import Bench

SAMPLED = {"learning_rate": 0.03, "subsample": 0.8, "colsample_bytree": 0.8}
# Each row is (rows, columns, rounds, parameters).
GPU_FITS = {
    "10M x 28, depth 8, 100 rounds": (10_000_000, 28, 100, {"max_depth": 8}),
    "10M x 28, depth 6, 500 rounds, sampled": (10_000_000, 28, 500, SAMPLED),
    "1M x 28, depth 8, 100 rounds": (1_000_000, 28, 100, {"max_depth": 8}),
    "1M x 28, depth 12, 100 rounds": (1_000_000, 28, 100, {"max_depth": 12}),
    "1M x 28, 1,024 bins, 100 rounds": (1_000_000, 28, 100, {"max_bin": 1024}),
    "1M x 28, 255 leaves best first, 20 rounds": (
        1_000_000,
        28,
        20,
        {"grow_policy": "lossguide", "max_leaves": 255, "max_depth": 0},
    ),
    "200k x 1,000, depth 6, 100 rounds": (200_000, 1000, 100, {}),
    "100k x 50, depth 6, 500 rounds, sampled": (100_000, 50, 500, SAMPLED),
}
CPU_FITS = {
    "1M x 28, 100 rounds": (1_000_000, 28, 100, {}),
    "100k x 50, 500 rounds, sampled": (100_000, 50, 500, SAMPLED),
}


@cache
def table(rows: int, width: int) -> Data:
    return synthetic(Bench(Path(), quick=False), rows, width)


def least_time(work: Callable[[], Any], repeats: int = 2) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def by_estimator(library: Any, X: np.ndarray, y: np.ndarray, n_rounds: int, params: dict[str, Any]) -> Any:
    return library.XGBClassifier(n_estimators=n_rounds, **params).fit(X, y).get_booster()


def by_train(library: Any, X: np.ndarray, y: np.ndarray, n_rounds: int, params: dict[str, Any]) -> Any:
    matrix = library.DMatrix(X, y, nthread=params.get("n_jobs"))
    return library.train(params | {"objective": "binary:logistic"}, matrix, n_rounds)


def race(interface: Callable[..., Any], fit: tuple[Any, ...], **machine: Any) -> list[tuple[float, Any]]:
    """Hornbeam's time and booster, and then XGBoost's."""
    rows, width, n_rounds, params = fit
    X, y, results = table(rows, width).train.X, table(rows, width).train.y, []
    for library in (hornbeam, xgboost):
        interface(library, X[:20_000], y[:20_000], 2, params | machine)
        results.append(least_time(partial(interface, library, X, y, n_rounds, params | machine)))
    return results


def show(*cells: Any) -> None:
    print(
        "|",
        " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def race_on_gpu() -> None:
    show(
        "Fit",
        "Hornbeam: estimator, s",
        "`train`, s",
        "XGBoost: estimator, s",
        "`train`, s",
        "Best against best",
        "Log losses",
    )
    for name, fit in GPU_FITS.items():
        ways = [race(interface, fit, device="cuda") for interface in (by_estimator, by_train)]
        ours, theirs = ([way[side][0] for way in ways] for side in range(2))
        test, boosters = table(*fit[:2]).test, [booster for _, booster in ways[1]]
        losses = ", ".join(f"{log_loss(test.y, each.inplace_predict(test.X)):.4f}" for each in boosters)
        show(name, *ours, *theirs, f"{min(theirs) / min(ours):.2f}x", losses)
        if fit[0] == 10_000_000:
            X = table(*fit[:2]).train.X
            ours, theirs = (least_time(partial(each.inplace_predict, X))[0] for each in boosters)
            show("Predicting those rows", "", ours, "", theirs, f"{theirs / ours:.2f}x", "")


def race_on_threads() -> None:
    show("Fit", "Threads", "Hornbeam, s", "XGBoost, s", "Speed-up", "Hornbeam's efficiency", "XGBoost's")
    for name, fit in CPU_FITS.items():
        alone: list[float] = []
        for n_threads in (1, 2, 4, 8, 16):
            times = [seconds for seconds, _ in race(by_estimator, fit, n_jobs=n_threads)]
            alone = alone or times
            efficiencies = [f"{one / n_threads / now:.0%}" for one, now in zip(alone, times, strict=True)]
            show(name, n_threads, *times, f"{times[1] / times[0]:.2f}x", *efficiencies)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.large_machine", description=__doc__)
    parser.add_argument("race", choices=["gpu", "threads"])
    race_on_gpu() if parser.parse_args().race == "gpu" else race_on_threads()
