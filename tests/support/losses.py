"""Runs losses and metrics on bare arrays: alone, or on workers that are threads of this process."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.metrics import make_metric
from hornbeam.objectives import make_objective
from hornbeam.parallel.communicator import LOCAL, Communicator
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params, explicit

CASES = {
    "squared": {"objective": "reg:squarederror"},
    "logistic": {"objective": "binary:logistic"},
    "soft-logistic": {"objective": "reg:logistic"},
    "logitraw": {"objective": "binary:logitraw"},
    "hinge": {"objective": "binary:hinge"},
    "softprob": {"objective": "multi:softprob", "num_class": 4},
    "softmax": {"objective": "multi:softmax", "num_class": 3},
    "poisson": {"objective": "count:poisson"},
    "gamma": {"objective": "reg:gamma"},
    "tweedie": {"objective": "reg:tweedie", "tweedie_variance_power": 1.3},
    "log1p": {"objective": "reg:squaredlog1perror"},
    "normal": {"objective": "reg:normal"},
    "squared-log": {"objective": "reg:squaredlogerror"},
    "huber": {"objective": "reg:pseudohubererror", "huber_slope": 0.7},
    "absolute": {"objective": "reg:absoluteerror"},
    "quantile": {"objective": "reg:quantileerror", "quantile_alpha": 0.8},
    "quantiles": {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5, 0.9]},
    "expectile": {"objective": "reg:expectileerror", "expectile_alpha": 0.8},
    "expectiles": {"objective": "reg:expectileerror", "expectile_alpha": [0.1, 0.5, 0.9]},
    "cox": {"objective": "survival:cox"},
    "aft-normal": {"objective": "survival:aft", "aft_loss_distribution_scale": 1.2},
    "aft-logistic": {"objective": "survival:aft", "aft_loss_distribution": "logistic"},
    "aft-extreme": {"objective": "survival:aft", "aft_loss_distribution": "extreme"},
    "pairwise": {"objective": "rank:pairwise"},
    "ndcg": {"objective": "rank:ndcg"},
    "map": {"objective": "rank:map"},
    "drawn": {
        "objective": "rank:ndcg",
        "lambdarank_pair_method": "mean",
        "lambdarank_num_pair_per_sample": 3,
    },
    "unbiased": {"objective": "rank:ndcg", "lambdarank_unbiased": True, "lambdarank_num_pair_per_sample": 8},
}
ROBUST = ["squared-log", "huber", "absolute", "quantile", "quantiles"]
RANKING = ["pairwise", "ndcg", "map", "drawn", "unbiased"]


def problem(params, n=400, weighted=False, seed=0, group_size=20):
    """Features with few distinct values, and `DMatrix` arguments that suit the objective. All fit float32."""
    rng, name = np.random.default_rng(seed), params["objective"]
    x = rng.integers(-8, 9, (n, 4)) / 4
    signal = x[:, 0] + 0.5 * x[:, 1] * x[:, 2] + 0.7 * rng.normal(size=n)
    fields, n_weights = {"label": signal}, n
    if name.startswith("binary") or name == "rank:map":
        fields["label"] = signal > 0.5
    elif name == "reg:logistic":
        fields["label"] = 1 / (1 + np.exp(-signal))
    elif name.startswith(("multi", "rank")):
        fields["label"] = np.clip(np.round(signal + 1), 0, params.get("num_class", 4) - 1)
    elif name in ("count:poisson", "reg:tweedie"):
        fields["label"] = rng.poisson(np.exp(signal / 2))
    elif name in ("reg:gamma", "reg:squaredlogerror", "reg:squaredlog1perror"):
        fields["label"] = np.exp(signal / 2)
    elif name == "survival:cox":
        fields["label"] = np.exp(signal) * rng.choice([1, 1, -1], n)
    elif name == "survival:aft":
        time, kind = np.exp(signal / 3 - 1), rng.integers(0, 4, n)
        fields = {
            "label_lower_bound": time * np.choose(kind, [1, 1, 0, 0.7]),
            "label_upper_bound": time * np.choose(kind, [1, np.inf, 1, 1.5]),
        }
    if name.startswith("rank"):
        n_weights = n // group_size
        cuts = np.sort(rng.choice(np.arange(1, n), n_weights - 1, replace=False))
        fields["group"] = np.diff([0, *cuts, n])
    if weighted:
        fields["weight"] = rng.uniform(0.1, 1, n_weights)
    return x, {
        key: np.float32(value).astype(int if key == "group" else float) for key, value in fields.items()
    }


def count_rows(fields):
    return len(fields["label" if "label" in fields else "label_lower_bound"])


def info_of(fields):
    n = count_rows(fields)
    return RowInfo().updated(n, 1, **fields) if n else RowInfo()


def objective_of(params):
    return make_objective(Params(explicit(params)))


def bind(params, fields, threads=1, comm=LOCAL, state=None):
    return objective_of(params).bind(info_of(fields), count_rows(fields), ThreadPool(threads), comm, state)


def derivatives(loss, margins, round_index=0):
    """Gradients and hessians, each (outputs, rows)."""
    out = np.full((len(margins), 2 * margins.shape[1]), np.nan, np.float32)
    loss.gradients(np.ascontiguousarray(margins), out, round_index)
    return out[:, 0::2].astype(float), out[:, 1::2].astype(float)


def random_margins(params, n, seed=1):
    return np.random.default_rng(seed).normal(size=(objective_of(params).n_outputs(1), n)).clip(-0.5, 2)


def score(name, params, fields, margins, threads=1, comm=LOCAL):
    objective = objective_of(params)
    metric = make_metric(name, objective.params, objective)
    return metric.bind(info_of(fields), count_rows(fields), ThreadPool(threads), comm)(
        np.ascontiguousarray(margins)
    )


class _ThreadCommunicator(Communicator):
    def __init__(self, rank, board, barrier):
        self.rank, self.size, self.board, self.barrier = rank, len(board), board, barrier

    def allgather(self, value):
        self.board[self.rank] = value.copy() if isinstance(value, np.ndarray) else value
        self.barrier.wait(30)
        values = list(self.board)
        self.barrier.wait(30)
        return values


def on_workers(work, fields):
    """Futures of `work(fields, rows, comm)` on four uneven parts, of which the second is empty."""
    starts = np.append(0, np.cumsum(fields.get("group", np.ones(count_rows(fields), int))))
    units = len(starts) - 1
    board, barrier = [None] * 4, threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        futures = []
        for rank, (first, end) in enumerate(pairwise([0, units // 7, units // 7, units // 2, units])):
            rows = slice(starts[first], starts[end])
            part = {
                key: value[first:end] if len(value) == units else value[rows] for key, value in fields.items()
            }
            futures.append(pool.submit(work, part, rows, _ThreadCommunicator(rank, board, barrier)))
    return futures
