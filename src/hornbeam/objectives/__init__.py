"""The losses that training minimises.

To add one, write a `gradient_kernel`, a `Loss` and an `Objective`, as `regression` does, and list the objective
below. Its parameters go in `params/table.py` and `formats/xgboost/settings.py`. A link other than the identity
also goes in `formats/xgboost/linear.py`.
"""

from hornbeam.errors import XGBoostError
from hornbeam.objectives import aft, classification, cox, expectile, normal, ranking, regression, robust
from hornbeam.objectives.base import Loss, Objective
from hornbeam.params import Params

__all__ = ["OBJECTIVES", "Loss", "Objective", "make_objective"]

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


def make_objective(params: Params) -> Objective:
    if params.objective not in OBJECTIVES:
        import difflib

        nearest = difflib.get_close_matches(params.objective.lower(), OBJECTIVES, n=1)
        advice = f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(OBJECTIVES)}."
        raise XGBoostError(f"Unknown `objective` {params.objective!r}. {advice}")
    return OBJECTIVES[params.objective](params)
