"""A custom objective and metric: a squared error for which falling short costs ten times as much."""

import numpy as np
from sklearn.datasets import make_friedman1

import hornbeam as xgb

SHORTFALL = 10.0


def lopsided(margins, data):
    """The gradient and hessian of half the cost, for each row."""
    errors = margins - data.get_label()
    prices = np.where(errors < 0, SHORTFALL, 1.0)
    return prices * errors, prices


def cost(predictions, data):
    errors = predictions - data.get_label()
    return "cost", float(np.mean(np.where(errors < 0, SHORTFALL, 1.0) * errors**2))


def main(n_rows=10_000):
    X, y = make_friedman1(n_rows, noise=2.0, random_state=0)
    train, valid = xgb.DMatrix(X[::2], y[::2]), xgb.DMatrix(X[1::2], y[1::2])
    costs = {}
    for name, objective in (("squared error", None), ("lopsided", lopsided)):
        booster = xgb.train(
            {"max_depth": 3, "base_score": y[::2].mean(), "disable_default_eval_metric": True},
            train,
            num_boost_round=300,
            obj=objective,
            custom_metric=cost,
            evals=[(valid, "valid")],
            early_stopping_rounds=10,
            verbose_eval=False,
        )
        costs[name] = booster.best_score
        print(f"{name}: cost {booster.best_score:.2f} after {booster.best_iteration + 1} rounds")
    return costs


if __name__ == "__main__":
    main()
