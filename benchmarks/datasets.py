"""Real and generated data, split for training and scoring. Each set is made once in a run."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.datasets import load_svmlight_file

from benchmarks.race import Bench, Unsupported

REAL = Path(__file__).resolve().parents[2] / "shared" / "data"
QUICK_ROWS = 1500
MINIATURE_WIDTH = 400


@dataclass(frozen=True)
class Part:
    X: Any
    y: np.ndarray
    info: dict[str, np.ndarray] = field(default_factory=dict)  # further arguments of DMatrix, by row

    def take(self, rows: slice | np.ndarray) -> Part:
        X = self.X.iloc[rows].reset_index(drop=True) if isinstance(self.X, pd.DataFrame) else self.X[rows]
        return Part(X, self.y[rows], {name: values[rows] for name, values in self.info.items()})


@dataclass(frozen=True)
class Data:
    task: str  # "regression", "classification" or "ranking"
    train: Part
    test: Part

    def each(self, change: Callable[[Part], Part]) -> Data:
        return Data(self.task, change(self.train), change(self.test))

    def head(self, rows: int) -> Data:
        return self.each(lambda part: part.take(slice(rows)))

    def miniature(self, rows: int) -> Data:
        """Narrow as well as short, since some libraries' time follows the width alone."""
        few = self.head(rows)
        if few.train.X.shape[1] <= MINIATURE_WIDTH:
            return few
        return few.each(lambda part: replace(part, X=part.X[:, :MINIATURE_WIDTH].copy()))


def load(bench: Bench, name: str) -> Data:
    def make() -> Data:
        data = MADE[name](bench) if name in MADE else _real(name)
        return data.miniature(QUICK_ROWS) if bench.quick else data

    return bench.once(name, make)


def describe(name: str) -> dict[str, Any]:
    if not REAL.is_dir():
        raise Unsupported("../shared/data is absent")
    if name in (listed := json.loads((REAL / "datasets.json").read_text())):
        return listed[name]
    about = json.loads((REAL / "arena/datasets.json").read_text())[name]
    return about | {"file": f"arena/{about['file']}"}


