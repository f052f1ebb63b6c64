"""Every way to fit a regression model and to get its predictions, behind one signature."""

import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hornbeam as hb
from hornbeam.core import XGBoostError

ROUNDS = 20


def plane(rows=300):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 3))
    return x, 2 * x[:, 0] + x[:, 1] + 0.1 * rng.normal(size=rows)


def r2(y, predicted):
    return 1 - np.mean(((y - predicted) / np.std(y)) ** 2)


def _by_estimator(x, y, weight=None, rounds=ROUNDS, reading=None, **params):
    model = hb.XGBRegressor(n_estimators=rounds, **{"n_jobs": 1} | params, **reading or {})
    return model.fit(x, y, sample_weight=weight)


def _by_train(x, y, weight=None, rounds=ROUNDS, reading=None, matrix=hb.DMatrix, **params):
    return hb.train({"n_jobs": 1} | params, matrix(x, y, weight=weight, nthread=1, **reading or {}), rounds)


def _by_cv(x, y, weight=None, rounds=ROUNDS, reading=None, **params):
    """One fold that trains on every row, so that its model is the others'."""
    matrix = hb.DMatrix(x, y, weight=weight, **reading or {})
    folds = [(np.arange(matrix.num_row()),) * 2]
    return hb.cv({"n_jobs": 1} | params, matrix, rounds, folds=folds, return_models=True).models[0]


FITS = {
    "estimator": _by_estimator,
    "train": _by_train,
    "quantile matrix": partial(_by_train, matrix=hb.QuantileDMatrix),
    "cv": _by_cv,
}


def reloaded(model, suffix="json"):
    fresh = type(model)()
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(Path(folder, f"model.{suffix}"))
        fresh.load_model(Path(folder, f"model.{suffix}"))
    return fresh


def _predictors(model):
    for each in (model, reloaded(model), reloaded(model, "ubj"), pickle.loads(pickle.dumps(model))):
        if isinstance(each, hb.Booster):
            yield each.inplace_predict
            yield lambda x, booster=each: booster.predict(hb.DMatrix(x))
        else:
            yield each.predict


class Everywhere:
    """A model fitted through every entry point; each is also saved, loaded and pickled."""

    def __init__(self, x, y, **arguments):
        self.models = {name: fit(x, y, **arguments) for name, fit in FITS.items()}
        self.estimator, self.booster = self.models["estimator"], self.models["train"]
        self._predictors = [predict for model in self.models.values() for predict in _predictors(model)]

    def predict(self, x):
        """The one answer that they all give."""
        first, *others = (predict(x) for predict in self._predictors)
        for other in others:
            assert_array_equal(other, first, strict=True)
        return first

    def refuses(self, x, match):
        for predict in self._predictors:
            with pytest.raises(XGBoostError, match=match):
                predict(x)


def refused_everywhere(match, x, y, **arguments):
    for fit in FITS.values():
        with pytest.raises(XGBoostError, match=match):
            fit(x, y, **arguments)
