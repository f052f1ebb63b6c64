"""Time saving and loading 5,000 trees beside XGBoost: `python benchmarks/model_files.py`."""

import timeit
from functools import partial

import numpy as np
import xgboost

from hornbeam.model.files import load, to_bytes


def best_ms(call):
    return 1000 * min(timeit.repeat(call, setup="gc.enable()", number=1, repeat=5))


def main():
    random = np.random.default_rng(0)
    matrix = xgboost.DMatrix(random.normal(size=(1000, 10)), random.normal(size=1000))
    booster = xgboost.train({"eta": 0.001, "max_bin": 32, "subsample": 0.8, "nthread": 1}, matrix, 5000)
    booster.set_param("nthread", 0)
    model = load(booster.save_raw())
    print(f"{sum(len(tree.nodes) for tree in model.learner.trees):,} nodes")
    print("| Work | Hornbeam, ms | XGBoost, ms | Speed-up |\n|---|---|---|---|")
    for raw_format in ("json", "ubj"):
        raw = booster.save_raw(raw_format)
        races = {
            "Save": (partial(to_bytes, model, raw_format), partial(booster.save_raw, raw_format)),
            "Load": (partial(load, raw), partial(xgboost.Booster, model_file=raw)),
        }
        for work, calls in races.items():
            ours, theirs = map(best_ms, calls)
            print(f"| {work} {raw_format} | {ours:.0f} | {theirs:.0f} | {theirs / ours:.1f}x |")


if __name__ == "__main__":
    main()
