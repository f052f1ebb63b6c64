"""A damaged file is refused with an XGBoostError, or else gives a model that works."""

import base64
import json
import os
import random
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.errors import XGBoostError

TRIALS = int(os.environ.get("HORNBEAM_FUZZ_TRIALS", 150))
RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=90), "c": RNG.choice(list("xyz"), 90)})
Y = X.a + (X.c == "x")
CLASSES = np.array(list("pqr"))[np.digitize(Y, [0, 1])]
MODELS = [
    (hb.GradientBoostingRegressor(n_estimators=2, subsample=0.7), Y),
    (hb.GradientBoostingClassifier(n_estimators=2, max_depth=2), CLASSES),
    (hb.GradientBoostingClassifier(n_estimators=2, init="zero"), Y > 0),
    (hb.AdaBoostRegressor(n_estimators=2), Y),
    (hb.AdaBoostClassifier(n_estimators=2), CLASSES),
    (hb.AdaBoostClassifier(n_estimators=2, algorithm="SAMME.R"), Y > 0),
]
STRAYS = [None, True, 0, -1, 2, 10**30, 1.5, 1e300, "", "x", [], {}, [[1]], [None], {"a": 1}, "log_loss"]

pytestmark = pytest.mark.filterwarnings("ignore")


def mutated(value, rng):
    """A copy with one change somewhere, also inside the JSON and the arrays that are held as text."""
    if isinstance(value, str) and value.startswith("{"):
        return json.dumps(mutated(json.loads(value), rng))
    if isinstance(value, str) and len(value) > 10 and rng.random() < 0.7:
        with suppress(ValueError):
            old = np.frombuffer(base64.b64decode(value, validate=True))
            new = rng.choice([old[1:], old * np.nan, old * 0, -old, old + np.inf, np.tile(old, 2)])
            return base64.b64encode(new.tobytes()).decode()
    if isinstance(value, list | dict) and value and rng.random() < 0.95:
        value, keys = value.copy(), list(value) if isinstance(value, dict) else range(len(value))
        key = rng.choices(keys, [8 if "classic" in f"{key}{value[key]}" else 1 for key in keys])[0]
        if rng.random() < 0.05:
            del value[key]
        else:
            value[key] = mutated(value[key], rng)
        return value
    return rng.choice(STRAYS)


def flipped(raw, rng):
    place = rng.randrange(len(raw))
    return raw[:place] + bytes([raw[place] ^ 1 << rng.randrange(8)]) + raw[place + 1 :]


@pytest.mark.parametrize(("model", "y"), MODELS, ids=lambda each: type(each).__name__)
def test_mutated_files(model, y, tmp_path):
    rng, files, n_refused = random.Random(0), [], 0
    for name in ("model.json", "model.ubj"):
        model.fit(X, y).save_model(tmp_path / name)
        files.append((tmp_path / name).read_bytes())
    for trial in range(TRIALS):
        document = json.loads(files[0])
        raw = json.dumps(mutated(document, rng)).encode() if trial % 3 else flipped(rng.choice(files), rng)
        try:
            loaded = type(model)().load_model(raw)
        except XGBoostError:
            n_refused += 1
            continue
        with suppress(XGBoostError):  # the columns may now be others
            assert len(loaded.predict(X)) == len(list(loaded.staged_predict(X))[-1]) == len(X)
            assert len(loaded.feature_importances_) == loaded.n_features_in_
            loaded.save_model(tmp_path / "again.json")
            if hasattr(loaded, "warm_start"):
                loaded.set_params(warm_start=True, n_estimators=3, verbose=0).fit(X, y)
    assert TRIALS / 4 < n_refused < TRIALS


def test_lost_names_and_classes_are_refused(tmp_path):
    hb.GradientBoostingClassifier(n_estimators=1).fit(X, Y > 0).save_model(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    nameless = json.loads(text)
    nameless["learner"]["feature_names"] = []
    for damaged, message in (
        (json.dumps(nameless), "names are lost"),
        (text.replace("false,true", "true"), "one class"),
    ):
        with pytest.raises(XGBoostError, match=message):
            hb.GradientBoostingClassifier().load_model(damaged.encode())
