"""Columns that are learnt from the labels."""

import numpy as np
import pandas as pd
import pytest

from hornbeam.auto.folds import Folds, dealt
from hornbeam.auto.inputs import learn_reader
from hornbeam.auto.statistics import CategoryEncoder, LabelTerms, TextEncoder, honest_steps
from hornbeam.auto.target import make_target
from hornbeam.data.features import read_features

RANDOM, ROWS = np.random.default_rng(0), np.arange(300)
WORDS = RANDOM.choice("ash oak elm yew fir box bay".split(), (300, 3))
FEATURES = read_features(pd.DataFrame({"tree": WORDS[:, 0], "wood": [" ".join(row) for row in WORDS]}))
INPUTS, FOLDS = learn_reader(FEATURES, ()).read(FEATURES), Folds(dealt(ROWS, None, 5, 0), 5, ROWS, "")
LABEL = (WORDS == "oak").sum(axis=1) + RANDOM.normal(size=300) / 4


def encoder_of(kind, label):
    terms = LabelTerms(make_target(label, None, {"objective": "reg:squarederror"}, None))
    return (
        CategoryEncoder(terms, INPUTS, [0], ROWS)
        if kind == "category"
        else TextEncoder(terms, INPUTS, 1, FOLDS)
    )


def test_a_category_gets_its_shrunk_mean():
    encoder, standard = encoder_of("category", LABEL), (LABEL - LABEL.mean()) / LABEL.std()
    groups = pd.Series(standard).groupby(WORDS[:, 0])
    expected = groups.transform("sum") / (groups.transform("size") + encoder._prior)
    np.testing.assert_allclose(encoder.fitted.values(INPUTS)[1], expected, atol=1e-6)


def test_a_text_is_read_by_its_words():
    assert np.corrcoef(encoder_of("text", LABEL).values(honest_steps(FOLDS, ROWS))[1], LABEL)[0, 1] > 0.8


@pytest.mark.parametrize("kind", ["category", "text"])
def test_no_row_sees_its_own_label_or_a_held_out_one(kind):
    (training, test), encoder = FOLDS.pairs[0], encoder_of(kind, LABEL)
    before = encoder.values(honest_steps(FOLDS, training))
    encoder._terms.terms[:, test] += 5
    np.testing.assert_array_equal(encoder.values(honest_steps(FOLDS, training)), before)
    encoder._terms.terms[:, training[0]] += 5
    after = encoder.values(honest_steps(FOLDS, training))
    np.testing.assert_array_equal(after[:, training[0]], before[:, training[0]])
    assert (after != before).any()
