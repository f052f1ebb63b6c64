"""What explanations, plots and reports ask of a model."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.align import align
from hornbeam.data.features import Features, read_features
from hornbeam.data.info import Floats, RowInfo
from hornbeam.data.joining import joined
from hornbeam.data.records import by_name
from hornbeam.data.table import Table
from hornbeam.errors import XGBoostError
from hornbeam.explain.mixing import mixed, some_rows
from hornbeam.explain.values import Rows
from hornbeam.model.model import Forest
from hornbeam.model.schema import Schema
from hornbeam.objectives import Objective
from hornbeam.objectives.links import LOG
from hornbeam.parallel.thread_pool import ThreadPool, resolve_threads
from hornbeam.predict.scoring import ALL_ROUNDS, Rounds, Scoring

N_ORDERS = 32  # of the features, from which SHAP values are estimated where there is no exact way


class Outputs(NamedTuple):
    """What a model's margins mean."""

    size: int
    scale: str  # in words, such as "log-odds"
    classes: NDArray[Any] | None = None  # in the order of their codes, so the positive one of two is the last
    deviance_power: float | None = None  # of the Tweedie deviance that suits counts or amounts
    predicts_label: bool = True  # a prediction is the label's mean or median, or else a class's probability

    @property
    def names(self) -> list[Any]:
        return list(range(self.size)) if self.classes is None else self.classes.tolist()[-self.size :]

    def position(self, output: Any) -> int:
        """The place of the output that a user names: by its class or, if it is no class, by its number."""
        if output is None and self.size == 1:
            return 0
        if output is not None and output in self.names:
            return self.names.index(output)
        is_class = self.classes is not None and output in self.classes.tolist()
        if not is_class and isinstance(output, int | np.integer) and 0 <= output < self.size:
            return int(output)
        raise ValueError(f"The model has {self.size} output(s): choose `output` from {self.names[:20]}.")

    def title(self, position: int) -> str:
        if self.classes is not None:
            return f"{self.scale} of {self.names[position]!r}"
        return self.scale + f" for output {position}" * (self.size > 1)


def outputs_of(objective: Objective, count: int, classes: NDArray[Any] | None) -> Outputs:
    """The outputs under an objective. A classifier with no `classes` has their codes."""
    if objective.task == "classification" and (objective.is_multiclass or count == 1):
        classes = np.arange(max(count, 2)) if classes is None else classes
        if objective.name == "binary:hinge":
            return Outputs(count, "margin", classes, predicts_label=False)
        return Outputs(count, "margin" if objective.is_multiclass else "log-odds", classes)
    is_plain = objective.task != "ranking" and not objective.name.startswith("survival")
    scale = "prediction" if is_plain and objective.link.fill is None else "margin"
    powers = {"count:poisson": 1.0, "reg:gamma": 2.0, "reg:tweedie": objective.params.tweedie_variance_power}
    # Several quantiles, or a mean with its spread, are no prediction of the label.
    is_spread = count > 1 and objective.name in ("reg:quantileerror", "reg:expectileerror", "reg:normal")
    return Outputs(
        count,
        "log of the prediction" if objective.link is LOG else scale,
        deviance_power=powers.get(objective.name),
        predicts_label=is_plain
        and not is_spread
        and objective.name not in ("binary:hinge", "binary:logitraw"),
    )


class CountedTrees(NamedTuple):
    """Trees whose covers are in proportion to the training rows' weights, and some rows as those trees read them."""

    scoring: Scoring
    trees: NDArray[np.int64]
    table: Table


