"""Groups and their weights may be set in either order."""

import pickle

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.errors import XGBoostError

X = np.random.default_rng(0).normal(size=(200, 3))
Y, WEIGHT, GROUP, QID = X[:, 0] > 0, [1.0, 2, 3, 4], [50] * 4, np.arange(200) // 50


def fitted(matrix):
    return hb.train({"objective": "rank:pairwise"}, matrix, 2)


@pytest.mark.parametrize("make", [hb.DMatrix, hb.QuantileDMatrix])
@pytest.mark.parametrize("groups", [{"group": GROUP}, {"qid": QID}])
def test_any_order_gives_the_same_model(make, groups):
    early, by_setter, late = make(X, weight=WEIGHT), make(X), make(X, **groups)
    by_setter.set_weight(WEIGHT)
    late.set_info(weight=WEIGHT)
    for matrix in (early, by_setter, pickle.loads(pickle.dumps(early)), late):
        matrix.set_label(Y)
        assert matrix.get_weight().tolist() == WEIGHT and len(matrix.get_label()) == len(Y)
        matrix.set_info(**groups)
        assert fitted(matrix).save_raw() == fitted(make(X, Y, weight=WEIGHT, **groups)).save_raw()


def test_too_few_weights_are_refused_at_any_use(tmp_path):
    matrix, whole = hb.DMatrix(X, Y, weight=WEIGHT), hb.DMatrix(X, Y)
    for use in (
        lambda: hb.train({}, matrix, 1),
        lambda: hb.train({}, whole, 1, evals=[(matrix, "valid")]),
        lambda: hb.cv({}, matrix, 1),
        lambda: matrix.slice([0]),
        lambda: matrix.save_binary(tmp_path / "matrix"),
        lambda: matrix.set_group([100, 100]),
        lambda: hb.XGBRegressor().fit(X, Y, sample_weight=WEIGHT),
        lambda: hb.XGBClassifier().fit(X, Y, sample_weight=WEIGHT),
        lambda: hb.AutoRegressor().fit(X, Y, sample_weight=WEIGHT),
    ):
        with pytest.raises(XGBoostError, match=r"4 values.* 200 rows"):
            use()
