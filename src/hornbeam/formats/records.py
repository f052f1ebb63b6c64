"""A list of like objects, held by column, so that thousands of trees cost a few array operations."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Ragged(NamedTuple):
    """One array an object, joined end to end."""

    values: NDArray[Any]
    lengths: NDArray[np.int64]

    def split(self) -> list[NDArray[Any]]:
        values = self.values
        return [values[start:stop] for start, stop in pairwise(offsets(self.lengths).tolist())]


@dataclass(frozen=True)
class Records:
    count: int
    columns: dict[str, Ragged | list[Any]]


def offsets(lengths: NDArray[Any]) -> NDArray[np.int64]:
    """Where each piece starts, then the total."""
    return np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))


def ranges(starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
    """`arange(start, start + length)` for each piece, joined."""
    bounds = offsets(lengths)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)
