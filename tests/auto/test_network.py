"""The network's kernels against plain NumPy."""

import numpy as np
import pytest

from hornbeam.auto.network import Network, NetworkSettings, Trainer
from hornbeam.auto.target import make_target

RANDOM = np.random.default_rng(0)
TERMS, LABEL = RANDOM.normal(size=(32, 11)).astype(np.float32), RANDOM.normal(size=32)
TARGET = make_target(LABEL, None, {"objective": "reg:squarederror"}, None)


def naive_margins(network, weights):
    units = np.zeros((len(TERMS), network.sizes[0]))
    units[:, : TERMS.shape[1]] = TERMS
    for layer, n_in in enumerate(network.sizes[:-1]):
        units[:, -1] = 1
        sums = units @ weights[network.starts[layer] : network.starts[layer + 1]].reshape(n_in, -1)
        units = sums * np.clip(sums / 6 + 0.5, 0, 1)
    return sums[:, :1]


@pytest.fixture
def trainer():
    trainer = Trainer(TERMS, TARGET, np.arange(32), NetworkSettings((64, 64), 32, 0.05, 0.0, 0.0), 0)
    for _ in range(10):
        trainer.train_epoch()
    return trainer


def test_margins_and_contributions(trainer):
    network = trainer.network()
    expected = naive_margins(network, network.weights.astype(float))
    np.testing.assert_allclose(network.margins(TERMS), expected, atol=1e-5)
    values, reference = network.contributions(TERMS)
    np.testing.assert_allclose(values.sum(axis=2) + reference, expected, atol=1e-5)


def test_the_gradient_is_the_losss_derivative(trainer):
    weights = trainer._job.weights.astype(float)
    network = Network(trainer._job.sizes, weights, 1)
    trainer.train_epoch()

    def loss(weights):
        return np.mean((naive_margins(network, weights) + TARGET.start - TARGET.learnt[:, None]) ** 2) / 2

    for direction in RANDOM.normal(size=(5, len(weights))):
        slope = (loss(weights + 1e-6 * direction) - loss(weights - 1e-6 * direction)) / 2e-6
        assert trainer._job.gradient @ direction == pytest.approx(slope, rel=1e-3)
