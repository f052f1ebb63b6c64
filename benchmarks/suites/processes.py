"""Whole processes: starting up, and the command line from a CSV file to a saved model."""

import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.datasets import describe, load
from benchmarks.libraries import LIBRARIES
from benchmarks.race import OURS, THREADS, Bench, Row, Suite, Trial, Verdict
from benchmarks.results import Results
from benchmarks.work import WARM_UP_ROUNDS, WARM_UP_ROWS, run_command

SMALL_SCRIPT = """
import numpy as np
import {module} as xgb

X = np.random.default_rng(0).normal(size=(1000, 10))
xgb.XGBRegressor(n_jobs={threads}).fit(X, X[:, 0] * X[:, 1]).predict(X)
"""
CSV_SCRIPT = """
import sys
import pandas as pd
import xgboost

source, target, out, trees, threads = sys.argv[1:]
X = pd.read_csv(source)
y = X.pop(target)
X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
model = xgboost.XGBClassifier(n_estimators=int(trees), learning_rate=0.1, max_depth=6, n_jobs=int(threads))
model.fit(X, y).save_model(out)
"""


@dataclass(frozen=True)
class Start:
    cold: bool
    data: None = None

    def trial(self, bench: Bench, library: str) -> Trial:
        command = sys.executable, "-c", SMALL_SCRIPT.format(module=LIBRARIES[library].module, threads=THREADS)

        def first_run() -> None:
            empty = tempfile.mkdtemp(dir=bench.scratch)
            run_command(*command, env=os.environ | {"HORNBEAM_CACHE_DIR": empty})

        if self.cold:
            return Trial(first_run, warm_up=lambda: None, in_process=False)
        return Trial(lambda: run_command(*command), patience=2.5, in_process=False)


@dataclass(frozen=True)
class FromCsv:
    data: str
    trees: int = 500

    def trial(self, bench: Bench, library: str) -> Trial:
        target, out = describe(self.data)["target"], bench.scratch / "model.json"

        def csv(rows: int | None) -> Path:
            path = bench.scratch / f"{self.data}-{rows}.csv"
            if not path.exists():
                part = load(bench, self.data).train.take(slice(rows))
                part.X.assign(**{target: part.y}).to_csv(path, index=False)
            return path

        def train(source: Path, trees: int) -> None:
            if library == OURS:
                options = ["--rounds", trees, "--validation", 0]
                for setting in ("learning_rate=0.1", "max_depth=6", f"n_jobs={THREADS}"):
                    options += ["--param", setting]
                program = Path(sys.executable).with_name("hornbeam")
                run_command(program, "train", source, "--target", target, "--out", out, *options)
            else:
                run_command(sys.executable, "-c", CSV_SCRIPT, source, target, out, trees, THREADS)

        whole, few = csv(None), csv(WARM_UP_ROWS)
        return Trial(
            run=lambda: train(whole, bench.rounds(self.trees)),
            warm_up=lambda: train(few, WARM_UP_ROUNDS),
            in_process=False,
        )


_WARM = Row("process/warm", "Import, fit 1,000 x 10 and predict, kernels cached", Start(cold=False))
_COLD = Row("process/cold", "The same with an empty kernel cache", Start(cold=True), rivals=())


def _verdicts(results: Results) -> list[Verdict]:
    verdicts = []
    if ratio := results.speed_up(_WARM):
        share = 1 / ratio
        verdicts.append(
            Verdict(
                "Whole process, kernels cached", "at most 1.3x XGBoost's time", f"{share:.2f}x", share <= 1.3
            )
        )
    if seconds := results.entry(_COLD).seconds:
        verdicts.append(
            Verdict("Whole process, first run", "at most 12 s", f"{seconds:.1f} s", seconds <= 12)
        )
    return verdicts


SUITE = Suite(
    "Whole processes",
    "From the interpreter's start to its exit. `hornbeam train` races pandas and XGBoost on a CSV "
    "file of the training rows; neither holds rows out or stops early.",
    [
        _WARM,
        _COLD,
        Row("process/csv-flights", "Flights from CSV, 500 trees", FromCsv("flights"), 2),
        Row("process/csv-covertype", "Covertype from CSV, 500 trees", FromCsv("covertype_binary"), 2),
    ],
    _verdicts,
)
