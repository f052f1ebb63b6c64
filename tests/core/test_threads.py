"""Any call from any thread sees one whole model: one that a lone thread could have seen."""

import json
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hornbeam as hb

X = np.random.default_rng(0).normal(size=(400, 4))
Y = np.exp(X[:, 0]) + np.sin(np.arange(400)) ** 2
ROUNDS = 40


@pytest.fixture(autouse=True)
def eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def seen_during(write, read):
    """The distinct results of `read` on two threads while `write` runs on this one."""
    done, started = threading.Event(), threading.Barrier(3)

    def reader():
        started.wait()
        seen = {read()}
        while not done.is_set():
            seen.add(read())
        return seen

    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(reader) for _ in range(2)]
        try:
            started.wait()
            write()
        finally:
            done.set()
    return jobs[0].result() | jobs[1].result()


READERS = {
    "rows": lambda booster, _: booster.inplace_predict(X[:300]).tobytes(),
    "training matrix": lambda booster, matrix: booster.predict(matrix).tobytes(),
    "shap": lambda booster, _: booster.predict(hb.DMatrix(X[:3]), pred_contribs=True).tobytes(),
    "file": lambda booster, _: bytes(booster.save_raw()),
    "pickle": lambda booster, _: bytes(pickle.loads(pickle.dumps(booster)).save_raw()),
    "copy": lambda booster, _: bytes(booster.copy().save_raw()),
    "dump": lambda booster, _: tuple(booster.get_dump()),
    "importance": lambda booster, _: json.dumps(booster.get_score()),
    "score": lambda booster, matrix: booster.eval(matrix),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    "params", [{"num_parallel_tree": 2}, {"rate_drop": 0.3}, {"booster": "gblinear"}], ids=str
)
def test_reading_while_another_thread_adds_rounds(params, reader):
    read, matrix = READERS[reader], hb.DMatrix(X, Y)
    alone, shared = (hb.train(params | {"max_depth": 3, "nthread": 1}, matrix, 1) for _ in range(2))
    whole = {read(alone, matrix)}
    for index in range(ROUNDS):
        alone.update(matrix, index)
        whole.add(read(alone, matrix))

    def learn():
        for index in range(ROUNDS):
            shared.update(matrix, index)

    assert seen_during(learn, lambda: read(shared, matrix)) <= whole
    assert shared.save_raw() == alone.save_raw()


def test_readers_do_not_wait_for_a_round():
    matrix = hb.DMatrix(X, Y)
    booster = hb.train({}, matrix, 2)
    booster.update(matrix, 2)
    before = {name: read(booster, matrix) for name, read in READERS.items() if name != "score"}

    def objective(margins, _):
        with ThreadPoolExecutor(1) as pool:
            for name, expected in before.items():
                assert pool.submit(READERS[name], booster, matrix).result(30) == expected, name
        return margins - Y, np.ones(len(Y))

    booster.update(matrix, 3, objective)
    assert booster.num_boosted_rounds() == 4


def test_writers_take_turns():
    matrix = hb.DMatrix(X, Y)
    shared = hb.train({}, matrix, 0)

    def learn(name):
        for index in range(ROUNDS):
            shared.update(matrix, index)
            shared.set_attr(**{f"{name}{index}": index})
            shared.set_param("verbosity", index % 2)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(learn, "abc"))
    assert len(shared.attributes()) == 3 * ROUNDS
    assert np.array_equal(shared.predict(matrix), hb.train({}, matrix, 3 * ROUNDS).predict(matrix))


def test_reloading_a_booster_while_others_predict():
    models = [hb.train(params, hb.DMatrix(X, 100 * Y), 5) for params in ({}, {"objective": "reg:gamma"})]
    files = [model.save_raw() for model in models]
    served = hb.Booster(model_file=files[0])
    seen = seen_during(
        lambda: [served.load_model(file) for file in files * 60], lambda: served.inplace_predict(X[:1])[0]
    )
    assert seen <= {model.inplace_predict(X[:1])[0] for model in models}


def classifiers():
    """Models that differ in their classes, objective, rounds, best round and marker of missing values."""
    few = hb.XGBClassifier(n_estimators=3, missing=X[0, 0], pos_label="no").fit(
        X, np.where(Y > 1.5, "yes", "no")
    )
    many = hb.XGBClassifier(n_estimators=30, early_stopping_rounds=3, validation_fraction=0.2)
    return few, many.fit(X, np.digitize(Y, [1, 2, 3]) * 10)


def auto_classifiers():
    labels = np.where(Y > 1.5, "yes", "no"), np.digitize(Y, [1, 2]) * 10
    return [hb.AutoClassifier(time_budget=0.01, cv=2).fit(X[:60], y[:60]) for y in labels]


@pytest.mark.parametrize("make", [classifiers, auto_classifiers])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "shap_values"])
def test_reloading_an_estimator_while_others_predict(make, method, tmp_path):
    models, files = make(), [tmp_path / "a.json", tmp_path / "b.json"]
    for model, file in zip(models, files, strict=True):
        model.save_model(file)
    served = type(models[0])()
    served.load_model(files[0])

    def answer(model):
        return repr(getattr(model, method)(X[:2]).tolist())

    seen = seen_during(lambda: [served.load_model(file) for file in files * 15], lambda: answer(served))
    assert seen <= set(map(answer, models))


def test_fitting_an_estimator_again_while_others_predict():
    labels = [np.where(Y > 1.5, "yes", "no"), np.digitize(Y, [1, 2, 3]) * 10]
    served = hb.XGBClassifier(n_estimators=2, n_jobs=1)
    whole = {tuple(served.fit(X, y).predict(X[:9])) for y in labels}
    assert (
        seen_during(lambda: [served.fit(X, y) for y in labels * 20], lambda: tuple(served.predict(X[:9])))
        <= whole
    )


def test_setting_parameters_never_undoes_a_fit():
    model = hb.XGBRegressor(n_estimators=1, n_jobs=1).fit(X, Y)

    def fit_many():
        for offset in range(100, 2000, 100):
            model.fit(X, Y + offset)
            time.sleep(0.001)
            assert model.predict(X).mean() == pytest.approx(Y.mean() + offset, abs=1)

    seen_during(fit_many, lambda: model.set_params(n_jobs=1) is model)
