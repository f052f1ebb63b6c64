"""The settings of the members. benchmarks/accuracy chose them, on its tuning half."""

from dataclasses import dataclass, replace
from typing import Any

# Past this many rows, a tenth of them validates well enough, and one model is nearly as good as several.
MANY_ROWS = 50_000


@dataclass(frozen=True)
class Recipe:
    name: str
    most_rounds: int
    params: dict[str, Any]
    bins: tuple[int, ...] = (256,)  # the models take these in turn, so that their average has finer steps

    def for_rows(self, n_rows: int) -> "Recipe":
        """Many rows bear longer steps, which keep the rounds few."""
        if n_rows <= MANY_ROWS:
            return self
        return replace(self, params=self.params | {"eta": 2 * self.params["eta"]}, bins=(256,))


_SMALL_LEAVES = {"min_child_weight": 0.01, "reg_lambda": 0.3}
SHALLOW = Recipe(
    "shallow",
    1000,
    _SMALL_LEAVES | {"eta": 0.12, "max_depth": 4, "subsample": 0.8, "colsample_bynode": 0.5},
)
DEEP = Recipe(
    "deep",
    1000,
    _SMALL_LEAVES
    | {
        "eta": 0.06,
        "max_depth": 8,
        "subsample": 0.3,
        "sampling_method": "gradient_based",
        "colsample_bynode": 0.7,
    },
    bins=(61, 97, 127, 181, 251),
)
# For the size of the errors, which sets an interval's width.
SPREAD = Recipe(
    "spread",
    150,
    {
        "eta": 0.1,
        "max_depth": 3,
        "subsample": 0.7,
        "colsample_bynode": 0.5,
        "min_child_weight": 10,
        "reg_lambda": 10,
    },
    bins=(32,),
)


@dataclass(frozen=True)
class Method:
    """Every part of the method, so that the benchmark can measure what each is worth."""

    trees: tuple[Recipe, ...] = (SHALLOW, DEEP)
    linear: bool = True
    statistics: bool = True
    pairs: bool = True
    refit: bool = True
    fitted_blend: bool = True
