"""How the mean margin follows one feature, or two."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.features import Features
from hornbeam.data.info import Floats
from hornbeam.errors import XGBoostError
from hornbeam.explain.explanation import position_of
from hornbeam.explain.mixing import mixed
from hornbeam.explain.subject import Outputs, Subject
from hornbeam.explain.values import FeatureValues


@dataclass(frozen=True, eq=False)
class PartialDependence:
    """The mean margin of some rows, if all of them had each value of a feature, or each pair of two features' values.

    Attributes
    ----------
    average
        The means, with an axis for each feature, and then one for the outputs if the model has several.
    features
        Each feature's `name`, and its values along that axis, which `shown()` gives.
    """

    average: Floats
    features: list[FeatureValues]
    outputs: Outputs

    def of_output(self, output: Any = None) -> tuple[Floats, str]:
        """The means of one `output`, which is a class or a number, and their scale in words."""
        place = self.outputs.position(output)
        return self.average[..., place] if self.outputs.size > 1 else self.average, self.outputs.title(place)

    def to_frame(self) -> Any:
        """A pandas frame, indexed by the features' values, with a column for each output."""
        import pandas as pd

        levels = [pd.Index(each.shown(), name=each.name) for each in self.features]
        index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels)
        names = ["margin"] if self.outputs.size == 1 else self.outputs.names
        return pd.DataFrame(self.average.reshape(len(index), -1), index, names)


def partial_dependence(
    subject: Subject, features: Features, chosen: Any, max_points: int
) -> PartialDependence:
    rows = subject.rows(features)
    columns = [
        position_of(each, rows.names) for each in (chosen if isinstance(chosen, list | tuple) else [chosen])
    ]
    if len(columns) not in (1, 2) or len(set(columns)) < len(columns) or max_points < 2:
        raise XGBoostError(
            "Partial dependence needs one feature or two different ones, and `max_points` of 2 or more."
        )
    if not features.n_rows:
        raise XGBoostError("`X` has no rows.")
    values = list(map(rows.values, columns))
    points = [_rows_for_grid(each, max_points) for each in values]
    first, *second = (each.ravel() for each in np.meshgrid(*points, indexing="ij"))
    grid = mixed(features, columns[:1], first, second[0]) if second else features.take(first)
    shape = [*map(len, points), *[subject.outputs.size] * (subject.outputs.size > 1)]
    average = subject.mean_margins(features, columns, grid).reshape(shape)
    return PartialDependence(
        average, list(map(FeatureValues.take, values, points, strict=True)), subject.outputs
    )


def _rows_for_grid(values: FeatureValues, most: int) -> NDArray[np.intp]:
    """A row for each point: the commonest categories or evenly spaced quantiles, and then any missing value."""
    present = np.flatnonzero(~np.isnan(values.numbers))
    _, firsts, counts = np.unique(values.numbers[present], return_index=True, return_counts=True)
    if len(firsts) > most and values.categories is not None:
        firsts = firsts[np.sort(np.argsort(-counts, kind="stable")[:most])]
    elif len(firsts) > most:
        firsts = firsts[np.unique(np.cumsum(counts).searchsorted(np.linspace(1, len(present), most)))]
    return np.append(present[firsts], np.flatnonzero(np.isnan(values.numbers))[:1])
