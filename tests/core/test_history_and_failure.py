"""What an object did earlier leaves no trace, and neither does a call that fails."""

import copy
import os
import pickle
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.base import clone
from support.fronts import plane, reloaded

import hornbeam as hb
from hornbeam.core import XGBoostError

X, Y = plane(60)
FRAME = pd.DataFrame({"a": X[:, 0], "kind": np.where(X[:, 1] > 0, "up", "down")})
WIDER = FRAME.assign(kind=np.where(X[:, 2] > 0, "new", FRAME["kind"]))
TASKS = [
    (X, Y > 0),
    (FRAME, np.array(["lo", "mid", "hi"])[np.digitize(Y, [-1, 1])]),
    (sp.csr_matrix(X[:, :2] * (X[:, :2] > 0)), np.digitize(Y, [-1, 0, 1]) + 5),
    (WIDER, np.where(Y > 1, 2.0, -1.0)),
]
CHANGES = {
    "max_depth": [1, 3, None],
    "learning_rate": [0.1, None],
    "subsample": [0.5, None],
    "max_bin": [4, None],
    "random_state": [1, None],
    "tree_method": ["approx", None],
    "rate_drop": [0.5, None],
    "n_jobs": [1, 3],
}


def pick(rng, options):
    return options[rng.integers(len(options))]


def a_change(rng):
    name = pick(rng, list(CHANGES))
    return {name: pick(rng, CHANGES[name])}


@pytest.mark.parametrize("seed", range(12))
def test_an_estimator_with_any_past_equals_a_fresh_one(seed):
    rng, model = np.random.default_rng(seed), hb.XGBClassifier(n_estimators=3)
    for step in ["fit", *rng.choice(["fit", "fail", "load", "set", "pickle"], 10)]:
        if step in ("fit", "load"):
            x, y = pick(rng, TASKS)
            watched = pick(rng, [None, [(x, y)]])
            fresh = clone(model).fit(x, y, eval_set=watched, verbose=False)
        if step == "fit":
            model.fit(x, y, eval_set=watched, verbose=False)
            assert model.get_booster().save_raw() == fresh.get_booster().save_raw()
            assert hasattr(model, "evals_result_") == bool(watched)
        elif step == "load":
            model.load_model(fresh.get_booster().save_raw())
        elif step == "fail":
            with pytest.raises(XGBoostError):
                model.fit(*pick(rng, TASKS), eval_set=[(np.zeros((60, 9)), y)])
        elif step == "set":
            model.set_params(**a_change(rng))
        else:
            model = pickle.loads(pickle.dumps(model))
        assert_array_equal(model.predict_proba(x), fresh.predict_proba(x))
        assert_array_equal(model.predict(x), fresh.predict(x), strict=True)


@pytest.mark.parametrize("seed", range(12))
def test_a_booster_and_its_matrices_with_any_past_equal_fresh_ones(seed):
    rng = np.random.default_rng(seed)
    sources = [{"data": frame, "label": Y} for frame in (FRAME, WIDER)]
    matrices = [hb.DMatrix(**source) for source in sources]
    booster = hb.train({}, matrices[0], 1)
    earlier = booster.save_raw()
    for step in rng.choice(["update", "update", "set", "weight", "label", "base_margin", "load", "copy"], 25):
        at, fresh = rng.integers(2), reloaded(booster, "ubj")
        if step == "update":
            booster.update(matrices[at], 0)
            fresh.update(hb.DMatrix(**sources[at]), 0)
        elif step == "set":
            change = a_change(rng)
            booster.set_param(change)
            fresh.set_param(change)
        elif step == "load":
            booster.load_model(earlier)
            fresh = hb.Booster(model_file=earlier)
        elif step == "copy":
            earlier, booster = booster.save_raw(), copy.copy(booster)
        else:
            sources[at][step] = rng.integers(0, 4, 60)
            matrices[at].set_float_info(step, sources[at][step])
        assert booster.save_raw() == fresh.save_raw()
        for matrix, source in zip(matrices, sources, strict=True):
            assert booster.eval(matrix) == fresh.eval(hb.DMatrix(**source))
            assert_array_equal(booster.predict(matrix), fresh.predict(hb.DMatrix(**source)))


def state(model):
    if isinstance(model, hb.XGBModel):
        return (
            repr(model),
            model.classes_.tolist(),
            hasattr(model, "evals_result_"),
            state(model.get_booster()),
        )
    saved = model.__getstate__()
    return copy.deepcopy(saved), saved["model"] and model.inplace_predict(WIDER).tolist()


def nan_gradients(margins, _):
    return margins * np.nan, np.ones_like(margins)


