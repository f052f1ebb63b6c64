"""AUC, AUC-PR and AMS: the metrics that sweep a threshold down all the scores.

Workers exchange their scores, and each sweeps the whole data in the same order.
"""

import math
import warnings
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.jit.arrays import F64, I64, Array
from hornbeam.jit.intrinsics import clear, fmax, imin, prefetch, sqrt
from hornbeam.jit.kernel import Kernel, inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.metrics.base import Metric, Scorer, ranking_scores
from hornbeam.metrics.ranking import GroupScores, group_kernel, mean_over_groups
from hornbeam.numerics.exp_log import log
from hornbeam.objectives import labels
from hornbeam.objectives.groups import falling_key, sortable
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.thread_pool import ThreadPool


class _Keys(Struct):
    scores: F64
    keys: I64
    ordered: F64
    row_mask: int


@kernel
def _pack(job: _Keys) -> None:
    """Makes each row's sort key: its score's leading bits, which rise as the score falls, and then its number."""
    for row in range(len(job.keys)):
        job.keys[row] = (falling_key(job.scores[row]) & ~job.row_mask) | row


@kernel
def _unpack(job: _Keys) -> int:
    """Turns sorted keys into rows and scores, and finishes the order by insertion. Returns 0 if that takes too long."""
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
    """Sorts the rows by falling score, stably. Returns their numbers and their scores."""
    count = len(scores)
    row_mask = 2 ** count.bit_length() - 1
    job = _Keys(scores=scores, keys=np.empty(count, np.int64), ordered=np.empty(count), row_mask=row_mask)
    _pack(job)
    job.keys.sort()
    if _unpack(job):
        return job.keys, job.ordered
    scores = np.fmax(scores, -np.inf)
    order = np.argsort(-scores, kind="stable")
    return order, scores[order]


class _Sweep(Struct):
    order: I64
    scores: F64  # in that order
    label: F64  # by row
    weight: F64  # empty if all are 1
    positive_class: int  # or -1 if a label is a row's positive share
    last_share: float  # how much of the last set of equal scores counts
    result: F64  # the curve's total, then the positive and negative mass


Step = Callable[[float, float, float, float, float], float]


def _sweep_kernel(step: Step) -> Kernel:
    """Makes a kernel that folds `step(total, positive, negative, more positive, more negative)` over runs of ties."""

    @kernel
    def sweep(job: _Sweep) -> None:
        total = positive = negative = more_positive = more_negative = 0.0
        last = len(job.order) - 1
        for place in range(last + 1):
            prefetch(job.label, job.order[imin(place + 32, last)])
            row = job.order[place]
            share = job.label[row] if job.positive_class < 0 else 1.0 * (job.label[row] == job.positive_class)
            weight = job.weight[row] if len(job.weight) else 1.0
            more_positive += weight * share
            more_negative += weight * (1.0 - share)
            if place == last or job.scores[place] != job.scores[place + 1]:
                if place == last:
                    more_positive = more_positive * job.last_share
                    more_negative = more_negative * job.last_share
                total = step(total, positive, negative, more_positive, more_negative)
                positive, negative = positive + more_positive, negative + more_negative
                more_positive = more_negative = 0.0
        job.result[0], job.result[1], job.result[2] = total, positive, negative

    return sweep


@inline
def _trapezoid(
    area: float, positive: float, negative: float, more_positive: float, more_negative: float
) -> float:
    return area + more_negative * (positive + 0.5 * more_positive)


@inline
def _hyperbola(
    area: float, positive: float, negative: float, more_positive: float, more_negative: float
) -> float:
    """Adds a step's area under the precision-recall curve, with Davis and Goadrich's interpolation."""
    if more_positive == 0.0:
        return area
    seen, more = positive + negative, more_positive + more_negative
    purity, growth = more_positive / more, more / seen
    logarithm = log(1.0 + growth) if growth > 1e-6 else growth - 0.5 * growth * growth
    return area + purity * (more_positive + ((positive - purity * seen) * logarithm if seen > 0.0 else 0.0))


@inline
def _significance(signal: float, background: float) -> float:
    background += 10.0
    return sqrt(fmax(2.0 * ((signal + background) * log(1.0 + signal / background) - signal), 0.0))


@inline
def _best_cut(best: float, signal: float, background: float, _: float, __: float) -> float:
    return fmax(best, _significance(signal, background))


@inline
def _last_cut(
    _: float, signal: float, background: float, more_signal: float, more_background: float
) -> float:
    return _significance(signal + more_signal, background + more_background)


@group_kernel
def _concordance(job: GroupScores, group: int, scores: F64, grades: F64, order: I64, counts: I64) -> float:
    """The share of pairs that scores and labels put in the same order, counted in a Fenwick tree.

    `by_label` holds each row's place by label here.
    """
    count, places = len(order), job.by_label[job.starts[group] :]
    clear(counts[:count])
    agreeing = tied = run = 0
    for at in range(count):
        if scores[order[at]] != scores[order[run]]:
            for earlier in range(run, at):
                node = places[order[earlier]]
                while node < count:
                    counts[node] += 1
                    node |= node + 1
            run = at
        tied += at - run
        node = places[order[at]] - 1
        while node >= 0:
            agreeing += counts[node]
            node = (node & (node + 1)) - 1
    return (2 * agreeing + tied) / (count * (count - 1))


