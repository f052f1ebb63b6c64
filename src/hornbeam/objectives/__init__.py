"""The losses that training minimises.

To add one, write its derivatives as a `gradient_kernel` and subclass `Objective`, as `regression.py` does. A new
parameter goes in `params/table.py`, and `prepare` copies it to `job.parameter`, as in `Tweedie`. If the loss's
hessian vanishes far from the label, see `robust.py`.
"""

from hornbeam.errors import XGBoostError
from hornbeam.objectives import classification, ranking, regression, robust, spread, survival  # noqa: F401
from hornbeam.objectives.base import OBJECTIVES, Objective
from hornbeam.params import Params, porting

__all__ = ["OBJECTIVES", "Objective", "make_objective", "objective_type"]


def objective_type(name: str) -> type[Objective]:
    if name not in OBJECTIVES:
        import difflib

        nearest = difflib.get_close_matches(name.lower(), OBJECTIVES, n=1)
        advice = f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(OBJECTIVES)}."
        raise XGBoostError(
            f"Unknown `objective` {name!r}. {porting.advice_for(name, porting.OBJECTIVES) or advice}"
        )
    return OBJECTIVES[name]


def make_objective(params: Params) -> Objective:
    return objective_type(params.objective)(params)
