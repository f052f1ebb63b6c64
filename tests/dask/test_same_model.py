"""A cluster gives the model and the scores of one process, bit for bit, however the rows are divided."""

import numpy as np
import pytest
import scipy.sparse as sp
from support.cluster import N, Spread, assert_same_model, table

import hornbeam as hb
from hornbeam import dask as hd

SAMPLED = {"subsample": 0.7, "colsample_bynode": 0.7, "seed": 3}
X, Y = table()
WEIGHT = np.random.default_rng(1).lognormal(size=N) * (np.arange(N) % 1200 >= 310)
QID = np.sort(np.random.default_rng(2).integers(0, 40, N))
GRADES = np.digitize(Y, [0, 2, 4])


def compare(spread, params, data=X, rounds=4, keywords=None, **fields):
    results, client = {}, spread.client
    whole = hb.DMatrix(data, **fields)
    keywords = {"verbose_eval": False} | (keywords or {})
    expected = hb.train(params, whole, rounds, evals=[(whole, "own")], evals_result=results, **keywords)
    parted = hd.DaskDMatrix(client, spread(data), **{name: spread(value) for name, value in fields.items()})
    trained = hd.train(client, params, parted, rounds, evals=[(parted, "own")], **keywords)
    assert type(trained["booster"]) is hb.Booster
    assert_same_model(trained["booster"], expected)
    assert trained["history"] == results
    return expected


@pytest.mark.parametrize(
    ("bounds", "homes"),
    [
        ((0, N), (1,)),
        ((0, 1, N), (2, 0)),
        ((0, 0, 500, 1000, N, N), (0, 2, 1, 2, 0)),
        ((0, 300, 300, 310, 900, 1200, N), (0, 1, 2, 1, 0, 2)),
    ],
)
def test_any_workers_and_partitions(client, bounds, homes):
    compare(Spread(client, bounds, homes), SAMPLED, label=Y)


@pytest.mark.parametrize(
    ("params", "fields"),
    [
        ({"objective": "binary:logistic", "eval_metric": ["auc", "aucpr", "error"]}, {"label": 1 * (Y > 0)}),
        ({"objective": "binary:logistic", "tree_method": "approx", "max_bin": 16}, {"label": 1 * (Y > 0)}),
        ({"objective": "multi:softprob", "num_class": 4, "eval_metric": "auc"}, {"label": GRADES}),
        (
            {"multi_strategy": "multi_output_tree"},
            {"label": np.c_[Y, -Y * Y], "base_margin": np.c_[Y, Y] / 3},
        ),
        ({"sampling_method": "gradient_based", "subsample": 0.4}, {"label": Y, "weight": WEIGHT}),
        ({"min_child_samples": 9}, {"label": Y, "weight": np.floor(WEIGHT)}),
        ({"grow_policy": "lossguide", "max_leaves": 20, "max_depth": 0, "nthread": 2}, {"label": Y}),
        ({"max_depth": 14, "min_child_weight": 0, "max_bin": 1024}, {"label": Y}),
        ({"rate_drop": 0.5, "num_parallel_tree": 2, **SAMPLED}, {"label": Y}),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.6]}, {"label": Y, "weight": WEIGHT}),
        ({"objective": "reg:absoluteerror"}, {"label": Y + 1e9}),
        ({"objective": "survival:cox"}, {"label": np.round(Y) + 0.5}),
        ({"objective": "survival:aft"}, {"label_lower_bound": abs(Y), "label_upper_bound": 2 * abs(Y)}),
        ({"objective": "rank:ndcg", "eval_metric": ["ndcg@5", "auc"]}, {"label": GRADES, "qid": QID}),
        (
            {"objective": "rank:pairwise", "lambdarank_pair_method": "mean", "lambdarank_unbiased": True},
            {"label": GRADES, "qid": QID, "weight": 1.0 + QID % 3},
        ),
    ],
    ids=lambda value: "-".join(value),
)
def test_settings(client, params, fields):
    compare(Spread(client), params, **fields)


