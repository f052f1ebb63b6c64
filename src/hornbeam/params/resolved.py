"""From what a user passes to a checked value for every parameter, under its canonical name."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from hornbeam.config import get_config
from hornbeam.errors import XGBoostError
from hornbeam.params import porting
from hornbeam.params.kinds import LINEAR_UPDATERS
from hornbeam.params.table import ALIASES, PARAMETERS, RETIRED, Declared

Given = Mapping[str, Any] | Iterable[tuple[str, Any]] | None

_BELONGS_ELSEWHERE = {
    **dict.fromkeys(
        ("n_estimators", "num_boost_round", "num_round", "nrounds"),
        "Pass the number of rounds to `train` or `cv` as `num_boost_round`.",
    ),
    **dict.fromkeys(
        ("early_stopping_rounds", "callbacks", "verbose_eval", "maximize"), "Pass it to `train` or `cv`."
    ),
    **dict.fromkeys(("missing", "feature_weights", "feature_types"), "Pass it to `DMatrix`."),
    "class_weight": "Pass it to `XGBClassifier`, or give `DMatrix` a weight for each row.",
    "gpu_id": "Use `device`.",
}


def explicit(given: Given) -> dict[str, Any]:
    """The parameters that were set, under canonical names, as plain JSON values."""
    by_spelling: dict[str, Any] = {}
    pairs = [
        (spelling, value)
        for spelling, value in _pairs(given)
        if value is not None and spelling not in RETIRED
    ]
    if unknown := [spelling for spelling, _ in pairs if ALIASES.get(spelling, spelling) not in PARAMETERS]:
        raise XGBoostError("\n".join(f"Unknown parameter `{each}`. {_advice(each)}" for each in unknown[:20]))
    for spelling, value in pairs:
        parsed = _parse(spelling, value)
        if spelling == "eval_metric":
            parsed = list(dict.fromkeys(by_spelling.get(spelling, []) + parsed))
        by_spelling[spelling] = parsed
    for alias, name in ALIASES.items():
        if alias in by_spelling and by_spelling.get(name, by_spelling[alias]) != by_spelling[alias]:
            raise XGBoostError(
                f"`{name}`={by_spelling[name]} and `{alias}`={by_spelling[alias]} are two names for one "
                "parameter and disagree. Give only one of them."
            )
    return {ALIASES.get(spelling, spelling): value for spelling, value in by_spelling.items()}


def _pairs(given: Given) -> list[tuple[str, Any]]:
    if given is None:
        return []
    try:
        pairs = given.items() if isinstance(given, Mapping) else given
        return [(str(name), value) for name, value in pairs]
    except TypeError, ValueError:
        raise XGBoostError(
            f"Parameters must be a dict or a list of (name, value) pairs, not {reprlib.repr(given)}."
        ) from None


def _parse(spelling: str, value: Any) -> Any:
    parameter = PARAMETERS[ALIASES.get(spelling, spelling)]
    try:
        return parameter.kind.parse(value)
    except (TypeError, ValueError, OverflowError) as error:
        accepts = error if isinstance(error, OverflowError) else parameter.kind.accepts
        advice = (
            " Use 0 for no limit." if spelling in ("max_depth", "max_leaves") and str(value) == "-1" else ""
        )
        raise XGBoostError(f"`{spelling}` must be {accepts}; got {reprlib.repr(value)}.{advice}") from None


def _advice(unknown: str) -> str:
    import difflib

    if unknown in _BELONGS_ELSEWHERE:
        return _BELONGS_ELSEWHERE[unknown]
    if advice := porting.advice_for(unknown, porting.PARAMETERS):
        return advice
    nearest = difflib.get_close_matches(unknown.lower(), [*PARAMETERS, *ALIASES, *_BELONGS_ELSEWHERE], n=1)
    return (
        f"Did you mean `{nearest[0]}`?" if nearest else "Remove it; docs/parameters.md lists the known ones."
    )


_DEFAULTS = {name: parameter.default for name, parameter in PARAMETERS.items()}
_UPDATER_OF = {"hist": "grow_quantile_histmaker", "approx": "grow_histmaker", "exact": "grow_colmaker,prune"}
_METHOD_OF = {updater.split(",")[0]: method for method, updater in _UPDATER_OF.items()}
# These do not affect the model, so a file leaves them out, and loading another model keeps them.
ABOUT_THE_MACHINE = ("nthread", "verbosity", "device")


class Params(Declared):
    """Every parameter's value, read-only, with defaults filled in. It takes `explicit`'s result, kept as `given`.

    `tree_method` is never "auto" here, and follows `updater` where that names a grower.
    """

    given: dict[str, Any]

    def __init__(self, given: Mapping[str, Any] | None = None) -> None:
        given = dict(given or {})
        values = _DEFAULTS | _defaults_in_context(given) | given
        growers = [_METHOD_OF[step] for step in values["updater"].split(",") if step in _METHOD_OF]
        values["tree_method"] = growers[0] if growers else values["tree_method"].replace("auto", "hist")
        values["updater"] = values["updater"] or _UPDATER_OF[values["tree_method"]]
        values["boost_from_average"] &= values["base_score"] is None
        for name in ("monotone_constraints", "interaction_constraints"):
            values[name] = values[name] or None
        vars(self).update(values, given=given)
        _check_together(self)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Params is read-only; make a new one to change `{name}`")

    def __repr__(self) -> str:
        return f"Params({self.given})"


def _defaults_in_context(given: dict[str, Any]) -> dict[str, Any]:
    config = get_config()
    defaults = {"verbosity": config["verbosity"], "nthread": config["nthread"], "eval_metric": []}
    if given.get("booster") == "gblinear":
        defaults |= {"eta": 0.5, "reg_lambda": 0.0, "updater": "shotgun"}
    if given.get("num_class", 0) > 1:
        defaults["objective"] = "multi:softmax"
    # These limit splits into sets, of which there would otherwise be none.
    if any(given.get(name) for name in ("cat_smooth", "cat_l2", "min_data_per_group")):
        defaults["max_cat_to_onehot"] = 4
    if given.get("lambdarank_pair_method") == "mean":
        defaults["lambdarank_num_pair_per_sample"] = 1
    return defaults


def _check_together(params: Params) -> None:
    if params.num_class > 1 and params.num_target > 1:
        raise XGBoostError("`num_class` and `num_target` cannot both be above 1.")
    linear = params.booster == "gblinear"
    if linear != (params.updater in LINEAR_UPDATERS):
        raise XGBoostError(f"`updater`={params.updater} does not work with `booster`={params.booster}.")
    if params.updater == "shotgun" and params.feature_selector not in ("cyclic", "shuffle"):
        raise XGBoostError(f"`feature_selector`={params.feature_selector} needs `updater`=coord_descent.")
    if not linear and params.multi_projection_ratio < 1 and params.multi_strategy != "multi_output_tree":
        raise XGBoostError("`multi_projection_ratio` needs `multi_strategy`=multi_output_tree.")
    if not linear and params.process_type == "update" and "grow" in params.updater:
        raise XGBoostError("`process_type`=update grows no trees: set `updater` to refresh, prune or both.")
