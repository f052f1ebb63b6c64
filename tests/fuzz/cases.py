"""Draws a training problem from a seed: awkward data, and a combination of parameters that suits it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from hornbeam.objectives import OBJECTIVES
from hornbeam.params import Params

# The row counts at which kernels change their vector width, tile, task or block.
BOUNDARIES = (4, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 32768)

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "ties": lambda rng, n: rng.integers(-2, 3, n),
    "flag": lambda rng, n: rng.random(n) < 0.3,
    "rare": lambda rng, n: np.arange(n) == rng.integers(n),
    "constant": lambda rng, n: np.full(n, rng.integers(2)),
    "missing": lambda rng, n: np.full(n, np.nan),
    "sorted": lambda rng, n: np.arange(n) // rng.integers(1, 4),
    "skewed": lambda rng, n: rng.lognormal(0, 4, n) * (rng.random(n) < 0.6),
    "timestamp": lambda rng, n: 1_700_000_000 + rng.integers(0, 300, n),
    "category": lambda rng, n: rng.integers(0, rng.choice([1, 2, 4, 33, 70, 300]), n),
}

# Each option is set in about a third of the cases, to one of its values.
TREE_OPTIONS = {
    "eta": [0.05, 1.0],
    "max_depth": [1, 2, 3, 9],
    "max_leaves": [2, 5, 31],
    "grow_policy": ["lossguide"],
    "gamma": [0.001, 0.01, 1.0],
    "min_child_samples": [2, 20],
    "reg_lambda": [0, 10],
    "reg_alpha": [0.01, 0.1, 3],
    "max_delta_step": [0.1, 2],
    "max_bin": [2, 3, 16, 255, 257, 1000],
    "num_parallel_tree": [2, 3],
    "max_cat_to_onehot": [1, 4, 1000],
    "max_cat_threshold": [1, 3],
    "extra_trees": [True],
    "cat_smooth": [0.5, 10],
    "cat_l2": [10],
    "min_data_per_group": [1, 30],
    "subsample": [0.1, 0.7],
    "sampling_method": ["gradient_based"],
    "colsample_bytree": [0.3, 0.8],
    "colsample_bylevel": [0.5],
    "colsample_bynode": [0.5],
}
DROPOUT_OPTIONS = {
    "skip_drop": [0.3],
    "one_drop": [True],
    "sample_type": ["weighted"],
    "normalize_type": ["forest"],
}
LINEAR_OPTIONS = {"eta": [0.1], "reg_lambda": [0.1], "reg_alpha": [0.01], "top_k": [1], "tolerance": [0.01]}
LOSS_OPTIONS = {
    "base_score": [0.3],
    "scale_pos_weight": [3.0],
    "huber_slope": [0.2],
    "tweedie_variance_power": [1.0, 1.9],
    "aft_loss_distribution": ["logistic", "extreme"],
    "lambdarank_pair_method": ["mean"],
    "lambdarank_num_pair_per_sample": [2],
    "lambdarank_unbiased": [True],
}


@dataclass
class Case:
    seed: int
    params: dict[str, Any]
    rounds: int
    kinds: list[str]  # of the columns
    container: str
    values: np.ndarray  # (rows, columns), with NaN where a value is missing
    fields: dict[str, np.ndarray]  # the labels and whatever else a matrix takes by row
    cuts: list[int]  # the rows at which batches begin

    def __str__(self):
        shapes = {name: field.shape for name, field in self.fields.items()}
        return (
            f"{len(self.values)} rows ({self.container}) of {self.kinds}, with {shapes}, cut at {self.cuts}\n"
            f"{self.rounds} rounds of {self.params}"
        )

    @property
    def data(self):
        return self.contain(self.values)

    def contain(self, values, dense=False):
        """The values in this case's container. A sparse matrix stores neither zeros nor missing values."""
        if self.container == "sparse" and not dense:
            return sp.csr_array(np.nan_to_num(values))
        if self.container != "frame":
            return values.astype(np.float32, order="F") if self.container == "float32" else values
        frame = pd.DataFrame(values).add_prefix("x")
        for name, kind in zip(frame.columns, self.kinds, strict=True):
            if kind == "category":
                frame[name] = frame[name].map("level {:.0f}".format, na_action="ignore").astype("category")
        return frame


