"""Parameters as XGBoost writes them, in model files and in `save_config`. Every value is a string."""

import json
from typing import Any

import numpy as np

from hornbeam.errors import XGBoostError
from hornbeam.formats import fields
from hornbeam.model.constraints import interaction_groups, monotone_signs
from hornbeam.model.model import LOSS_STATE, Forest, Model
from hornbeam.model.tree import FLOAT32_MAX
from hornbeam.objectives import OBJECTIVES, objective_type
from hornbeam.objectives.base import Objective
from hornbeam.params import ALIASES, PARAMETERS, Params, explicit

VERSION = [3, 5, 0]  # the XGBoost release whose interface and configuration we follow

_UNSET = "4294967295"
_MOST_PADDED = 2**16
# Each of these metrics shares the parameters of the objective that it serves.
_SERVED = {"mphe": "reg:pseudohubererror", "aft-nloglik": "survival:aft"}
_SERVED |= {"quantile": "reg:quantileerror", "expectile": "reg:expectileerror"}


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
    """A metric's entry in a configuration, with its own copy of any parameters that it shares with an objective."""
    key, names = OBJECTIVES.get(_SERVED.get(name, ""), Objective).file_section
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
    """Adds the file's position biases to `extras`, unless that already holds the same ones in more digits."""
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
    """Writes `learner_model_param`. Before training there is no model, and the parameters stand in."""
    n_outputs = model.n_outputs if model else params.num_target
    return {
        "base_score": spelled(model.base_score.tolist() if model else params.base_score or [0.5]),
        "boost_from_average": spelled(params.boost_from_average),
        "num_class": str(params.num_class),
        "num_feature": str(model.schema.n_features if model else 0),
        "num_target": str(1 if params.num_class > 1 else n_outputs),
    }


_OURS = "hornbeam"  # the key for the parameters as set, since XGBoost's layout rounds reals and lacks some
_SECTIONS = {
    "generic_param": "device fail_on_invalid_gpu_id nthread seed seed_per_iteration validate_parameters",
    "learner_train_param": "booster disable_default_eval_metric multi_strategy objective",
    "dart_train_param": "normalize_type one_drop rate_drop sample_type skip_drop",
    "gbtree_model_param": "num_parallel_tree",
    "gbtree_train_param": "process_type tree_method updater",
    "tree_train_param": "colsample_bylevel colsample_bynode colsample_bytree eta gamma grow_policy "
    "interaction_constraints max_bin max_cat_threshold max_cat_to_onehot max_delta_step max_depth "
    "max_leaves min_child_weight monotone_constraints multi_projection_ratio refresh_leaf reg_alpha reg_lambda "
    "sampling_method sparse_threshold subsample",
    "hist_train_param": "debug_synchronize max_cached_hist_node",
    "colmaker_train_param": "default_direction opt_dense_col",
    "gblinear_train_param": "tolerance updater",
    "linear_train_param": "eta feature_selector reg_alpha reg_lambda",
    "coordinate_param": "top_k",
}
_TREE_SECTIONS = ("dart_train_param", "gbtree_model_param", "gbtree_train_param", "tree_train_param")
_UPDATER_SECTIONS = {
    "grow_quantile_histmaker": ["hist_train_param"],
    "grow_histmaker": ["hist_train_param"],
    "grow_colmaker": ["colmaker_train_param"],
    "shotgun": ["linear_train_param"],
    "coord_descent": ["linear_train_param", "coordinate_param"],
}


