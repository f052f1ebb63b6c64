"""The members' settings, and which of them each effort trains. benchmarks/accuracy chose them, on its tuning half."""

from dataclasses import dataclass, replace
from typing import Any

from hornbeam.auto.design import Origin
from hornbeam.errors import XGBoostError

GIVEN = frozenset({Origin.GIVEN})
ENCODED = frozenset({Origin.GIVEN, Origin.CALENDAR, Origin.STATISTIC})
CROSSED = frozenset(Origin)


@dataclass(frozen=True)
class TreeRecipe:
    name: str
    params: dict[str, Any]
    origins: frozenset[Origin] = ENCODED
    # If given, the learning rate where there is little to learn. It and the depth grow from there.
    rate: float = 0
    most_categories: float = 64  # a column with more is seen only through its statistics


@dataclass(frozen=True)
class NetworkRecipe:
    name: str
    width: int = 64  # of each of two hidden layers; it doubles for many rows or classes
    rate: float = 0.01
    decay: float = 0.05
    dropout: float = 0.1
    n_steps: int = 48  # the most ramps for a numeric column
    step_size: float = 0.5
    most_epochs: int = 100
    most_terms: int = 400


@dataclass(frozen=True)
class LinearRecipe:
    name: str = "linear"


Recipe = TreeRecipe | NetworkRecipe | LinearRecipe


@dataclass(frozen=True)
class Effort:
    plain_rate: float
    recipes: list[Recipe]
    enough_rows: int = 20_000  # to validate on
    # The leading columns of each kind that are crossed.
    n_numeric: int = 7
    n_categorical: int = 9


def _trees(name: str, origins: frozenset[Origin], rate: float, **params: Any) -> TreeRecipe:
    return TreeRecipe(name, {"min_child_weight": 0.01, "reg_lambda": 1.0} | params, origins, rate)


def _at_rate_times(recipe: TreeRecipe, factor: float) -> TreeRecipe:
    return replace(recipe, rate=recipe.rate * factor)


PLAIN = TreeRecipe("plain", {}, GIVEN, most_categories=float("inf"))
_CROSSED = _trees("crossed", CROSSED, 0.06, max_depth=5, extra_trees=True, max_bin=64)
_SHALLOW = _trees("shallow", ENCODED, 0.05, max_depth=4, subsample=0.8, colsample_bynode=0.5)
_DEEP = _trees("deep", ENCODED, 0.06, max_depth=6, extra_trees=True, max_bin=128)
_BY_GRADIENT: dict[str, Any] = {"subsample": 0.4, "sampling_method": "gradient_based"}
_GREEDY = _trees("greedy deep", ENCODED, 0.04, max_depth=7, colsample_bynode=0.7, **_BY_GRADIENT)
_NETWORK, _LINEAR = NetworkRecipe("network"), LinearRecipe()
_FURTHER: list[Recipe] = [
    NetworkRecipe("smooth network", width=128, rate=0.004, n_steps=6, step_size=1.0, most_terms=200),
    _trees("greedy crossed", CROSSED, 0.04, max_depth=5, subsample=0.8, colsample_bytree=0.3),
    _GREEDY,
]

EFFORTS = {
    "fast": Effort(
        0.3,
        [_at_rate_times(_SHALLOW, 1.6), _at_rate_times(_DEEP, 2), _at_rate_times(_GREEDY, 2.5), _LINEAR],
        5_000,
        0,
    ),
    "balanced": Effort(0.2, [_CROSSED, _SHALLOW, _NETWORK, _DEEP, _LINEAR]),
    "best": Effort(
        0.1,
        [
            _at_rate_times(_CROSSED, 0.6),
            _at_rate_times(_SHALLOW, 0.6),
            _NETWORK,
            _at_rate_times(_DEEP, 0.6),
            _LINEAR,
            *_FURTHER,
        ],
        100_000,
        9,
        12,
    ),
}


def effort_named(name: Any, has_budget: bool) -> Effort:
    """With a budget of time, whatever of it is left goes to the members that "best" has besides."""
    if not isinstance(name, str) or name not in EFFORTS:
        raise XGBoostError(f"`effort` must be one of {', '.join(map(repr, EFFORTS))}; got {name!r}.")
    effort = EFFORTS[name]
    more = [each for each in EFFORTS["best"].recipes if each.name not in {own.name for own in effort.recipes}]
    return replace(effort, recipes=effort.recipes + more) if has_budget else effort
