"""Each loss against its own formula, and under changes that should not matter."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from support.losses import (
    CASES,
    RANKING,
    ROBUST,
    bind,
    derivatives,
    objective_of,
    on_workers,
    problem,
    random_margins,
)

from hornbeam.objectives import OBJECTIVES, statistics
from hornbeam.parallel.communicator import LOCAL

ROW_WISE = [case for case in CASES if case not in RANKING]


def aft_loss(noise, scale):
    def loss(m, fields):
        low, high = fields["label_lower_bound"], fields["label_upper_bound"]
        with np.errstate(all="ignore"):
            z_low, z_high = (np.log(low) - m[0]) / scale, (np.log(high) - m[0]) / scale
            return -np.log(np.where(low == high, noise.pdf(z_low), noise.cdf(z_high) - noise.cdf(z_low)))

    return loss


def expectile_loss(levels):
    def loss(m, fields):
        residual = np.cumsum([m[0], *(1e-6 + np.logaddexp(0, m[1:]))], axis=0) - fields["label"]
        return (np.abs((residual >= 0) - np.c_[levels]) * residual**2).sum(axis=0) / 2

    return loss


def of_label(formula):
    return lambda m, fields: formula(m[0], fields["label"])


def softmax_loss(m, fields):
    return special.logsumexp(m, axis=0) - m[fields["label"].astype(int), np.arange(m.shape[1])]


def cox_loss(m, y):
    return (y > 0) * (np.log((np.abs(y) >= np.abs(y)[:, None]) @ np.exp(m)) - m)


logistic_loss = of_label(lambda m, y: np.logaddexp(0, m) - y * m)
# Each row's loss, and how many times its second derivative the hessian is (None if it is something else).
FORMULAS = {
    "squared": (of_label(lambda m, y: (m - y) ** 2 / 2), 1),
    "logistic": (logistic_loss, 1),
    "soft-logistic": (logistic_loss, 1),
    "logitraw": (logistic_loss, 1),
    "hinge": (of_label(lambda m, y: np.maximum(1 - (2 * y - 1) * m, 0)), None),
    "softprob": (softmax_loss, None),
    "softmax": (softmax_loss, None),
    "log1p": (of_label(lambda m, y: (m - np.log1p(y)) ** 2 / 2), 1),
    "normal": (lambda m, fields: -stats.norm.logpdf(fields["label"], m[0], np.exp(m[1] / 2)), None),
    "tied-cox": (of_label(cox_loss), 1),
    "poisson": (of_label(lambda m, y: np.exp(m) - y * m), None),
    "gamma": (of_label(lambda m, y: y * np.exp(-m) + m), None),
    "tweedie": (of_label(lambda m, y: y * np.exp(-0.3 * m) / 0.3 + np.exp(0.7 * m) / 0.7), None),
    "expectile": (expectile_loss([0.8]), 1),
    "expectiles": (expectile_loss([0.1, 0.5, 0.9]), None),
    "cox": (of_label(cox_loss), 1),
    "aft-normal": (aft_loss(stats.norm, 1.2), 1),
    "aft-logistic": (aft_loss(stats.logistic, 1), 1),
    "aft-extreme": (aft_loss(stats.gumbel_l, 1), 1),
    "squared-log": (of_label(lambda m, y: (np.log1p(m) - np.log1p(y)) ** 2 / 2), None),
    "huber": (of_label(lambda m, y: np.hypot(0.7, m - y)), None),
}


def test_every_objective_has_a_case():
    assert {params["objective"] for params in CASES.values()} == set(OBJECTIVES)


@pytest.mark.parametrize("case", FORMULAS)
def test_derivatives_match_numerical_ones(case):
    (formula, multiple), step = FORMULAS[case], 1e-4
    tied, case = case == "tied-cox", case.removeprefix("tied-")
    _, fields = problem(CASES[case], 40)
    if tied:
        fields["label"] = np.sign(fields["label"]) * np.ceil(np.abs(fields["label"]))
    margins = random_margins(CASES[case], 40) + (1 if case == "squared-log" else 0)
    grad, hess = derivatives(bind(CASES[case], fields), margins)
    steps = step * np.eye(margins.size).reshape(-1, *margins.shape)
    down, middle, up = (
        np.reshape([formula(margins + sign * nudge, fields).sum() for nudge in steps], margins.shape)
        for sign in (-1, 0, 1)
    )
    slope = (up - down) / (2 * step)
    assert_allclose(grad, slope * (np.median(grad / slope) if case in ROBUST else 1), rtol=1e-5, atol=1e-6)
    assert (grad * slope >= 0).all()
    if multiple:
        assert_allclose(hess, multiple * (up - 2 * middle + down) / step**2, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("case", ["absolute", "quantile"])
def test_rounded_losses_have_the_true_slope_away_from_the_corner(case):
    label = np.append(np.random.default_rng(0).normal(size=3000), [-1e4, 1e4])
    grad, _ = derivatives(bind(CASES[case], {"label": label}), np.zeros((1, len(label))))
    assert grad[0, -1] / grad[0, -2] == pytest.approx(-1 if case == "absolute" else -0.8 / 0.2, rel=1e-4)


@pytest.mark.parametrize("case", ["absolute", "huber", "squared-log"])
def test_a_robust_step_stops_at_about_the_label(case):
    label = np.geomspace(1e-2, 1e8, 200)
    margins = np.tile(label[::-1], (objective_of(CASES[case]).n_outputs(1), 1))
    grad, hess = derivatives(bind(CASES[case], {"label": label}), margins)
    residual = margins - label
    slack = np.mean(np.abs(residual) ** 0.5) ** 2 / 4 if case == "huber" else 0
    assert (grad * residual > 0).all()
    assert (np.abs(grad / hess) <= 1.000001 * np.abs(residual) + slack).all()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "case",
    [
        "squared",
        "logistic",
        "soft-logistic",
        "softprob",
        "poisson",
        "gamma",
        "tweedie",
        "squared-log",
        "logitraw",
        "normal",
        "log1p",
    ],
)
def test_the_intercept_is_the_best_constant(case, weighted):
    _, fields = problem(CASES[case], weighted=weighted)
    loss = bind(CASES[case], fields)
    start = loss.to_margin(loss.intercept())
    grad, _ = derivatives(loss, np.repeat(start[:, None], 400, axis=1))
    assert (np.abs(grad.sum(axis=1)) < 1e-5 * np.abs(grad).sum(axis=1)).all()


@pytest.mark.parametrize("unit", [1, 1e5])
def test_pseudo_huber_starts_within_a_slope_of_the_best_constant(unit):
    label = np.append(np.random.default_rng(0).lognormal(size=400), [0] * 9) * unit
    [start] = bind(CASES["huber"], {"label": label}).intercept()
    best = optimize.brentq(lambda m: ((m - label) / np.hypot(0.7, m - label)).sum(), 0, label.max())
    assert abs(start - best) <= 0.7


@pytest.mark.parametrize("case", ["softprob", "poisson", "gamma", "tweedie"])
def test_a_likelihoods_step_is_bounded_however_far_off_the_margin_is(case):
    _, fields = problem(CASES[case])
    margins = np.random.default_rng(0).uniform(-30, 30, random_margins(CASES[case], 400).shape)
    grad, hess = derivatives(bind(CASES[case], fields), margins)
    assert np.abs(grad / hess).max() <= 3.00001


def test_tied_cox_times_give_the_same_gradients_in_any_order():
    _, fields = problem(CASES["cox"])
    label, order = np.sign(fields["label"]) * np.ceil(np.abs(fields["label"])), np.arange(400)[::-1]
    margins = random_margins(CASES["cox"], 400)
    plain = np.array(derivatives(bind(CASES["cox"], {"label": label}), margins))
    assert_allclose(
        derivatives(bind(CASES["cox"], {"label": label[order]}), margins[:, order]), plain[..., order], 1e-6
    )
    assert abs(plain[0].sum()) < 1e-4  # so no round can raise all the margins


@pytest.mark.parametrize("weighted", [False, True])
def test_quantile_intercepts_are_order_statistics(weighted):
    _, fields = problem(CASES["absolute"], 401, weighted)
    for case, levels in (("absolute", [0.5]), ("quantiles", [0.1, 0.5, 0.9])):
        expected = np.quantile(fields["label"], levels, weights=fields.get("weight"), method="inverted_cdf")
        assert_array_equal(bind(CASES[case], fields).intercept(), expected)


def test_workers_find_exact_quantiles_of_awkward_values():
    values = np.random.default_rng(0).choice([-1e300, -2.5, -0.0, 0.0, 5e-324, 1, 1 + 2**-52, 1e300], 100)
    levels = [0, 0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
    expected = np.sort(values)[[0, 9, 29, 49, 59, 69, 79, 89, 99]]
    assert_array_equal(statistics.quantiles(values, None, levels, LOCAL), expected)
    work = lambda part, _, comm: statistics.quantiles(part["label"], None, levels, comm)  # noqa: E731
    for future in on_workers(work, {"label": values}):
        assert_array_equal(future.result(), expected)


@pytest.mark.parametrize("value", [0.1, 1.7e9 + 0.3, 3e-20])
@pytest.mark.parametrize("case", ["squared", "poisson", "gamma", "tweedie", "expectile", *ROBUST])
def test_a_constant_label_is_met_exactly(case, value):
    fields = {"label": np.full(77, value), "weight": np.random.default_rng(0).uniform(0.1, 9, 77)}
    loss = bind(CASES[case], fields)
    assert (loss.intercept() == value).all()
    assert np.isfinite(derivatives(loss, np.tile(loss.to_margin(loss.intercept())[:, None], 77))).all()


@pytest.mark.parametrize("case", ROW_WISE)
def test_whole_weights_repeat_rows_and_zero_drops_them(case):
    _, fields = problem(CASES[case], 150)
    margins, weight = random_margins(CASES[case], 150), np.random.default_rng(2).integers(0, 4, 150)
    weighted = bind(CASES[case], fields | {"weight": weight})
    repeated = bind(CASES[case], {key: np.repeat(value, weight) for key, value in fields.items()})
    assert_allclose(weighted.intercept(), repeated.intercept(), rtol=1e-6, atol=1e-9)
    owner = np.repeat(np.arange(150), weight)
    copies = derivatives(repeated, margins[:, owner])
    margins[:, weight == 0] = 1e300
    for ours, parts in zip(derivatives(weighted, margins), copies, strict=True):
        assert_allclose(ours, [np.bincount(owner, part, 150) for part in parts], rtol=1e-5, atol=1e-6)
        assert not ours[:, weight == 0].any()


@pytest.mark.parametrize("case", ROW_WISE)
def test_scaling_the_weights_scales_the_derivatives(case):
    _, fields = problem(CASES[case], weighted=True)
    margins = random_margins(CASES[case], 400)
    plain, scaled = bind(CASES[case], fields), bind(CASES[case], fields | {"weight": fields["weight"] * 1e-6})
    assert_allclose(scaled.intercept(), plain.intercept(), rtol=1e-5)
    assert_allclose(derivatives(scaled, margins), 1e-6 * np.array(derivatives(plain, margins)), 1e-5, 1e-30)


@pytest.mark.parametrize("factor", [1e-9, 1e12])
@pytest.mark.parametrize("case", ["squared", "absolute", "quantiles", "expectile"])
def test_scaling_the_labels_scales_the_steps(case, factor):
    _, fields = problem(CASES[case])
    margins = random_margins(CASES[case], 400)
    plain, scaled = bind(CASES[case], fields), bind(CASES[case], {"label": fields["label"] * factor})
    assert_allclose(scaled.intercept(), factor * plain.intercept())
    (grad, hess), (scaled_grad, scaled_hess) = (
        derivatives(plain, margins),
        derivatives(scaled, margins * factor),
    )
    assert_allclose(scaled_grad, grad * factor, rtol=1e-5)
    assert_allclose(scaled_hess, hess, rtol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_same_bits_on_any_threads_and_workers(case, weighted):
    n = 13_000
    _, fields = problem(CASES[case], n, weighted)
    margins = random_margins(CASES[case], n)

    def run(part, rows, comm, threads=1):
        loss = bind(CASES[case], part, threads, comm)
        derivatives(loss, margins[:, rows], 0)
        return loss.intercept(), np.array(derivatives(loss, margins[:, rows], 1)), loss.state

    intercept, expected, state = run(fields, slice(None), LOCAL)
    assert_array_equal(run(fields, slice(None), LOCAL, threads=3)[1], expected)
    intercepts, parts, states = zip(*(future.result() for future in on_workers(run, fields)), strict=True)
    assert_array_equal(intercepts, [intercept] * 4)
    assert_array_equal(np.concatenate(parts, axis=-1), expected)
    assert states == (state,) * 4


@pytest.mark.parametrize("case", ROW_WISE)
def test_row_order_does_not_matter(case):
    _, fields = problem(CASES[case], 700, weighted=True)
    margins, order = random_margins(CASES[case], 700), np.random.default_rng(0).permutation(700)
    plain, shuffled = bind(CASES[case], fields), bind(CASES[case], {k: v[order] for k, v in fields.items()})
    assert_array_equal(shuffled.intercept(), plain.intercept())
    assert_array_equal(
        derivatives(shuffled, margins[:, order]), np.array(derivatives(plain, margins))[..., order]
    )


@pytest.mark.parametrize("case", ["squared", "logistic", "poisson", "absolute", "huber", "squared-log"])
def test_each_label_column_is_its_own_problem(case):
    columns = [problem(CASES[case], 600, seed=seed)[1]["label"] for seed in range(3)]
    margins = np.random.default_rng(0).uniform(size=(3, 600))
    joint = bind(CASES[case], {"label": np.column_stack(columns)})
    for k, label in enumerate(columns):
        single = bind(CASES[case], {"label": label})
        assert joint.intercept()[k] == single.intercept()[0]
        assert_array_equal(
            np.array(derivatives(joint, margins))[:, k : k + 1], derivatives(single, margins[[k]])
        )


@pytest.mark.parametrize("case", CASES)
def test_far_margins_give_finite_derivatives(case):
    _, fields = problem(CASES[case])
    margins = np.random.default_rng(0).uniform(-60, 60, random_margins(CASES[case], 400).shape)
    grad, hess = derivatives(bind(CASES[case], fields), margins)
    assert np.isfinite([grad, hess]).all()
    assert (hess >= 0).all()


def test_position_biases_survive_json():
    _, fields = problem(CASES["unbiased"])
    margins, first = random_margins(CASES["unbiased"], 400), bind(CASES["unbiased"], fields)
    before = derivatives(first, margins, 0)
    resumed = bind(CASES["unbiased"], fields, state=json.loads(json.dumps(first.state)))
    after = derivatives(first, margins, 1)
    assert_array_equal(derivatives(resumed, margins, 1), after)
    assert resumed.state == first.state
    assert not np.array_equal(before, after)