def draw_case(seed):
    rng = np.random.default_rng(seed)
    booster = pick(rng, ["gbtree"] * 5 + ["dart", "dart", "gblinear"])
    container = pick(rng, ["float64", "float32", "sparse", "frame"])
    n_rows = pick(rng, [1, 2, 3]) if rng.random() < 0.1 else pick(rng, BOUNDARIES) + pick(rng, [-1, 0, 1])
    n_columns = pick(rng, [1, 2, 3, 5, 9] + [33, 70] * (n_rows < 2000))
    usable = [
        kind for kind in COLUMNS if kind != "category" or (container == "frame" and booster != "gblinear")
    ]
    kinds = [pick(rng, usable + ["normal"] * 2 + usable[9:] * 3) for _ in range(n_columns)]
    values = np.column_stack([COLUMNS[kind](rng, n_rows) for kind in kinds]).astype(float)
    values[rng.random(values.shape) < rng.choice([0, 0, 0.1, 0.9], n_columns)] = np.nan
    if container == "sparse":
        values[rng.random(values.shape) < pick(rng, [0, 0.5, 0.95])] = 0

    params = {"booster": booster, "objective": pick(rng, list(OBJECTIVES)), "seed": seed, "nthread": 1}
    params |= some_of(rng, LOSS_OPTIONS)
    fields, n_outputs = draw_labels(rng, values, params)
    if rng.random() < 0.4 and "qid" not in fields:
        fields["weight"] = pick(rng, [rng.integers(0, 4, n_rows) * 1.0, rng.lognormal(size=n_rows)])
        fields["weight"][rng.integers(n_rows)] = 1
    if rng.random() < 0.25:
        fields["base_margin"] = rng.uniform(0, 0.5, (n_rows, n_outputs))
    params |= draw_linear(rng) if booster == "gblinear" else draw_trees(rng, kinds, booster, n_outputs)
    cuts = sorted(rng.integers(0, n_rows + 1, rng.integers(4)).tolist())
    return Case(seed, params, int(rng.integers(2, 5)), kinds, container, values, fields, cuts)


def pick(rng, options):
    return options[rng.integers(len(options))]


def some_of(rng, options):
    return {name: pick(rng, values) for name, values in options.items() if rng.random() < 0.3}


def draw_labels(rng, values, params):
    """Returns the fields and the number of outputs, and adds the parameters that the objective requires."""
    name, n_rows = params["objective"], len(values)
    family, kind = name.partition(":")[0], OBJECTIVES[name]
    if family == "multi":
        params["num_class"] = pick(rng, [2, 3, 5])
    if name in ("reg:quantileerror", "reg:expectileerror"):
        params[f"{name[4:-5]}_alpha"] = pick(rng, [[0.3], [0.1, 0.5, 0.9]])
    width = pick(rng, [1, 1, 2, 3]) if kind.multi_target else 1
    ranks = pd.DataFrame(values).rank(pct=True).fillna(0.2).to_numpy()
    signal = np.sin(5 * ranks) @ rng.normal(size=(values.shape[1], width)) / values.shape[1] ** 0.5
    signal += rng.normal(size=signal.shape) * pick(rng, [0, 0.3])
    signal = signal.round(pick(rng, [0, 1, 9]))
    if family in ("multi", "rank"):
        label = np.floor(2 * signal) % params.get("num_class", 2 if name == "rank:map" else 4)
    elif name == "survival:cox":
        label = np.exp(signal) * rng.choice([1, 1, -1], signal.shape)
    else:
        # The first kind of label, in a random order, that the loss accepts.
        forms = [signal, 1e3 * signal, np.exp(signal), np.exp(signal).round(), (signal > 0) * 1.0]
        allowed = [forms[i] for i in rng.permutation(5) if kind.domain.holds(forms[i]).all()]
        label = allowed[0]
    fields = {"label": label}
    if name == "survival:aft":
        time = np.exp(signal[:, 0])
        lower, upper = time * rng.choice([1, 1, 0], n_rows), time * rng.choice([1, 1, 2], n_rows)
        upper[(lower > 0) & (rng.random(n_rows) < 0.2)] = np.inf
        fields = {"label_lower_bound": lower, "label_upper_bound": upper}
    if family == "rank":
        fields["qid"] = np.sort(rng.integers(0, 1 + n_rows // pick(rng, [2, 10, 300]), n_rows))
    return fields, kind(Params(params)).n_outputs(width)


def draw_linear(rng):
    selector = pick(rng, ["cyclic", "shuffle", "random", "greedy", "thrifty"])
    updater = pick(rng, ["coord_descent"] + ["shotgun"] * (selector in ("cyclic", "shuffle")))
    return {"feature_selector": selector, "updater": updater} | some_of(rng, LINEAR_OPTIONS)


def draw_trees(rng, kinds, booster, n_outputs):
    params = {"tree_method": pick(rng, ["hist", "hist", "approx", "exact"])} | some_of(rng, TREE_OPTIONS)
    params["min_child_weight"] = pick(rng, [0, 0, 0.01, 0.1, 1, 5])  # mostly low, so that few rows can split
    if "max_leaves" in params and params["tree_method"] != "exact" and rng.random() < 0.5:
        params["max_depth"] = 0
    if params["tree_method"] == "exact":
        params |= some_of(rng, {"default_direction": ["left", "right"]})
    if booster == "dart":
        params |= {"rate_drop": pick(rng, [0.3, 1.0])} | some_of(rng, DROPOUT_OPTIONS)
    if n_outputs > 1 and rng.random() < 0.5:
        params |= {"multi_strategy": "multi_output_tree"} | some_of(
            rng, {"multi_projection_ratio": [0.5, 0.7]}
        )
    if rng.random() < 0.35 and "multi_projection_ratio" not in params:
        params["monotone_constraints"] = [pick(rng, [-1, 0, 1]) * (kind != "category") for kind in kinds]
    if rng.random() < 0.3:
        groups = [rng.permutation(len(kinds))[: rng.integers(1, 4)] for _ in range(rng.integers(1, 4))]
        params["interaction_constraints"] = [group.tolist() for group in groups]
    return params
