import numpy as np
import pandas as pd
import pytest
from support.quick_auto import shorten


@pytest.fixture(autouse=True)
def few_rounds(request, monkeypatch):
    """Most tests need the method's every step, but not its accuracy."""
    if "whole_method" not in request.fixturenames:
        shorten(monkeypatch)


@pytest.fixture
def whole_method():
    return None


@pytest.fixture
def shops():
    """Makes a frame with every kind of column, and a label whose noise grows with `size`."""

    def make(n=400, seed=0):
        random = np.random.default_rng(seed)
        shop, clerk, size = random.integers(0, 20, n), random.integers(0, 18, n), random.random(n)
        frame = pd.DataFrame(
            {
                "size": size,
                "noise": np.where(random.random(n) < 0.1, np.nan, random.normal(size=n)),
                "colour": random.choice(["red", "green", "blue"], n),
                "shop": [f"shop {each}" for each in shop],
                "clerk": pd.Categorical(clerk),
                "id": [f"row {seed}-{row}" for row in range(n)],
            }
        )
        y = 6 * size + 3 * (shop % 2) + (frame.colour == "red") + 2 * size * random.normal(size=n)
        return frame, y.to_numpy()

    return make
