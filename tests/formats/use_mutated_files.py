"""Uses the mutated model files that load: `NUMBA_BOUNDSCHECK=1 python use_mutated_files.py SEED COUNT`.

Each use must work or raise an XGBoostError. Prints how many models predicted.
"""

import json
import random
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import hornbeam as hb
from hornbeam.core import XGBoostError

sys.path.append(str(Path(__file__).parent))
from fuzz_files import mutate_bytes, mutate_document, originals


def rows_for(booster, rng):
    x = rng.integers(0, 3, (150, booster.num_features())).astype(float)
    x[rng.random(x.shape) < 0.2] = np.nan
    types = ["c" if at in booster.model.schema.categories else "q" for at in range(x.shape[1])]
    n_outputs, objective = booster.model.n_outputs, booster.params.objective
    width = 1 if objective.startswith("multi") or "quantile" in objective else n_outputs
    data = sp.csr_matrix(x) if rng.random() < 0.3 else x
    return hb.DMatrix(data, rng.integers(0, 2, (150, width)), feature_types=types)


def use(booster, matrix):
    few = matrix.slice([0, 1])
    uses = [
        lambda: booster.predict(matrix),
        lambda: booster.predict(few, pred_leaf=True, strict_shape=True),
        lambda: booster.predict(few, pred_contribs=True),
        lambda: booster.predict(few, pred_contribs=True, approx_contribs=True),
        lambda: booster.predict(few, pred_interactions=True),
        lambda: json.loads(f"[{','.join(booster.get_dump(with_stats=True, dump_format='json'))}]"),
        lambda: booster.get_score(importance_type="gain"),
        lambda: hb.train({"nthread": 1}, matrix, 1, xgb_model=booster).predict(few),
    ]
    worked = []
    for each in uses:
        with suppress(XGBoostError):
            each()
            worked.append(each)
    return uses[0] in worked


def main(seed, count):
    files, rng, used = list(originals()), random.Random(seed), 0
    for _ in range(count):
        raw = rng.choice(files)
        raw = mutate_document(json.loads(raw), rng) if raw[1:2] == b'"' else mutate_bytes(raw, rng)
        try:
            booster = hb.Booster({"nthread": 1}, model_file=raw)
        except XGBoostError:
            continue
        if booster.num_features() * booster.model.n_outputs <= 100:  # or the rows would be the cost
            used += use(booster, rows_for(booster, np.random.default_rng(seed + used)))
    print(used)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