@dataclass(kw_only=True)
class Subject:
    """A model at one moment. A subclass gives its margins and predictions, and may have exact ways to explain them."""

    schema: Schema
    outputs: Outputs
    offset_column: int | None = None  # it is added to the margin, so it counts towards the base value
    time_column: int | None = None  # new rows are meant to lie beyond the training rows in it

    def read(self, X: Any) -> Features:
        return read_features(by_name(X, self.schema.names))

    def rows(self, features: Features) -> Rows:
        return Rows(features, align(features, self.schema), self.schema)

    def margins(self, features: Features) -> Floats:
        """(rows, outputs)"""
        raise NotImplementedError

    def predictions(self, features: Features, base_margin: Any = None) -> Floats:
        """(rows, outputs), on the label's scale. A class's is its probability."""
        raise NotImplementedError

    def exposures(self, features: Features, base_margin: Any) -> Floats | None:
        """What each row's prediction is proportional to, if anything."""
        start = starting_margins(features, base_margin)
        return np.exp(start[:, 0]) if start is not None and self.outputs.deviance_power else None

    def counted_trees(self, features: Features) -> list[CountedTrees]:
        return []

    def shap_values(
        self, features: Features, background: Features | None, base_margin: Any = None
    ) -> NDArray[Any]:
        """(rows, outputs, features + 1), with the base value last.

        Here they are estimated, by changing a background row into each row a feature at a time, in random orders.
        """
        refuse_base_margin(base_margin)
        background = features if background is None else background
        both, rows = joined([features, background]), np.arange(features.n_rows)
        values = np.zeros((len(rows), self.outputs.size, both.n_features + 1))
        random = np.random.default_rng(0)
        starts = some_rows(background.n_rows, N_ORDERS) + len(rows)
        starts = np.tile(starts, N_ORDERS // len(starts))
        for start in starts:
            order, others = random.permutation(both.n_features).tolist(), np.full(len(rows), start)
            first = self.margins(both.take([start]))
            values[:, :, -1] += 2 * first
            for each in (order, order[::-1]):  # together they are exact for pairs of features
                before = first
                for count, feature in enumerate(each, 1):
                    after = self.margins(mixed(both, set(each[:count]), rows, others))
                    values[:, :, feature] += after - before
                    before = after
        return values / (2 * len(starts))

    def mean_margins(self, features: Features, columns: Collection[int], grid: Features) -> Floats:
        """(points, outputs): the rows' mean margin, with these columns set to each of the grid's rows in turn."""
        both, rows = joined([features, grid]), np.arange(features.n_rows)
        points = (np.full(len(rows), len(rows) + point) for point in range(grid.n_rows))
        return np.array([self.margins(mixed(both, columns, point, rows)).mean(axis=0) for point in points])


def refuse_base_margin(base_margin: Any) -> None:
    if base_margin is not None:
        raise XGBoostError("`base_margin` applies only to a Booster and the XGB estimators.")


@dataclass(kw_only=True)
class ScoredSubject(Subject):
    """A model whose margins are a sum of trees, or of linear terms."""

    scoring: Scoring
    threads: int
    rounds: Rounds = ALL_ROUNDS
    n_counted_rounds: int = 0  # the first rounds, whose trees are `CountedTrees`

    def margins(self, features: Features) -> Floats:
        return self.scoring.margins(self.rows(features).table, None, self.threads, self.rounds).T

    def counted_trees(self, features: Features) -> list[CountedTrees]:
        forest = self.scoring.model.learner
        if not isinstance(forest, Forest):
            return []
        stop = forest.round_starts[min(self.n_counted_rounds, forest.n_rounds)]
        return [CountedTrees(self.scoring, np.arange(stop, dtype=np.int64), self.rows(features).table)]

    def shap_values(
        self, features: Features, background: Features | None, base_margin: Any = None
    ) -> NDArray[Any]:
        from hornbeam.predict.shap import explain, explain_against

        table, start = self.rows(features).table, starting_margins(features, base_margin)
        if background is None:
            return explain(self.scoring, table, start, self.threads, self.rounds, False, False)
        return explain_against(
            self.scoring, table, self.rows(background).table, start, self.threads, self.rounds
        )

    def mean_margins(self, features: Features, columns: Collection[int], grid: Features) -> Floats:
        from hornbeam.predict.dependence import mean_margins

        scoring, learner = self.scoring, self.scoring.model.learner
        if not isinstance(learner, Forest) or not learner.trees:
            return super().mean_margins(features, columns, grid)
        trees = scoring.trees_in(self.rounds)
        table, points = (self.rows(each).table for each in (features, grid))
        trees = scoring.predictor.all_trees if trees is None else trees
        with ThreadPool(resolve_threads(self.threads)) as pool:
            sums = mean_margins(
                scoring.predictor, trees, table, list(columns), points, self.outputs.size, pool
            )
        return sums.T + scoring.intercept


def starting_margins(features: Features, base_margin: Any) -> Floats | None:
    return RowInfo().updated(features.n_rows, features.n_features, base_margin=base_margin).base_margin


def own_fields(X: Any, weight: Any, base_margin: Any) -> tuple[Any, Any]:
    """The weights and starting margins that were given, or else those of a DMatrix."""
    if not isinstance(info := getattr(X, "info", None), RowInfo):
        return weight, base_margin
    return (
        info.row_weight() if weight is None else weight,
        info.base_margin if base_margin is None else base_margin,
    )
