"""Small habits of XGBoost scripts."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import cross_val_predict, cross_val_score
from support import oracle
from support.ecosystem import FRAME, X, y

import hornbeam as xgb

MATRIX = xgb.DMatrix(X, np.abs(y), label_lower_bound=np.abs(y), label_upper_bound=np.abs(y))


def metrics(booster):
    return json.loads(booster.save_config())["learner"]["metrics"]


def test_cv_takes_a_set_of_metrics_in_a_fixed_order():
    history = xgb.cv({}, MATRIX, 1, metrics={"rmse", "mae"})
    assert list(history)[-4::2] == ["test-mae-mean", "test-rmse-mean"]


def test_a_slice_may_end_in_an_ellipsis():
    booster = xgb.train({}, MATRIX, 5)
    assert booster[...:2].save_raw() == booster[:2].save_raw()
    assert booster[1:...].save_raw() == booster[1:].save_raw()
    for rounds in (np.s_[:, :], np.s_[5:2]):
        with pytest.raises(ValueError):
            booster[rounds]
    for rounds in (5, np.s_[5:], np.s_[7:], np.s_[:6]):
        with pytest.raises(IndexError):
            booster[rounds]


def test_a_model_of_one_feature_takes_a_flat_array():
    booster = xgb.train({}, xgb.DMatrix(X[:, :1], y), 2)
    assert_array_equal(booster.inplace_predict(X[:, 0]), booster.inplace_predict(X[:, :1]))


def test_retired_parameters_change_nothing():
    old = {"lambda_bias": 1, "sketch_ratio": 2, "num_feature": 4, "num_output_group": 1}
    assert xgb.train(old, MATRIX, 2).save_raw() == xgb.train({}, MATRIX, 2).save_raw()


def test_a_gpu_request_warns_and_trains_on_the_cpu():
    with pytest.warns(UserWarning, match="Device is changed from GPU to CPU"):
        booster = xgb.train({"device": "cuda"}, MATRIX, 2)
    assert booster.save_raw() == xgb.train({}, MATRIX, 2).save_raw()


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"disable_default_eval_metric": True},
        {"eval_metric": ["mae", "rmse"]},
        {"objective": "reg:tweedie"},
        {"objective": "reg:pseudohubererror", "huber_slope": 2},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.5]},
        {"objective": "reg:expectileerror", "expectile_alpha": 0.2},
        {"objective": "survival:aft"},
    ],
)
def test_a_configuration_lists_the_metrics_as_xgboost_does(params):
    xgboost = oracle()
    matrix = xgboost.DMatrix(X, np.abs(y), label_lower_bound=y**2, label_upper_bound=y**2, nthread=1)
    theirs = xgboost.train(params | {"nthread": 1}, matrix, 1, evals=[(matrix, "train")], verbose_eval=False)
    ours = xgb.train(params, MATRIX, 1)
    assert metrics(ours) == metrics(theirs)


@pytest.mark.parametrize(("params", "expected"), [({}, "mae"), ({"eval_metric": "rmse"}, "rmse")])
def test_after_load_config_only_a_named_metric_outlasts_the_objective(params, expected):
    booster = xgb.Booster()
    booster.load_config(xgb.Booster(params).save_config())
    booster.set_param("objective", "reg:absoluteerror")
    assert metrics(booster) == [{"name": expected}]


def test_set_params_gives_a_fitted_booster_its_metric():
    model = xgb.XGBRegressor(n_estimators=2).fit(X, y)
    assert "eval-mae:" in model.set_params(eval_metric="mae").get_booster().eval(MATRIX)
    assert "eval-rmse:" in model.set_params(eval_metric=mean_absolute_error).get_booster().eval(MATRIX)


def test_several_targets_are_predicted_in_float32():
    assert xgb.XGBRegressor(n_estimators=2).fit(X, np.c_[y, -y]).predict(X).dtype == np.float32


@pytest.mark.parametrize("cuts", [[4, 6], [3, 5, 7]])
def test_scorers_read_multi_label_probabilities(cuts, tmp_path):
    labels, model = (y[:, None] > cuts) * 1, xgb.XGBClassifier(n_estimators=5)
    assert cross_val_score(model, X, labels, cv=2, scoring="roc_auc", error_score="raise").min() > 0.75
    assert cross_val_predict(model, X, labels, cv=2, method="predict_proba").shape == labels.shape
    model.fit(X, labels).save_model(tmp_path / "model.json")
    loaded = xgb.XGBClassifier()
    loaded.load_model(tmp_path / "model.json")
    assert (loaded.classes_.tolist(), loaded.n_classes_) == ([[0, 1]] * len(cuts), 2)
    assert_array_equal(loaded.predict(X), model.predict_proba(X) > 0.5)


def test_a_refreshed_models_file_trains_on_by_growing_trees():
    refresh = {"process_type": "update", "updater": "refresh"}
    refreshed = xgb.train(refresh, MATRIX, 2, xgb_model=xgb.train({}, MATRIX, 2))
    assert xgb.train({}, MATRIX, 2, xgb_model=refreshed.save_raw()).num_boosted_rounds() == 4


def test_leaves_of_mixed_kinds_of_tree_have_no_strict_shape():
    matrix = xgb.DMatrix(X, np.c_[y, -y, y**2])
    vectors = xgb.train({"multi_strategy": "multi_output_tree"}, matrix, 1)
    mixed = xgb.train({"multi_strategy": "one_output_per_tree"}, matrix, 1, xgb_model=vectors)
    assert mixed.predict(matrix, pred_leaf=True).shape == (300, 4)
    with pytest.raises(ValueError, match="vector leaf trees"):
        mixed.predict(matrix, pred_leaf=True, strict_shape=True)


def test_a_batchs_later_fields_need_their_names():
    class Batches(xgb.DataIter):
        def reset(self): ...

        def next(self, input_data):
            input_data(X, y, np.ones(300))

    with pytest.raises(TypeError, match="Keyword arguments are required"):
        xgb.QuantileDMatrix(Batches())


def test_the_shap_summary_draws_a_real_models_values():
    import matplotlib

    matplotlib.use("Agg")
    frame = FRAME.assign(town=np.where(y > 8, "Ames", "Boone"))
    model = xgb.XGBRegressor(n_estimators=5).fit(frame, y)
    values = model.shap_values(frame)[:, :-1]
    for given in (model, model.get_booster()):
        ax = xgb.plot_shap_summary(given, frame)
        places = {label.get_text(): label.get_position()[1] for label in ax.get_yticklabels()}
        from_top = sorted(places, key=places.get, reverse=not ax.yaxis_inverted())
        assert from_top == list(frame.columns[np.argsort(-np.abs(values).mean(0))])
        drawn = ax.collections[0].get_offsets()[:, 0]
        np.testing.assert_allclose(np.sort(drawn), np.sort(values, axis=None), atol=1e-6)
        matplotlib.pyplot.close(ax.figure)


@pytest.mark.parametrize("given", ["binary:logistic", "binary:hinge", None])
def test_a_multiclass_fit_shows_its_objective_and_does_not_bind_the_next(given):
    model = xgb.XGBClassifier(n_estimators=2, objective=given).fit(X, np.digitize(y, [4, 7]))
    model = pickle.loads(pickle.dumps(model))
    assert model.objective == model.get_xgb_params()["objective"] == "multi:softprob"
    assert model.get_params()["objective"] == given
    fresh = xgb.XGBClassifier(n_estimators=2, objective=given).fit(X, y > 5)
    assert model.fit(X, y > 5).get_booster().save_raw() == fresh.get_booster().save_raw()
    assert model.objective == given
