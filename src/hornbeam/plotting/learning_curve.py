"""Learning curves: a metric's score on each data set, round by round."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.plotting.canvas import LITERAL, model_of, new_axes, require, row_labels, set_grid

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Curve(NamedTuple):
    scores: NDArray[np.float64]
    spread: NDArray[np.float64] | None = None  # the standard deviation over folds


def plot_learning_curve(
    results: Any,
    *,
    metric: str | None = None,
    ax: "Axes | None" = None,
    title: str | None = "Learning curve",
    log_scale: bool = False,
    grid: bool = True,
    **kwargs: Any,
) -> "Axes":
    """Draws a line for each data set of `results`, and returns the axes.

    `results` is a fitted XGB estimator, `train`'s `evals_result`, or the result of `cv`. `metric` defaults to the last,
    which early stopping watches, and `log_scale` is for its axis. Folds show as a band of one standard deviation, and
    an estimator's best round as a dashed line. `ax`, `title` and `grid` are Matplotlib's, and other keywords go to
    `Axes.plot`.
    """
    results = getattr(results, "history", results)  # a `CVResult`
    curves = _curves(results.evals_result() if hasattr(results, "evals_result") else results)
    metrics = list(dict.fromkeys(name for _, name in curves))
    if not metrics:
        raise ValueError("There are no scores to plot. Train with `eval_set` or `evals`.")
    metric = metrics[-1] if metric is None else metric
    if metric not in metrics:
        raise ValueError(f"There are no scores for the metric {metric!r}, only for {', '.join(metrics)}.")
    shown = {data: curve for (data, name), curve in curves.items() if name == metric}
    n_rounds = max(len(curve.scores) for curve in shown.values())
    first, best = _place_in_model(results, n_rounds)

    ax = ax or new_axes(6.4, 4)
    lines, labels = [], row_labels(list(shown))
    for scores, spread in shown.values():
        rounds = first + np.arange(len(scores))
        lines += ax.plot(rounds, scores, **{"marker": "o" if len(scores) == 1 else None, **kwargs})
        if spread is not None:
            ax.fill_between(
                rounds, scores - spread, scores + spread, color=lines[-1].get_color(), alpha=0.2, lw=0
            )
    if best is not None:
        lines.append(ax.axvline(best, color="grey", linestyle="--", linewidth=1))
        labels.append(f"best round: {best}")
    # The labels are set afterwards, as a legend may skip one that starts with an underscore.
    for text, label in zip(ax.legend(lines, ["-"] * len(lines)).get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)
    ax.xaxis.set_major_locator(require("matplotlib.ticker").MaxNLocator(integer=True))
    ax.set_xlabel("Round")
    ax.set_ylabel(metric, **LITERAL)
    ax.set_title(title or "", **LITERAL)
    if log_scale:
        ax.set_yscale("log")
    set_grid(ax, grid)
    return ax


def _curves(history: Any) -> dict[tuple[str, str], _Curve]:
    """Reads an `evals_result` or the result of `cv` into a curve for each (data set, metric)."""
    if not hasattr(history, "items"):
        raise ValueError(
            f"Expected a fitted XGB estimator, an `evals_result` dict or the result of `cv`, not "
            f"{type(history).__name__}. A Booster keeps no scores: give `train` an `evals_result`."
        )
    curves = {}
    for key, entry in history.items():
        if isinstance(entry, Mapping):
            for metric, scores in entry.items():
                table = np.array(scores, np.float64)  # under `cv`, callbacks see (mean, std) pairs
                curves[str(key), str(metric)] = _Curve(*table.T) if table.ndim == 2 else _Curve(table)
        elif (column := str(key)).endswith("-mean"):
            stem = column.removesuffix("-mean")
            data, _, metric = stem.partition("-")
            spread = np.array(history[f"{stem}-std"], np.float64) if f"{stem}-std" in history else None
            curves[data, metric] = _Curve(np.array(entry, np.float64), spread)
    return curves


def _place_in_model(results: Any, n_rounds: int) -> tuple[int, int | None]:
    """The round at which the scores start, which is not 0 after continued training, and the best round."""
    if not hasattr(results, "get_booster"):
        return 0, None
    model = model_of(results)
    best = model.attributes.get("best_iteration")
    return max(0, model.learner.n_rounds - n_rounds), None if best is None else int(best)
