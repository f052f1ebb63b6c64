"""The values that the classic estimators' parameters may take, which are those of scikit-learn's."""

from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from hornbeam.errors import XGBoostError


class Option(NamedTuple):
    """One kind of value that a parameter may take."""

    description: str
    holds: Callable[[Any], Any]


Allowed = dict[str, list[Option]]  # by parameter


def whole(least: int) -> Option:
    return Option(
        f"an int of at least {least}", lambda value: isinstance(value, Integral) and least <= int(value)
    )


def real(ends: str, least: float, most: float = np.inf, integers: bool = True) -> Option:
    """A finite number in an interval, whose `ends` are written as in "[)"."""

    def holds(value: Any) -> bool:
        if not isinstance(value, Real) or (isinstance(value, Integral) and not integers):
            return False
        number = float(value)
        return (
            least < number < most
            or (number == least and ends[0] == "[")
            or (number == most and ends[1] == "]")
        )

    return Option(f"a float in the range {ends[0]}{least}, {most}{ends[1]}", holds)


def one_of(names: Iterable[str]) -> Option:
    return Option(
        "a str among {" + ", ".join(map(repr, sorted(names))) + "}",
        lambda value: isinstance(value, str) and value in names,
    )


def with_methods(*names: str) -> Option:
    description = f"an object implementing {' and '.join(map(repr, names))}"
    return Option(description, lambda value: all(callable(getattr(value, name, None)) for name in names))


NONE = Option("None", lambda value: value is None)
BOOLEAN = Option("a bool", lambda value: isinstance(value, bool | np.bool_))
ANY_INTEGER = Option("an int", lambda value: isinstance(value, Integral))
SEED = Option(
    "an int from 0 to 2**32 - 1, a RandomState",
    lambda value: (
        0 <= int(value) < 2**32 if isinstance(value, Integral) else isinstance(value, np.random.RandomState)
    ),
)


def check_parameters(estimator: Any, allowed: Allowed) -> None:
    for name, options in allowed.items():
        if not any(option.holds(value := getattr(estimator, name)) for option in options):
            *others, last = (option.description for option in options)
            wanted = f"{', '.join(others)} or {last}" if others else last
            raise XGBoostError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {wanted}. Got {value!r} instead."
            )
