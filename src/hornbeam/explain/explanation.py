"""SHAP values with their names, their data and their base value."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.info import Floats
from hornbeam.explain.subject import Outputs
from hornbeam.explain.values import FeatureValues, Rows, as_text

Direction = Literal["either", "up", "down"]


class Reason(NamedTuple):
    """One feature's part in one row's margin."""

    feature: str
    value: Any  # None if it is missing
    effect: float

    def __str__(self) -> str:
        return f"{self.feature} = {as_text(self.value)} ({self.effect:+.4g})"


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Each feature's part in each row's margin. A row's `values` and its base value add up to that margin.

    Index it as you would an array, to keep some rows.

    Attributes
    ----------
    values
        The SHAP values, as (rows, features), or (rows, features, outputs) if the model has several outputs.
    base_values
        The margin before any feature is known, as (rows,) or (rows, outputs).
    index
        The rows' labels: a pandas frame's index, or else their positions.
    """

    values: Floats
    base_values: Floats
    index: Any
    _rows: Rows
    _chosen: NDArray[np.intp]
    _outputs: Outputs

    @property
    def feature_names(self) -> list[str]:
        """The columns' names."""
        return list(self._rows.names)

    @property
    def output_names(self) -> list[Any]:
        """Each output's class or number. A model of two classes has one output, for the positive class."""
        return self._outputs.names

    @property
    def margins(self) -> Floats:
        """What the values add up to."""
        return self.base_values + self.values.sum(axis=1, dtype=np.float64)

    @property
    def data(self) -> dict[str, NDArray[Any]]:
        """Each feature's values by its name, with categories and dates as themselves."""
        return {name: self.feature(name).shown() for name in self.feature_names}

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Explanation:
        rows = np.atleast_1d(np.arange(len(self))[rows])
        kept = {name: getattr(self, name)[rows] for name in ("values", "base_values", "index", "_chosen")}
        return replace(self, **kept)

    def __repr__(self) -> str:
        leading = ", ".join(f"{name} {size:.3g}" for name, size in list(self.importance().items())[:5])
        return (
            f"<Explanation of {len(self):,} rows in {self._outputs.scale}; mean absolute effects: {leading}>"
        )

    def feature(self, feature: str | int) -> FeatureValues:
        """The rows' values of one `feature`, which is a name or a position."""
        return self._rows.values(position_of(feature, self._rows.names)).take(self._chosen)

    def of_output(self, output: Any = None) -> tuple[Floats, Floats, str]:
        """The values and base values of one `output`, which is a class or a number, and their scale in words."""
        place = self._outputs.position(output)
        if self.values.ndim == 2:
            return self.values, self.base_values, self._outputs.title(place)
        return self.values[:, :, place], self.base_values[:, place], self._outputs.title(place)

    def importance(self) -> dict[str, float]:
        """Each feature's mean absolute value, summed over the outputs, from the largest down."""
        sizes = np.abs(self.values).sum(axis=(0, 2)[: self.values.ndim - 1], dtype=np.float64) / max(
            len(self), 1
        )
        return {
            self._rows.names[column]: float(sizes[column]) for column in np.argsort(-sizes, kind="stable")
        }

    def top_reasons(
        self, count: int = 3, direction: Direction = "either", output: Any = None
    ) -> list[list[Reason]]:
        """For each row, up to `count` features that move its margin most, from the largest effect down.

        `direction` keeps only those that raise it or only those that lower it, as a notice of refusal needs. Among
        several classes, a row's reasons are for its likeliest, unless `output` names one.
        """
        if direction not in ("either", "up", "down") or count < 1:
            raise ValueError("`direction` must be 'either', 'up' or 'down', and `count` 1 or more.")
        if output is None and self.values.ndim == 3 and self._outputs.classes is not None:
            values = self.values[np.arange(len(self)), :, self.margins.argmax(axis=1)]
        else:
            values = self.of_output(output)[0]
        sizes = np.abs(values) if direction == "either" else values if direction == "up" else -values
        leading, names = np.argsort(-sizes, axis=1, kind="stable")[:, :count], self._rows.names
        known = {column: self.feature(column).objects() for column in np.unique(leading).tolist()}
        return [
            [
                Reason(names[at], known[at][row], float(values[row, at]))
                for at in columns
                if sizes[row, at] > 0
            ]
            for row, columns in enumerate(leading.tolist())
        ]

    def to_frame(self, output: Any = None) -> Any:
        """One `output`'s values as a pandas frame, with a column for each feature and the rows' index."""
        import pandas as pd

        return pd.DataFrame(self.of_output(output)[0], self.index, self.feature_names)

    def to_shap(self) -> Any:
        """The same as a `shap.Explanation`, for that library's plots. Its `display_data` has the categories' names."""
        import shap

        features = [self.feature(column) for column in range(len(self._rows.names))]
        return shap.Explanation(
            self.values,
            self.base_values,
            data=np.column_stack([each.numbers for each in features]),
            display_data=np.array([each.objects() for each in features], object).T,
            feature_names=self.feature_names,
            output_names=list(map(str, self.output_names)) if self.values.ndim == 3 else None,
        )


def position_of(feature: str | int, names: tuple[str, ...]) -> int:
    if isinstance(feature, str) and feature in names:
        return names.index(feature)
    if isinstance(feature, int | np.integer) and 0 <= feature < len(names):
        return int(feature)
    raise ValueError(f"The model has no feature {feature!r}. Give a position, or one of {list(names[:20])}.")
