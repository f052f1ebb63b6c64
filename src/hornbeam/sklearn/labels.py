"""Class labels of any type, their codes from 0, and their weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError

# In `Model.extras`: code 1 stands for the first of the two sorted classes, and "classes" lists them in reverse.
POSITIVE_FIRST = "positive_first"


def read_labels(y: Any, name: str = "y") -> NDArray[Any]:
    """(rows,) labels, or (rows, labels) for multi-label data, with none missing."""
    labels = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    if isinstance(y, list | tuple) and labels.dtype.kind == "U":
        labels = np.array(y, object)  # NumPy has spelt out any NaN or number among the strings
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
    """Numbers and booleans that came as objects get their own dtype."""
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


def find_classes(labels: NDArray[Any]) -> NDArray[Any]:
    """The sorted distinct labels. Labels that are all 0, all 1 or all one boolean still have both classes."""
    if labels.dtype == bool:
        return np.array([False, True])
    try:
        classes = _objects(sorted(set(labels.flat))) if labels.dtype == object else np.unique(labels)
    except TypeError:
        kinds = sorted({type(label).__name__ for label in labels.flat})
        raise XGBoostError(
            f"`y` mixes labels that cannot be ordered ({kinds}). Give them one type."
        ) from None
    if labels.ndim == 2 and len(classes) > 2:
        raise XGBoostError(f"A 2-D `y` must hold yes-or-no labels, but has {len(classes)} distinct values.")
    if classes.dtype.kind not in "iuf":
        return classes
    if len(fractions := classes[classes != np.floor(classes)]):
        raise XGBoostError(
            f"Unknown label type: continuous. `y` holds {fractions[0]}; for such targets use a regressor."
        )
    codes = np.arange(max(len(classes), 2))
    return codes if np.isin(classes, codes).all() else classes


def puts_positive_first(classes: NDArray[Any], pos_label: Any) -> bool:
    """Whether `pos_label` names the first of two sorted classes. Training must then give them in reverse."""
    if pos_label is None:
        return False
    if len(classes) > 2:
        raise XGBoostError(f"`pos_label` chooses between two classes, but there are {len(classes)}.")
    if np.ndim(pos_label) or not any(label == pos_label for label in classes):
        raise XGBoostError(f"`pos_label` is {pos_label!r}, but the classes are {classes.tolist()}.")
    return len(classes) == 2 and bool(classes[0] == pos_label)


def needing_pos_label(classes: NDArray[Any], scale_pos_weight: float, metrics: list[Any]) -> str | None:
    """The setting, if any, that treats two classes of text differently, though only the alphabet orders them."""
    if len(classes) != 2 or not isinstance(classes[0], str | bytes):
        return None
    if scale_pos_weight != 1:
        return "scale_pos_weight"
    return "aucpr" if "aucpr" in metrics else None


def refuse_commoner_positive(classes: NDArray[Any], counts: NDArray[Any], setting: str) -> None:
    """Such a `setting` is nearly always meant for the rarer class, so the other must not get it unasked."""
    if counts[1] > counts[0]:
        rare, common = classes.tolist()
        raise XGBoostError(
            f"`{setting}` applies to the positive class. By alphabetical order that would be {common!r}, the "
            f"commoner one. Set `pos_label` to {rare!r}, or to {common!r} if that is what you mean."
        )


def _objects(values: list[Any]) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))


def encode(labels: NDArray[Any], classes: NDArray[Any], name: str = "y") -> NDArray[Any]:
    """Each label's position in `classes`."""
    kinds = {labels.dtype.kind, classes.dtype.kind}
    if kinds <= set("biuf") or (len(kinds) == 1 and kinds != {"O"}):
        if labels.dtype.kind in "biu" and _are_their_own_codes(labels, classes):
            return labels
        order = np.argsort(classes)
        codes = order[np.minimum(np.searchsorted(classes[order], labels), len(classes) - 1)]
        unknown = classes[codes] != labels
    else:
        code_of = {label: code for code, label in enumerate(classes.tolist())}
        codes = np.array([code_of.get(label, -1) for label in labels.ravel().tolist()]).reshape(labels.shape)
        unknown = codes < 0
    if unknown.any():
        raise XGBoostError(
            f"`{name}` has the label {labels[unknown].tolist()[0]!r} at row {np.argwhere(unknown)[0, 0]}, "
            f"which is not among the model's classes {np.array2string(classes, threshold=20)}."
        )
    return codes


