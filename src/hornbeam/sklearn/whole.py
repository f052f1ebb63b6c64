"""Keeps an estimator whole for other threads, and after an error.

A writer works on a draft and then swaps the whole attribute dictionary in one assignment. A reader pins the
dictionary that it finds, so it needs no lock. Writers take turns, so that none undoes another's work.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock, RLock
from typing import TypeVar
from weakref import WeakValueDictionary

Estimator = TypeVar("Estimator")

# The locks are kept here, by the estimator's identity, so that estimators can be copied and pickled.
_WRITE_LOCKS: "WeakValueDictionary[int, RLock]" = WeakValueDictionary()
_TABLE_LOCK = Lock()


def pinned(estimator: Estimator) -> Estimator:
    """The estimator as it is now, which no later `fit` or `load_model` changes."""
    view = object.__new__(type(estimator))
    view.__dict__ = estimator.__dict__
    return view


@contextmanager
def drafting(estimator: Estimator) -> Iterator[Estimator]:
    """Yields a shallow copy, which the estimator becomes if the block ends without an error or Ctrl-C."""
    with _TABLE_LOCK:
        lock = _WRITE_LOCKS.setdefault(id(estimator), RLock())
    with lock:
        draft = pinned(estimator)
        draft.__dict__ = draft.__dict__.copy()
        yield draft
        estimator.__dict__ = draft.__dict__