@pytest.mark.parametrize("start", ["empty", "cached", "trained"])
@pytest.mark.parametrize(
    "call",
    [
        lambda booster: booster.update(hb.DMatrix(WIDER, Y > 0), 0, nan_gradients),
        lambda booster: booster.boost(hb.DMatrix(WIDER), 0, grad=Y[1:], hess=Y[1:]),
        lambda booster: booster.update(hb.DMatrix(WIDER, Y), 0),
        lambda booster: booster.update(hb.QuantileDMatrix(WIDER, Y > 0, max_bin=5), 0),
        lambda booster: booster.set_param({"eta": 0.1, "max_depth": -1}),
        lambda booster: booster.set_param("eta", -1),
        lambda booster: booster.set_param({"eta": 0.1, "objective": "reg:unheard-of"}),
        lambda booster: booster.load_model(b"{}"),
        lambda booster: booster.load_config("{}"),
        lambda booster: hb.Booster({"eta": 1}, [hb.DMatrix(WIDER, Y), hb.DMatrix(X)], booster),
        lambda booster: hb.train({"eta": 1}, hb.DMatrix(WIDER, Y), obj=nan_gradients, xgb_model=booster),
    ],
)
def test_a_refused_call_leaves_a_booster_as_it_was(start, call):
    matrix = hb.DMatrix(FRAME, Y > 1)
    booster, twin = (
        hb.Booster({"objective": "binary:logistic", "max_bin": 9}, None if start == "empty" else [matrix])
        for _ in range(2)
    )
    for each in (booster, twin) if start == "trained" else ():
        each.update(matrix, 0)
        each.best_iteration = 0
    with pytest.raises(XGBoostError):
        call(booster)
    assert state(booster) == state(twin)
    for each in (booster, twin):
        each.update(matrix, 0)
    assert state(booster) == state(twin)


def interrupted(call, at):
    """Raises KeyboardInterrupt as the library enters its function number `at`. Returns the count entered."""
    entered, library = 0, str(Path(hb.__file__).parent)

    def trace(frame, *_):
        nonlocal entered
        code = frame.f_code
        # An exception in a generator that is being discarded would only be printed.
        if code.co_filename.startswith(library) and not code.co_flags & 0x20:
            entered += 1
            if entered == at:
                raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return None
    finally:
        sys.settrace(previous)
    return entered


def a_classifier():
    return hb.XGBClassifier(n_estimators=1, n_jobs=1).fit(FRAME, Y > 0, eval_set=[(FRAME, Y > 0)], verbose=0)


def a_booster(**params):
    return hb.train({"nthread": 1} | params, hb.DMatrix(FRAME, Y), 2)


def other_file():
    return hb.XGBClassifier(n_estimators=1, max_depth=2).fit(WIDER, TASKS[1][1]).get_booster().save_raw()


@pytest.mark.parametrize(
    ("make", "call"),
    [
        (a_classifier, lambda model, _: model.fit(WIDER, TASKS[1][1])),
        (a_classifier, lambda model, _: model.fit(WIDER, Y > 1, xgb_model=model)),
        (a_classifier, lambda model, raw: model.load_model(raw)),
        (a_classifier, lambda model, _: model.set_params(max_depth=2, eta=0.1)),
        (a_booster, lambda model, _: model.update(hb.DMatrix(WIDER, Y), 0)),
        (lambda: a_booster(one_drop=1), lambda model, _: model.update(hb.DMatrix(WIDER, Y), 0)),
        (a_booster, lambda model, raw: model.load_model(raw)),
        (a_booster, lambda model, _: model.set_param({"base_score": 3, "objective": "count:poisson"})),
    ],
)
def test_ctrl_c_at_any_point_leaves_the_object_as_it_was(make, call):
    raw, stored, threads = other_file(), pickle.dumps(make()), threading.active_count()
    before, model = state(pickle.loads(stored)), pickle.loads(stored)
    call(pickle.loads(stored), raw)  # fills the library's caches, so that later calls take the same steps
    n_points = interrupted(lambda: call(model, raw), 0)
    drawn = np.random.default_rng(0).integers(1, n_points, 25).tolist()
    for at in {*drawn, *range(max(n_points - 15, 1), n_points + 1)}:
        model = pickle.loads(stored)
        if interrupted(lambda model=model: call(model, raw), at) is None:
            assert state(model) == before, at
    assert threading.active_count() == threads


@pytest.mark.parametrize("write", ["save_model", "dump_model", "save_binary"])
@pytest.mark.parametrize("fault", [OSError, KeyboardInterrupt])
def test_a_write_that_fails_at_its_last_step_leaves_the_old_file(tmp_path, monkeypatch, write, fault):
    def fail(*_):
        raise fault

    owner, path = hb.DMatrix(X, Y) if write == "save_binary" else a_booster(), tmp_path / "old.json"
    path.write_text("old")
    monkeypatch.setattr(os, "replace", fail)
    with pytest.raises((fault, XGBoostError)):
        getattr(owner, write)(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