@pytest.mark.parametrize("filled", [0.05, 0.5], ids=["sparse page", "dense page"])
@pytest.mark.parametrize("after_dense", [False, True])
def test_sparse_rows_with_columns_that_some_workers_lack(client, after_dense, filled):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(N, 150)) * (rng.random((N, 150)) < filled)
    dense[:900, :20] = 0
    dense[:, 21] = rng.integers(1, 4, N) * (np.arange(N) < N - 50)  # only one worker sees its gaps
    y = dense[:, ::7].sum(axis=1)
    previous = hb.train({}, hb.DMatrix(dense, y), 1) if after_dense else None
    compare(Spread(client), SAMPLED, sp.csr_matrix(dense), keywords={"xgb_model": previous}, label=y)


@pytest.mark.parametrize("form", [lambda X: X, lambda X: sp.csr_matrix(X.iloc[:, :5].to_numpy(float))])
def test_workers_that_hold_only_training_or_only_evaluation_rows(client, form):
    held_X, held_y = table(5, 400)
    params, history = {"eval_metric": ["mae", "rmse"], "eta": 0.9, **SAMPLED}, {}
    keywords = {"early_stopping_rounds": 2, "verbose_eval": False}
    held = hb.DMatrix(form(held_X), held_y)
    expected = hb.train(
        params, hb.DMatrix(form(X), Y), 50, [(held, "held")], evals_result=history, **keywords
    )
    training, holding = Spread(client, (0, 700, N), (1, 2)), Spread(client, (0, 100, 400), (2, 0))
    dtrain = hd.DaskQuantileDMatrix(client, training(form(X)), training(Y))
    dheld = hd.DaskQuantileDMatrix(client, holding(form(held_X)), holding(held_y), ref=dtrain)
    trained = hd.train(client, params, dtrain, 50, evals=[(dheld, "held")], **keywords)
    assert_same_model(trained["booster"], expected)
    assert trained["history"] == history
    assert trained["booster"].best_iteration == expected.best_iteration < 40


def test_custom_objective_whole_data_metric_and_schedule(client):
    def objective(margins, matrix):
        return margins - matrix.get_label(), np.ones(len(margins))

    def order_dependent(margins, matrix):
        return "drift", np.median(np.cumsum((margins - matrix.get_label()) * matrix.get_weight()))

    callbacks = [hb.callback.LearningRateScheduler([0.5, 0.1, 0.7, 0.2])]
    keywords = {"obj": objective, "custom_metric": order_dependent, "callbacks": callbacks}
    compare(Spread(client), SAMPLED, keywords=keywords, label=Y, weight=WEIGHT)


def test_continuing_with_new_categories_and_revising(client):
    first = hb.train({}, hb.DMatrix(X[:200], Y[:200]), 3)
    grown = compare(Spread(client), SAMPLED, keywords={"xgb_model": first}, label=Y)
    assert (first.num_boosted_rounds(), grown.num_boosted_rounds()) == (3, 7)
    revising = {"process_type": "update", "updater": "refresh,prune", "gamma": 5}
    compare(Spread(client), revising, keywords={"xgb_model": grown}, label=-Y)


def test_cuts_of_a_reference_and_feature_weights(client):
    spread, few = Spread(client), Spread(client, (0, 40, 90), (0, 1))
    params, weights = {"colsample_bytree": 0.5}, np.arange(1.0, 8)
    reference = hb.QuantileDMatrix(X[:90], max_bin=9)
    expected = hb.train(params, hb.QuantileDMatrix(X, Y, max_bin=9, ref=reference, feature_weights=weights))
    reference = hd.DaskQuantileDMatrix(client, few(X), max_bin=9)
    dtrain = hd.DaskQuantileDMatrix(
        client, spread(X), spread(Y), max_bin=9, ref=reference, feature_weights=weights
    )
    assert_same_model(hd.train(client, params, dtrain)["booster"], expected)


def test_rows_stay_on_their_workers_and_these_count_as_busy(client):
    spread = Spread(client)
    dtrain = hd.DaskDMatrix(client, spread(X), spread(Y))
    before = dict(client.who_has(dtrain.parts))
    assert len({home for homes in before.values() for home in homes}) == 3

    class Look(hb.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            self.during = dict(client.who_has(dtrain.parts))
            self.idle = [address for address, tasks in client.processing().items() if not tasks]

    hd.train(client, SAMPLED, dtrain, 1, callbacks=[look := Look()])
    assert look.during == before
    assert not look.idle
