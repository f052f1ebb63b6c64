"""Sorts many scores exactly, at the speed of NumPy's vectorised sort of plain integers."""

import numpy as np

from hornbeam.jit.arrays import F64, I64, Array
from hornbeam.jit.intrinsics import imin, prefetch
from hornbeam.jit.kernel import kernel
from hornbeam.jit.struct import Struct
from hornbeam.objectives.groups import falling_key, sortable


class _Keys(Struct):
    scores: F64
    keys: I64
    ordered: F64
    row_mask: int


@kernel
def _pack(job: _Keys) -> None:
    """A key is the score's leading bits, turned to rise as it falls, and then the row's number."""
    for row in range(len(job.keys)):
        job.keys[row] = (falling_key(job.scores[row]) & ~job.row_mask) | row


@kernel
def _unpack(job: _Keys) -> int:
    """Scores that differ only in the bits left out are put right by insertion. Returns 0 if too many do."""
    rows, ordered, moves_left = job.keys, job.ordered, 8 * len(job.keys)
    for place in range(len(rows)):
        prefetch(job.scores, rows[imin(place + 32, len(rows) - 1)] & job.row_mask)
        row, at = rows[place] & job.row_mask, place
        score = sortable(job.scores[row])
        while at > 0 and ordered[at - 1] < score:
            rows[at], ordered[at] = rows[at - 1], ordered[at - 1]
            at, moves_left = at - 1, moves_left - 1
        if moves_left < 0:
            return 0
        rows[at], ordered[at] = row, score
    return 1


def by_falling_score(scores: Array) -> tuple[Array, Array]:
    """The rows, with ties in their own order, and their scores."""
    count = len(scores)
    job = _Keys(
        scores=scores,
        keys=np.empty(count, np.int64),
        ordered=np.empty(count),
        row_mask=2 ** count.bit_length() - 1,
    )
    _pack(job)
    job.keys.sort()
    if _unpack(job):
        return job.keys, job.ordered
    scores = np.fmax(scores, -np.inf)
    order = np.argsort(-scores, kind="stable")
    return order, scores[order]
