"""Query groups, and sorting the rows within them, for the ranking losses and metrics."""

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import F64, I64, Array, I64x2, I64x3
from hornbeam.jit.intrinsics import (
    bits_of,
    choose,
    copy,
    fmax,
    from_bits,
    imin,
    local_f64,
    local_i64,
)
from hornbeam.jit.kernel import Kernel, inline, kernel
from hornbeam.numerics.exp_log import INF, LOG2_E, log_of
from hornbeam.objectives import labels
from hornbeam.objectives.rows import GradientJob, count_tasks
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.thread_pool import ThreadPool

RUN = 128  # rows that are ranked by counting, before any merging
_PADDED_RUN = RUN + 8
GRADES = labels.whole_below(32, "or else set `ndcg_exp_gain` to False")


class Groups(GradientJob):
    starts: I64  # each group's first row, then the number of rows
    group_weight: F64
    first_groups: I64  # each task's first group, then the number of groups
    orders: I64x3  # (threads, 3, rows of the longest group) of scratch
    depth: int  # how many of the top places count
    exponential_gain: bool
    discounts: F64  # by place
    ideal: F64  # the best discounted gain that each group can have
    by_label: I64  # each group's rows by falling label, counted from its start; may be empty

    def arrange(self, info: RowInfo, label: Array, user: str, pool: ThreadPool, comm: Communicator) -> None:
        """Checks the groups and their weights, and divides them among tasks. Data without groups is one group."""
        n_rows, fault, weight = len(label), None, None
        self.hold(label, None, 1, pool)
        starts = info.group_starts if n_rows else np.zeros(1, np.int64)
        try:
            weight = info.group_weight() if n_rows else None
        except XGBoostError as error:
            fault = str(error)
        if starts is None:
            starts = np.array([0, n_rows])
            if comm.size > 1 or (weight is not None and (weight != weight[0]).any()):
                fault = f"{user} needs `qid` or `group` when rows have weights or are spread over workers."
        elif starts[0] != 0 or starts[-1] != n_rows or (np.diff(starts) < 0).any():
            fault = f"The groups hold {starts[-1]} rows, but the data has {n_rows}."
        labels.agree(fault, comm)
        self.starts, sizes = np.ascontiguousarray(starts, np.int64), np.diff(starts)
        self.group_weight = np.ones(len(sizes)) if weight is None else weight[: len(sizes)] * (sizes > 0)
        self.group_weight[sizes == 0] = 0
        self.longest = int(sizes.max(initial=0))
        self.n_tasks = min(count_tasks(8 * n_rows, pool), len(sizes))
        even = np.arange(self.n_tasks) * n_rows // max(self.n_tasks, 1)
        self.first_groups = np.append(np.searchsorted(starts, even), len(sizes))
        self.n_threads = pool.size if self.n_tasks > 1 else 1
        self.orders = np.empty((self.n_threads, 3, self.longest), np.int64)

    def run(self, row_loop: Kernel, pool: ThreadPool) -> None:
        """Runs the kernel in a single pass, since tasks hold whole groups. Labels on disk are then released."""
        pool.run(row_loop, self, self.n_tasks)
        if self.label_file is not None:
            list(self.label_file.sweep())

    def sort_labels(self, pool: ThreadPool, keep_order: bool) -> None:
        """Sets `discounts` and each group's `ideal` DCG at the present `depth`, and with `keep_order` `by_label`."""
        self.discounts = 1 / (log_of(np.arange(self.longest) + 2.0) * LOG2_E)
        self.ideal = np.zeros(len(self.group_weight))
        self.by_label = np.empty(len(self.label) * keep_order, np.int64)
        pool.run(_sort_labels, self, self.n_tasks)


@inline
def gain_of(job: Groups, label: float) -> float:
    return from_bits((int(label) + 1023) << 52) - 1.0 if job.exponential_gain else label


@inline
def sortable(score: float) -> float:
    """The score with NaN turned into -inf and -0 into 0, so that any two scores can be ordered."""
    return fmax(-INF, score) + 0.0


@inline
def falling_key(score: float) -> int:
    """An integer that rises as the score falls."""
    bits = bits_of(sortable(score))
    return ~(bits ^ ((bits >> 63) & (2**63 - 1)))


@inline
def _rank_run(values: F64, first: int, count: int, order: I64) -> None:
    """Sorts a short run without branches: a row's place is the count of greater values and earlier equal ones."""
    keys, taken = local_i64(_PADDED_RUN), local_i64(RUN)
    for i in range(8):
        keys[count + i] = 2**63 - 1
    for i in range(count):
        keys[i], taken[i] = falling_key(values[first + i]), 0
    for i in range(count):
        greater = 0
        for other in range((count + 7) & -8):  # whole vectors
            greater += keys[other] < keys[i]
        order[first + greater + taken[greater]] = first + i
        taken[greater] += 1


@inline
def falling_order(values: F64, scratch: I64x2) -> I64:
    """A stable argsort from greatest to least. The result lies in row 0 or 1 of `scratch`."""
    count = len(values)
    order, spare = scratch[0][:count], scratch[1][:count]
    for first in range(0, count, RUN):
        _rank_run(values, first, imin(RUN, count - first), order)
    width = RUN
    while width < count:
        for first in range(0, count, 2 * width):
            middle, end = imin(first + width, count), imin(first + 2 * width, count)
            left, right, to = first, middle, first
            while (left < middle) & (right < end):
                overtakes = values[order[right]] > values[order[left]]
                spare[to] = choose(overtakes, order[right], order[left])
                left, right, to = left + 1 - overtakes, right + overtakes, to + 1
            copy(spare[to:], order[left:middle] if left < middle else order[right:end])
        order, spare, width = spare, order, 2 * width
    return order


@inline
def top_order(values: F64, depth: int, scratch: I64x2) -> I64:
    """At least the first `depth` positions of `falling_order`; all of them if `depth` is 0."""
    if not 0 < depth <= imin(RUN, len(values) // 4):
        return falling_order(values, scratch)
    order, best = scratch[0][:depth], local_f64(RUN)
    for row in range(len(values)):
        value, at = sortable(values[row]), imin(row, depth - 1)
        if row < depth or value > best[at]:
            while at > 0 and best[at - 1] < value:
                order[at], best[at] = order[at - 1], best[at - 1]
                at -= 1
            order[at], best[at] = row, value
    return order


@kernel
def _sort_labels(job: Groups, task: int, thread: int) -> None:
    for group in range(job.first_groups[task], job.first_groups[task + 1]):
        grades = job.label[job.starts[group] : job.starts[group + 1]]
        order = falling_order(grades, job.orders[thread])
        for place in range(imin(job.depth, len(order))):
            job.ideal[group] += gain_of(job, grades[order[place]]) * job.discounts[place]
        if len(job.by_label):
            copy(job.by_label[job.starts[group] :], order)