def save_config(model: Model | None, params: Params, default_metric: str | None = None) -> str:
    texts = _texts(model, params)
    implied = [default_metric] if default_metric and not params.disable_default_eval_metric else []

    def sections(*keys: str) -> dict[str, Any]:
        return {
            key: {
                spelling: texts[name]
                for name in _SECTIONS[key].split()
                for spelling in (name, PARAMETERS[name].alias or name)
            }
            for key in keys
        }

    if params.booster == "gblinear":
        booster = sections("gblinear_train_param")
        booster |= {"name": "gblinear", "updater": sections(*_UPDATER_SECTIONS[params.updater])}
    else:
        booster = sections(*_TREE_SECTIONS)
        booster |= {"name": "gbtree", "specified_updater": "updater" in params.given}
        booster["updater"] = [
            {"name": step, **sections(*_UPDATER_SECTIONS.get(step, []))} for step in params.updater.split(",")
        ]
        booster["gbtree_train_param"]["updater_seq"] = params.updater
        trees = model.learner.trees if model and isinstance(model.learner, Forest) else []
        booster["gbtree_model_param"]["num_trees"] = str(len(trees))
    learner: dict[str, Any] = sections("generic_param", "learner_train_param") | {
        "gradient_booster": booster,
        "learner_model_param": write_model_param(model, params),
        "metrics": [write_metric(name, params) for name in params.eval_metric or implied],
        "objective": write_objective(params, model.extras if model else {}),
    }
    learner["learner_train_param"] |= {  # as they were set; `learner_model_param` has the fitted values
        name: spelled([] if getattr(params, name) is None else getattr(params, name))
        for name in ("base_score", "boost_from_average", "num_class", "num_target")
    }
    # Our random draws have no state, but XGBoost requires its generator's, so a freshly seeded one is written.
    state: Any = np.random.RandomState(params.seed % 2**32).get_state()
    learner["generic_param"]["rng_state"] = " ".join(map(str, [*state[1].tolist(), state[2]]))
    document = {"learner": learner, "version": VERSION, _OURS: params.given}
    return json.dumps(document, sort_keys=True, separators=(",", ":"), default=lambda array: array.tolist())


def _texts(model: Model | None, params: Params) -> dict[str, str]:
    values = {name: getattr(params, name) for names in _SECTIONS.values() for name in names.split()}
    signs, groups = params.monotone_constraints or [], params.interaction_constraints
    if model and isinstance(model.learner, Forest):  # XGBoost's layout takes positions, not names
        signs = monotone_signs(params, model.schema).tolist() if isinstance(signs, dict) else signs
        groups = list(map(list, interaction_groups(params, model.schema)))
    values |= {
        "sparse_threshold": repr(params.sparse_threshold),  # the one real that XGBoost holds as float64
        "tree_method": params.given.get("tree_method", "auto"),
        "monotone_constraints": signs if isinstance(signs, dict) else f"({','.join(map(str, signs))})",
        "interaction_constraints": str(groups or ""),
    }
    return {
        name: f"{fields.to_float32(value):.9g}" if isinstance(value, float) else spelled(value)
        for name, value in values.items()
    }


def load_config(text: str | bytes | bytearray) -> dict[str, Any]:
    """Every parameter that a configuration states, ours or XGBoost's, in the form that `explicit` gives."""
    try:
        document = json.loads(text)
        stated = _stated(fields.field(document, "learner", dict))
        ours = explicit(fields.field(document, _OURS, dict, {}))
    except (ValueError, RecursionError) as error:
        raise XGBoostError(f"Cannot read the configuration: {str(error).rstrip('.')}.") from None
    # XGBoost's own fields win, since they are the part that people edit.
    return ours | {key: value for key, value in stated.items() if not same_in_float32(ours.get(key), value)}


def set_exactly(text: str | bytes | bytearray) -> dict[str, Any]:
    """The parameters that the user had set, from a configuration of ours. One from XGBoost gives none."""
    return dict(json.loads(text).get(_OURS, {}))


def _stated(learner: dict[str, Any]) -> dict[str, Any]:
    booster = fields.field(learner, "gradient_booster", dict)
    booster = booster | fields.field(booster, "gbtree", dict, {})  # where dart kept them before XGBoost 3.3
    updaters = booster.get("updater", [])
    holders = [learner, booster, *(updaters if isinstance(updaters, list) else [updaters])]
    texts = {
        spelling: value
        for holder in holders
        for key, names in _SECTIONS.items()
        for spelling, value in fields.field(holder, key, dict, {}).items()
        if ALIASES.get(spelling, spelling) in names.split() and spelling != "max_cached_hist_node"
    }
    if booster.get("name") != "gblinear" and not booster.get("specified_updater"):
        texts.pop("updater", None)
    header = fields.field(learner, "learner_model_param", dict)
    texts |= {name: header[name] for name in ("num_class", "boost_from_average") if name in header}
    if header.get("boost_from_average") == "0":  # otherwise the base score is an estimate, not a setting
        texts["base_score"] = header.get("base_score")
    metrics = fields.field(learner, "metrics", list, [])
    texts["eval_metric"] = [
        each if isinstance(each, str) else fields.field(each, "name", str) for each in metrics
    ]
    stated = explicit(texts) | read_objective(fields.field(learner, "objective", dict))
    # XGBoost spells 0.3 as 0.300000012.
    return {
        name: float(str(fields.to_float32(value))) if isinstance(value, float) else value
        for name, value in stated.items()
    }
