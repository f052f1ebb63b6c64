"""Checks an installed release wheel on any system: `python tests/pinned/installed.py`.

It runs without pytest, since CI also runs it under Wine and under qemu.
"""

import contextlib
import hashlib
import json
import os
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pandas as pd
from models import CLASSES, FRAME, GAPPY, MODELS, PINS, Y, hash_of

import hornbeam as hb
from hornbeam.cli import main


class Thirds(hb.DataIter):
    def reset(self):
        self.parts = iter(np.array_split(np.arange(len(Y)), 3))

    def next(self, input_data):
        rows = next(self.parts, None)
        if rows is not None:
            input_data(data=GAPPY[rows], label=Y[rows])
        return rows is not None


def pinned_models():
    pins = json.loads(PINS.read_text())
    wrong = [name for name in MODELS if hash_of(name) != pins[name]]
    assert not wrong, wrong


def probabilities():
    """Their last bits would differ if they came from the system's `exp`."""
    for label, expected in ((Y > 3, "57245b02bea7"), (CLASSES, "b5f8f3267c25")):
        booster = hb.XGBClassifier(n_estimators=3).fit(FRAME, label).get_booster()
        margins = booster.inplace_predict(FRAME, predict_type="margin", strict_shape=True).astype(np.float64)
        found = hashlib.sha256(booster.snapshot.objective.transform(margins).tobytes()).hexdigest()[:12]
        assert found == expected, found


def external_memory():
    batches = Thirds(cache_prefix="cache")
    batches.reset()
    params = {"max_depth": 4, "nthread": 2}
    on_disk, in_memory = (
        hb.train(params, each, 4) for each in (hb.ExtMemQuantileDMatrix(batches), hb.DMatrix(GAPPY, Y))
    )
    assert on_disk.get_dump(with_stats=True) == in_memory.get_dump(with_stats=True)


def saving_over_an_open_file():
    hb.XGBRegressor(n_estimators=2).fit(FRAME, Y).save_model("open.json")
    with open("open.json", "rb") as reader:
        threading.Timer(0.3, reader.close).start()
        hb.XGBRegressor(n_estimators=3).fit(FRAME, Y).save_model("open.json")
    assert hb.load("open.json").get_booster().num_boosted_rounds() == 3


def command_line():
    FRAME.assign(price=Y).to_csv("rows.csv", index=False)
    for options in (["--effort", "fast"], ["--param", "n_estimators=30", "--memory-limit", "512MB"]):
        assert main(["train", "rows.csv", "--target", "price", "--out", "model.json", *options]) == 0
        assert main(["predict", "model.json", "rows.csv", "--out", "scored.csv"]) == 0
        assert np.corrcoef(pd.read_csv("scored.csv").iloc[:, -1], Y)[0, 1] > 0.8


def nothing_was_compiled():
    assert "numba" not in sys.modules
    assert not Path("kernels").exists()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, contextlib.chdir(folder):
        os.environ["HORNBEAM_CACHE_DIR"] = os.path.join(folder, "kernels")
        for check in (
            pinned_models,
            probabilities,
            external_memory,
            saving_over_an_open_file,
            command_line,
            nothing_was_compiled,
        ):
            check()
            print("passed:", check.__name__, flush=True)
