"""Three ways to tune: `cv` for the number of rounds, then a grid search and a random search."""

from scipy.stats import loguniform, randint, uniform
from sklearn.datasets import make_friedman1
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

import hornbeam as xgb


def main(n_rows=2000, n_draws=20):
    X, y = make_friedman1(n_rows, noise=1.0, random_state=0)

    params = {"max_depth": 4, "learning_rate": 0.2}
    history = xgb.cv(params, xgb.DMatrix(X, y), num_boost_round=500, nfold=3, early_stopping_rounds=10)
    errors = {"cv": history["test-rmse-mean"].iloc[-1]}
    print(f"cv: RMSE {errors['cv']:.3f} after {len(history)} rounds")

    model = xgb.XGBRegressor(n_estimators=len(history))
    scoring = {"scoring": "neg_root_mean_squared_error", "cv": 3}
    grid = {"max_depth": [2, 4, 6], "learning_rate": [0.1, 0.2]}
    ranges = {
        "max_depth": randint(2, 7),
        "learning_rate": loguniform(0.05, 0.4),
        "subsample": uniform(0.5, 0.5),
    }
    searches = {
        "grid": GridSearchCV(model, grid, **scoring),
        "random": RandomizedSearchCV(model, ranges, n_iter=n_draws, random_state=0, **scoring),
    }
    for name, search in searches.items():
        errors[name] = -search.fit(X, y).best_score_
        best = ", ".join(f"{key}={value:.3g}" for key, value in search.best_params_.items())
        print(f"{name} search: RMSE {errors[name]:.3f} with {best}")
    return errors


if __name__ == "__main__":
    main()
