"""Prediction, the estimators, asynchronous clients and TLS."""

import asyncio
import pickle

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import median_absolute_error, ndcg_score
from support.cluster import N, Spread, assert_same_model, table

import hornbeam as hb
from hornbeam import dask as hd
from hornbeam.errors import XGBoostError

X, Y = table()
GRADES = np.digitize(Y, [0, 2, 4])
NUMBERS = X.iloc[:, :5].to_numpy(float)


def test_predictions(client):
    booster = hb.train({"objective": "multi:softprob", "num_class": 4}, hb.DMatrix(X, GRADES), 2)
    frame = dd.from_pandas(X.set_axis(np.arange(N) * 2), npartitions=3)
    matrix = hd.DaskDMatrix(client, frame)
    for keywords in [{}, {"pred_leaf": True}, {"pred_contribs": True}, {"iteration_range": (0, 1)}]:
        expected = booster.predict(hb.DMatrix(X), **keywords)
        lazy = hd.predict(client, {"booster": booster}, matrix, **keywords)
        assert lazy.shape == expected.shape
        np.testing.assert_array_equal(lazy.compute(), expected, strict=True)
        np.testing.assert_array_equal(hd.predict(None, booster, frame, **keywords).compute(), expected)
    with pytest.raises(XGBoostError, match="feature_names mismatch"):
        hd.predict(client, booster, frame[list(X)[::-1]])

    booster, array = hb.train({}, hb.DMatrix(NUMBERS, Y), 2), da.from_array(NUMBERS, (400, 2))
    lazy = hd.inplace_predict(client, client.scatter(booster), array, base_margin=da.from_array(Y))
    np.testing.assert_array_equal(
        lazy.compute(), booster.inplace_predict(NUMBERS, base_margin=Y), strict=True
    )
    numbers = frame[list(X)[:5]]
    scored = numbers.assign(score=hd.inplace_predict(client, booster, numbers)).compute()
    np.testing.assert_array_equal(scored.score, booster.inplace_predict(NUMBERS))
    shifted = hd.inplace_predict(client, booster, numbers, base_margin=numbers.a).compute()
    assert shifted.index.equals(scored.index)
    np.testing.assert_array_equal(shifted, booster.inplace_predict(NUMBERS, base_margin=X.a))


@pytest.mark.parametrize(
    ("name", "params", "y"),
    [
        ("XGBRegressor", {"eval_metric": median_absolute_error, "early_stopping_rounds": 2}, Y),
        ("XGBClassifier", {"class_weight": "balanced"}, np.array(list("wxyz"))[np.sort(GRADES)]),
        ("XGBClassifier", {"class_weight": {5: 2.5}}, np.where(Y > 0, 5, 2)),
        ("XGBClassifier", {}, np.c_[Y > 0, Y > 2] * 1),
        ("XGBRFRegressor", {}, Y),
        ("XGBRFClassifier", {}, Y > 0),
    ],
    ids=["regressor", "text", "binary", "multi-label", "forest", "forest classifier"],
)
def test_estimators(client, name, params, y):
    spread, weight = Spread(client), np.random.default_rng(0).random(N) * 3
    local = getattr(hb, name)(n_estimators=3, **params)
    local.fit(X, y, sample_weight=weight, eval_set=[(X, y)], verbose=False)
    model = clone(getattr(hd, f"Dask{name}")(n_estimators=3, **params))
    model.client, dX, dy = client, spread(X), spread(y)
    assert model.fit(dX, dy, sample_weight=spread(weight), eval_set=[(dX, dy)], verbose=False) is model
    assert_same_model(model.get_booster(), local.get_booster())
    assert model.evals_result() == local.evals_result()
    model = pickle.loads(pickle.dumps(model))
    for method in ["predict", "apply"] + ["predict_proba"] * ("Classifier" in name):
        np.testing.assert_array_equal(getattr(model, method)(dX).compute(), getattr(local, method)(X))


def test_ranker_sorts_rows_by_query_and_is_quiet_by_default(client, capsys):
    frame = X.assign(qid=np.random.default_rng(0).integers(0, 30, N))
    order = np.argsort(frame.qid, kind="stable").to_numpy()
    params = {"n_estimators": 3, "subsample": 0.8, "eval_metric": ndcg_score}
    pair = frame.iloc[order], GRADES[order]
    local = hb.XGBRanker(**params).fit(*pair, eval_set=[pair], verbose=False)
    pair = dd.from_pandas(frame, npartitions=4), dd.from_pandas(pd.Series(GRADES), npartitions=4)
    model = hd.DaskXGBRanker(**params).fit(*pair, eval_set=[pair])
    assert not capsys.readouterr().out
    assert_same_model(model.get_booster(), local.get_booster())
    assert model.evals_result() == local.evals_result()
    np.testing.assert_array_equal(model.predict(pair[0]).compute(), local.predict(frame))


def test_an_asynchronous_client_on_a_cluster_that_requires_tls():
    pytest.importorskip("cryptography")

    async def work():
        settings = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tls", "security": True}
        settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its HTTP server
        async with (
            distributed.LocalCluster(n_workers=2, processes=False, asynchronous=True, **settings) as cluster,
            distributed.Client(cluster, asynchronous=True) as client,
        ):
            data, label = da.from_array(NUMBERS, (200, 5)), da.from_array(Y)
            dtrain = await hd.DaskDMatrix(client, data, label)
            assert (
                len({home for homes in (await client.who_has(dtrain.parts)).values() for home in homes}) == 2
            )
            trained = await hd.train(client, {}, dtrain, 3)
            model = await hd.DaskXGBRegressor(n_estimators=3).fit(data, label)
            return trained["booster"], await client.compute(await model.predict(data))

    booster, predictions = asyncio.run(work())
    assert_same_model(booster, hb.train({}, hb.DMatrix(NUMBERS, Y), 3))
    np.testing.assert_array_equal(predictions, booster.inplace_predict(NUMBERS))


def test_groups_with_weights_and_arrays_of_unknown_length(client):
    sizes, weight = np.full(30, N // 30), np.arange(1.0, 31)
    params = {"n_estimators": 2, "eval_metric": ndcg_score}
    fields = {"sample_weight": weight, "group": sizes}
    watched = {"eval_group": [sizes], "sample_weight_eval_set": [weight], "verbose": False}
    local = hb.XGBRanker(**params).fit(NUMBERS, GRADES, eval_set=[(NUMBERS, GRADES)], **fields, **watched)
    data = dd.from_array(NUMBERS, N // 3).to_dask_array()
    label, sizes, weight = (da.from_array(each, len(each) // 3) for each in (GRADES, sizes, weight))
    watched |= {"eval_group": [sizes], "sample_weight_eval_set": [weight], "eval_set": [(data, label)]}
    model = hd.DaskXGBRanker(**params).fit(data, label, group=sizes, sample_weight=weight, **watched)
    assert_same_model(model.get_booster(), local.get_booster())
    assert model.evals_result() == local.evals_result()
    np.testing.assert_array_equal(model.predict(data).compute(), local.predict(NUMBERS))
