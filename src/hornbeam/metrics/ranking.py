"""Metrics that score each query group, and take the groups' weighted mean.

Rows with equal scores have no order, so a metric is averaged over all their possible orders.
"""

from collections.abc import Callable

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.jit.arrays import F64, I64, Array, I64x2
from hornbeam.jit.intrinsics import imax, imin, local_f64
from hornbeam.jit.kernel import Kernel, inline, kernel
from hornbeam.metrics.base import Metric, Scorer, ranking_scores
from hornbeam.numerics.exact_sum import TALLY, add_terms, total
from hornbeam.objectives import labels
from hornbeam.objectives.groups import GRADES, Groups, gain_of, sortable, top_order
from hornbeam.objectives.statistics import exact_sum
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.thread_pool import ThreadPool

WHOLE_GROUP = 2**62  # the depth of a metric with no @k
_BATCH = 64  # groups added to a tally at once


class GroupScores(Groups):
    unjudged: float  # the score of a group with no relevant row
    tallies: I64x2  # (threads, TALLY)


def group_kernel(score: Callable[[GroupScores, int, F64, F64, I64, I64], float]) -> Kernel:
    """Wraps `score(job, group, scores, labels, order, scratch)` in the group loop. `order` is by falling score."""
    inline(score)

    @kernel
    def groups(job: GroupScores, task: int, thread: int) -> None:
        terms, last, orders = local_f64(_BATCH), job.first_groups[task + 1], job.orders[thread]
        for first in range(job.first_groups[task], last, _BATCH):
            count = imin(_BATCH, last - first)
            for group in range(first, first + count):
                start, end, weight = job.starts[group], job.starts[group + 1], job.group_weight[group]
                terms[group - first] = 0.0
                if weight > 0.0:
                    scores = job.margins[0][start:end]
                    order = top_order(scores, job.depth, orders)
                    terms[group - first] = weight * score(
                        job, group, scores, job.label[start:end], order, orders[2]
                    )
            add_terms(job.tallies[thread], terms[:count])

    return groups


def mean_over_groups(
    metric: Metric, scores: Kernel, job: GroupScores, pool: ThreadPool, comm: Communicator
) -> Scorer:
    job.tallies = np.zeros((job.n_threads, TALLY), np.int64)
    mass = float(exact_sum(job.group_weight, comm)) or np.nan

    def score(margins: Array) -> float:
        job.point_at(ranking_scores(metric.link, margins, pool))
        job.tallies.fill(0)
        pool.run(scores, job, job.n_tasks)
        return float(total(comm.allreduce_sum(np.add.reduce(job.tallies)))) / mass

    return score


@inline
def _tie_at(job: GroupScores, scores: F64, grades: F64, order: I64, first: int) -> tuple[int, int, float]:
    """Finds the rows tied with place `first`. Returns their end (at most the depth), their number and total gain."""
    depth, score = imin(job.depth, len(order)), sortable(scores[order[first]])
    end, count, gain = first, 0, 0.0
    while end < depth and sortable(scores[order[end]]) == score:
        count, gain, end = count + 1, gain + gain_of(job, grades[order[end]]), end + 1
    if end == depth and depth < len(scores):  # the tie may go on below the places that were sorted
        count, gain = 0, 0.0
        for row in range(len(scores)):
            if sortable(scores[row]) == score:
                count, gain = count + 1, gain + gain_of(job, grades[row])
    return end, count, gain


class _AtDepth(Metric):
    maximised, suffix = True, r"(@0*[1-9]\d{0,11})?-?"
    scores: Kernel
    domain = labels.ZERO_OR_ONE

    def arranged(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> GroupScores:
        unjudged = 0.0 if self.name[-1] == "-" else 1.0
        job = GroupScores(depth=int(self.argument or WHOLE_GROUP), unjudged=unjudged)
        job.arrange(info, self.single_labels(info, n_rows, self.domain, comm), self.user, pool, comm)
        return job

    def bind(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> Scorer:
        return mean_over_groups(self, self.scores, self.arranged(info, n_rows, pool, comm), pool, comm)


@group_kernel
def _ndcg(job: GroupScores, group: int, scores: F64, grades: F64, order: I64, _: I64) -> float:
    gain, first = 0.0, 0
    while first < imin(job.depth, len(order)):
        end, count, tied_gain = _tie_at(job, scores, grades, order, first)
        for place in range(first, end):
            gain += tied_gain / count * job.discounts[place]
        first = end
    return gain / job.ideal[group] if job.ideal[group] > 0.0 else job.unjudged


class Ndcg(_AtDepth):
    scores, usage = _ndcg, "ndcg, ndcg@10 or ndcg@10-"

    def arranged(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> GroupScores:
        self.domain = GRADES if self.params.ndcg_exp_gain else labels.NON_NEGATIVE
        job = super().arranged(info, n_rows, pool, comm)
        job.exponential_gain = self.params.ndcg_exp_gain
        job.sort_labels(pool, keep_order=False)
        return job


@group_kernel
def _average_precision(job: GroupScores, group: int, scores: F64, grades: F64, order: I64, _: I64) -> float:
    relevant, hits, precisions = 0, 0.0, 0.0
    for row in range(len(grades)):
        relevant += grades[row] > 0.0
    first = 0
    while first < imin(job.depth, len(order)):
        end, count, tied_hits = _tie_at(job, scores, grades, order, first)
        # If one of the tied places holds a relevant row, this is the chance that another does.
        chance = (tied_hits - 1.0) / imax(count - 1, 1)
        for place in range(first, end):
            precisions += tied_hits / count * (hits + 1.0 + (place - first) * chance) / (place + 1)
        hits, first = hits + tied_hits, end
    return precisions / imin(relevant, job.depth) if relevant else job.unjudged


class Map(_AtDepth):
    scores, usage = _average_precision, "map, map@10 or map@10-"


@group_kernel
def _precision(job: GroupScores, group: int, scores: F64, grades: F64, order: I64, _: I64) -> float:
    depth, hits, first = imin(job.depth, len(order)), 0.0, 0
    while first < depth:
        end, count, tied_hits = _tie_at(job, scores, grades, order, first)
        hits, first = hits + tied_hits * (end - first) / count, end
    return hits / depth


class Precision(_AtDepth):
    scores, usage = _precision, "pre or pre@10"
