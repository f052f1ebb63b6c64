"""Runs fits and keeps their results, one file a contestant, so that a rival is run only once."""

import json
import statistics
import time
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.accuracy.rivals import PACKAGES, READS_SPARSE, RIVALS, Fitted
from benchmarks.accuracy.sets import Split, seeds_of, split

FOLDER = Path(__file__).with_name("results")
Results = dict[str, dict[str, dict[str, float]]]  # by set, then by the split's seed


def recorded(contestant: str) -> Results:
    path = FOLDER / f"{contestant}.json"
    return json.loads(path.read_text())["sets"] if path.exists() else {}


def record(
    contestant: str, fit: Callable[[Split], Fitted], names: Iterable[str], again: bool = False
) -> None:
    """Fits that are on record are left alone, unless `again`."""
    for name in names:
        for seed in seeds_of(name):
            data = split(name, seed)
            unreadable = contestant in RIVALS and contestant not in READS_SPARSE and sparse.issparse(data.X)
            if unreadable or (str(seed) in recorded(contestant).get(name, {}) and not again):
                continue
            result = {key: float(f"{value:.6g}") for key, value in trial(fit, data).items()}
            results = recorded(contestant)
            results.setdefault(name, {})[str(seed)] = result
            document = {"version": version(PACKAGES.get(contestant, "hornbeam")), "sets": results}
            (FOLDER / f"{contestant}.json").write_text(json.dumps(document, indent=1, sort_keys=True) + "\n")
            print(contestant, name, seed, result, flush=True)


def trial(fit: Callable[[Split], Fitted], data: Split) -> dict[str, float]:
    """The held-out loss, the fit's CPU time, and the time to predict one row."""
    start = time.process_time()
    predict, remarks = fit(data)
    seconds = time.process_time() - start - remarks.pop("probe_seconds", 0)
    predicted = np.asarray(predict(data.X_test), float)
    if data.n_classes:
        shares = predicted / predicted.sum(axis=1, keepdims=True)
        loss = log_loss(data.y_test, shares, labels=range(data.n_classes))
    else:
        loss = root_mean_squared_error(data.y_test, predicted)
    remarks = {name: value() if callable(value) else value for name, value in remarks.items()}
    row_times = []
    for row in range(15):
        one, start = data.X_test[row : row + 1], time.process_time()
        predict(one)
        row_times.append(time.process_time() - start)
    return {"loss": loss, "seconds": seconds, "row_seconds": statistics.median(row_times), **remarks}
