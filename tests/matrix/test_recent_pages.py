"""A search bins its data only twice, and changed data is always binned afresh."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import hornbeam as hb
from hornbeam.matrix import pages, recent_pages

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 12))
Y = X.sum(axis=1)


@pytest.fixture
def binnings(monkeypatch):
    hb.forget_pages()
    calls, find_cuts = [], pages.find_cuts
    monkeypatch.setattr(pages, "find_cuts", lambda *given: calls.append(1) or find_cuts(*given))
    return calls


def fitted(data, weight=None, **params):
    return (
        hb.XGBRegressor(n_estimators=3, **params).fit(data, Y, sample_weight=weight).get_booster().save_raw()
    )


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, pd.DataFrame, sp.csr_array])
def test_equal_data_is_binned_twice(binnings, form):
    assert len({bytes(fitted(form(X))) for _ in range(5)}) == 1
    assert len(binnings) == 2


def test_one_fit_keeps_nothing(binnings):
    fitted(X)
    assert not recent_pages._kept


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sp.csr_array])
@pytest.mark.parametrize("change", ["value", "weight", "missing", "max_bin"])
def test_a_change_is_never_missed(binnings, form, change):
    values, weight, params = X.round(1), np.ones(len(X)), {}
    for _ in range(3):
        fitted(form(values), weight)
    if change == "value":
        values[7, 11] = 50
    elif change == "weight":
        weight[7] = 0
    else:
        params = {"missing": 0.5} if change == "missing" else {"max_bin": 8}
    model = fitted(form(values), weight, **params)
    assert len(binnings) == 3
    hb.forget_pages()
    assert model == fitted(form(values), weight, **params)


def test_the_kept_pages_stay_within_their_limit(binnings, monkeypatch):
    monkeypatch.setattr(recent_pages, "MOST_BYTES", 300_000)
    for shift in [*range(10)] * 2:
        fitted(X + shift)
    assert 0 < sum(each.n_bytes for each in recent_pages._kept) <= 300_000
