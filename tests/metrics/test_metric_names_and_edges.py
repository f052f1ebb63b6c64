import numpy as np
import pytest
from support.losses import CASES, problem, random_margins, score

from hornbeam.errors import XGBoostError
from hornbeam.metrics import is_maximised


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("auc aucpr ndcg ndcg@5 ndcg@5- map- pre@3 ams@0.15 interval-regression-accuracy", True),
        ("rmse mape error@0.7 aft-nloglik tweedie-nloglik@1.5 cox-nloglik", False),
        ("pred_err map_loss auc_gap ndcg@x ndcg@0 rmse@3 auc- r2_score", None),
    ],
)
def test_direction_goes_by_the_whole_name(names, expected):
    assert {is_maximised(name) for name in names.split()} == {expected}


@pytest.mark.parametrize(
    ("case", "name", "words"),
    [
        ("logistic", "loglos", "Did you mean logloss"),
        ("tweedie", "tweedie-nloglik", "tweedie-nloglik@1.5"),
        ("softprob", "rmse", "multi:softprob gives 4"),
        ("logistic", "mlogloss", "num_class"),
        ("squared", "quantile", "quantile_alpha"),
        ("squared", "auc", "from 0 to 1, but row"),
        ("ndcg", "map", "0 or 1, but row"),
        ("squared", "aft-nloglik", "label_lower_bound"),
    ],
)
def test_refusals(case, name, words):
    with pytest.raises(XGBoostError, match=words):
        score(name, CASES[case], problem(CASES[case])[1], random_margins(CASES[case], 400))


@pytest.mark.parametrize("name", ["logloss", "error", "error@0.7", "auc"])
def test_raw_logits_are_scored_as_probabilities(name):
    fields, margins = problem(CASES["logistic"])[1], random_margins(CASES["logistic"], 400)
    assert score(name, CASES["logitraw"], fields, margins) == score(name, CASES["logistic"], fields, margins)


@pytest.mark.parametrize("name", ["auc", "aucpr"])
def test_one_class_has_no_area(name):
    with pytest.warns(UserWarning, match="lacks a class"):
        assert np.isnan(score(name, CASES["logistic"], {"label": np.ones(5)}, np.zeros((1, 5))))


def test_a_zero_label_makes_mape_infinite_unless_its_weight_is_zero():
    fields, margins = {"label": np.array([0.0, 2.0])}, np.ones((1, 2))
    assert score("mape", CASES["squared"], fields, margins) == np.inf
    assert score("mape", CASES["squared"], fields | {"weight": [0, 1]}, margins) == 0.5


def test_huge_predictions_do_not_overflow_the_mean():
    assert score("mae", CASES["squared"], {"label": np.zeros(9)}, np.full((1, 9), 1e308)) == 1e308


@pytest.mark.parametrize("factor", [1e-9, 1e20])
def test_units_do_not_matter(factor):
    label, margins = problem(CASES["gamma"])[1]["label"], random_margins(CASES["gamma"], 400)
    scaled = {"label": label * factor}
    rmse = score("rmse", CASES["squared"], {"label": label}, margins)
    assert score("rmse", CASES["squared"], scaled, margins * factor) == pytest.approx(
        rmse * factor, abs=0, rel=1e-12
    )
    deviance = score("gamma-deviance", CASES["gamma"], {"label": label}, margins)
    assert score("gamma-deviance", CASES["gamma"], scaled, margins + np.log(factor)) == pytest.approx(
        deviance
    )
