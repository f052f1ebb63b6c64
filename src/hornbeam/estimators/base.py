"""The base of every estimator, and how one stays whole for other threads and after an error.

A writer works on a draft and then swaps the whole attribute dictionary in one assignment. A reader pins the
dictionary that it finds, so it needs no lock. Writers take turns, so that none undoes another's work.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from threading import Lock, RLock
from typing import Any, cast, dataclass_transform
from weakref import WeakValueDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from hornbeam.errors import XGBoostError
from hornbeam.explain import Explainable
from hornbeam.pickles import PickledByName

PICKLE_KEY, PICKLE_VERSION = "_hornbeam_pickle", 1


# The locks are kept here, by the estimator's identity, so that estimators can be copied and pickled.
_WRITE_LOCKS: WeakValueDictionary[int, RLock] = WeakValueDictionary()
_TABLE_LOCK = Lock()


class Estimator(Explainable, PickledByName, BaseEstimator):
    """A scikit-learn estimator that reads Hornbeam's input, and whose pickles say which release wrote them."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        raise NotImplementedError

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet: you need to call fit or load_model beforehand."
            )

    def _require_labels(self, y: Any) -> None:
        if y is None:
            raise XGBoostError(f"{type(self).__name__} requires y to be passed, but the target y is None.")

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {PICKLE_KEY: PICKLE_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get(PICKLE_KEY, 0) > PICKLE_VERSION:
            raise XGBoostError(
                "This estimator was pickled by a newer Hornbeam. Upgrade, or use `save_model`."
            )
        self.__dict__.update({name: value for name, value in state.items() if name != PICKLE_KEY})


def accept_any_input(tags: Tags) -> Tags:
    """Tells scikit-learn that the estimator checks its own input, with its own messages, and takes text."""
    tags.no_validation = tags.input_tags.categorical = tags.input_tags.string = True
    return tags


def as_seed(state: Any) -> Any:
    """A number drawn from a NumPy generator, or else `state` itself."""
    if isinstance(state, np.random.RandomState):
        return int(state.randint(2**31 - 1))
    return int(state.integers(2**31 - 1)) if isinstance(state, np.random.Generator) else state


def pinned[AnyEstimator](estimator: AnyEstimator) -> AnyEstimator:
    """The estimator as it is now, which no later `fit` or `load_model` changes."""
    view = object.__new__(type(estimator))
    view.__dict__ = estimator.__dict__
    return view


def on_snapshot[Wrapped: Callable[..., Any]](method: Wrapped) -> Wrapped:
    """Makes a method read the model that the estimator had when it was called."""

    @wraps(method)
    def call(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return method(pinned(self), *arguments, **keywords)

    return cast(Wrapped, call)


def on_draft[Wrapped: Callable[..., Any]](method: Wrapped) -> Wrapped:
    """Makes a method change a copy, whose attributes the estimator takes all at once, and only on success.

    The method then returns the estimator.
    """

    @wraps(method)
    def call(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        with _TABLE_LOCK:
            lock = _WRITE_LOCKS.setdefault(id(self), RLock())
        with lock:
            before, draft = self.__dict__.copy(), object.__new__(type(self))
            draft.__dict__ = before.copy()
            method(draft, *arguments, **keywords)
            for name, value in self.__dict__.copy().items():
                if value is not before.get(name) and not name.endswith("_"):
                    draft.__dict__[name] = value  # a parameter that was assigned meanwhile
            self.__dict__ = draft.__dict__
        return self

    return cast(Wrapped, call)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def with_constructor[AnyEstimator](cls: type[AnyEstimator]) -> type[AnyEstimator]:
    """Gives an estimator a constructor that stores its fields, which scikit-learn then takes for its parameters."""
    return dataclass(cls, kw_only=True, eq=False, repr=False)  # type: ignore[call-overload]
