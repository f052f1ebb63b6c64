"""Each metric against XGBoost's and scikit-learn's, and under changes that should not matter."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk
from support import oracle
from support.losses import CASES, objective_of, on_workers, problem, random_margins, score

from hornbeam.metrics import METRICS

_NAMES = {
    "squared": "rmse mae mape",
    "soft-logistic": "rmse logloss error auc aucpr",
    "logistic": "logloss error error@0.7 auc aucpr rmse ams@0.15 ams@0",
    "hinge": "error auc",
    "softprob": "mlogloss merror auc aucpr",
    "softmax": "mlogloss merror",
    "poisson": "poisson-nloglik rmsle",
    "gamma": "gamma-deviance gamma-nloglik",
    "tweedie": "tweedie-nloglik@1.3 tweedie-nloglik@1.9",
    "log1p": "rmsle rmse",
    "normal": "normal-nloglik",
    "squared-log": "rmsle",
    "huber": "mphe",
    "quantile": "quantile",
    "quantiles": "quantile",
    "expectile": "expectile",
    "expectiles": "expectile",
    "cox": "cox-nloglik",
    "aft-normal": "aft-nloglik interval-regression-accuracy",
    "aft-logistic": "aft-nloglik",
    "aft-extreme": "aft-nloglik",
    "ndcg": "ndcg ndcg- ndcg@3 ndcg@3- ndcg@100- auc",
    "drawn": "ndcg-",
    "unbiased": "ndcg-",
    "map": "map map- map@3 map@3- pre pre@3 auc aucpr",
}
PAIRS = [(case, name) for case, names in _NAMES.items() for name in names.split()]


def scored_problem(case, name, n, weighted=False):
    _, fields = problem(CASES[case], n, weighted)
    margins = random_margins(CASES[case], n)
    # XGBoost breaks ties by row order in these.
    if name.startswith(("ams", "ndcg", "map", "pre")) and name != "mape":
        margins = np.random.default_rng(1).normal(size=margins.shape)
    elif len(margins) == 1:
        margins = margins.round(1) + 0.03
    return fields, np.float32(margins).astype(float)


def xgboost_score(name, params, fields, margins):
    xgb = oracle()
    data = xgb.DMatrix(np.zeros((margins.shape[1], 1)), **fields, base_margin=margins.T)
    booster = xgb.train(params | {"eval_metric": name, "eta": 0, "nthread": 1}, data, 1)
    return float(booster.eval(data).rpartition(":")[2])


def test_every_metric_has_a_case():
    assert {name.partition("@")[0].removesuffix("-") for _, name in PAIRS} == set(METRICS)


@pytest.mark.parametrize(("case", "name"), PAIRS)
def test_same_as_xgboost(case, name):
    # XGBoost's aft-nloglik ignores the scale.
    params = {key: value for key, value in CASES[case].items() if key != "aft_loss_distribution_scale"}
    for weighted in (False, True):
        fields, margins = scored_problem(case, name, 900, weighted)
        # XGBoost ignores the weights, or some of them, in these.
        differs = case == "cox" or ("group" in fields and name in ("ndcg", "ndcg@3", "auc", "aucpr"))
        if not (weighted and differs):
            expected = xgboost_score(name, params, fields, margins)
            assert score(name, params, fields, margins) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["rmse", "logloss", "error", "auc", "aucpr"])
def test_several_label_columns(name):
    rng = np.random.default_rng(0)
    fields = {"label": rng.integers(0, 2, (300, 3)) * 1.0, "weight": rng.integers(1, 4, 300) * 1.0}
    margins = rng.normal(size=(3, 300))
    expected = xgboost_score(name, CASES["logistic"], fields, margins)
    assert score(name, CASES["logistic"], fields, margins) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("case", "name", "function"),
    [
        ("squared", "rmse", sk.root_mean_squared_error),
        ("squared", "mae", sk.mean_absolute_error),
        ("squared", "mape", sk.mean_absolute_percentage_error),
        ("poisson", "rmsle", sk.root_mean_squared_log_error),
        ("gamma", "gamma-deviance", sk.mean_gamma_deviance),
        ("quantile", "quantile", lambda y, p, **k: sk.mean_pinball_loss(y, p, alpha=0.8, **k)),
        ("logistic", "logloss", sk.log_loss),
        ("logistic", "error", lambda y, p, **k: sk.zero_one_loss(y, p > 0.5, **k)),
        ("logistic", "auc", sk.roc_auc_score),
        ("softprob", "mlogloss", sk.log_loss),
        ("softprob", "merror", lambda y, p, **k: sk.zero_one_loss(y, p.argmax(axis=1), **k)),
        (
            "softprob",
            "auc",
            lambda y, p, **k: sk.roc_auc_score(y, p, multi_class="ovr", average="weighted", **k),
        ),
    ],
)
def test_same_as_scikit_learn(case, name, function):
    fields = problem(CASES[case], 900, weighted=True)[1]
    margins = np.random.default_rng(0).normal(size=random_margins(CASES[case], 900).shape)
    outputs = objective_of(CASES[case]).transform(margins.T.copy()).squeeze()
    expected = function(fields["label"], outputs, sample_weight=fields["weight"])
    assert score(name, CASES[case], fields, margins) == pytest.approx(expected, rel=1e-12)


def test_aft_nloglik_uses_the_scale():
    time, margins = np.array([1.0, 5.0, 30.0]), np.array([[0.3, 2.0, 1.0]])
    fields = {"label_lower_bound": time, "label_upper_bound": time}
    expected = -stats.lognorm(1.2, scale=np.exp(margins[0])).logpdf(time).mean()
    assert score("aft-nloglik", CASES["aft-normal"], fields, margins) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("n", [7, 128, 129, 1500])
def test_ndcg_of_one_long_group(n):
    rng = np.random.default_rng(0)
    grades, margins = rng.uniform(0, 5, n), rng.normal(size=(1, n))
    found = score("ndcg@2000", CASES["ndcg"] | {"ndcg_exp_gain": False}, {"label": grades}, margins)
    assert found == pytest.approx(sk.ndcg_score([grades], margins), rel=1e-12)


@pytest.mark.parametrize("width", [1e-13, 1e-10, 1e-7])
def test_auc_tells_apart_scores_that_differ_in_their_last_bits(width):
    rng = np.random.default_rng(0)
    label = rng.integers(0, 2, 5000)
    margins = 1 + width * (label + rng.normal(size=5000))
    margins[:4] = [0.0, -0.0, -1e300, 1e300]
    expected = sk.roc_auc_score(label, margins)
    assert score("auc", CASES["logistic"], {"label": label}, margins[None]) == pytest.approx(
        expected, rel=1e-13
    )


@pytest.mark.parametrize(("case", "name"), PAIRS)
def test_same_bits_on_any_threads_and_workers(case, name):
    fields, margins = scored_problem(case, name, 13_000, weighted=True)
    before, expected = margins.copy(), score(name, CASES[case], fields, margins)
    assert score(name, CASES[case], fields, margins, threads=3) == expected
    futures = on_workers(
        lambda part, rows, comm: score(name, CASES[case], part, margins[:, rows], 1, comm), fields
    )
    assert [future.result() for future in futures] == [expected] * 4
    assert np.array_equal(margins, before)


@pytest.mark.parametrize(("case", "name"), [pair for pair in PAIRS if pair[1] != "ams@0.15"])
def test_whole_weights_repeat_rows_or_groups(case, name):
    fields, margins = scored_problem(case, name, 400)
    sizes = fields.get("group", np.ones(400, int))
    weight = np.random.default_rng(0).integers(0, 4, len(sizes))
    members = np.split(np.arange(400), np.cumsum(sizes)[:-1])
    rows = np.concatenate([np.tile(unit, times) for unit, times in zip(members, weight, strict=True)])
    repeated = {
        key: np.repeat(value, weight) if key == "group" else value[rows] for key, value in fields.items()
    }
    expected = score(name, CASES[case], repeated, margins[:, rows])
    assert score(name, CASES[case], fields | {"weight": weight}, margins) == pytest.approx(
        expected, rel=1e-12
    )
