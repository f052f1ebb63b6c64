"""The kinds of value that parameters take.

Each kind reads a user's value, or XGBoost's string form of it, into plain Python. It raises `ValueError`
or `TypeError` on anything else, and the caller words the message from `accepts`. For a rarely met limit that
`accepts` does not mention, it raises an `OverflowError` whose text takes the place of `accepts`.
"""

import ast
import math
import re
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from hornbeam.errors import XGBoostError

INT32_MAX = 2**31 - 1


class ValueKind(NamedTuple):
    accepts: str  # completes "must be ..."
    parse: Callable[[Any], Any]


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _real(value: Any) -> float:
    # Through text, so that float32(0.1) means 0.1 and a bool is refused.
    number = float(str(value))
    _require(math.isfinite(number))
    return number


def _integer(value: Any) -> int:
    try:
        return int(str(value))
    except ValueError:
        number = _real(value)
    _require(number.is_integer())
    return int(number)


def _flag(value: Any) -> bool:
    text = str(value).lower()
    _require(text in ("0", "1", "false", "true"))
    return text in ("1", "true")


def _literal(value: Any) -> Any:
    """The Python value that a string such as "(1, 0)" spells; other values pass through."""
    if not isinstance(value, str):
        return value.tolist() if isinstance(value, np.ndarray) and value.ndim == 0 else value
    try:
        return ast.literal_eval(value.strip() or "()")
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError from error


def _items(value: Any) -> list[Any]:
    _require(not isinstance(value, Mapping | set | frozenset))
    return list(value) if np.iterable(value) and not isinstance(value, str) else [value]


def _checked(accepts: str, read: Callable[[Any], Any], holds: Callable[[Any], object]) -> ValueKind:
    def parse(value: Any) -> Any:
        parsed = read(value)
        _require(holds(parsed))
        return parsed

    return ValueKind(accepts, parse)


def real(accepts: str, holds: Callable[[float], bool]) -> ValueKind:
    return _checked(accepts, _real, holds)


def integer(low: int, high: int = INT32_MAX) -> ValueKind:
    accepts = f"an integer, {low} or more" if high == INT32_MAX else f"an integer from {low} to {high}"

    def holds(number: int) -> bool:
        if number > high == INT32_MAX:
            raise OverflowError(f"an integer from {low} to {high:,}")
        return low <= number <= high

    return _checked(accepts, _integer, holds)


def text(accepts: str, pattern: str) -> ValueKind:
    return _checked(accepts, _name, lambda name: re.fullmatch(pattern, name))


def choice(*names: str) -> ValueKind:
    return text("one of " + ", ".join(names), "|".join(names))


def _name(value: Any) -> str:
    _require(isinstance(value, str) and value)
    return str(value)


def _objective(value: Any) -> str:
    return "reg:squarederror" if _name(value) == "reg:linear" else str(value)


def _names(value: Any) -> list[str]:
    # The last metric decides early stopping, so a set must not leave their order to chance.
    ordered = sorted(value) if isinstance(value, set | frozenset) else value
    return list(dict.fromkeys(map(_name, _items(ordered))))


def _reals(value: Any) -> list[float]:
    return [_real(item) for item in _items(_literal(value))]


def _sign(value: Any) -> int:
    sign = _integer(value)
    _require(abs(sign) <= 1)
    return sign


def _signs(value: Any) -> list[int] | dict[str, int]:
    value = _literal(value)
    if hasattr(value, "items"):
        return {str(name): _sign(sign) for name, sign in value.items()}
    return [_sign(sign) for sign in _items(value)]


def _groups(value: Any) -> list[list[int | str]]:
    groups = _items(_literal(value))
    _require(all(np.iterable(group) and not isinstance(group, str) for group in groups))
    ordered = [sorted(group, key=str) if isinstance(group, set | frozenset) else group for group in groups]
    return [[str(item) if isinstance(item, str) else _integer(item) for item in group] for group in ordered]


def _updaters(value: Any) -> str:
    return ",".join(_name(item).replace(" ", "") for item in _items(value))


TREE_UPDATERS = ("grow_quantile_histmaker", "grow_histmaker", "grow_colmaker", "prune", "refresh")
LINEAR_UPDATERS = ("shotgun", "coord_descent")

FLAG = ValueKind("true or false", _flag)
NON_NEGATIVE = real("a number, 0 or more", lambda number: number >= 0)
FRACTION = real("a number from 0 to 1", lambda number: 0 <= number <= 1)
INT64 = _checked("a 64-bit integer", _integer, lambda number: -(2**63) <= number < 2**63)
OBJECTIVE = ValueKind("an objective's name (pass a function as `obj`)", _objective)
METRICS = ValueKind("a metric's name or a list of names (pass a function as `custom_metric`)", _names)
REALS = _checked("a number or a list of numbers", _reals, len)
LEVELS = _checked(
    "a number from 0 to 1, or an ascending list of them",
    _reals,
    lambda levels: levels and levels == sorted(levels) and levels[0] >= 0 and levels[-1] <= 1,
)
SIGNS = ValueKind("a list of -1, 0 and 1, or a dict of them by feature name", _signs)
GROUPS = ValueKind("a list of lists of feature names or positions", _groups)
UPDATERS = _checked(
    f"a comma-separated list of {', '.join(TREE_UPDATERS)}; for gblinear, {' or '.join(LINEAR_UPDATERS)}",
    _updaters,
    lambda names: names in LINEAR_UPDATERS or set(names.split(",")) <= set(TREE_UPDATERS),
)


NUMBER = (int, float, np.integer, np.floating)


def checked_count(name: str, value: Any, least: int) -> int:
    """Checks that a number of rounds or folds is an integer of at least `least`, and returns it."""
    if not isinstance(value, Integral) or int(value) < least:
        raise XGBoostError(f"`{name}` must be an integer of at least {least}, not {value!r}.")
    return int(value)
