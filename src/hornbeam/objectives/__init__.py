"""The losses that training minimises.

To add one, write a `gradient_kernel` and an `Objective`, as `regression` does, and list the objective below. Any new
parameter goes in `params/table.py`.
"""

from hornbeam.errors import XGBoostError
from hornbeam.objectives import aft, classification, cox, expectile, normal, ranking, regression, robust
from hornbeam.objectives.base import Objective
from hornbeam.params import Params

__all__ = ["OBJECTIVES", "Objective", "make_objective", "objective_type"]

_KINDS: tuple[type[Objective], ...] = (
    regression.SquaredError,
    regression.SquaredLog1pError,
    regression.Poisson,
    regression.Gamma,
    regression.Tweedie,
    normal.Normal,
    classification.LogisticRegression,
    classification.BinaryLogistic,
    classification.LogitRaw,
    classification.Hinge,
    classification.SoftProb,
    classification.SoftMax,
    robust.AbsoluteError,
    robust.QuantileError,
    robust.PseudoHuberError,
    robust.SquaredLogError,
    expectile.ExpectileError,
    cox.Cox,
    aft.Aft,
    ranking.RankPairwise,
    ranking.RankNdcg,
    ranking.RankMap,
)
OBJECTIVES = {kind.name: kind for kind in _KINDS}


def objective_type(name: str) -> type[Objective]:
    if name not in OBJECTIVES:
        import difflib

        nearest = difflib.get_close_matches(name.lower(), OBJECTIVES, n=1)
        advice = f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(OBJECTIVES)}."
        raise XGBoostError(f"Unknown `objective` {name!r}. {advice}")
    return OBJECTIVES[name]


def make_objective(params: Params) -> Objective:
    return objective_type(params.objective)(params)
