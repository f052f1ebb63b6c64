"""Whole processes: starting up, and the command line from a CSV file to a saved model."""

import os
import sys
import tempfile
from dataclasses import dataclass
from importlib import metadata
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
FRAME_SCRIPT = """
import numpy as np
import pandas as pd
import {module} as xgb

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(2000, 10))).add_prefix("x").assign(town=rng.choice(list("abcdefgh"), 2000))
y = X["x0"] * X["x1"] + (X["town"] == "a")
X = X if xgb.__name__ == "hornbeam" else X.astype(dict(town="category"))
model = xgb.XGBRegressor(n_jobs={threads}).fit(X, y)
model.predict(X)
model.get_booster().predict(xgb.DMatrix(X, enable_categorical=True), pred_contribs=True)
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


def _installed_wheel(bench: Bench) -> Path:
    """The programs' folder of a new environment, which has the release wheel, pandas and XGBoost."""
    folder = bench.scratch / "wheel"
    if not folder.exists():
        uv, xgboost = (sys.executable, "-m", "uv"), f"xgboost=={metadata.version('xgboost')}"
        run_command(sys.executable, Path(__file__).parents[2] / "tools" / "build_wheel.py", "--out", folder)
        (wheel,) = folder.glob("*.whl")
        run_command(*uv, "venv", "--python", sys.executable, folder / "venv")
        wanted = f"hornbeam[cli] @ {wheel.as_uri()}", "pandas", xgboost
        run_command(*uv, "pip", "install", "--compile-bytecode", "--python", folder / "venv", *wanted)
    return folder / "venv" / "bin"


@dataclass(frozen=True)
class FromWheel:
    """With no home and no usable cache."""

    data: None = None

    def trial(self, bench: Bench, library: str) -> Trial:
        script = FRAME_SCRIPT.format(module=LIBRARIES[library].module, threads=THREADS)
        command = _installed_wheel(bench) / "python", "-c", script
        environment = {"HORNBEAM_CACHE_DIR": os.devnull}
        return Trial(lambda: run_command(*command, env=environment), patience=8, in_process=False)


@dataclass(frozen=True)
class TrainFromWheel:
    """Every run is a first one if it gets a new, empty cache."""

    first: bool
    data: str = "ames"

    def trial(self, bench: Bench, library: str) -> Trial:
        part, source = load(bench, self.data).train, bench.scratch / "ames.csv"
        part.X.assign(price=part.y).to_csv(source, index=False)
        command = (
            _installed_wheel(bench) / "hornbeam",
            "train",
            source,
            "-t",
            "price",
            "-o",
            source.with_suffix(".json"),
        )

        def train() -> None:
            cache = tempfile.mkdtemp(dir=bench.scratch) if self.first else str(bench.scratch / "kernels")
            run_command(*command, env={"HORNBEAM_CACHE_DIR": cache})

        return Trial(train, warm_up=(lambda: None) if self.first else None, patience=0, in_process=False)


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
_COLD = Row("process/cold", "The same from a clone, with an empty kernel cache", Start(cold=True), rivals=())
_WHEEL = Row(
    "process/wheel", "From the release wheel: import, fit a frame with strings, predict, SHAP", FromWheel()
)
_FIRST = Row(
    "process/wheel-first", "`hornbeam train` on Ames from that wheel", TrainFromWheel(True), rivals=()
)
_SECOND = Row("process/wheel-second", "The same, run again", TrainFromWheel(False), rivals=())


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
    if ratio := results.speed_up(_WHEEL):
        what = "Whole process from the wheel, with no cache"
        verdicts.append(Verdict(what, "at most XGBoost's time", f"{1 / ratio:.2f}x", ratio >= 1))
    first, second = (results.entry(row).seconds for row in (_FIRST, _SECOND))
    if first and second:
        what = "The first `hornbeam train` from the wheel, over the second"
        verdicts.append(Verdict(what, "at most 1.1x", f"{first / second:.2f}x", first <= 1.1 * second))
    return verdicts


SUITE = Suite(
    "Whole processes",
    "From the interpreter's start to its exit. `hornbeam train` races pandas and XGBoost on a CSV "
    "file of the training rows; neither holds rows out or stops early.",
    [
        _WARM,
        _COLD,
        _WHEEL,
        _FIRST,
        _SECOND,
        Row("process/csv-flights", "Flights from CSV, 500 trees", FromCsv("flights"), 2),
        Row("process/csv-covertype", "Covertype from CSV, 500 trees", FromCsv("covertype_binary"), 2),
    ],
    _verdicts,
)
