"""The rows that `fit` is given."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam.core import DMatrix
from hornbeam.errors import XGBoostError
from hornbeam.estimators.labels import ClassLabels, read_labels


@dataclass(frozen=True, eq=False)
class Sample:
    """One training or evaluation set, in memory. The fields have `DMatrix`'s names.

    Fitting reaches the rows only through these methods. Rows that lie elsewhere, on a cluster or in files,
    therefore need only a subclass, which `fit` takes in place of `X`.
    """

    data: Any
    label: Any
    weight: Any = None
    base_margin: Any = None
    group: Any = None
    qid: Any = None

    def arrays(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Sample)}

    def is_same(self, other: Sample) -> bool:
        return all(mine is getattr(other, name) for name, mine in self.arrays().items())

    def matrix(self, **settings: Any) -> Any:
        """The rows as a matrix that `train` takes."""
        return DMatrix.borrowing(**self.arrays(), **settings)

    # The methods that classifiers use, in the order in which they call them.

    def with_labels_read(self, name: str) -> Self:
        return replace(self, label=read_labels(self.label, name))

    def some_labels(self) -> NDArray[Any]:
        """Labels that include every class and have the right number of dimensions. A subclass may give just a few."""
        return self.label

    def encoded(self, classes: ClassLabels, name: str) -> Self:
        return replace(self, label=classes.encode(self.label, name))

    def class_counts(self, n_classes: int) -> NDArray[Any]:
        return np.bincount(self.label.ravel().astype(np.intp), minlength=n_classes)

    def class_totals(self, n_classes: int) -> NDArray[np.float64]:
        """Each class's sum of weights."""
        return np.bincount(self.label.astype(np.intp, copy=False), self.row_weights(), n_classes)

    def weighted(self, factors: NDArray[np.float64]) -> Self:
        """A copy with each row's weight multiplied by its class's factor."""
        return replace(self, weight=self.row_weights() * factors[self.label.astype(np.intp, copy=False)])

    def row_weights(self) -> NDArray[np.float64]:
        n_rows = len(self.label)
        weights = np.ones(n_rows) if self.weight is None else np.asarray(self.weight, np.float64)
        if weights.shape not in ((n_rows,), (n_rows, 1)):
            raise XGBoostError(f"`sample_weight` has shape {weights.shape}, but there are {n_rows} labels.")
        weights = weights.ravel()
        if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
            raise XGBoostError(
                f"`sample_weight` must be finite and not negative; row {bad[0]} is {weights[bad[0]]}."
            )
        return weights


def evaluation_samples(eval_set: Any, **per_set: Sequence[Any] | None) -> list[Sample]:
    """Makes a `Sample` of each pair in `eval_set`. `per_set` gives the other fields in order, under `fit`'s names."""
    pairs = [] if eval_set is None else list(eval_set)
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise XGBoostError("`eval_set` must be a list of (X, y) pairs, such as [(X_valid, y_valid)].")
    columns = []
    for name, values in per_set.items():
        if values is not None and len(values) != len(pairs):
            raise XGBoostError(
                f"`{name}` has {len(values)} entries, but `eval_set` has {len(pairs)}. Give one for each."
            )
        columns.append([None] * len(pairs) if values is None else values)
    rows = zip(pairs, *columns, strict=True)
    return [X if isinstance(X, Sample) else Sample(X, y, *rest) for (X, y), *rest in rows]