@group_kernel
def _precision_area(job: GroupScores, group: int, scores: F64, grades: F64, order: I64, _: I64) -> float:
    area = positive = more_positive = 0.0
    seen = 0
    for at in range(len(order)):
        more_positive += grades[order[at]]
        if at + 1 == len(order) or scores[order[at]] != scores[order[at + 1]]:
            area = _hyperbola(area, positive, seen - positive, more_positive, at + 1 - seen - more_positive)
            positive, more_positive, seen = positive + more_positive, 0.0, at + 1
    return area / positive


class _AllRows:
    """The labels and weights of every worker, to sweep scores against."""

    def __init__(self, label: Array, weight: Array | None, comm: Communicator) -> None:
        self.comm, self.columns = comm, self.whole(label.T, comm)
        self.weight = np.empty(0)
        if any(comm.allgather(weight is not None)):
            self.weight = self.whole(np.ones(len(label)) if weight is None else weight, comm)

    @staticmethod
    def whole(part: Array, comm: Communicator) -> Array:
        return np.ascontiguousarray(comm.allgather_rows(part))

    def sweep(
        self, sweep: Kernel, scores: Array, output: int, of_class: bool, top: int | None = None
    ) -> list[float]:
        label = self.columns[0 if of_class else output]
        order, ordered = by_falling_score(scores[output].reshape(label.shape))
        job = _Sweep(
            order=order, scores=ordered, label=label, weight=self.weight, last_share=1.0, result=np.empty(3)
        )
        if top:  # a cut through equal scores takes its share of each of their rows
            tied = np.flatnonzero(ordered == ordered[top - 1])
            job.order, job.last_share = order[: tied[-1] + 1], (top - tied[0]) / len(tied)
        job.positive_class = output if of_class else -1
        sweep(job)
        return job.result.tolist()


class _Area(Metric):
    maximised = True
    sweep: Kernel
    weighs_classes: bool  # whether classes are averaged by their weight, rather than equally

    def share(self, area: float, positive: float, negative: float) -> float:
        raise NotImplementedError

    def bind_groups(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> Scorer:
        raise NotImplementedError

    def bind(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> Scorer:
        n_classes = self.params.num_class
        of_class = n_classes > 1
        if not of_class and any(comm.allgather(info.group_starts is not None)):
            return self._warning(self.bind_groups(info, n_rows, pool, comm))
        domain = labels.classes(n_classes) if of_class else labels.PROBABILITY
        label = labels.checked_labels(info, n_rows, self.user, domain, comm, single=of_class)
        n_outputs = n_classes if of_class else label.shape[1]
        self.require_outputs(self.objective.n_outputs(label.shape[1]), n_outputs)
        rows = _AllRows(label, labels.row_weights(info, n_rows), comm)

        def score(margins: Array) -> float:
            scores = rows.whole(ranking_scores(self.link, margins, pool), comm)
            total = mass = 0.0
            for output in range(n_outputs):
                area, positive, negative = rows.sweep(self.sweep, scores, output, of_class)
                if not (positive > 0 and negative > 0):
                    return math.nan
                weight = positive if of_class and self.weighs_classes else 1.0
                total, mass = total + weight * self.share(area, positive, negative), mass + weight
            return total / mass

        return self._warning(score)

    def _warning(self, scorer: Scorer) -> Scorer:
        def score(margins: Array) -> float:
            value = scorer(margins)
            if math.isnan(value):
                warnings.warn(f"{self.user} is undefined on this data, which lacks a class.", stacklevel=2)
            return value

        return score


class Auc(_Area):
    sweep, weighs_classes = _sweep_kernel(_trapezoid), True

    def share(self, area: float, positive: float, negative: float) -> float:
        return area / positive / negative

    def bind_groups(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> Scorer:
        job = GroupScores()
        job.arrange(info, self.single_labels(info, n_rows, labels.FINITE, comm), self.user, pool, comm)
        job.sort_labels(pool, keep_order=True)
        sizes = np.diff(job.starts)
        starts = np.repeat(job.starts[:-1], sizes)
        job.by_label[job.by_label + starts] = np.arange(n_rows) - starts
        job.group_weight[sizes < 3] = 0
        return mean_over_groups(self, _concordance, job, pool, comm)


class AucPr(_Area):
    sweep, weighs_classes = _sweep_kernel(_hyperbola), False

    def share(self, area: float, positive: float, negative: float) -> float:
        return area / positive

    def bind_groups(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> Scorer:
        job = GroupScores()
        job.arrange(info, self.single_labels(info, n_rows, labels.PROBABILITY, comm), self.user, pool, comm)
        for members in (job.label > 0, job.label < 1):
            job.group_weight[np.diff(np.append(0, np.cumsum(members))[job.starts]) == 0] = 0
        return mean_over_groups(self, _precision_area, job, pool, comm)


_BEST_CUT, _LAST_CUT = _sweep_kernel(_best_cut), _sweep_kernel(_last_cut)


class Ams(Metric):
    """The approximate median significance (AMS) of the top share of rows, or at the best threshold."""

    maximised = True
    suffix, usage = r"@(0?\.\d+|0\.?|1(\.0*)?)", "ams@0.15, with the share of rows to keep (0 for the best)"

    def bind(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> Scorer:
        label = self.single_labels(info, n_rows, labels.PROBABILITY, comm)
        rows = _AllRows((label > 0.5) * 1.0, labels.row_weights(info, n_rows), comm)
        n_whole = rows.columns.shape[1]
        top = int(Fraction(str(self.argument)) * n_whole) or n_whole
        sweep = _BEST_CUT if top == n_whole else _LAST_CUT

        def score(margins: Array) -> float:
            scores = rows.whole(ranking_scores(self.link, margins, pool), comm)
            return rows.sweep(sweep, scores, 0, False, top)[0]

        return score
