"""`hornbeam.load` gives back whatever kind of model saved the file."""

import json

import numpy as np
import pytest
from support import oracle

import hornbeam as hb

X = np.random.default_rng(0).normal(size=(120, 3))
Y = X[:, 0] + X[:, 1] ** 2
TEXT = np.where(Y > 1, "high", "low")


@pytest.mark.parametrize(
    ("model", "arguments"),
    [
        (hb.XGBRegressor(n_estimators=3, max_depth=2), {"y": Y}),
        (hb.XGBClassifier(n_estimators=3, pos_label="high"), {"y": TEXT}),
        (hb.XGBRanker(n_estimators=3), {"y": Y > 1, "group": [60, 60]}),
        (hb.GradientBoostingRegressor(n_estimators=3), {"y": Y}),
        (hb.GradientBoostingClassifier(n_estimators=3), {"y": TEXT}),
        (hb.AdaBoostRegressor(n_estimators=3), {"y": Y}),
        (hb.AdaBoostClassifier(n_estimators=3), {"y": TEXT}),
        (hb.AutoRegressor(cv=2), {"y": Y}),
        (hb.AutoClassifier(cv=2), {"y": TEXT}),
    ],
    ids=lambda each: type(each).__name__,
)
def test_an_estimator_comes_back_with_its_parameters(model, arguments, tmp_path):
    model.fit(X, **arguments).save_model(path := tmp_path / "model")
    for source in (path, path.read_bytes()):
        loaded = hb.load(source)
        assert repr(loaded) == repr(model)
        np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_a_booster_stays_a_booster():
    booster = hb.train({"max_depth": 2}, hb.DMatrix(X, Y), 3)
    assert hb.load(booster.save_raw()).save_raw() == booster.save_raw()


def test_xgboosts_estimators_become_ours(tmp_path):
    theirs = oracle().XGBClassifier(n_estimators=3).fit(X, Y > 1)
    theirs.save_model(tmp_path / "model.json")
    np.testing.assert_allclose(
        hb.load(tmp_path / "model.json").predict_proba(X), theirs.predict_proba(X), atol=1e-6
    )


def test_an_envelope_names_its_writer_and_is_refused_if_it_is_newer(tmp_path):
    hb.AdaBoostRegressor(n_estimators=1).fit(X, Y).save_model(path := tmp_path / "model.json")
    with pytest.raises(ValueError, match="but by AdaBoost"):
        hb.Booster(model_file=path)
    for change in ({"hornbeam_format": 99}, {"kind": "another"}):
        with pytest.raises(ValueError, match="newer release"):
            hb.load(json.dumps(json.loads(path.read_text()) | change).encode())
