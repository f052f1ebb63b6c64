import json
import pickle

import numpy as np
import pytest
from scipy import sparse
from support import oracle

from hornbeam import AutoClassifier, AutoRegressor, Booster, XGBRegressor
from hornbeam.errors import XGBoostError


@pytest.fixture
def saved(shops, tmp_path):
    model = AutoRegressor(n_jobs=1, cv=3, eval_metric="mae").fit(*shops())
    model.save_model(tmp_path / "model.json")
    return model, tmp_path / "model.json"


def test_a_regressor_comes_back_whole(saved, shops):
    (model, path), (new, _) = saved, shops(30, 1)
    for loaded in (AutoRegressor().load_model(path), pickle.loads(pickle.dumps(model))):
        for method in ("predict", "predict_interval", "shap_values"):
            np.testing.assert_array_equal(getattr(loaded, method)(new), getattr(model, method)(new))
        np.testing.assert_array_equal(loaded.feature_importances_, model.feature_importances_)
        assert (loaded.members_, loaded.validation_scores_) == (model.members_, model.validation_scores_)
        assert (loaded.cv, loaded.eval_metric) == (3, "mae")
    assert AutoRegressor(cv=4).load_model(path.read_bytes()).cv == 4


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_classifier_comes_back_whole(shops, tmp_path, is_sparse):
    X, y = shops()
    X = sparse.csr_matrix(X[["size", "noise"]].to_numpy()) if is_sparse else X
    model = AutoClassifier(n_jobs=1).fit(X, np.array(["low", "mid", "top"])[np.digitize(y, [3, 6])])
    model.save_model(tmp_path / "m")
    loaded = AutoClassifier().load_model(tmp_path / "m")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_others_do_not_open_it(saved):
    _, path = saved
    with pytest.raises(XGBoostError):
        Booster(model_file=path)
    with pytest.raises(TypeError, match="regressor"):
        AutoClassifier().load_model(path)
    xgboost = oracle()
    with pytest.raises(xgboost.core.XGBoostError):
        xgboost.Booster(model_file=path)


def test_bad_files_are_refused_and_change_nothing(saved, shops):
    (model, path), (X, y) = saved, shops()
    raw, before = path.read_bytes(), model.predict(X)
    document = json.loads(raw)
    files = {
        raw[:-99]: "cut short",
        pickle.dumps(model): "pickle",
        bytes(XGBRegressor(n_estimators=1).fit(X, y).get_booster().save_raw()): "not saved by an Auto",
        json.dumps(document | {"hornbeam_format": 99}).encode(): "newer release",
        json.dumps(document | {"derived": document["derived"][:-1]}).encode(): "damaged",
    }
    files |= {
        json.dumps(document | {key: "x"}).encode(): "Cannot load" for key in document.keys() - {"validation"}
    }
    for content, cause in files.items():
        with pytest.raises(XGBoostError, match=cause):
            model.load_model(content)
    np.testing.assert_array_equal(model.predict(X), before)


def test_a_metric_named_by_a_numpy_string_is_saved():
    rows = np.random.default_rng(0).normal(size=(40, 2))
    model = AutoRegressor(cv=2, eval_metric=np.array(["mae"])[0]).fit(rows, rows[:, 0])
    assert pickle.loads(pickle.dumps(model)).validation_scores_ == model.validation_scores_
