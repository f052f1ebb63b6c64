"""What the classic estimators share: checked parameters, threads, seeds and files."""

import os
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval

from hornbeam.classic.scoring import EnsemblePredictor
from hornbeam.classic.snapshots import on_draft, on_snapshot
from hornbeam.config import get_config
from hornbeam.model.schema import Schema
from hornbeam.numerics.random import Purpose, stream
from hornbeam.parallel.thread_pool import ThreadPool, resolve_threads
from hornbeam.sklearn.pickling import stamped, unstamped

SEEDS = 2**31 - 1  # how many; scikit-learn's estimators take no larger one

FileFormat = tuple[Callable[[Any, Any], None], Callable[[Any, Any], None]]  # to save, and to load


def whole(least: int) -> Interval:
    return Interval(Integral, least, None, closed="left")


def real(least: float, most: float | None = None, closed: str = "left") -> Interval:
    return Interval(Real, least, most, closed=closed)


def member_seed(seed: int, index: int) -> int:
    return stream(seed, Purpose.FEATURE_ORDER, index) % SEEDS


class Packed:
    """Keeps a model's committee between calls, until its members change. Copies and pickles start empty."""

    def __init__(self) -> None:
        self._kept: tuple[Sequence[Any], EnsemblePredictor] | None = None

    def predictor(self, members: list[Any], make: Callable[[], EnsemblePredictor]) -> EnsemblePredictor:
        kept = self._kept
        if kept is None or kept[0] != members:
            kept = self._kept = members, make()
        return kept[1]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Packed, ()


class Classic(BaseEstimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }
    _FITTED_PRIVATE: ClassVar[tuple[str, ...]] = ("_schema", "_packed")

    random_state: Any
    n_jobs: int | None
    n_features_in_: int
    _schema: Schema
    _packed: Packed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_packed" in self.__dict__

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call `fit` first.")

    def _is_fitted_attribute(self, name: str) -> bool:
        return name in self._FITTED_PRIVATE or (name.endswith("_") and not name.startswith("_"))

    def _forget_fit(self) -> None:
        self.__dict__ = {
            name: value for name, value in vars(self).items() if not self._is_fitted_attribute(name)
        }

    def _draw_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(SEEDS))

    def _pool(self, work: float = np.inf) -> ThreadPool:
        """Starting a thread does not pay for little `work`, in rows times trees."""
        return ThreadPool(1 if work < 2**18 else resolve_threads(self.n_jobs or get_config()["nthread"]))

    def __getstate__(self) -> dict[str, Any]:
        return stamped(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(unstamped(state))


class Ensemble(Classic):
    """A sequence of fitted members that can be saved."""

    estimators_: Any

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def _file_format(self) -> FileFormat:
        raise NotImplementedError

    @on_snapshot
    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write all that `load_model` needs to restore the model.

        Gradient boosting writes XGBoost's `.json` or `.ubj`. AdaBoost, whose learners must be Hornbeam's
        trees, writes JSON that only `load_model` opens.
        """
        save, _ = self._file_format()
        save(self, fname)

    @on_draft
    def load_model(self, fname: str | os.PathLike[str] | bytes | bytearray) -> Self:
        """Read what `save_model` wrote. Parameters that were set on this estimator stay."""
        _, load = self._file_format()
        self._forget_fit()
        load(self, fname)
        return self
