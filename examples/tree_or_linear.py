"""Trees against a linear base learner, on a straight target and on a bent one.

A sum of linear models is linear, so it cannot bend. Trees can, but are flat beyond the rows that they saw.
"""

import numpy as np

import hornbeam as xgb

TARGETS = {
    "straight": lambda X: 3 * X[:, 0] - 2 * X[:, 1],
    "bent": lambda X: np.sin(3 * X[:, 0]) + X[:, 1] ** 2,
}


def main(n_rows=5000):
    rng = np.random.default_rng(0)
    X, inside = rng.uniform(-2, 2, (2, n_rows, 2))
    errors = {}
    print(f"{'target':10}{'booster':10}{'RMSE inside':>12}{'RMSE beyond':>12}")
    for name, target in TARGETS.items():
        y = target(X) + rng.normal(0, 0.1, n_rows)
        for booster in ("gbtree", "gblinear"):
            model = xgb.XGBRegressor(booster=booster).fit(X, y)
            near, far = (np.sqrt(np.mean((model.predict(Z) - target(Z)) ** 2)) for Z in (inside, 2 * inside))
            errors[name, booster] = near
            print(f"{name:10}{booster:10}{near:12.3f}{far:12.3f}")
    return errors


if __name__ == "__main__":
    main()
