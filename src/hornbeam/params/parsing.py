"""From what a user passes to checked values under canonical names."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from hornbeam.errors import XGBoostError
from hornbeam.params.table import ALIASES, PARAMETERS, RETIRED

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
    for spelling, value in _pairs(given):
        if value is None or spelling in RETIRED:
            continue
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
        return [
            (str(name), value) for name, value in (given.items() if isinstance(given, Mapping) else given)
        ]
    except (TypeError, ValueError):
        raise XGBoostError(
            f"Parameters must be a dict or a list of (name, value) pairs, not {reprlib.repr(given)}."
        ) from None


def _parse(spelling: str, value: Any) -> Any:
    parameter = PARAMETERS.get(ALIASES.get(spelling, spelling))
    if parameter is None:
        raise XGBoostError(f"Unknown parameter `{spelling}`. {_advice(spelling)}")
    try:
        return parameter.kind.parse(value)
    except (TypeError, ValueError, OverflowError) as error:
        accepts = error if isinstance(error, OverflowError) else parameter.kind.accepts
        raise XGBoostError(f"`{spelling}` must be {accepts}; got {reprlib.repr(value)}.") from None


def _advice(unknown: str) -> str:
    import difflib

    if unknown in _BELONGS_ELSEWHERE:
        return _BELONGS_ELSEWHERE[unknown]
    nearest = difflib.get_close_matches(unknown.lower(), [*PARAMETERS, *ALIASES, *_BELONGS_ELSEWHERE], n=1)
    return (
        f"Did you mean `{nearest[0]}`?" if nearest else "Remove it; docs/parameters.md lists the known ones."
    )
