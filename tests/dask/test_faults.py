"""Errors reach the client as they are, lost workers cost no more than a round, and nothing hangs."""

import os
import pickle
import time

import dask.array as da
import numpy as np
import pytest
from distributed import get_worker
from support.cluster import N, Spread, assert_same_model, table

import hornbeam as hb
from hornbeam import dask as hd
from hornbeam.errors import XGBoostError

X, Y = table()
PARAMS = {"subsample": 0.7, "colsample_bynode": 0.7, "eta": 0.5}


def assert_workers_let_go(client):
    def busy(dask_worker):
        import threading

        threads = [thread for thread in threading.enumerate() if thread.name.startswith("hornbeam")]
        return bool(dask_worker.state.actors or threads)

    deadline = time.monotonic() + 30
    while any(client.run(busy).values()):
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("rank", [0, 2])
def test_one_workers_error_is_the_clients(client, rank):
    spread = Spread(client)
    faulty, calls = spread.workers[rank], []

    def objective(margins, matrix):
        calls.append(None)
        if get_worker().address == faulty and len(calls) == 3:
            raise ConnectionError("the user's own")
        return margins - matrix.get_label(), np.ones(len(margins))

    with pytest.raises(ConnectionError, match="the user's own") as caught:
        hd.train(client, {}, hd.DaskDMatrix(client, spread(X), spread(Y)), obj=objective)
    assert faulty in caught.value.__notes__[0]
    assert caught.value.booster.num_boosted_rounds() == 2
    assert_workers_let_go(client)


def test_bad_input_is_named(client):
    spread = Spread(client)
    labels = np.where(np.isin(np.arange(N), [305, 1000]), 7.0, 0.0)
    dtrain = hd.DaskDMatrix(client, spread(X), spread(labels))
    for params, message in [
        ({"objective": "binary:logistic"}, "row 305 has 7"),
        ({"booster": "gblinear"}, "gblinear"),
        ({"tree_method": "exact"}, "exact"),
        ({"max_dept": 2}, "max_depth"),
    ]:
        with pytest.raises(XGBoostError, match=message):
            hd.train(client, params, dtrain)
    with pytest.raises(XGBoostError, match="In partition 2: label holds NaN at row 5"):
        hd.DaskDMatrix(client, spread(X), spread(np.where(np.arange(N) == 305, np.nan, 0)))
    with pytest.raises(XGBoostError, match="`label` has 1 partitions and the data has 6"):
        hd.DaskDMatrix(client, spread(X), da.from_array(Y))
    with pytest.raises(XGBoostError, match="qid must be sorted"):
        hd.DaskDMatrix(client, spread(X), spread(Y), qid=spread(np.arange(N) % 900))
    with pytest.raises(TypeError, match="`label` must be a Dask array"):
        hd.DaskDMatrix(client, spread(X), Y)
    for fields, message in [({}, "no labels"), ({"label": Y, "weight": 0 * Y}, "Every weight is zero")]:
        with pytest.raises(XGBoostError, match=message):
            hd.train(
                client, {}, hd.DaskDMatrix(client, spread(X), **{k: spread(v) for k, v in fields.items()})
            )
    with pytest.raises(XGBoostError, match="no rows"):
        hd.train(client, {}, hd.DaskDMatrix(client, da.zeros((0, 3)), da.zeros(0)))


class Kill(hb.callback.TrainingCallback):
    """Ends a worker's process after round 1."""

    def __init__(self, client, address):
        self.client, self.address = client, address

    def after_iteration(self, model, epoch, evals_log):
        if epoch == 1:
            self.client.run(os._exit, 1, workers=[self.address], on_error="ignore")


def test_workers_killed_between_and_within_rounds(client, tmp_path, caplog):
    spread, history, mark = Spread(client), {}, tmp_path / "died"
    victim, calls = spread.workers[2], []

    def objective(margins, matrix):
        calls.append(None)
        if (
            len(calls) == 3
            and type(matrix) is not hb.DMatrix
            and get_worker().address == victim
            and not mark.exists()
        ):
            mark.touch()
            os._exit(1)
        return margins - matrix.get_label(), np.ones(len(margins))

    keywords = {"obj": objective, "verbose_eval": False, "early_stopping_rounds": 3}
    dtrain = hd.DaskDMatrix(client, spread(X), spread(Y))
    callbacks = [Kill(client, spread.workers[0]), hb.callback.TrainingCheckPoint(tmp_path, "m", True, 6)]
    trained = hd.train(client, PARAMS, dtrain, 7, evals=[(dtrain, "own")], callbacks=callbacks, **keywords)
    whole = hb.DMatrix(X, Y)
    expected = hb.train(PARAMS, whole, 7, [(whole, "own")], evals_result=history, **keywords)
    assert mark.exists()
    assert "resumes after round 2" in caplog.text
    assert "resumes after round 4" in caplog.text
    assert_same_model(trained["booster"], expected)
    assert trained["history"] == history
    saved = pickle.loads((tmp_path / "m_6.pkl").read_bytes())
    assert type(saved) is hb.Booster
    assert saved.get_dump() == expected.get_dump()


def test_data_that_cannot_be_recomputed(client):
    workers = sorted(client.nthreads())
    futures = [
        client.scatter(np.random.default_rng(i).random((50, 2)), workers=[w]) for i, w in enumerate(workers)
    ]
    data = da.Array(
        {("scattered", i, 0): each for i, each in enumerate(futures)}, "scattered", ((50,) * 3, (2,)), float
    )
    dtrain = hd.DaskDMatrix(client, data, data[:, 0])
    with pytest.raises(XGBoostError, match="cannot compute it again") as caught:
        hd.train(client, {}, dtrain, 5, callbacks=[Kill(client, workers[1])])
    assert caught.value.booster.num_boosted_rounds() == 2
    assert_workers_let_go(client)


def test_data_that_comes_out_otherwise(client):
    data = da.zeros((90, 2), chunks=(30, 2)).map_blocks(
        lambda block: np.random.default_rng().random(block.shape)
    )
    dtrain = hd.DaskDMatrix(client, data, data[:, 0])
    (home,) = client.who_has(dtrain.parts)[dtrain.parts[0].key]
    with pytest.raises(XGBoostError, match="other rows"):
        hd.train(client, {}, dtrain, 5, callbacks=[Kill(client, home)])
