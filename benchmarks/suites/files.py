"""Saving and loading a large model."""

from dataclasses import dataclass

import numpy as np

import hornbeam
from benchmarks.libraries import LIBRARIES
from benchmarks.race import THREADS, Bench, Row, Suite, Trial


def _large_model(bench: Bench) -> bytearray:
    random = np.random.default_rng(0)
    matrix = hornbeam.DMatrix(random.normal(size=(1000, 10)), random.normal(size=1000))
    params = {"eta": 0.001, "max_bin": 32, "subsample": 0.8, "nthread": 1}
    return hornbeam.train(params, matrix, bench.rounds(5000)).save_raw()


@dataclass(frozen=True)
class ModelFile:
    action: str
    suffix: str
    data: None = None

    def trial(self, bench: Bench, library: str) -> Trial:
        booster_class = LIBRARIES[library].imported().Booster
        booster = booster_class(
            {"nthread": THREADS}, model_file=bench.once("5000-trees", lambda: _large_model(bench))
        )
        path = bench.scratch / f"model.{self.suffix}"

        def save() -> None:
            booster.save_model(path)

        if self.action == "save":
            return Trial(save)
        return Trial(lambda: booster_class({"nthread": THREADS}, model_file=path), warm_up=save)


SUITE = Suite(
    "Model files",
    "The same 5,000 trees of depth 6, to and from a file in the temporary folder.",
    [
        Row(f"files/{action}-{suffix}", f"{action.title()} {name}", ModelFile(action, suffix))
        for suffix, name in (("json", "JSON"), ("ubj", "UBJSON"))
        for action in ("save", "load")
    ],
)
