"""The parameter objects that model files and configurations share. Every value in them is a string."""

from typing import Any

import numpy as np

from hornbeam.errors import XGBoostError
from hornbeam.formats import fields
from hornbeam.model.model import LOSS_STATE, Model
from hornbeam.model.tree import FLOAT32_MAX
from hornbeam.objectives import OBJECTIVES, objective_type
from hornbeam.objectives.base import Objective
from hornbeam.params import Params, explicit

VERSION = [3, 5, 0]  # the XGBoost release whose interface and configuration we follow

_UNSET = "4294967295"
_MOST_PADDED = 2**16
_SHARING_METRICS = (
    "mphe",
    "quantile",
    "expectile",
    "aft-nloglik",
)  # each shares the parameters of the objective it serves


def spelled(value: Any) -> str:
    """A parameter's value as XGBoost reads it."""
    if isinstance(value, list):
        return "[" + ",".join(_exponent_form(item) for item in value) + "]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(int(value) if isinstance(value, bool) else value)


def _exponent_form(number: float) -> str:
    digits = np.format_float_scientific(
        np.float32(np.clip(number, -FLOAT32_MAX, FLOAT32_MAX)), trim="-", exp_digits=1
    )
    return digits.upper().replace("+", "")


def same_in_float32(ours: Any, theirs: Any) -> bool:
    """Whether a file's value is ours, rounded as XGBoost rounds it."""
    if _holds_reals(ours) and _holds_reals(theirs):
        rounded = [fields.to_float32(np.clip(each, -FLOAT32_MAX, FLOAT32_MAX)) for each in (ours, theirs)]
        return np.array_equal(rounded[0], rounded[1])
    return bool(ours == theirs)


def _holds_reals(value: Any) -> bool:
    return all(isinstance(item, float) for item in (value if isinstance(value, list) else [value]))


def write_objective(params: Params, extras: dict[str, Any]) -> dict[str, Any]:
    objective: dict[str, Any] = {"name": params.objective}
    kind = objective_type(params.objective)
    key, names = kind.file_section
    objective |= kind.old_file_sections | (
        {key: {name: spelled(getattr(params, name)) for name in names}} if key else {}
    )
    if "lambdarank_param" in objective:
        if "lambdarank_num_pair_per_sample" not in params.given:
            objective["lambdarank_param"]["lambdarank_num_pair_per_sample"] = _UNSET
        if params.lambdarank_unbiased:
            tracked = params.lambdarank_num_pair_per_sample if params.lambdarank_pair_method == "topk" else 32
            for side in ("ti+", "tj-"):
                # We track no position past the longest group; XGBoost expects them all.
                biases = list(extras.get(LOSS_STATE, {}).get(side, []))
                padding = [1] * (min(tracked, _MOST_PADDED) - len(biases))
                objective[side] = np.array(biases + padding, np.float32)
    return dict(sorted(objective.items()))


def write_metric(name: str, params: Params) -> dict[str, Any]:
    """XGBoost's metrics keep their own copies of the parameters that they share with an objective."""
    served = (kind for kind in OBJECTIVES.values() if getattr(kind, "default_metric", None) == name)
    key, names = (next(served) if name in _SHARING_METRICS else Objective).file_section
    values = {each: spelled(getattr(params, each) or []) for each in names}
    return {"name": name} | ({key: values} if values else {})


def read_objective(objective: dict[str, Any]) -> dict[str, Any]:
    """The objective's name and parameters, parsed."""
    stated = explicit({"objective": fields.field(objective, "name", str)})
    key, names = objective_type(stated["objective"]).file_section
    found = fields.field(objective, key, dict, {})
    spellings = {name: fields.field(found, name, str) for name in names if name in found}
    return stated | explicit({name: text for name, text in spellings.items() if text != _UNSET})


def read_position_bias(objective: dict[str, Any], extras: dict[str, Any]) -> dict[str, Any]:
    """`extras`, with the file's position biases unless it has them in more digits."""
    if "ti+" not in objective:
        return extras
    stated = {side: fields.floats(objective, side).tolist() for side in ("ti+", "tj-")}
    if len(stated["ti+"]) != len(stated["tj-"]) or not np.isfinite(list(stated.values())).all():
        raise XGBoostError("`ti+` and `tj-` should be finite and of one length")
    ours = fields.field(extras, LOSS_STATE, dict, {})
    exact = {side: fields.doubles(ours, side).tolist() for side in stated if side in ours}
    if len(exact) == 2 and all(same_in_float32(own, stated[side][: len(own)]) for side, own in exact.items()):
        return extras
    return extras | {LOSS_STATE: stated}


def write_model_param(model: Model | None, params: Params) -> dict[str, str]:
    """`learner_model_param`. Before training there is no model, and the parameters stand in."""
    n_outputs = model.n_outputs if model else params.num_target
    return {
        "base_score": spelled(model.base_score.tolist() if model else params.base_score or [0.5]),
        "boost_from_average": spelled(params.boost_from_average),
        "num_class": str(params.num_class),
        "num_feature": str(model.schema.n_features if model else 0),
        "num_target": str(1 if params.num_class > 1 else n_outputs),
    }
