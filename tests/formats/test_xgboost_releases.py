"""Each XGBoost release predicts from our files as we do or refuses them, and we predict from its files as it does.

HORNBEAM_XGBOOST_RELEASES names a folder that has each release installed in a folder of its own; `.ci/run` makes one.
"""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import unavailable

import hornbeam as hb

if "HORNBEAM_XGBOOST_RELEASES" not in os.environ:
    unavailable("HORNBEAM_XGBOOST_RELEASES is not set")
RELEASES = sorted(Path(os.environ["HORNBEAM_XGBOOST_RELEASES"]).iterdir())

RNG = np.random.default_rng(0)
X = np.c_[RNG.normal(size=(300, 2)), RNG.integers(0, 7, 300)]
Y = 2 * X[:, 0] + X[:, 1] + X[:, 2] % 3 + RNG.normal(size=300)
X[::9, 1] = np.nan
CLASSES, TARGETS, CODES = np.digitize(Y, [2, 3.5]), np.c_[Y, 50 - Y], ["q", "q", "c"]
DROPOUT = {"booster": "dart", "rate_drop": 0.5, "one_drop": 1}
VECTOR, SOFTPROB = {"multi_strategy": "multi_output_tree"}, {"objective": "multi:softprob", "num_class": 3}
LONG_STEPS = {
    "objective": "binary:logistic",
    "eta": 1,
    "lambda": 0,
    "min_child_weight": 0,
    "max_delta_step": 4,
}
QUANTILES = {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]}


def frame(categories):
    return pd.DataFrame({"x": X[:, 0], "c": pd.Categorical.from_codes(X[:, 2].astype(int), categories)})


def case(oldest, params, label=Y, rows=X, types=None):
    """`oldest` is the first release that must read it."""
    return oldest, (params, rows, label, types)


