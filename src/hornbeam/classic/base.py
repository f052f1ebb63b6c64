"""What the classic estimators share: checked parameters, threads, seeds and files."""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state

from hornbeam import formats
from hornbeam.classic.cart import file_tree, model_of_trees
from hornbeam.classic.inputs import ANY_INTEGER, NONE, SEED, Allowed, check_parameters
from hornbeam.classic.scoring import EnsemblePredictor
from hornbeam.config import get_config
from hornbeam.estimators.base import Estimator, on_draft, on_snapshot
from hornbeam.formats import Source
from hornbeam.jit.arrays import Array
from hornbeam.model.schema import Schema
from hornbeam.numerics.random import Purpose, stream
from hornbeam.parallel.thread_pool import ThreadPool, resolve_threads

SEEDS = 2**31 - 1  # the number of seeds; scikit-learn's estimators take no larger one

FileFormat = tuple[Callable[[Any, Any], None], Callable[[Any, Any], None]]  # to save, and to load


def member_seed(seed: int, index: int) -> int:
    return stream(seed, Purpose.FEATURE_ORDER, index) % SEEDS


class PredictorCache:
    """Keeps a model's predictor between calls, until its members change."""

    _kept: tuple[Sequence[Any], EnsemblePredictor] | None = None

    def predictor(self, members: list[Any], make: Callable[[], EnsemblePredictor]) -> EnsemblePredictor:
        kept = self._kept
        if kept is None or kept[0] != members:
            kept = self._kept = members, make()
        return kept[1]


Packed = PredictorCache  # pickles of format version 1 use this name


class Classic(Estimator):
    ALLOWED: ClassVar[Allowed] = {
        "random_state": [SEED, NONE],
        "n_jobs": [ANY_INTEGER, NONE],
    }
    _FITTED_PRIVATE: ClassVar[tuple[str, ...]] = ("_schema", "_packed")

    random_state: Any
    n_jobs: int | None
    n_features_in_: int
    _schema: Schema
    _packed: PredictorCache

    def __sklearn_is_fitted__(self) -> bool:
        return "_packed" in self.__dict__

    def _check_parameters(self) -> None:
        check_parameters(self, self.ALLOWED)

    def _is_fitted_attribute(self, name: str) -> bool:
        return name in self._FITTED_PRIVATE or (name.endswith("_") and not name.startswith("_"))

    def _forget_fit(self) -> None:
        self.__dict__ = {
            name: value for name, value in vars(self).items() if not self._is_fitted_attribute(name)
        }

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Pickles the schema and the trees, the estimator's own or its members', as the bytes of one model file."""
        state = super().__getstate__()
        if "_packed" in state:
            state["_packed"] = None
        if (schema := state.pop("_schema", None)) is None:
            return state
        holders = [state] if "_tree" in state else []
        if "estimators_" in state:
            members = state["estimators_"]
            members = state["estimators_"] = (
                members.copy() if isinstance(members, np.ndarray) else list(members)
            )
            flat = members.reshape(-1) if isinstance(members, np.ndarray) else members
            for place, member in enumerate(flat):
                if getattr(member, "_schema", None) is schema:
                    twin = flat[place] = copy.copy(member)
                    del twin._schema
                    holders.append(vars(twin))
        trees = [file_tree(holder.pop("_tree"), holder["_summary"]) for holder in holders]
        return state | {"_file": formats.to_bytes(model_of_trees(trees, schema))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_packed" in state:
            self._packed = PredictorCache()
        if raw := self.__dict__.pop("_file", None):
            model, members = formats.load(raw), state.get("estimators_", [self])
            self._schema = model.schema
            members = getattr(members, "flat", members)
            bare = [each for each in members if hasattr(each, "_summary") and not hasattr(each, "_tree")]
            for member, tree in zip(bare, model.forest("Unpickling").trees, strict=True):
                member._tree, member._schema = tree, model.schema

    def _draw_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(SEEDS))

    def _pool(self, work: float = np.inf) -> ThreadPool:
        """The threads for this much `work`, in rows times trees. For little work, starting more does not pay."""
        return ThreadPool(1 if work < 2**18 else resolve_threads(self.n_jobs or get_config()["nthread"]))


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
        """Writes all that `load_model` needs to the path `fname`.

        Gradient boosting writes XGBoost's `.json` or `.ubj`. AdaBoost, whose learners must be Hornbeam's
        trees, writes JSON that only `load_model` opens.
        """
        save, _ = self._file_format()
        save(self, fname)

    @on_draft
    def load_model(self, fname: Source) -> Self:
        """Reads the path or bytes `fname`, and returns the estimator. Parameters that were set on it stay."""
        _, load = self._file_format()
        self._forget_fit()
        load(self, fname)
        return self


class EnsembleClassifier(ClassifierMixin):
    """Classes and probabilities from an ensemble's `decision_function`, at the end or after each round."""

    classes_: Array
    decision_function: Any
    staged_decision_function: Any
    _classes_of: Any  # this and the next take the result of `decision_function`
    _probabilities_of: Any

    @on_snapshot
    def predict(self, X: Any) -> Array:
        """The likeliest class of each row of `X`."""
        return self._classes_of(self.decision_function(X))

    @on_snapshot
    def predict_proba(self, X: Any) -> Array:
        """Each row's probability for each of `classes_`."""
        return self._probabilities_of(self.decision_function(X))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @on_snapshot
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """What `predict` gives after each round."""
        return map(self._classes_of, self.staged_decision_function(X))

    @on_snapshot
    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """What `predict_proba` gives after each round."""
        return map(self._probabilities_of, self.staged_decision_function(X))
