"""Interventional values are the shap library's, and explanations convert to its own."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import unavailable

import hornbeam as hb

try:
    import shap
except ImportError:
    unavailable("needs shap")

X = np.random.default_rng(0).normal(size=(500, 12)).astype(np.float32)
Y = X[:, :6].prod(axis=1) + X.sum(axis=1)


def test_interventional_values():
    model = hb.XGBRegressor(n_estimators=20, max_depth=7).fit(X, Y)
    theirs = shap.TreeExplainer(model.to_xgboost(), X[-100:], feature_perturbation="interventional")
    expected = theirs.shap_values(X[:60])
    assert_allclose(model.explain(X[:60], X[-100:]).values, expected, atol=1e-4)
    values, bias = hb.interpret.shap_values(model, X[:60], X_background=X[-100:])
    assert_allclose(values, expected, atol=1e-4)
    assert bias[0] == pytest.approx(theirs.expected_value, abs=1e-4)


def test_its_plots_take_a_converted_explanation():
    matplotlib.use("agg")
    frame = pd.DataFrame({"size": X[:, 0], "town": np.where(X[:, 1] > 0, "Ely", "Rye")})
    labels = np.array(["low", "mid", "top"])[np.digitize(Y, [-1, 1])]
    converted = hb.XGBClassifier(n_estimators=3).fit(frame, labels).explain(frame).to_shap()
    assert (converted.shape, converted[:, :, "mid"].shape) == ((500, 2, 3), (500, 2))
    axes = shap.plots.waterfall(converted[0, :, 1], show=False)
    assert frame["town"][0] in " ".join(
        label.get_text() for each in axes.figure.axes for label in each.get_yticklabels()
    )
    matplotlib.pyplot.close("all")
