"""Whole fits: XGBoost's model where we promise it, and robustness where we depart from it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score
from support import DATA, dataset, oracle
from support.losses import CASES, RANKING, problem, random_margins, score

import hornbeam as hb


def assert_same_model(params, x, fields, rounds=8):
    margins, logs = [], []
    for library in (hb, oracle()):
        data, log = library.DMatrix(x, **fields), {}
        booster = library.train(
            {"max_depth": 3, "nthread": 1} | params,
            data,
            rounds,
            evals=[(data, "train")],
            evals_result=log,
            verbose_eval=False,
        )
        margins.append(booster.predict(data, output_margin=True))
        logs.append(log["train"])
    assert_allclose(*margins, atol=1e-4 * np.abs(margins[1]).max())
    assert list(logs[0]) == list(logs[1])
    return [next(iter(log.values())) for log in logs]


def coded(frame):
    """At most 100 distinct values a feature, so that both libraries make the same bins."""
    ranks = frame.rank(method="dense")
    return np.floor(ranks / np.ceil(ranks.max() / 99)).to_numpy(float)


@pytest.mark.parametrize("case", [case for case in CASES if case not in ("squared-log", "drawn")])
def test_same_model(case):
    """Hinge's sums are whole numbers, so its later trees, or those at a round rate, are decided by ties.

    Under softmax, two rows can weigh exactly the default `min_child_weight`, which is a tie too.
    """
    params, rounds = CASES[case] | {"eta": 0.2731, "min_child_weight": 1.03}, 3 if case == "hinge" else 8
    ours, theirs = assert_same_model(params, *problem(CASES[case], 800), rounds)
    if case in RANKING:  # XGBoost ranks rows of equal score in their own order
        assert_allclose(ours, theirs, atol=0.03)
    elif case not in ("logitraw", "aft-normal"):  # XGBoost misreads the first's output and the second's scale
        assert_allclose(ours, theirs, rtol=1e-4)


@pytest.mark.parametrize("case", ["squared", "gamma"])
def test_scale_pos_weight_outside_classification(case):
    x, fields = problem(CASES[case])
    fields["label"][::3] = 1
    scaled = hb.train(CASES[case] | {"scale_pos_weight": 4}, hb.DMatrix(x, **fields), 5)
    weighted = hb.train(CASES[case], hb.DMatrix(x, **fields, weight=np.where(fields["label"] == 1, 4, 1)), 5)
    assert_allclose(scaled.inplace_predict(x), weighted.inplace_predict(x), atol=1e-6)


@pytest.mark.parametrize(("name", "case"), [("bemtpl97", "poisson"), ("bemtpl97_amount", "tweedie")])
@pytest.mark.parametrize("exposure", ["weight", "base_margin"])
def test_same_model_on_insurance_claims(name, case, exposure):
    frame, y = dataset(name, 8000)
    years = frame.pop("expo").to_numpy()
    fields = {"label": y, exposure: years if exposure == "weight" else np.log(years * y.mean())}
    assert_allclose(*assert_same_model(CASES[case], coded(frame), fields), rtol=1e-4)


@pytest.mark.parametrize("name", ["support2", "hdfail"])
@pytest.mark.parametrize("case", ["cox", "aft-normal", "aft-logistic", "aft-extreme"])
def test_same_model_on_survival_data(name, case):
    frame, time = dataset(name, 5000)
    event, time = frame.pop("event").to_numpy() == 1, time.to_numpy(np.float32)
    fields = {"label_lower_bound": time, "label_upper_bound": np.where(event, time, np.inf)}
    if case == "cox":  # XGBoost's gradient depends on the order of tied times, so there must be none
        time = np.argsort(np.argsort(time)) + 1
        fields = {"label": np.where(event, time, -time)}
    # XGBoost's aft-nloglik ignores the scale.
    params = {key: value for key, value in CASES[case].items() if key != "aft_loss_distribution_scale"}
    if case == "aft-logistic":  # unchecked, both libraries' steps swing wildly on times this large
        params["max_delta_step"] = 5
    assert_allclose(*assert_same_model(params, coded(frame), fields), rtol=1e-4)


def queries(name):
    dataset(name, 1)  # skips if the data is absent
    frame = pd.read_parquet(DATA / f"{name}.parquet")[:3000]
    return (
        coded(frame.drop(columns=["qid", "relevance", "fold"], errors="ignore")),
        frame.relevance,
        frame.qid,
    )


@pytest.mark.parametrize("name", ["mq2008", "rank_small"])
@pytest.mark.parametrize("case", ["pairwise", "ndcg", "map", "unbiased"])
def test_same_model_on_queries(name, case):
    x, grades, qid = queries(name)
    fields = {"label": grades > 0 if case == "map" else grades, "qid": qid}
    # The scores differ a little, since XGBoost ranks rows of equal score in their own order.
    assert_allclose(*assert_same_model(CASES[case], x, fields), atol=0.03)


def test_drawn_pairs_rank_as_well_as_xgboost():
    x, grades, qid = queries("mq2008")
    data = {library: library.DMatrix(x, grades, qid=qid) for library in (hb, oracle())}
    params = CASES["drawn"] | {"max_depth": 2, "nthread": 1}
    ours, theirs = (float(lib.train(params, d, 20).eval(d).rpartition(":")[2]) for lib, d in data.items())
    assert ours == pytest.approx(theirs, abs=0.015)


@pytest.mark.parametrize("case", ["unbiased", "drawn", "quantiles"])
def test_a_resumed_fit_has_the_same_bits(case):
    x, fields = problem(CASES[case])
    data = hb.DMatrix(x, **fields)
    saved = hb.Booster(model_file=hb.train(CASES[case], data, 3).save_raw())
    resumed = hb.train(CASES[case], data, 3, xgb_model=saved)
    assert np.array_equal(resumed.predict(data), hb.train(CASES[case], data, 6).predict(data))


def fit_predict(params, x, y, x_new, library=hb):
    return library.train(params | {"nthread": 1}, library.DMatrix(x, y), 100).predict(library.DMatrix(x_new))


@pytest.fixture
def plane():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 3))
    y = 2 * x[:, 0] + x[:, 1] + 0.1 * rng.normal(size=900)
    return x[:300], y[:300], x[300:], y[300:]


@pytest.mark.parametrize("outlier", [1e9, -1e30])
@pytest.mark.parametrize("case", ["absolute", "quantile", "huber"])
def test_one_wild_label_does_no_harm(plane, case, outlier):
    x, y, x_new, y_new = plane
    clean = np.median(np.abs(fit_predict(CASES[case], x, y, x_new) - y_new))
    y[7] = outlier
    assert np.median(np.abs(fit_predict(CASES[case], x, y, x_new) - y_new)) < 1.3 * clean


@pytest.mark.parametrize(("offset", "factor"), [(10, 1), (100, 1), (1.7e9, 1), (0, 1e6), (0, 1e-9)])
@pytest.mark.parametrize("case", ["absolute", "huber"])
def test_any_offset_and_units(plane, case, offset, factor):
    x, y = plane[0], plane[1] * factor + offset
    assert r2_score(y, fit_predict(CASES[case], x, y, x)) > 0.98


@pytest.mark.parametrize("case", ["absolute", "quantile", "huber"])
def test_a_start_far_from_all_labels_is_made_up(plane, case):
    x, y = plane[0], plane[1] + 1e6
    params = CASES[case] | {"base_score": 0.5, "eta": 0.5}
    booster = hb.train(params, hb.DMatrix(x, y), 300)
    assert r2_score(y, booster.predict(hb.DMatrix(x))) > 0.9


def test_squared_log_on_large_labels(plane):
    x, y = plane[0], np.exp(8 + plane[0][:, 0])
    assert r2_score(np.log(y), np.log(fit_predict(CASES["squared-log"], x, y, x))) > 0.97


@pytest.mark.parametrize(
    ("case", "metric"),
    [("absolute", "mae"), ("quantile", "quantile"), ("huber", "mphe"), ("squared-log", "rmsle")],
)
def test_held_out_loss_is_level_with_xgboost_or_better(case, metric):
    ratios = []
    for name, unit in (("california", 1e5), ("diamonds", 1e3)):
        frame, y = dataset(name, 6000)
        x, y, params = coded(frame), y.to_numpy() / unit, CASES[case] | {"max_depth": 4}
        ours, theirs = (
            score(
                metric,
                params,
                {"label": y[3000:]},
                fit_predict(params, x[:3000], y[:3000], x[3000:], lib)[None] * np.ones(1),
            )
            for lib in (hb, oracle())
        )
        ratios.append(ours / theirs)
    assert np.mean(ratios) < 1.02


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1e3, 1e9])
def test_a_normal_fit_follows_the_labels_units(unit):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (4000, 2))
    mean, spread = 3 * x[:, 0], np.exp(x[:, 1])
    y = unit * (50 + mean + spread * rng.normal(size=4000))
    found = hb.train(CASES["normal"] | {"max_depth": 2, "eta": 0.1}, hb.DMatrix(x, y), 200).inplace_predict(x)
    assert r2_score(mean, found[:, 0] / unit - 50) > 0.98
    assert r2_score(spread, np.exp(found[:, 1] / 2) / unit) > 0.9


def test_cox_with_tied_times_stays_finite(plane):
    x, y = plane[0], np.ceil(np.exp(plane[1] / 3)) * np.resize([1, 1, -1], 300)
    booster = hb.train(CASES["cox"] | {"max_depth": 3}, hb.DMatrix(x, y), 1000)
    assert np.abs(booster.inplace_predict(x, predict_type="margin")).max() < 30


@pytest.mark.parametrize("case", CASES)
def test_a_model_trained_with_an_offset_predicts_without_one_as_at_zero(case):
    x, fields = problem(CASES[case])
    offset = random_margins(CASES[case], 400).T.clip(0, 1)
    booster = hb.train(CASES[case], hb.DMatrix(x, **fields, base_margin=offset), 3)
    at_zero = booster.inplace_predict(x, predict_type="margin", base_margin=0 * offset)
    for model in (booster, hb.Booster(model_file=booster.save_raw())):
        assert_allclose(model.inplace_predict(x, predict_type="margin"), at_zero, atol=1e-6)


def test_an_offset_leaves_a_given_intercept_alone(plane):
    data = hb.DMatrix(plane[0], plane[1], base_margin=plane[1] / 2)
    assert (hb.train({"base_score": 7}, data, 0).inplace_predict(plane[0]) == 7).all()
    custom = hb.train({}, data, 0, obj=lambda margins, _: (margins, np.ones(300)))
    assert (custom.inplace_predict(plane[0]) == 0).all()
