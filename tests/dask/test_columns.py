"""Dates and large integers on a cluster."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import hornbeam as hb
from hornbeam import dask as hd
from hornbeam.errors import XGBoostError

Y = pd.Series(np.arange(300.0) % 50)
FRAME = pd.DataFrame({"when": pd.date_range("2024-03-30", periods=300, freq="h").where(Y.index >= 100)})


def spread(frame):
    return dd.from_pandas(frame, npartitions=6)


def matrix(client, frame):
    return hd.DaskDMatrix(client, spread(frame), spread(Y))


def test_a_model_remembers_its_dates(client):
    text, numbers = FRAME.astype(str), pd.DataFrame({"when": Y})
    watched = [(matrix(client, FRAME), "dates"), (matrix(client, text), "text")]
    result = hd.train(client, {}, watched[0][0], 3, evals=watched, verbose_eval=False)
    model = result["booster"]
    assert (
        model.model.schema.time_kinds == {0: "date"}
        and result["history"]["dates"] == result["history"]["text"]
    )
    assert_array_equal(hd.predict(client, model, spread(text)).compute(), model.inplace_predict(FRAME))
    further = hd.train(client, {}, watched[1][0], 2, xgb_model=model)["booster"]
    assert_array_equal(
        further.inplace_predict(text), hb.train({}, hb.DMatrix(FRAME, Y), 5).inplace_predict(FRAME)
    )
    for call in (
        lambda: hd.inplace_predict(client, model, spread(numbers)).compute(),
        lambda: hd.train(client, {}, matrix(client, numbers), 1, xgb_model=model),
        lambda: hd.train(client, {}, watched[0][0], 1, evals=[(matrix(client, numbers), "numbers")]),
    ):
        with pytest.raises(XGBoostError, match="'when' holds numbers"):
            call()


def test_large_integers_beside_a_null(client):
    ids = pd.DataFrame({"id": pd.array([None, *(2**60 + row % 5 for row in range(1, 300))], "Int64")})
    model = hb.train({}, hb.DMatrix(ids.astype("category"), Y), 3)
    further = hd.train(client, {}, matrix(client, ids), 1, xgb_model=model)["booster"]
    expected = hb.train({}, hb.DMatrix(ids.astype("category"), Y), 4).inplace_predict(ids)
    assert_array_equal(hd.predict(client, further, matrix(client, ids)).compute(), expected)
