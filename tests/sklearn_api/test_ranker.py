"""`XGBRanker`: ways of giving queries, scoring and validation."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GroupKFold, cross_val_score
from support import oracle

from hornbeam.core import XGBoostError
from hornbeam.sklearn import XGBRanker

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 2)).round(1)
y = np.digitize(X[:, 0] + rng.normal(size=300), [0, 1])
qid = np.sort(rng.integers(0, 20, 300))
sizes = np.bincount(qid)
columns = {"a": X[:, 0], "qid": qid, "b": X[:, 1]}
frame = pd.DataFrame(columns)


def ranker(**params):
    return XGBRanker(**{"n_estimators": 3, "max_depth": 2} | params)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_group_qid_and_a_column_agree(container):
    expected = ranker().fit(X, y, group=sizes).predict(X)
    np.testing.assert_array_equal(ranker().fit(X, y, qid=qid).predict(X), expected)
    model = ranker().fit(container(columns), y)
    assert list(model.feature_names_in_) == ["a", "b"]
    np.testing.assert_array_equal(model.predict(container(columns)), expected)


def test_results_are_xgboosts():
    def spread(truth, scores):
        return np.mean(truth * scores)

    # The starting margins break ties, which the two libraries score differently.
    start = np.random.default_rng(0).normal(0, 0.01, len(y))
    ours, theirs = (
        kind(n_estimators=3, max_depth=2, eval_metric=["ndcg@5", spread], base_score=0).fit(
            frame, y, base_margin=start, eval_set=[(frame, y)], base_margin_eval_set=[start], verbose=False
        )
        for kind in (XGBRanker, oracle().XGBRanker)
    )
    np.testing.assert_allclose(ours.predict(frame), theirs.predict(frame), atol=1e-4)
    for metric, scores in theirs.evals_result()["validation_0"].items():
        np.testing.assert_allclose(ours.evals_result()["validation_0"][metric], scores, atol=1e-4)
    by_query = [spread(y[qid == query], ours.predict(frame)[qid == query]) for query in np.unique(qid)]
    assert ours.score(frame, y) == pytest.approx(np.mean(by_query))


def test_score_is_that_of_the_best_round():
    head, tail = qid < 12, qid >= 12
    model = ranker(n_estimators=50, max_depth=6, early_stopping_rounds=3, eval_metric="ndcg@5")
    model.fit(frame[head], y[head], eval_set=[(frame[tail], y[tail])], verbose=False)
    assert model.score(frame[tail], y[tail]) == pytest.approx(model.best_score)


def test_validation_fraction_holds_out_whole_queries():
    seen = []

    def record(truth, scores):
        seen.append((int(truth[0]), len(truth)))
        return 0.0

    model = ranker(n_estimators=1, objective="rank:pairwise", validation_fraction=0.25, eval_metric=record)
    model.fit(X, qid, qid=qid, sample_weight=np.arange(1, 21))
    assert len(seen) == 5
    assert all(sizes[query] == size for query, size in seen)


def test_cross_validation_with_scikit_learns_ndcg():
    scores = cross_val_score(ranker(eval_metric=ndcg_score), frame, y, groups=qid, cv=GroupKFold(2))
    assert (scores > 0.7).all()


def test_queries_are_required_once():
    with pytest.raises(XGBoostError, match="`qid` is required"):
        ranker().fit(X, y)
    with pytest.raises(XGBoostError, match="eval_qid"):
        ranker().fit(X, y, qid=qid, eval_set=[(X, y)])
    with pytest.raises(XGBoostError, match="only one"):
        ranker().fit(frame, y, group=sizes)
    with pytest.raises(XGBoostError, match="column `qid`"):
        ranker().score(X, y)
    with pytest.raises(XGBoostError, match="objective"):
        ranker(objective=print).fit(frame, y)
