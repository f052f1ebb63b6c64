"""A row of sums under a table, in any language. It would otherwise be learnt as one huge example."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError


class Totals:
    def __init__(self, target: str) -> None:
        self._target = target
        # For each file, its last label, and the sum, count and greatest size of the nonzero ones above.
        self._files: dict[str, tuple[float, float, int, float]] = {}

    def add(self, path: str, label: NDArray[Any]) -> None:
        if label.dtype != object:
            last, total, count, greatest = self._files.get(path, (0.0, 0.0, 0, 0.0))
            above = np.append(last, label[:-1])
            count += int(np.count_nonzero(above))
            self._files[path] = label[-1], total + above.sum(), count, max(greatest, np.abs(above).max())

    def refuse(self) -> None:
        for path, (last, total, count, greatest) in self._files.items():
            if count >= 10 and abs(last) > greatest and math.isclose(last, total, rel_tol=1e-5):
                raise XGBoostError(
                    f"The last row of {path} seems to hold totals: its {self._target!r} is the sum of those "
                    "above. Remove it, or if it is data move it up."
                )
