"""Iterators over data that a test holds whole."""

import os
from itertools import pairwise

import numpy as np
import pandas as pd

import hornbeam as hb


class Slices(hb.DataIter):
    """Cuts the data, and each field, at the given rows."""

    def __init__(self, data, cuts, cache_prefix=None, **fields):
        super().__init__(cache_prefix)
        self.batches = [
            {"data": data[start:stop]} | {name: each[start:stop] for name, each in fields.items()}
            for start, stop in pairwise([0, *cuts, data.shape[0]])
        ]
        self.position = self.n_passes = 0

    def reset(self):
        self.position = 0

    def next(self, input_data):
        if self.position == len(self.batches):
            self.n_passes += 1
            return False
        input_data(**self.batches[self.position])
        self.position += 1
        return True


def mixed_frame(n_rows, seed=0):
    """Numbers of several kinds, with gaps, and categories that drift along the rows."""
    rng = np.random.default_rng(seed)
    drift = np.arange(n_rows) * 30 // n_rows + rng.integers(0, 8, n_rows)
    frame = pd.DataFrame(
        {
            "single": rng.normal(size=n_rows).astype(np.float32),
            "gappy": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "time": 1_700_000_000 + np.arange(n_rows) // 50,
            "flag": rng.random(n_rows) < 0.3,
            "few": rng.integers(0, 5, n_rows),
            "shop": np.char.add("s", drift.astype(str)),
            "many": pd.Categorical(rng.integers(0, 400, n_rows)),
        }
    )
    signal = frame.single + np.sin(drift) + frame.gappy.fillna(1) * frame.flag + frame.many.cat.codes % 3
    return frame, (signal + frame.few / 4 + rng.normal(size=n_rows) / 2).to_numpy()


def open_files_in(folder):
    """The sizes of this process's open files there, named or not. Linux only."""
    links = (f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd"))
    return [os.stat(x).st_size for x in links if os.path.exists(x) and os.readlink(x).startswith(str(folder))]
