"""What objectives refuse, and how they say so; links; a user's own gradients."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.losses import CASES, bind, info_of, objective_of, on_workers, problem

from hornbeam.data.info import RowInfo
from hornbeam.errors import XGBoostError
from hornbeam.metrics.base import outputs_of
from hornbeam.objective import pack_gradients
from hornbeam.parallel.communicator import LOCAL
from hornbeam.parallel.thread_pool import ThreadPool


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(XGBoostError, match="Did you mean binary:logistic"):
        objective_of({"objective": "binary:logistc"})


@pytest.mark.parametrize(
    ("case", "bad"),
    [
        *[("logistic", 2), ("hinge", -1), ("softprob", 4), ("softprob", 0.5), ("poisson", -1), ("gamma", 0)],
        *[("tweedie", -1), ("squared-log", -1), ("ndcg", 32), ("ndcg", 0.5), ("map", 2)],
    ],
)
def test_every_worker_names_the_first_bad_row(case, bad):
    _, fields = problem(CASES[case])
    fields["label"][[317, 390]] = bad
    for future in on_workers(lambda part, _, comm: bind(CASES[case], part, comm=comm), fields):
        with pytest.raises(
            XGBoostError, match=f"{CASES[case]['objective']} needs labels .* row 317 has {bad}"
        ):
            future.result()


@pytest.mark.parametrize("case", ["softprob", "quantile", "expectile", "cox", "ndcg"])
def test_some_objectives_take_one_label_column(case):
    with pytest.raises(XGBoostError, match="one column of labels, not 2"):
        bind(CASES[case], {"label": np.ones((5, 2))})


@pytest.mark.parametrize(
    ("case", "words"), [("squared", "needs labels"), ("aft-normal", "label_lower_bound")]
)
def test_absent_labels(case, words):
    with pytest.raises(XGBoostError, match=words):
        objective_of(CASES[case]).bind(RowInfo(), 5, ThreadPool(1), LOCAL)


def test_crossed_bounds():
    info = RowInfo(label_lower_bound=np.array([1.0, 3.0]), label_upper_bound=np.array([2.0, 2.0]))
    with pytest.raises(XGBoostError, match=r"row 1 has \[3.0, 2.0\]"):
        objective_of(CASES["aft-normal"]).bind(info, 2, ThreadPool(1), LOCAL)


@pytest.mark.parametrize(("case", "bad"), [("logistic", 1.5), ("poisson", 0), ("aft-normal", -1)])
def test_base_score_out_of_range(case, bad):
    with pytest.raises(XGBoostError, match="base_score"):
        objective_of(CASES[case]).to_margin(np.array([bad]))


@pytest.mark.parametrize(
    ("case", "label"), [("logistic", 0), ("logistic", 1), ("poisson", 0), ("tweedie", 0)]
)
def test_labels_at_the_edge_of_the_range_have_a_margin(case, label):
    loss = bind(CASES[case], {"label": np.full(9, label)})
    margin = loss.to_margin(loss.intercept())
    assert np.isfinite(margin).all()
    assert_allclose(loss.transform(margin[None]), label, atol=2e-6)


@pytest.mark.parametrize("case", CASES)
def test_prediction_and_metrics_share_a_link_and_rows_stand_alone(case):
    objective = objective_of(CASES[case] | ({"num_class": 19} if "num_class" in CASES[case] else {}))
    margins = np.random.default_rng(0).normal(size=(2000, objective.n_outputs(1))) * 20
    outputs = objective.link.outputs(margins.copy())
    assert_allclose(outputs, outputs_of(objective.link, margins.T.copy(), ThreadPool(1)).T, rtol=1e-9)
    for row in range(20):
        assert_array_equal(objective.link.outputs(margins[[row]]), outputs[[row]])
    assert len(objective.transform(margins[:0])) == 0


@pytest.mark.parametrize(
    ("offset", "factor", "needed"),
    [
        (0, 1, False),
        (100, 1, False),
        (0, 1e20, False),
        (0, 1e-9, False),
        (5, 0, False),
        (1e7, 1, True),
        (-2e9, 1, True),
    ],
)
def test_float64_output_only_when_float32_loses_the_signal(offset, factor, needed):
    label = np.random.default_rng(0).normal(size=300) * factor + offset
    label[0] = 0
    assert objective_of(CASES["squared"]).needs_float64_output(info_of({"label": label}), LOCAL) is needed


@pytest.mark.parametrize(
    "carry", [np.asfortranarray, np.ravel, pd.DataFrame, np.ndarray.tolist, lambda a: a.astype(">i2")]
)
def test_custom_gradients_in_any_container(carry):
    grad, out = np.arange(6.0).reshape(3, 2), np.empty((2, 6), np.float32)
    pack_gradients(carry(grad), carry(grad + 10), out)
    assert_array_equal(out, [[0, 10, 2, 12, 4, 14], [1, 11, 3, 13, 5, 15]])


@pytest.mark.parametrize(
    ("hess", "words"),
    [
        (np.ones((2, 3)), r"shape \(2, 3\); it must be \(3, 2\)"),
        (None, "real numbers"),
        (["a"] * 6, "real numbers"),
    ],
)
def test_bad_custom_gradients_leave_the_output_alone(hess, words):
    out = np.zeros((2, 6), np.float32)
    with pytest.raises(XGBoostError, match=f"hessian.*{words}"):
        pack_gradients(np.ones((3, 2)), hess, out)
    assert not out.any()
