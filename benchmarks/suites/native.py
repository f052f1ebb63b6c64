"""`DMatrix`, `train`, `cv` and `Booster.predict`."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks.datasets import Data, load
from benchmarks.libraries import LIBRARIES, Settings
from benchmarks.race import THREADS, Bench, Row, Suite, Trial
from benchmarks.suites.prediction import trained
from benchmarks.work import Train, fitting_trial, native_matrix, native_params


@dataclass(frozen=True)
class CrossValidate:
    data: str
    rounds: int
    params: dict[str, Any] = field(default_factory=dict)

    def trial(self, bench: Bench, library: str) -> Trial:
        def cv(data: Data, rounds: int) -> Any:
            side = LIBRARIES[library]()
            return side.imported().cv(
                native_params(data) | self.params, native_matrix(side, data.train), rounds, nfold=5
            )

        return fitting_trial(
            bench, self.data, self.rounds, cv, lambda log, _: log.filter(regex="test-.*-mean").iloc[-1, 0]
        )


@dataclass(frozen=True)
class BoosterPredict:
    data: str
    in_place: bool

    def trial(self, bench: Bench, library: str) -> Trial:
        data = load(bench, self.data)
        side, X = trained(bench, library, self.data, data, Settings()), data.train.X[:200_000]
        booster = side.model.get_booster()
        if self.in_place:
            return Trial(lambda: booster.inplace_predict(X))
        return Trial(lambda: booster.predict(side.imported().DMatrix(X, nthread=THREADS)))


SUITE = Suite(
    "The native interface",
    "Times include building the matrix.",
    [
        Row("native/ames", "`train` on Ames, 100 rounds", Train("ames", 100), 2),
        Row(
            "native/adult",
            "`train` on Adult with an evaluation set, 100 rounds",
            Train("adult", 100, watched=True),
            2,
        ),
        Row("native/dmatrix", "`DMatrix` and `train`, 200k x 28, 50 rounds", Train("medium", 50), 2),
        Row(
            "native/quantile",
            "The same with `QuantileDMatrix`",
            Train("medium", 50, matrix="QuantileDMatrix"),
            2,
        ),
        Row("native/cv", "`cv` on Adult, five folds, 50 rounds", CrossValidate("adult", 50), 2),
        Row("native/predict", "`DMatrix` and `predict`, 200k rows", BoosterPredict("tall", False), 3),
        Row("native/inplace", "`inplace_predict`, 200k rows", BoosterPredict("tall", True), 3),
    ],
)
