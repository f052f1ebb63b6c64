"""Clusters that start late or close at once, and clients that are not the default."""

import threading

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import hornbeam as hb
from hornbeam import dask as hd

X = np.random.default_rng(0).normal(size=(2000, 4))
Y = X[:, 0]


def test_a_client_that_is_not_the_default_waits_for_the_first_worker(caplog):
    address = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, dashboard_address=None, **address) as cluster,
        Client(cluster, set_as_default=False) as client,
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
    ):
        timer = threading.Timer(2, cluster.scale, [1])
        timer.start()
        model, rows = hd.DaskXGBClassifier(n_estimators=2), da.from_array(X, (500, -1))
        model.client = client
        try:
            model.fit(rows, da.from_array(Y > 0, 500))
        finally:
            timer.join()
        expected = hb.XGBClassifier(n_estimators=2).fit(X, Y > 0).predict_proba(X)
        assert_array_equal(client.compute(model.predict_proba(rows)).result(), expected)
    assert caplog.text.count("no workers yet") == 1


def test_no_task_outlasts_training(client):
    def running(dask_worker):
        return [task.key for task in dask_worker.state.long_running | dask_worker.state.executing]

    matrix = hd.DaskDMatrix(client, da.from_array(X, (500, -1)), da.from_array(Y, 500))
    for _ in range(3):
        hd.train(client, {}, matrix, 1)
        assert not np.concatenate(list(client.run(running).values())).size
