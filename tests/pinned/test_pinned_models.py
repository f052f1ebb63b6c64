"""Training gives the models that it gave when their hashes were pinned, on any machine."""

import json

import pytest
from pinned.models import MODELS, PINS, hash_of

import hornbeam as hb
from hornbeam.objectives import OBJECTIVES

HASHES = json.loads(PINS.read_text())


@pytest.mark.parametrize("name", MODELS)
def test_a_model_has_its_pinned_hash(name):
    assert hash_of(name) == HASHES[name]


def test_every_objective_and_estimator_is_pinned():
    estimators = {name for name in hb.__all__ if name.endswith(("Regressor", "Classifier", "Ranker"))}
    assert HASHES.keys() == MODELS.keys()
    assert {*OBJECTIVES, *estimators} <= {name.partition(",")[0] for name in HASHES}
