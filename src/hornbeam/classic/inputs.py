"""Checks of the parameters and data that the classic estimators are given, which follow scikit-learn's.

Error messages that scikit-learn's users match on keep its wording.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_non_negative, column_or_1d, validate_data

from hornbeam.data.align import align
from hornbeam.data.features import Features, read_features
from hornbeam.data.info import read_vector
from hornbeam.data.records import by_name, columns_of_records, is_records, plain_table
from hornbeam.data.summary import learn_schema
from hornbeam.data.table import Table
from hornbeam.errors import XGBoostError
from hornbeam.estimators.labels import ClassLabels, distinct_labels, read_labels
from hornbeam.jit.arrays import Array
from hornbeam.model.schema import ABSENT_IS_ZERO, Schema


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
        at_end = (number == least and ends[0] == "[") or (number == most and ends[1] == "]")
        return least < number < most or at_end

    return Option(f"a float in the range {ends[0]}{least}, {most}{ends[1]}", holds)


def one_of(names: Iterable[str]) -> Option:
    description = "a str among {" + ", ".join(map(repr, sorted(names))) + "}"
    return Option(description, lambda value: isinstance(value, str) and value in names)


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


def training_features(X: Any) -> Features:
    features = read_features(X)
    shape = features.n_rows, features.n_features
    for count, noun in zip(shape, ("sample", "feature"), strict=True):
        if not count:
            raise XGBoostError(f"`X` has 0 {noun}(s) (shape={shape}) while a minimum of 1 is required.")
    return features


def new_schema(features: Features, weights: Array | None) -> Schema:
    rules = np.full(features.n_features, ABSENT_IS_ZERO, np.uint8)
    return replace(learn_schema(features, weights), zero_rules=rules)


def note_columns(estimator: Any, X: Any, features: Features) -> None:
    estimator.n_features_in_ = features.n_features
    numbered = getattr(getattr(X, "columns", None), "inferred_type", "string") != "string"
    if features.names is not None and not numbered:
        estimator.feature_names_in_ = np.array(features.names, object)


def checked_features(estimator: Any, X: Any) -> Features:
    """Reads `X`, and checks that it has the columns that the estimator was fitted on."""
    schema = estimator._schema
    features = read_features(by_name(X, schema.names))
    if features.names not in (None, schema.names) and hasattr(estimator, "feature_names_in_"):
        try:
            validate_data(estimator, X, reset=False, skip_check_array=True)
        except ValueError as error:
            raise XGBoostError(f"feature_names mismatch. {error}") from None
    if features.n_features != schema.n_features:
        raise XGBoostError(
            f"X has {features.n_features} features, but {type(estimator).__name__} is expecting "
            f"{schema.n_features} features as input."
        )
    return features


def table_for(estimator: Any, X: Any) -> Table:
    plain = plain_table(X, estimator._schema) if is_records(X) else None
    return plain or align(checked_features(estimator, X), estimator._schema)


def for_other_estimators(X: Any, fitted: Any = None, names: Any = None) -> Any:
    """Converts `X` to an array or a compressed matrix, as scikit-learn does for an inner estimator.

    A frame stays a frame if it holds text or dates, or if the estimator that gets it was `fitted` on one.
    Dicts become a frame of the columns with these `names`.
    """
    if is_records(X):
        X = frame_of_records(X, names)
    if sp.issparse(X):
        return X if X.format in ("csr", "csc") else X.tocsr()
    array = np.asarray(X)
    stays = array.dtype.kind in "OmM" or hasattr(fitted, "feature_names_in_")
    return X if stays and hasattr(type(X), "columns") else array


def frame_of_records(records: Any, names: Any) -> Any:
    """Estimators from elsewhere take no dicts, so they need pandas."""
    import pandas as pd

    columns = columns_of_records(records, names)
    return pd.DataFrame(dict(zip(names, columns, strict=True))).fillna(np.nan).infer_objects()


def take_rows(X: Any, rows: Any) -> Any:
    """Some rows of any container that scikit-learn takes."""
    from sklearn.utils import _safe_indexing  # documented despite its name; only other estimators need it

    return _safe_indexing(X, rows)


def _one_per_row(y: Any, n_rows: int) -> Array:
    if y is None:
        raise XGBoostError("This estimator requires y to be passed, but the target y is None.")
    if np.ma.is_masked(y):
        read_labels(y)  # raises, and names the masked row
    y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise XGBoostError(
            f"Found inconsistent numbers of samples: `X` has {n_rows} rows and `y` has {len(y)} labels."
        )
    return y


def read_targets(y: Any, n_rows: int) -> Array:
    return read_labels(read_vector(_one_per_row(y, n_rows), "y").astype(np.float64, copy=False))


def read_classes(y: Any, n_rows: int) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them."""
    if isinstance(y, list | tuple):
        read_labels(y)  # finds a NaN among strings before NumPy turns it into text
    labels = read_labels(_one_per_row(y, n_rows))
    is_text = labels.dtype == object and all(isinstance(label, str) for label in set(labels))
    if labels.dtype.kind not in "biuU" and not is_text:
        check_classification_targets(labels)
    classes = distinct_labels(labels)  # as in scikit-learn, a lone 0 or 1 is one class
    return classes, ClassLabels(classes).encode(labels).astype(np.int32)


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    given = np.full(n_rows, sample_weight) if isinstance(sample_weight, Real) else sample_weight
    weights = check_array(
        given, ensure_2d=False, dtype=np.float64, order="C", copy=True, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise XGBoostError(
            f"sample_weight.shape == {weights.shape}, expected ({n_rows},): one weight for each row."
        )
    check_non_negative(weights, "`sample_weight`")
    if not weights.any():
        raise XGBoostError("Every `sample_weight` is zero, so there is nothing to fit.")
    return weights
