import numpy as np
import pytest
from sklearn.model_selection import KFold, TimeSeriesSplit

from hornbeam.auto.encoding import PRIOR_ROWS, TargetEncoder
from hornbeam.auto.folds import Folds
from hornbeam.auto.target import Target

RANDOM = np.random.default_rng(0)
CODES, LABEL = {0: RANDOM.integers(1, 6, 60), 1: RANDOM.integers(1, 4, 60)}, RANDOM.normal(size=60)


def test_against_a_naive_mean():
    weight = np.arange(60) % 4 + 1.0
    *_, pair = TargetEncoder(CODES, Target(LABEL, weight), with_pairs=True).statistics
    rows = (CODES[0] == 2) & (CODES[1] == 3)
    mean = ((LABEL - np.average(LABEL, weights=weight)) * weight)[rows].sum() / (
        weight[rows].sum() + PRIOR_ROWS
    )
    found = pair.look_up({0: np.array([2, 9]), 1: np.array([3, 1])})
    np.testing.assert_allclose(found, [[rows.sum(), 1], [mean, 0]], rtol=1e-6)


@pytest.mark.parametrize("splitter", [KFold(2), KFold(5, shuffle=True, random_state=0), TimeSeriesSplit(4)])
def test_no_value_depends_on_its_own_or_a_held_out_label(splitter):
    pairs = list(splitter.split(LABEL))
    folds, (training, test) = Folds(pairs, len(pairs), 60), pairs[-1]

    def values(row=test[0], change=0.0):
        label = LABEL.copy()
        label[row] += change
        label[test[-1]] -= change  # the overall mean stays
        return np.array(TargetEncoder(CODES, Target(label, None), with_pairs=True).values(folds, training))

    np.testing.assert_allclose(values(test[0], 100), values(), atol=1e-6)
    for row in training:
        np.testing.assert_allclose(values(row, 100)[..., row], values()[..., row], atol=1e-6)
    assert not np.allclose(values(training[0], 100), values())