CASES = {
    "regression": case("1.7", {}, Y + 1000),
    "no rounds": case("1.7", {"n_estimators": 0}, Y + 1000),
    "dropout": case("1.7", DROPOUT),
    "dropout by parameters": case("1.7", {"rate_drop": 0.5}),
    "forest": case("1.7", {"num_parallel_tree": 2}),
    "uneven": case("3.1", {}),
    "pruned": case("1.7", {"tree_method": "exact", "gamma": 30}),
    "codes": case("1.7", {}, types=CODES),
    "sets of codes": case("1.7", {"max_cat_to_onehot": 1}, types=CODES),
    "logistic": case("1.7", {"objective": "binary:logistic"}, Y > 3),
    "logitraw": case("1.7", {"objective": "binary:logitraw"}, Y > 3),
    "hinge": case("1.7", {"objective": "binary:hinge"}, Y > 3),
    **{
        f"logistic from {start}": case(
            "1.7",
            {
                "objective": "binary:logistic",
                "base_score": start,
                "eta": 1,
                "lambda": 0,
                "min_child_weight": 0,
                "max_delta_step": 4,
            },
            Y > 1,
        )
        for start in (1e-9, 0.9999, 0.999997, 0.9999999)
    },
    **{
        name: case("1.7", {"objective": name}, np.exp(Y / 4))
        for name in ("count:poisson", "reg:gamma", "reg:tweedie")
    },
    **{
        name: case("1.7", {"objective": name}, np.exp(Y / 4))
        for name in ("survival:cox", "reg:squaredlogerror")
    },
    **{name: case("1.7", {"objective": name}) for name in ("reg:absoluteerror", "reg:pseudohubererror")},
    "ranking": case("2.0", {"objective": "rank:ndcg"}, CLASSES),
    "quantile": case("2.0", {"objective": "reg:quantileerror", "quantile_alpha": 0.8}),
    "linear quantiles": case("3.4", QUANTILES | {"booster": "gblinear"}),
    "linear": case("1.7", {"booster": "gblinear"}, Y + 1000),
    "linear classes": case("1.7", SOFTPROB | {"booster": "gblinear"}, CLASSES),
    "linear targets": case("1.7", {"booster": "gblinear"}, TARGETS),
    "classes from one intercept": case("1.7", SOFTPROB | {"base_score": 0.5}, CLASSES),
    "vectors from one intercept": case("2.0", VECTOR | {"base_score": 9}, TARGETS),
    "classes": case("3.1", SOFTPROB, CLASSES),
    "classes with no rounds": case("3.1", SOFTPROB | {"n_estimators": 0}, CLASSES),
    "classes with dropout": case("3.1", SOFTPROB | DROPOUT, CLASSES),
    "targets": case("3.1", {}, TARGETS),
    "vectors": case("3.1", VECTOR, TARGETS),
    "vectors on codes": case("3.2", VECTOR | {"base_score": 9}, TARGETS, types=CODES),
    "vectors with dropout": case("3.4", VECTOR | DROPOUT | {"base_score": 9}, TARGETS),
    "text": case("3.1", {}, rows=frame(list("gfedcba"))),
    "integers": case("3.1", {}, rows=frame([9, -4, 70, 3, 2, 1, 0])),
    "accent last": case("3.4", {}, rows=frame(list("abcdefé"))),
    "accents": case("3.4", {}, rows=frame(list("aéb日cZß"))),
    "accents with dropout": case("3.4", DROPOUT, rows=frame(list("aéb日cZß"))),
    "quantiles": case("3.4", QUANTILES),
    "quantiles with dropout": case("3.4", QUANTILES | DROPOUT),
    "expectiles": case("3.4", {"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.7]}),
    "log1p": case("3.5", {"objective": "reg:squaredlog1perror"}, np.exp(TARGETS / 9)),
    "linear log1p": case(
        "3.5", {"objective": "reg:squaredlog1perror", "booster": "gblinear"}, np.exp(TARGETS / 9)
    ),
    "normal": case("3.5", {"objective": "reg:normal"}),
    "projected": case("3.1", VECTOR | {"multi_projection_ratio": 0.5}, TARGETS),
}


def predicted(booster, name):
    _, (_, rows, _, types) = CASES[name]
    return booster.predict(hb.DMatrix(rows, feature_types=types))


@pytest.fixture(scope="module")
def ours():
    boosters = {
        name: hb.train(
            {"max_depth": 3, "n_estimators": 5} | params, hb.DMatrix(rows, label, feature_types=types)
        )
        for name, (_, (params, rows, label, types)) in CASES.items()
    }
    boosters["uneven"] = hb.train({"num_parallel_tree": 3}, hb.DMatrix(X, Y), 2, xgb_model=boosters["uneven"])
    return boosters


def test_we_read_each_of_our_files_whole(ours):
    for name, booster in ours.items():
        again = hb.Booster(model_file=booster.save_raw())
        assert again.num_boosted_rounds() == booster.num_boosted_rounds(), name
        assert again.model.params == booster.model.params, name
        assert again.save_raw() == booster.save_raw(), name


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_files_cross_both_ways_or_are_refused(release, ours, tmp_path):
    for side in ("ours", "theirs"):
        (tmp_path / side).mkdir()
    for name, booster in ours.items():
        for ending in ("json", "ubj"):
            booster.save_model(tmp_path / "ours" / f"{name}.{ending}")
    (tmp_path / "cases").write_bytes(pickle.dumps({name: given for name, (_, given) in CASES.items()}))
    environment = os.environ | {"PYTHONPATH": str(release), "OMP_NUM_THREADS": "1"}
    subprocess.run(
        [sys.executable, Path(__file__).with_name("in_release.py"), tmp_path], env=environment, check=True
    )
    results = json.loads((tmp_path / "results").read_text())
    assert results["version"] == release.name
    assert sum(file.startswith("theirs") for file in results["files"]) > 50

    faults = []
    for file, found in results["files"].items():
        name = Path(file).stem
        if found is None:
            faults += [f"{file} is refused"] if release.name >= CASES[name][0] else []
            continue
        booster = ours[name] if file.startswith("ours") else hb.Booster(model_file=tmp_path / file)
        expected = predicted(booster, name)
        # We read a file as the newest release does, which clips a logistic intercept and sorts quantiles.
        clipped = name in ("logistic from 1e-09", "logistic from 0.9999999")
        if clipped and file.startswith("theirs") and release.name < "3.2":
            continue
        if "quantiles" in name and (file.startswith("theirs") or release.name.startswith("3.3")):
            found = np.sort(found)  # no mark makes 3.3 refuse a file that 3.4 reads
        if np.shape(found) != expected.shape or not np.allclose(found, expected, rtol=1e-4, atol=1e-5):
            faults.append(f"{file} is misread")
    assert not faults, "; ".join(faults)