def _real(name: str) -> Data:
    about = describe(name)
    if about.get("format") == "svmlight":
        X, y = load_svmlight_file(REAL / about["file"], n_features=about["n_features"], zero_based=True)
        X = sparse.csr_matrix((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape, "f4")
        return _split("classification", Part(X, y.astype(int)))
    X = pd.read_parquet(REAL / about["file"]).drop(columns=about.get("drop", []))
    X = X.astype(dict.fromkeys(about.get("categorical", []), "category"))
    y = X.pop(about["target"]).to_numpy()
    if about["task"] == "ranking":
        qid = X.pop(about["group"]).to_numpy()
        whole, start = Part(X, y, {"qid": qid}), np.searchsorted(qid, qid[len(y) * 4 // 5])
        return Data("ranking", whole.take(slice(start)), whole.take(slice(start, None)))
    if about["task"] in ("binary", "multiclass"):
        return _split("classification", Part(X, np.unique(y, return_inverse=True)[1]))
    info = {"base_margin": np.log(X.pop(about["exposure"]).to_numpy())} if "exposure" in about else {}
    if "event" in about:  # Cox's labels: a censored time is negative
        y = np.where(X.pop(about["event"]) == 1, y, -y)
    return _split("regression", Part(X, np.log(y) if name == "ames" else y.astype(float), info))


def _split(task: str, whole: Part) -> Data:
    order = np.random.default_rng(0).permutation(len(whole.y))
    train, test = np.split(order, [len(order) * 4 // 5])
    return Data(task, whole.take(train), whole.take(test))


def _synthetic(bench: Bench, rows: int, width: int = 28, missing: float = 0, seed: int = 0) -> Data:
    """A binary task with the shape of HIGGS: continuous features, interactions and noisy labels."""
    rows = QUICK_ROWS if bench.quick else rows
    width = min(width, 100) if bench.quick else width
    n = rows + min(rows // 5, 200_000)
    random, rules = np.random.default_rng(seed), np.random.default_rng(99 + seed)
    X = random.standard_normal((n, width), dtype=np.float32)
    X[:, ::4] = np.exp(X[:, ::4] * 0.5)
    signal = np.zeros(n, np.float32)
    for _ in range(40):
        a, b, c = rules.integers(0, width, 3)
        size, centre, step = rules.normal(), rules.normal() * 0.5, rules.normal() * 0.5 + 0.3
        signal += size * np.tanh(X[:, a] - centre) * (X[:, b] > step)
        signal += 0.15 * rules.normal() * np.sin(2 * X[:, c])
    y = _labels(signal, random)
    if missing:
        X[random.random(X.shape, dtype=np.float32) < missing] = np.nan
    return Data("classification", Part(X[:rows], y[:rows]), Part(X[rows:], y[rows:]))


def _labels(signal: np.ndarray, random: np.random.Generator) -> np.ndarray:
    chance = special.expit((signal - signal.mean()) / signal.std() * 1.6)
    return (random.random(len(signal)) < chance).astype(np.int32)


def _sparse(bench: Bench, rows: int, width: int, per_row: int, seed: int = 0) -> Data:
    """Real values, in columns whose use falls off as that of words does."""
    n = (QUICK_ROWS if bench.quick else rows) * 5 // 4
    random = np.random.default_rng(seed)
    columns = (width * random.random(n * per_row) ** 3).astype(np.int32)
    values = random.lognormal(sigma=0.5, size=len(columns)).astype(np.float32)
    X = sparse.csr_matrix((values, columns, np.arange(n + 1) * per_row), (n, width))
    X.sum_duplicates()
    effects = random.normal(size=width) * (np.arange(width) < 200)
    return _split("classification", Part(X, _labels(X @ effects, random)))


def _padded(bench: Bench, width: int) -> Data:
    """The same stored entries, whatever the width."""
    data = _sparse(bench, 30_000, 100, 20)
    return data.each(
        lambda part: replace(
            part, X=sparse.csr_matrix((part.X.data, part.X.indices, part.X.indptr), (len(part.y), width))
        )
    )


def _one_hot(bench: Bench, name: str) -> Data:
    """Numbers only, with medians for missing values, as scikit-learn's classic estimators need."""
    data = load(bench, name)
    columns = pd.get_dummies(data.train.X).columns
    medians = data.train.X.median(numeric_only=True)

    def coded(part: Part) -> Part:
        frame = pd.get_dummies(part.X.fillna(medians)).reindex(columns=columns, fill_value=0)
        return replace(part, X=np.ascontiguousarray(frame.to_numpy(np.float32)))

    return data.each(coded)


def _more_queries(bench: Bench) -> Data:
    """mq2008's training queries fifty times over, each copy with its own noise."""
    data, copies = load(bench, "mq2008"), 1 if bench.quick else 50
    X, qid = np.tile(data.train.X.to_numpy(np.float32), (copies, 1)), data.train.info["qid"]
    X *= 1 + 0.02 * np.random.default_rng(0).standard_normal(X.shape, dtype=np.float32)
    qid = (qid + (int(qid.max()) + 1) * np.arange(copies)[:, None]).ravel()
    test = replace(data.test, X=data.test.X.to_numpy(np.float32))
    return Data("ranking", Part(X, np.tile(data.train.y, copies), {"qid": qid}), test)


def _relevant_or_not(bench: Bench) -> Data:
    return load(bench, "mq2008").each(lambda part: replace(part, y=np.minimum(part.y, 1)))


def _intervals(bench: Bench) -> Data:
    def bounded(part: Part) -> Part:
        upper = np.where(part.y > 0, part.y, np.inf)
        return replace(part, info={"label_lower_bound": np.abs(part.y), "label_upper_bound": upper})

    return load(bench, "hdfail").each(bounded)


def _several_targets(bench: Bench) -> Data:
    targets = ["x", "y", "z"]
    return load(bench, "diamonds").each(
        lambda part: Part(part.X.drop(columns=targets), part.X[targets].values)
    )


def _five_classes(bench: Bench) -> Data:
    def graded(part: Part) -> Part:
        return replace(part, y=np.digitize(part.X[:, 1] + part.X[:, 2] + part.y, [-1, 0, 1, 2]))

    return load(bench, "small").each(graded)


PADDED_WIDTHS = (100, 1000, 10_000, 100_000)
MADE: dict[str, Callable[[Bench], Data]] = {
    "tall": partial(_synthetic, rows=1_000_000),
    "tall_nan": partial(_synthetic, rows=1_000_000, missing=0.1),
    "tall_4m": partial(_synthetic, rows=4_000_000),
    "tall_10m": partial(_synthetic, rows=10_000_000),
    "medium": partial(_synthetic, rows=200_000),
    "middling": partial(_synthetic, rows=100_000, width=50),
    "small": partial(_synthetic, rows=50_000),
    "wide": partial(_synthetic, rows=20_000, width=2000),
    "gappy": partial(_synthetic, rows=200_000, width=50, missing=0.8),
    "sparse": partial(_sparse, rows=200_000, width=10_000, per_row=30),
    "sparse_50k": partial(_sparse, rows=50_000, width=2000, per_row=20),
    "narrow": partial(_synthetic, rows=700_000, width=5, seed=11),
    "square": partial(_synthetic, rows=3000, width=350, missing=0.3, seed=12),
    "broad": partial(_synthetic, rows=70_000, width=130, seed=13),
    "short_sparse": partial(_sparse, rows=90_000, width=700, per_row=12, seed=14),
    "five_classes": _five_classes,
    "mq2008_x50": _more_queries,
    "mq2008_binary": _relevant_or_not,
    "hdfail_intervals": _intervals,
    "diamond_sizes": _several_targets,
    **{f"padded_{width}": partial(_padded, width=width) for width in PADDED_WIDTHS},
    **{
        f"{name}_onehot": partial(_one_hot, name=name) for name in ("ames", "adult", "diamonds", "california")
    },
}
