"""XGBoost grows the same trees from our intercept and gradients as from its own."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import oracle
from support.losses import CASES, bind, derivatives, problem

xgb = oracle()
TREES = {"max_depth": 3, "nthread": 1, "min_child_weight": 0.3}
SAME = {case: params for case, params in CASES.items() if case not in ("squared-log", "drawn")} | {
    "logistic-spw": CASES["logistic"] | {"scale_pos_weight": 3},
    "logitraw-spw": CASES["logitraw"] | {"scale_pos_weight": 3},
    "poisson-step": CASES["poisson"] | {"max_delta_step": 0.2},
    "top-3": CASES["ndcg"] | {"lambdarank_num_pair_per_sample": 3},
    "linear-gain": CASES["ndcg"] | {"ndcg_exp_gain": False},
    "undamped": CASES["map"] | {"lambdarank_normalization": False},
    "no-gap": CASES["pairwise"] | {"lambdarank_score_normalization": False},
    "bias-norm": CASES["unbiased"] | {"lambdarank_bias_norm": 0.3},
}


# XGBoost leaves weights out of Cox's risk sets.
@pytest.mark.parametrize(
    ("case", "weighted"), [(c, w) for c in SAME for w in (False, True) if not (w and c == "cox")]
)
def test_same_trees(case, weighted):
    params = SAME[case]
    x, fields = problem(params, 600, weighted)
    data, loss = xgb.DMatrix(x, **fields), bind(params, fields)
    theirs = xgb.train(params | TREES, data, 4)
    config = json.loads(theirs.save_config())["learner"]
    assert_allclose(loss.intercept(), json.loads(config["learner_model_param"]["base_score"]), 1e-5, 1e-6)
    assert weighted or f"-{loss.default_metric}:" in theirs.eval(data)

    start = loss.to_margin(loss.intercept())
    ours = xgb.train(
        params | TREES,
        shifted := xgb.DMatrix(x, **fields, base_margin=np.tile(start, (600, 1))),
        4,
        obj=lambda margins, _: [
            part.T for part in derivatives(loss, margins.reshape(600, -1).T.astype(float))
        ],
    )
    margins = ours.predict(shifted, output_margin=True)
    assert_allclose(margins, theirs.predict(data, output_margin=True), atol=2e-5)
    outputs = loss.transform(margins.reshape(600, -1).astype(float))
    assert_allclose(outputs.squeeze(), theirs.predict(data), rtol=1e-4, atol=2e-5)
