"""Keeps an estimator whole for other threads, and after an error.

A writer works on a draft and then swaps the whole attribute dictionary in one assignment. A reader pins the
dictionary that it finds, so neither needs a lock.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

Estimator = TypeVar("Estimator")


def pinned(estimator: Estimator) -> Estimator:
    """The estimator as it is now, which no later `fit` or `load_model` changes."""
    view = object.__new__(type(estimator))
    view.__dict__ = estimator.__dict__
    return view


@contextmanager
def drafting(estimator: Estimator) -> Iterator[Estimator]:
    """Yields a shallow copy, which the estimator becomes if the block ends without an error or Ctrl-C."""
    draft = pinned(estimator)
    draft.__dict__ = draft.__dict__.copy()
    yield draft
    estimator.__dict__ = draft.__dict__
