"""Class labels of any type, their codes from 0, and their weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError

POSITIVE_FIRST = "positive_first"  # its key in `Model.extras`


@dataclass(frozen=True, eq=False)
class ClassLabels:
    """The classes that a model knows. Training sees only their codes, and of two classes code 1 is positive."""

    by_code: NDArray[Any]
    positive_first: bool = False  # the positive class sorts first, so `by_code` is in reverse order

    @classmethod
    def fit(cls, labels: NDArray[Any], pos_label: Any = None) -> Self:
        """The classes of these labels. Labels that are all 0, all 1 or all one boolean still have both."""
        classes = np.array([False, True]) if labels.dtype == bool else distinct_labels(labels)
        if labels.ndim == 2 and len(classes) > 2:
            raise XGBoostError(
                f"A 2-D `y` must hold yes-or-no labels, but has {len(classes)} distinct values."
            )
        if classes.dtype.kind in "iuf":
            if len(fractions := classes[classes != np.floor(classes)]):
                raise XGBoostError(
                    f"Unknown label type: continuous. `y` holds {fractions[0]}; for such targets use a regressor."
                )
            codes = np.arange(max(len(classes), 2))
            classes = codes if np.isin(classes, codes).all() else classes
        return cls(classes[::-1], True) if cls(classes).has_code_zero(pos_label) else cls(classes)

    @property
    def sorted(self) -> NDArray[Any]:
        """The classes as `classes_` lists them."""
        return self.by_code[::-1] if self.positive_first else self.by_code

    def has_code_zero(self, pos_label: Any) -> bool:
        """Whether `pos_label` names the class with code 0. It raises unless that is None or one of two classes."""
        classes = self.by_code
        if pos_label is None:
            return False
        if len(classes) > 2:
            raise XGBoostError(f"`pos_label` chooses between two classes, but there are {len(classes)}.")
        if np.ndim(pos_label) or not any(label == pos_label for label in classes):
            raise XGBoostError(f"`pos_label` is {pos_label!r}, but the classes are {classes.tolist()}.")
        return len(classes) == 2 and bool(classes[0] == pos_label)

    def refuse_commoner_positive(
        self, count: Callable[[], NDArray[Any]], scale_pos_weight: float, metrics: Sequence[Any]
    ) -> None:
        """Raises if alphabetical order made the commoner class positive, under a setting meant for the rarer.

        `count` gives the number of labels with each code. It is called only if such a setting is in use.
        """
        setting = "scale_pos_weight" if scale_pos_weight != 1 else "aucpr" if "aucpr" in metrics else None
        if setting and len(self.by_code) == 2 and isinstance(self.by_code[0], str | bytes):
            counts, (rare, common) = count(), self.by_code.tolist()
            if counts[1] > counts[0]:
                raise XGBoostError(
                    f"`{setting}` applies to the positive class. By alphabetical order that would be {common!r}, "
                    f"the commoner one. Set `pos_label` to {rare!r}, or to {common!r} if that is what you mean."
                )

    def encode(self, labels: NDArray[Any], name: str = "y") -> NDArray[Any]:
        """Each label's code. An error for an unknown label calls the array `name`."""
        classes = self.by_code
        kinds = {labels.dtype.kind, classes.dtype.kind}
        if kinds <= set("biuf") or (len(kinds) == 1 and kinds != {"O"}):
            if labels.dtype.kind in "biu" and _are_their_own_codes(labels, classes):
                return labels
            order = np.argsort(classes)
            codes = order[np.minimum(np.searchsorted(classes[order], labels), len(classes) - 1)]
            unknown = classes[codes] != labels
        else:
            code_of = {label: code for code, label in enumerate(classes.tolist())}
            codes = np.fromiter(map(code_of.get, labels.ravel().tolist(), repeat(-1)), np.intp).reshape(
                labels.shape
            )
            unknown = codes < 0
        if unknown.any():
            raise XGBoostError(
                f"`{name}` has the label {labels[unknown].tolist()[0]!r} at row {np.argwhere(unknown)[0, 0]}, "
                f"which is not among the model's classes {np.array2string(classes, threshold=20)}."
            )
        return codes

    def weights(self, class_weight: Any, weigh: Callable[[], NDArray[np.float64]]) -> NDArray[np.float64]:
        """Each class's factor under `class_weight`. For "balanced", `weigh` gives each one's total weight."""
        classes = self.by_code
        if isinstance(class_weight, str) and class_weight == "balanced":
            totals = weigh()
            share = totals.sum() / (np.count_nonzero(totals) or 1)
            return np.divide(share, totals, out=np.zeros_like(totals), where=totals > 0)
        if not isinstance(class_weight, Mapping):
            raise XGBoostError(f'`class_weight` must be "balanced" or a dict by label, not {class_weight!r}.')
        unlisted = [label for label in classes if label not in class_weight]
        # A fold may lack a listed class. But if a class is unlisted too, the stray key is likely a mistake.
        if unlisted and len(classes) - len(unlisted) < len(class_weight):
            strays = [key for key in class_weight if key not in set(classes)]
            raise XGBoostError(f"`class_weight` names {strays}, but the classes are {classes.tolist()}.")
        weights = np.array([class_weight.get(label, 1.0) for label in classes], np.float64)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise XGBoostError(f"`class_weight` must be finite and not negative; got {class_weight}.")
        return weights

    def to_json(self) -> dict[str, Any]:
        """The entries that `Model.extras` keeps. Objects that JSON cannot hold, such as intervals, become text."""
        classes, kind = self.by_code, self.by_code.dtype.kind
        if kind in "biufm":
            values = (classes.astype(np.int64) if kind == "m" else classes).tolist()
        else:
            values = [label.decode("latin-1") if kind == "S" else str(label) for label in classes]
        saved = {"dtype": kind if kind in "OSU" else str(classes.dtype.newbyteorder("=")), "values": values}
        return {"classes": saved} | ({POSITIVE_FIRST: True} if self.positive_first else {})

    @classmethod
    def from_json(cls, extras: Mapping[str, Any]) -> Self:
        """Reads and checks what `to_json` saved."""
        try:
            dtype, values = np.dtype(extras["classes"]["dtype"]), list(extras["classes"]["values"])
            if not 0 <= dtype.itemsize <= 16 or dtype.kind not in "biufOSUMm" or not values:
                raise ValueError(dtype)
            if not all(isinstance(value, str | int | float) for value in values):
                raise ValueError("a label is not a number or text")
            values = [value.encode("latin-1") for value in values] if dtype.kind == "S" else values
            return cls(np.array(values, dtype), bool(extras.get(POSITIVE_FIRST)))
        except (TypeError, ValueError, KeyError, AttributeError, OverflowError) as error:
            raise XGBoostError(f"The model's class labels are damaged ({error}).") from None


