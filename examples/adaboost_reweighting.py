"""A picture of AdaBoost at work. A point's area is its weight; the ringed ones are the stump's mistakes."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from sklearn.datasets import make_moons

from hornbeam import AdaBoostClassifier

COLOURS = ListedColormap(["#0072b2", "#e69f00"])


def draw(axes, X, y, weights, model, title):
    across, up = np.meshgrid(*np.linspace(X.min(axis=0) - 0.3, X.max(axis=0) + 0.3, 200).T)
    sides = model.predict(np.column_stack([across.ravel(), up.ravel()])).reshape(up.shape)
    axes.pcolormesh(across, up, sides, cmap=COLOURS, alpha=0.15, vmin=0, vmax=1)
    rings = np.where(model.predict(X) != y, "black", "white")
    axes.scatter(*X.T, s=3000 * weights, c=y, cmap=COLOURS, edgecolors=rings)
    axes.set(title=title, xticks=[], yticks=[])


def main(path="adaboost_reweighting.png"):
    X, y = make_moons(60, noise=0.15, random_state=0)
    model = AdaBoostClassifier(n_estimators=5).fit(X, y)
    figure = Figure(figsize=(11, 6), layout="constrained")
    *panels, last = figure.subplots(2, 3).flat

    even = weights = np.full(len(y), 1 / len(y))
    for index, stump in enumerate(model.estimators_):
        error, say = model.estimator_errors_[index], model.estimator_weights_[index]
        draw(panels[index], X, y, weights, stump, f"Stump {index + 1}: error {error:.2f}, weight {say:.2f}")
        weights = weights * np.exp(say * (stump.predict(X) != y))
        weights /= weights.sum()
    draw(last, X, y, even, model, f"Their vote: error {1 - model.score(X, y):.2f}")
    figure.savefig(path)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
