"""Marks the methods that read or replace a model, so that any call from any thread sees a whole one."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from hornbeam.sklearn.whole import drafting, pinned

Wrapped = TypeVar("Wrapped", bound=Callable[..., Any])


def on_snapshot(method: Wrapped) -> Wrapped:
    """The method reads the model that the estimator had when it was called."""

    @wraps(method)
    def call(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return method(pinned(self), *arguments, **keywords)

    return cast(Wrapped, call)


def on_draft(method: Wrapped) -> Wrapped:
    """The method changes a copy, whose attributes the estimator takes all at once, and only on success."""

    @wraps(method)
    def call(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        before = self.__dict__.copy()
        with drafting(self) as draft:
            method(draft, *arguments, **keywords)
            for name, value in self.__dict__.copy().items():
                if value is not before.get(name) and not self._is_fitted_attribute(name):
                    draft.__dict__[name] = value  # a parameter that was set meanwhile
        return self

    return cast(Wrapped, call)