def read_labels(y: Any, name: str = "y") -> NDArray[Any]:
    """Reads `y` as (rows,), or as (rows, labels) for multi-label data. Missing labels are refused."""
    labels = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    if isinstance(y, list | tuple) and labels.dtype.kind == "U":
        labels = np.array(y, object)  # NumPy has turned any NaN or number among the strings into text
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim not in (1, 2):
        raise XGBoostError(f"`{name}` must have one or two dimensions, but has shape {labels.shape}.")
    if labels.dtype.kind in "OT":
        labels = _narrowed(labels.astype(object, copy=False), name)
    if np.ma.is_masked(y):
        _refuse_missing(np.ma.getmaskarray(y), name)
    if labels.dtype.kind in "fmM":
        _refuse_missing(~np.isfinite(labels), name)
    return labels


def _narrowed(labels: NDArray[Any], name: str) -> NDArray[Any]:
    """Converts an object array of numbers or booleans to their own dtype. Missing labels are refused."""
    distinct = set(labels.flat)
    if any(map(_is_missing, distinct)):
        _refuse_missing(np.vectorize(_is_missing, otypes=[bool])(labels), name)
    if all(isinstance(label, int | float | np.number | np.bool_) for label in distinct):
        return np.array(labels.tolist())
    return labels


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas' NA is neither equal nor unequal
        return True


def _refuse_missing(missing: NDArray[np.bool_], name: str) -> None:
    if missing.any():
        row = np.argwhere(missing)[0, 0]
        raise XGBoostError(
            f"`{name}` contains NaN, infinity or a missing label at row {row}. Drop such rows."
        )


def distinct_labels(labels: NDArray[Any]) -> NDArray[Any]:
    """The labels that occur, sorted. Objects go through a set first, as sorting all of them would be slow."""
    try:
        return np.fromiter(sorted(set(labels.flat)), object) if labels.dtype == object else np.unique(labels)
    except TypeError:
        kinds = sorted({type(label).__name__ for label in labels.flat})
        raise XGBoostError(
            f"`y` mixes labels that cannot be ordered ({kinds}). Give them one type."
        ) from None


def _are_their_own_codes(labels: NDArray[Any], classes: NDArray[Any]) -> bool:
    in_range = labels.min(initial=0) >= 0 and labels.max(initial=0) < len(classes)
    return bool(in_range) and np.array_equal(classes, np.arange(len(classes)))
