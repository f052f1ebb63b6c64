"""Training from Parquet files without holding them in memory."""

import importlib
import os
import re
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np

from benchmarks.libraries import LIBRARIES
from benchmarks.race import OURS, THREADS, Bench, Row, Suite, Trial, Unsupported, Verdict
from benchmarks.results import Results, memory_verdict

FILE_ROWS, WIDTH, TREES = 1_000_000, 28, 8
SMALL_FILE_ROWS = 20_000
PARAMS = {"objective": "binary:logistic", "max_depth": 6, "learning_rate": 0.1, "nthread": THREADS}


def _part(number: int, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns and labels."""
    random = np.random.default_rng(number)
    X = random.random((WIDTH, n_rows), np.float32)
    signal = X[0] * X[1] + np.abs(X[2] - X[3]) + X[4:].sum(axis=0) / 8
    return X, (signal + random.random(n_rows, np.float32) > 2.6).astype(np.float32)


def _files(bench: Bench, count: int, n_rows: int) -> list[Path]:
    """Smaller data sets are the first files of larger ones."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def write(number: int) -> Path:
        path = bench.scratch / f"external-{n_rows}-{number:02}.parquet"
        if not path.exists():
            X, y = _part(number, n_rows)
            table = pa.table({f"f{index}": column for index, column in enumerate(X)} | {"y": y})
            pq.write_table(table, path.with_suffix(".tmp"), use_dictionary=False, write_statistics=False)
            path.with_suffix(".tmp").rename(path)
        return path

    if shutil.disk_usage(bench.scratch).free < 3 * 4 * WIDTH * n_rows * count:
        raise Unsupported("too little free disk")
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(write, range(count)))


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    import pyarrow.parquet as pq

    table = pq.read_table(path)
    return np.array([column.to_numpy() for column in table.columns[:WIDTH]]).T, table["y"].to_numpy()


def _iterator(module: Any, paths: list[Path], cache: Path) -> Any:
    class Files(module.DataIter):
        def reset(self) -> None:
            self.left = iter(paths)

        def next(self, input_data: Any) -> bool:
            if path := next(self.left, None):
                X, y = _read(path)
                input_data(data=X, label=y)
            return path is not None

    files = Files(cache_prefix=os.fspath(cache))
    files.reset()
    return files


@dataclass(frozen=True)
class FromParquet:
    millions: int
    pages: Literal["disk", "memory"] = "disk"
    trees: int = TREES
    data: None = None

    def trial(self, bench: Bench, library: str) -> Trial:
        module = importlib.import_module(LIBRARIES[library].module)
        small = _files(bench, 2, SMALL_FILE_ROWS)
        paths = small if bench.quick else _files(bench, self.millions, FILE_ROWS)

        def matrix(paths: list[Path]) -> Any:
            if self.pages == "disk" and library == OURS:
                return module.ExtMemQuantileDMatrix(
                    paths, label="y", nthread=THREADS, memory_limit="1.3GB", cache_prefix=bench.scratch
                )
            kind = module.ExtMemQuantileDMatrix if self.pages == "disk" else module.QuantileDMatrix
            return kind(_iterator(module, paths, bench.scratch / "cache"), nthread=THREADS)

        def run(paths: list[Path]) -> tuple[Any, list[float], float]:
            class Clock(module.callback.TrainingCallback):
                def after_iteration(self, *_: Any) -> bool:
                    ends.append(time.perf_counter())
                    return False

            ends: list[float] = []
            booster = module.train(
                PARAMS, matrix(paths), bench.rounds(self.trees), callbacks=[Clock()], verbose_eval=False
            )
            (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
            return booster, ends, int(peak) * 1024 / 1e6

        def judge(result: tuple[Any, list[float], float]) -> dict[str, float]:
            from sklearn.metrics import log_loss

            booster, ends, peak = result
            X, y = _part(1000, SMALL_FILE_ROWS)
            return {
                "loss": log_loss(y, booster.inplace_predict(X.T, validate_features=False)),
                "tree_seconds": statistics.median(end - start for start, end in pairwise(ends)),
                "process_mb": peak,
            }

        return Trial(lambda: run(paths), lambda: run(small), judge)


def _row(millions: int, **keywords: Any) -> Row:
    title = f"{millions}M x {WIDTH} from Parquet, {TREES} trees"
    return Row(f"external/{millions}m", title, FromParquet(millions), **keywords)


_SMALL, _MIDDLE, _LARGE = _row(1, target=2), _row(10, rivals=(), large=True), _row(40, target=2, large=True)
_IN_MEMORY = Row(
    "external/40m-in-memory",
    "40M x 28 with the pages in memory, 4 trees",
    FromParquet(40, "memory", trees=4),
    rivals=(),
    large=True,
)


def _verdicts(results: Results) -> list[Verdict]:
    verdicts = memory_verdict("External memory, 40M rows, peak memory", results, [_LARGE])
    small, middle, large, in_memory = map(results.entry, (_SMALL, _MIDDLE, _LARGE, _IN_MEMORY))
    if peak := large.figures.get("process_mb"):
        what = "External memory, 40M rows, whole process"
        verdicts.append(Verdict(what, "under 1,500 MB", f"{peak:,.0f} MB", peak < 1500))
    if (disk := large.figures.get("tree_seconds")) and (memory := in_memory.figures.get("tree_seconds")):
        measured = f"{disk / memory:.2f}x ({disk:.2f} s against {memory:.2f} s)"
        what = "External memory, time a tree"
        verdicts.append(Verdict(what, "at most 2x that in memory", measured, disk <= 2 * memory))
    if small.seconds and middle.seconds and small.peak_mb and middle.peak_mb:
        growth = middle.seconds / small.seconds, middle.peak_mb / small.peak_mb
        measured = "{:.1f}x the time, {:.1f}x the memory".format(*growth)
        verdicts.append(
            Verdict("External memory, 10M rows against 1M", "at most 10x", measured, max(growth) <= 10)
        )
    return verdicts


SUITE = Suite(
    "External memory",
    "From Parquet files of 1M rows each to a model, with `ExtMemQuantileDMatrix`. Hornbeam reads the files "
    "itself, and XGBoost through a `DataIter` that gives it a file at a time. The machine has enough memory "
    "to cache the files, so no row measures the disk's own speed. The whole process's peak includes the "
    "interpreter and all the libraries that the benchmarks import.",
    [_SMALL, _MIDDLE, _LARGE, _IN_MEMORY],
    _verdicts,
)
