"""Lets any call from any thread see one whole model, with no lock.

A fit never changes an estimator's dictionary: it fills a new one, and swaps that in with one assignment.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def on_snapshot(method: Method) -> Method:
    """The method reads the model that the estimator had when it was called."""

    @wraps(method)
    def call(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return method(_twin(self, self.__dict__), *arguments, **keywords)

    return cast(Method, call)


def on_draft(method: Method) -> Method:
    """The method changes a copy, whose attributes the estimator takes all at once, and only on success."""

    @wraps(method)
    def call(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        before = self.__dict__.copy()
        method(draft := _twin(self, before.copy()), *arguments, **keywords)
        set_meanwhile = {
            name: value
            for name, value in self.__dict__.copy().items()
            if value is not before.get(name) and not self._is_fitted_attribute(name)
        }
        self.__dict__ = draft.__dict__ | set_meanwhile
        return self

    return cast(Method, call)


def _twin(estimator: Any, attributes: dict[str, Any]) -> Any:
    twin = object.__new__(type(estimator))
    twin.__dict__ = attributes
    return twin
