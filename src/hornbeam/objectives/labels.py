"""Reads and checks labels and weights. Every worker raises the same error, so that none waits for the others."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.errors import XGBoostError
from hornbeam.external.cache_file import check_labels
from hornbeam.jit.arrays import Array
from hornbeam.parallel.communicator import Communicator

SMALLEST_SCALE = 1e-32  # a residual a million times smaller is still a normal float32


class Domain(NamedTuple):
    words: str  # completes "needs labels that are ..."
    holds: Callable[[Array], Array]


FINITE = Domain("finite", np.isfinite)
PROBABILITY = Domain("from 0 to 1", lambda y: (y >= 0) & (y <= 1))
ZERO_OR_ONE = Domain("0 or 1", lambda y: (y == 0) | (y == 1))
NON_NEGATIVE = Domain("0 or more", lambda y: (y >= 0) & (y < np.inf))
POSITIVE = Domain("above 0", lambda y: (y > 0) & (y < np.inf))
ABOVE_MINUS_ONE = Domain("above -1", lambda y: (y > -1) & (y < np.inf))


def whole_below(limit: int, reason: str) -> Domain:
    return Domain(
        f"whole numbers from 0 to {limit - 1} ({reason})", lambda y: (y >= 0) & (y < limit) & (y == y.round())
    )


def classes(count: int) -> Domain:
    return whole_below(count, f"`num_class` is {count}")


def agree(fault: str | None, comm: Communicator) -> None:
    """Raises on every worker if any has a fault. The message is that of the first such worker."""
    for message in comm.allgather(fault):
        if message:
            raise XGBoostError(message)


def require(good: Array, values: Array, demand: str, comm: Communicator) -> None:
    """Raises on every worker unless all rows are `good`. The message names the first bad row of the whole data."""
    if all(comm.allgather(bool(good.all()))):
        return
    numbers, fault = comm.row_numbers(len(good)), None
    if not good.all():
        cell = np.unravel_index(good.argmin(), good.shape)
        fault = int(numbers[cell[0]]), values[cell].tolist()
    row, value = min(filter(None, comm.allgather(fault)))
    raise XGBoostError(f"{demand}, but row {row} has {value}.")


def checked_labels(
    info: RowInfo, n_rows: int, user: str, domain: Domain, comm: Communicator, single: bool = False
) -> Array:
    """The labels as (rows, columns), checked against `domain`. A worker with no rows need not have any."""
    label, fault = info.label, None
    check_labels(label)
    if n_rows and label is None:
        fault = f"{user} needs labels. Give the data a `label`."
    elif n_rows and label is not None and len(label) != n_rows:
        fault = f"There are {len(label)} labels for {n_rows} rows."
    agree(fault, comm)
    widths = set(comm.allgather(label.shape[1] if n_rows and label is not None else 0)) - {0} or {1}
    if len(widths) > 1:
        raise XGBoostError(
            f"The parts of the data differ in their number of label columns: {sorted(widths)}."
        )
    width = widths.pop()
    if single:
        require_single(width, user)
    label = np.ascontiguousarray(label if n_rows else np.empty((0, width)), np.float64)
    require(domain.holds(label), label, f"{user} needs labels that are {domain.words}", comm)
    return label


def require_above_underflow(label: Array | None, weight: Array | None, comm: Communicator) -> None:
    """Refuses weights or labels too small for float32 gradients. `label` is None unless gradients scale with it."""
    heaviest = 1.0 if weight is None else float(weight.max(initial=0))
    heaviest = max(comm.allgather(heaviest if label is None or len(label) else 0.0))
    if 0 < heaviest < SMALLEST_SCALE:
        raise XGBoostError(
            f"The largest weight is {heaviest:.3g}, too small for float32 gradients. Scale the weights up."
        )
    for column in () if label is None else label.T:
        counted: Any = True if weight is None else weight > 0
        ends = comm.allgather(
            (column.min(initial=np.inf, where=counted), column.max(initial=-np.inf, where=counted))
        )
        spread = max(most for _, most in ends) - min(least for least, _ in ends)
        if spread > 0 and heaviest > 0 and spread * min(heaviest, 1) < SMALLEST_SCALE:
            weighed = f" and the largest weight is {heaviest:.3g}" if heaviest < 1 else ""
            raise XGBoostError(
                f"The labels differ by at most {spread:.3g}{weighed}, too little for float32 gradients and "
                "leaves. Scale them up."
            )


def require_single(width: int, user: str) -> None:
    if width > 1:
        raise XGBoostError(f"{user} takes one column of labels, not {width}.")


def row_weights(info: RowInfo, n_rows: int) -> Array | None:
    weight = info.row_weight() if n_rows else None
    if weight is not None and weight.shape != (n_rows,):
        raise XGBoostError(f"There are {len(weight)} weights for {n_rows} rows.")
    return None if weight is None else np.ascontiguousarray(weight, np.float64)
