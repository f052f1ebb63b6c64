"""What must hold for every combination of parameters and every shape of data, tried on seeded cases.

`HORNBEAM_FUZZ_SEEDS=1000:1500 pytest tests/fuzz` runs that range of seeds instead of the usual ones.
"""

import os
import pickle
import re

import numpy as np
import pytest
from fuzz.cases import draw_case
from numpy.testing import assert_array_equal
from support.batches import Slices

import hornbeam as hb
from hornbeam.errors import XGBoostError
from hornbeam.external import batches
from hornbeam.model.tree import LEAF

SEEDS = range(*map(int, os.environ.get("HORNBEAM_FUZZ_SEEDS", "0:150").split(":")))
# Some drawn problems cannot be fitted, and these errors rightly say so.
REFUSALS = "No split is possible|Training diverged"


@pytest.mark.parametrize("seed", SEEDS)
def test_case(seed, monkeypatch):
    monkeypatch.setattr(batches, "LARGEST_BUFFER", batches.SMALLEST_BUFFER)  # so that pages are many
    case = draw_case(seed)
    # Pytest shows this when the case fails.
    print(f"To repeat: HORNBEAM_FUZZ_SEEDS={seed}:{seed + 1} pytest tests/fuzz\n{case}")
    try:
        booster = train(case)
    except XGBoostError as error:
        if not re.search(REFUSALS, str(error)):
            raise
        with pytest.raises(XGBoostError, match=re.escape(str(error))):
            train(case, nthread=3)
        return
    for check in CHECKS:
        check(case, booster)


def matrix_of(case):
    return hb.DMatrix(case.data, **case.fields)


def train(case, matrix=None, rounds=None, start=None, **params):
    matrix = matrix_of(case) if matrix is None else matrix
    return hb.train(case.params | params, matrix, rounds or case.rounds, xgb_model=start, verbose_eval=False)


def margins(case, booster):
    """From the model alone, with nothing that training kept."""
    return booster.inplace_predict(
        case.data, predict_type="margin", base_margin=case.fields.get("base_margin"), strict_shape=True
    )


def check_training_margins(case, booster):
    """A booster in training answers from the margins that it keeps, for the training set and an eval set."""
    matrix, backwards = matrix_of(case), case.contain(case.values[::-1])
    fields = {name: field if name == "qid" else field[::-1] for name, field in case.fields.items()}
    held_out = hb.DMatrix(backwards, **fields)
    stepped = hb.Booster(case.params, [matrix, held_out])
    for index in range(case.rounds):
        stepped.update(matrix, index)
        stepped.eval(held_out)
    expected = margins(case, booster)
    assert np.isfinite(expected).all()
    assert_array_equal(stepped.predict(matrix, output_margin=True, strict_shape=True), expected)
    assert_array_equal(stepped.predict(held_out, output_margin=True, strict_shape=True), expected[::-1])


def check_few_rows(case, booster):
    """Small batches take paths of their own."""
    expected = booster.inplace_predict(case.data, strict_shape=True)
    for size in (1, 5, 257):
        assert_array_equal(booster.inplace_predict(case.data[:size], strict_shape=True), expected[:size])


def check_threads(case, booster):
    threaded = train(case, nthread=2 + case.seed % 3)
    assert threaded.save_raw() == booster.save_raw()
    assert_array_equal(margins(case, threaded), margins(case, booster))


def check_saving(case, booster):
    copies = [hb.Booster(model_file=booster.save_raw(form)) for form in ("json", "ubj")]
    for copy in (*copies, pickle.loads(pickle.dumps(booster))):
        assert_array_equal(margins(case, copy), margins(case, booster))
        assert_array_equal(copy.inplace_predict(case.data), booster.inplace_predict(case.data))
        assert copy.save_raw() == booster.save_raw()


def check_resuming(case, booster):
    first = 1 + case.seed % (case.rounds - 1)
    begun = train(case, rounds=first)
    for start in (begun.save_raw("json"), pickle.loads(pickle.dumps(begun)), begun):
        assert train(case, rounds=case.rounds - first, start=start).save_raw() == booster.save_raw()


def check_pages(case, booster):
    if case.params.get("tree_method") == "exact":
        return  # it needs a DMatrix in memory
    linear = case.params["booster"] == "gblinear"
    for kind in [hb.QuantileDMatrix] if linear else [hb.QuantileDMatrix, hb.ExtMemQuantileDMatrix]:
        matrix = kind(Slices(case.data, case.cuts, **case.fields), max_bin=case.params.get("max_bin"))
        paged = train(case, matrix, nthread=1 + case.seed % 2)
        assert paged.save_raw() == booster.save_raw(), kind.__name__
        assert paged.eval(matrix) == booster.eval(matrix_of(case)), kind.__name__
        assert_array_equal(
            booster.predict(matrix, output_margin=True, strict_shape=True), margins(case, booster)
        )


def check_shap_sums(case, booster):
    size = (3, 20, 70)[case.seed % 3]  # each takes a kernel of another width
    base_margin = case.fields["base_margin"][:size] if "base_margin" in case.fields else None
    matrix, expected = hb.DMatrix(case.data[:size], base_margin=base_margin), margins(case, booster)[:size]
    exact, rough, pairs = (
        booster.predict(matrix, strict_shape=True, **dict.fromkeys(flags, True)).astype(float)
        for flags in (["pred_contribs"], ["pred_contribs", "approx_contribs"], ["pred_interactions"])
    )
    for parts, whole in ((exact, expected), (rough, expected), (pairs, exact)):
        np.testing.assert_allclose(parts.sum(-1), whole, rtol=0, atol=1e-5 * np.abs(parts).max() + 1e-12)


def check_monotone_constraints(case, booster):
    signs = case.params.get("monotone_constraints", [])
    for feature in np.flatnonzero(signs)[:4]:
        seen = case.values[:60, feature]
        grid = np.unique([*seen[~np.isnan(seen)], -1e10, -0.5, 0, 0.5, 1e10])
        rows = np.repeat(case.values[:12], len(grid), axis=0)
        rows[:, feature] = np.resize(grid, len(rows))
        found = booster.inplace_predict(
            case.contain(rows, dense=True), predict_type="margin", strict_shape=True
        )
        steps = np.diff(found.reshape(-1, len(grid), found.shape[1]), axis=1) * signs[feature]
        wrong = np.flatnonzero((steps < 0).any(axis=(0, 2)))
        assert not wrong.size, f"feature {feature} goes the wrong way from {grid[wrong]} to {grid[wrong + 1]}"


def check_interaction_constraints(case, booster):
    groups = case.params.get("interaction_constraints")
    if not groups:
        return
    for tree in booster.model.learner.trees:
        paths = [(0, set())]
        for index, above in paths:
            node = tree.nodes[index]
            if node["left"] != LEAF:
                used = above | {int(node["feature"])}
                assert len(used) == 1 or any(used <= set(group) for group in groups), used
                paths += [(node["left"], used), (node["right"], used)]


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]
