"""Each objective, and fits with constraints or a metric in every round."""

from typing import Any

from benchmarks.race import Row, Suite
from benchmarks.work import Train

ROUNDS = 50


def _objective(objective: str, data: str, **params: Any) -> Row:
    work = Train(data, ROUNDS, {"objective": objective, **params})
    return Row(f"objectives/{objective.partition(':')[2]}", f"{objective} on {data}", work, 2)


def _option(name: str, title: str, data: str, watched: bool = False, **params: Any) -> Row:
    return Row(f"objectives/{name}", title, Train(data, ROUNDS, params, watched=watched), 2)


SUITE = Suite(
    "Objectives and constraints",
    f"`DMatrix` and `train`, {ROUNDS} rounds. The loss is the objective's default metric, or 1 - AUC.",
    [
        _objective("reg:squarederror", "diamonds"),
        _objective("reg:squaredlogerror", "diamonds"),
        _objective("reg:pseudohubererror", "diamonds", huber_slope=1000),
        _objective("reg:absoluteerror", "diamonds"),
        _objective("reg:quantileerror", "diamonds", quantile_alpha=0.9),
        _objective("reg:expectileerror", "diamonds", expectile_alpha=0.9),
        _objective("reg:gamma", "diamonds"),
        _objective("count:poisson", "bemtpl97"),
        _objective("reg:tweedie", "bemtpl97_amount"),
        _objective("reg:logistic", "adult"),
        _objective("binary:logitraw", "adult", eval_metric="auc"),
        _objective("binary:hinge", "adult"),
        _objective("rank:map", "mq2008_binary"),
        _objective("survival:cox", "hdfail"),
        _objective("survival:aft", "hdfail_intervals"),
        _option(
            "vector-leaves",
            "Three targets of diamonds in vector leaves",
            "diamond_sizes",
            multi_strategy="multi_output_tree",
        ),
        _option(
            "monotone",
            "Price rising with carat on diamonds",
            "diamonds",
            monotone_constraints="(1,0,0,0,0,0,0,0,0)",
        ),
        _option(
            "interaction",
            "Two groups of features that may interact, 50k x 28",
            "small",
            interaction_constraints=str([list(range(14)), list(range(14, 28))]),
        ),
        _option("auc", "AUC of 40k rows in each round, 200k x 28", "medium", watched=True, eval_metric="auc"),
    ],
)