def _are_their_own_codes(labels: NDArray[Any], classes: NDArray[Any]) -> bool:
    in_range = labels.min(initial=0) >= 0 and labels.max(initial=0) < len(classes)
    return bool(in_range) and np.array_equal(classes, np.arange(len(classes)))


def weigh_classes(
    class_weight: Any, classes: NDArray[Any], codes: NDArray[Any], sample_weight: Any
) -> NDArray[np.float64]:
    """Each row's `sample_weight` times its class's weight."""
    if codes.ndim != 1:
        raise XGBoostError("`class_weight` does not apply to multi-label data. Use `scale_pos_weight`.")
    codes = codes.astype(np.intp, copy=False)
    weights = np.ones(len(codes)) if sample_weight is None else np.asarray(sample_weight, np.float64)
    if weights.shape not in ((len(codes),), (len(codes), 1)):
        raise XGBoostError(f"`sample_weight` has shape {weights.shape}, but there are {len(codes)} labels.")
    weights = weights.ravel()
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise XGBoostError(
            f"`sample_weight` must be finite and not negative; row {bad[0]} is {weights[bad[0]]}."
        )
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights, len(classes))
        share = totals.sum() / (np.count_nonzero(totals) or 1)
        return weights * np.divide(share, totals, out=np.zeros_like(totals), where=totals > 0)[codes]
    return weights * _listed_weights(class_weight, classes)[codes]


def _listed_weights(class_weight: Any, classes: NDArray[Any]) -> NDArray[np.float64]:
    if not isinstance(class_weight, Mapping):
        raise XGBoostError(f'`class_weight` must be "balanced" or a dict by label, not {class_weight!r}.')
    unlisted = [label for label in classes if label not in class_weight]
    # A fold may lack a listed class. But if a class is unlisted too, the stray key is likely a slip.
    if unlisted and len(classes) - len(unlisted) < len(class_weight):
        strays = [key for key in class_weight if key not in set(classes)]
        raise XGBoostError(f"`class_weight` names {strays}, but the classes are {classes.tolist()}.")
    weights = np.array([class_weight.get(label, 1.0) for label in classes], np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise XGBoostError(f"`class_weight` must be finite and not negative; got {class_weight}.")
    return weights


def classes_to_json(classes: NDArray[Any]) -> dict[str, Any]:
    """Objects that JSON cannot hold, such as intervals, are saved as their text."""
    kind = classes.dtype.kind
    if kind in "biufm":
        values = (classes.astype(np.int64) if kind == "m" else classes).tolist()
    else:
        values = [label.decode("latin-1") if kind == "S" else str(label) for label in classes]
    return {"dtype": kind if kind in "OSU" else str(classes.dtype.newbyteorder("=")), "values": values}


def classes_from_json(saved: Any) -> NDArray[Any]:
    try:
        dtype, values = np.dtype(saved["dtype"]), list(saved["values"])
        if not 0 <= dtype.itemsize <= 16 or dtype.kind not in "biufOSUMm" or not values:
            raise ValueError(dtype)
        if not all(isinstance(value, str | int | float) for value in values):
            raise ValueError("a label is not a number or text")
        return np.array([value.encode("latin-1") for value in values] if dtype.kind == "S" else values, dtype)
    except (TypeError, ValueError, KeyError, AttributeError, OverflowError) as error:
        raise XGBoostError(f"The model's class labels are damaged ({error}).") from None
