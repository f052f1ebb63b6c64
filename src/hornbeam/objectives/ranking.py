"""LambdaMART: a logistic loss on pairs of rows, each weighted by what a swap would do to the metric."""

from functools import cache
from typing import Any

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import F64, I64, Array, F64x2, F64x3, I64x3
from hornbeam.jit.intrinsics import choose, clear, fmax, imax, imin, local_f64, local_i64
from hornbeam.jit.kernel import Kernel, inline, kernel
from hornbeam.numerics.exact_sum import TALLY, add_terms, total
from hornbeam.numerics.exp_log import LOG2_E, NAN, exp, exp_of, log, log_of
from hornbeam.numerics.random import Purpose, stream, uniform
from hornbeam.objectives import labels, statistics
from hornbeam.objectives.base import Objective
from hornbeam.objectives.groups import GRADES, Groups, falling_order, gain_of
from hornbeam.params import PARAMETERS, Params

PAIRWISE, NDCG, MAP = range(3)
TINY = 1e-16
BATCH = 32  # pairs that are computed together
PADDING = 16  # places past a group's end, so that batches are whole vectors

# The columns of scratch for each ranked place. A swap changes the metric by |GAIN - GAIN| * |AS_UPPER - AS_LOWER|.
N_COLUMNS = 10
MARGIN, GAIN, AS_UPPER, AS_LOWER, POWER, INVERSE_POWER, GRAD, HESS, BETTER_COST, WORSE_COST = range(N_COLUMNS)


class PairJob(Groups):
    measure: int  # PAIRWISE, NDCG or MAP
    n_pairs: int  # the number of top places to pair, or of partners to draw for each row
    normalises: bool
    divides_by_gap: bool
    key: int  # the random key of this round's draws
    row_numbers: I64  # in the whole data, if pairs are drawn
    places: F64x3  # (threads, N_COLUMNS, places) of scratch
    biases: F64x2  # by position in the input: as a pair's better row, and as its worse one
    costs: I64x3  # (threads, biases, TALLY)


@inline
def _lay_out(job: PairJob, group: int, order: I64, places: F64x2) -> None:
    """Fills `places` with a group's margins, gains and swap weights, in ranked order."""
    start, count = job.starts[group], len(order)
    gains, as_upper, as_lower = places[GAIN], places[AS_UPPER], places[AS_LOWER]
    for place in range(count):
        places[MARGIN][place] = job.margins[0][start + order[place]]
        gains[place] = gain_of(job, job.label[start + order[place]])
    for place in range(count, count + PADDING):
        gains[place] = NAN
    if job.measure == MAP:
        relevant = hits = inverses = 0.0
        for place in range(count):
            relevant += gains[place]
        for place in range(count):
            inverse = 1.0 / ((place + 1.0) * relevant)
            as_lower[place] = (hits + gains[place]) * inverse - inverses
            inverses += gains[place] * inverse
            as_upper[place] = (hits + 1.0) * inverse - inverses
            hits += gains[place]
    elif job.measure == NDCG:
        scale = 1.0 / job.ideal[group] if job.ideal[group] > 0.0 else 0.0
        for place in range(count):
            as_upper[place] = as_lower[place] = job.discounts[place] * scale
    else:
        for place in range(count):
            as_upper[place], as_lower[place] = 1.0, 0.0


@inline
def _pair(
    job: PairJob, places: F64x2, upper: int, lower: int, odds: float, spread: bool
) -> tuple[float, ...]:
    """The upper row's gradient, both rows' hessian, and the pair's weight. `odds` is exp(lower - upper margin)."""
    lead = places[GAIN][upper] - places[GAIN][lower]
    weight = abs(places[AS_UPPER][upper] - places[AS_LOWER][lower]) * (abs(lead) if job.measure else 1.0)
    weight /= places[MARGIN][upper] - places[MARGIN][lower] + 0.01 if spread else 1.0
    stays = 1.0 / (1.0 + odds)
    grad = weight * stays * (-odds if lead > 0.0 else 1.0)
    hess = 2.0 * weight * fmax(odds * stays * stays, TINY)
    differ = abs(lead) > 0.0  # not so for padding
    return grad if differ else 0.0, hess if differ else 0.0, weight if differ else 0.0


@inline
def _debias(
    job: PairJob, order: I64, places: F64x2, upper: int, lower: int, odds: float, weight: float
) -> float:
    """Adds a pair's loss to the costs of its two input positions, and returns the factor that removes their bias."""
    in_order = places[GAIN][upper] > places[GAIN][lower]
    better, worse = (order[upper], order[lower]) if in_order else (order[lower], order[upper])
    if imax(better, worse) >= len(job.biases[0]):
        return 1.0
    cost = weight * log(1.0 + (1.0 / odds if in_order else odds))
    as_better, as_worse = job.biases[0][better], job.biases[1][worse]
    places[BETTER_COST][better] += cost / as_worse if as_worse >= TINY else 0.0
    places[WORSE_COST][worse] += cost / as_better if as_better >= TINY else 0.0
    return 1.0 / (as_better * as_worse) if (as_better >= TINY) & (as_worse >= TINY) else 1.0


@inline
def _top_pairs(job: PairJob, order: I64, places: F64x2, spread: bool, unbiased: bool) -> float:
    """Pairs each top place with all below it, and returns the factor that normalises the group's gradients.

    A batch holds pairs that are equally far apart. No place then appears twice on one side of it, so it vectorises
    without reordering any sum.
    """
    count, margins = len(order), places[MARGIN]
    # It takes one exp per row rather than one per pair, unless the powers would overflow.
    narrow = margins[0] - margins[count - 1] < 700.0
    for place in range(count):
        power = exp(margins[place] - margins[0])
        places[POWER][place], places[INVERSE_POWER][place] = power, 1.0 / power
    odds, grads, hesses, weights = local_f64(BATCH), local_f64(BATCH), local_f64(BATCH), local_f64(BATCH)
    top_grads, top_hesses, pulls = local_f64(BATCH), local_f64(BATCH), local_f64(BATCH)
    pull = 0.0
    for first in range(0, imin(job.n_pairs, count - 1), BATCH):
        n_top = imin(BATCH, imin(job.n_pairs, count) - first)
        clear(top_grads)
        clear(top_hesses)
        clear(pulls)
        for below in range(first + 1, count):
            size = imin(n_top, (count - below + PADDING - 1) & -PADDING)
            if narrow:
                for i in range(size):
                    odds[i] = places[POWER][below + i] * places[INVERSE_POWER][first + i]
            else:
                for i in range(size):
                    odds[i] = exp(margins[below + i] - margins[first + i])
            for i in range(size):
                grads[i], hesses[i], weights[i] = _pair(job, places, first + i, below + i, odds[i], spread)
            if unbiased:
                for i in range(size):
                    if weights[i] > 0.0:
                        factor = _debias(job, order, places, first + i, below + i, odds[i], weights[i])
                        grads[i], hesses[i] = grads[i] * factor, hesses[i] * factor
            for i in range(size):
                top_grads[i] += grads[i]
                top_hesses[i] += hesses[i]
                pulls[i] += abs(grads[i])
                places[GRAD][below + i] -= grads[i]
                places[HESS][below + i] += hesses[i]
        for i in range(n_top):
            places[GRAD][first + i] += top_grads[i]
            places[HESS][first + i] += top_hesses[i]
            pull += 2.0 * pulls[i]
    return LOG2_E * (log(1.0 + pull) / pull if pull > 1e-9 else 1.0) if pull > 0.0 else 1.0


@inline
def _drawn_pairs(
    job: PairJob, start: int, order: I64, place_of: I64, places: F64x2, spread: bool, unbiased: bool
) -> float:
    """Pairs each row with random partners that have another label, and returns the normalising factor."""
    count, by_label, grades = len(order), job.by_label[start:], job.label[start:]
    for place in range(count):
        place_of[order[place]] = place
    uppers, lowers, odds = local_i64(BATCH), local_i64(BATCH), local_f64(BATCH)
    grads, hesses, weights = local_f64(BATCH), local_f64(BATCH), local_f64(BATCH)
    first = end = 0  # of the rows that share the present label
    at = draw = 0
    for done in range(0, count * job.n_pairs, BATCH):
        size = imin(BATCH, count * job.n_pairs - done)
        for i in range(size):
            if at == end:
                first = at
                while end < count and grades[by_label[end]] == grades[by_label[first]]:
                    end += 1
            row = by_label[at]
            other = int(
                uniform(job.key, job.row_numbers[start + row] * job.n_pairs + draw) * (count - end + first)
            )
            own = place_of[row]
            partner = place_of[by_label[choose(other < first, other, other + end - first)]]
            uppers[i], lowers[i] = imin(own, partner), imax(own, partner)
            odds[i] = places[MARGIN][lowers[i]] - places[MARGIN][uppers[i]]
            at, draw = (at + 1, 0) if draw + 1 == job.n_pairs else (at, draw + 1)
        for i in range(size):
            odds[i] = exp(odds[i])
        for i in range(size):
            grads[i], hesses[i], weights[i] = _pair(job, places, uppers[i], lowers[i], odds[i], spread)
        for i in range(size):
            upper, lower = uppers[i], lowers[i]
            factor = _debias(job, order, places, upper, lower, odds[i], weights[i]) if unbiased else 1.0
            places[GRAD][upper] += grads[i] * factor
            places[GRAD][lower] -= grads[i] * factor
            places[HESS][upper] += hesses[i] * factor
            places[HESS][lower] += hesses[i] * factor
    return 1.0 / job.n_pairs


@inline
def _all_alike(grades: F64) -> bool:
    unlike = 0
    for i in range(len(grades)):
        unlike += grades[i] != grades[0]
    return unlike == 0


@cache
def kernel_for(drawn: bool, unbiased: bool) -> Kernel:
    @kernel
    def lambdarank(job: PairJob, task: int, thread: int) -> None:
        places = job.places[thread]
        orders = job.orders[thread]
        n_biases = len(job.biases[0]) if unbiased else 0
        for group in range(job.first_groups[task], job.first_groups[task + 1]):
            start, end = job.starts[group], job.starts[group + 1]
            out, count = job.out[0][2 * start : 2 * end], end - start
            if job.group_weight[group] == 0.0 or _all_alike(job.label[start:end]):
                clear(out)
                continue
            order = falling_order(job.margins[0][start:end], orders)
            _lay_out(job, group, order, places)
            for column in range(GRAD, N_COLUMNS if unbiased else BETTER_COST):
                clear(places[column][:count])
            spread = job.divides_by_gap and places[MARGIN][0] != places[MARGIN][count - 1]
            if drawn:
                damping = _drawn_pairs(job, start, order, orders[2], places, spread, unbiased)
            else:
                damping = _top_pairs(job, order, places, spread, unbiased)
            factor = job.group_weight[group] * (damping if job.normalises else 1.0)
            for place in range(count):
                out[2 * order[place]] = places[GRAD][place] * factor
                out[2 * order[place] + 1] = places[HESS][place] * factor
            for at in range(imin(n_biases, count)):
                add_terms(job.costs[thread][at], places[BETTER_COST][at : at + 1])
                add_terms(job.costs[thread][n_biases + at], places[WORSE_COST][at : at + 1])

    return lambdarank


PARAMETER_NAMES = [name for name in PARAMETERS if name.startswith(("lambdarank_", "ndcg_"))]
MOST_BIASES = 32  # positions that get a bias, when pairs are drawn at random
BIASES = ("ti+", "tj-")  # of a pair's better row and of its worse one, by XGBoost's names


class RankPairwise(Objective):
    name, task, default_metric, multi_target = "rank:pairwise", "ranking", "ndcg", False
    file_section = "lambdarank_param", tuple(sorted(PARAMETER_NAMES))
    job_type, measure = PairJob, PAIRWISE
    weights_only_scale = False

    def __init__(self, params: Params) -> None:
        super().__init__(params)
        if params.lambdarank_pair_method == "topk":
            self.default_metric += f"@{params.lambdarank_num_pair_per_sample}"

    def read_weights(self, info: RowInfo, n_rows: int) -> None:
        """Gives no row weights, since a ranking loss weights whole groups."""

    def prepare(self, info: RowInfo) -> None:
        job, params, comm = self.job, self.params, self.comm
        job.arrange(info, self.label, self.user, self.pool, comm)
        self.drawn = params.lambdarank_pair_method == "mean"
        job.measure, job.n_pairs = self.measure, params.lambdarank_num_pair_per_sample
        job.depth = job.longest if self.drawn else job.n_pairs
        job.exponential_gain = params.ndcg_exp_gain and self.measure == NDCG
        job.normalises = params.lambdarank_normalization
        job.divides_by_gap = params.lambdarank_score_normalization
        if self.drawn or self.measure == NDCG:
            job.sort_labels(self.pool, keep_order=self.drawn)
        if self.drawn:
            job.row_numbers = comm.row_numbers(len(self.label))
        job.places = np.zeros((job.n_threads, N_COLUMNS, job.longest + PADDING))
        self.derivatives = kernel_for(self.drawn, params.lambdarank_unbiased)

        n_groups = sum(comm.allgather(int(np.count_nonzero(job.group_weight))))
        if n_groups:
            job.group_weight *= float(n_groups / statistics.exact_sum(job.group_weight, comm))
        if params.lambdarank_unbiased:
            n_positions = min(max(comm.allgather(job.longest)), MOST_BIASES if self.drawn else job.n_pairs)
            job.biases = np.ones((2, n_positions))
            job.costs = np.zeros((job.n_threads, 2 * n_positions, TALLY), np.int64)
            self.state = dict(zip(BIASES, job.biases.tolist(), strict=True))

    def resume(self, state: dict[str, Any]) -> None:
        if not self.params.lambdarank_unbiased:
            return
        for name, biases in zip(BIASES, self.job.biases, strict=True):
            try:
                saved = np.array(state.get(name, []), np.float64)[: len(biases)]
                if not labels.NON_NEGATIVE.holds(saved).all():
                    raise ValueError
                biases[: len(saved)] = saved
            except TypeError, ValueError, IndexError:
                raise XGBoostError(f"The model's position biases `{name}` are damaged.") from None
            self.state[name] = biases.tolist()

    def compute(self, round_index: int) -> None:
        if self.drawn:
            self.job.key = stream(self.params.seed, Purpose.PAIRS, round_index)
        super().compute(round_index)
        if self.params.lambdarank_unbiased:
            self._update_biases()

    def _update_biases(self) -> None:
        """Estimates each position's bias from its loss in this round, relative to that of the first position."""
        job = self.job
        costs = np.reshape(
            [float(total(tally)) for tally in self.comm.allreduce_sum(job.costs.sum(axis=0))], (2, -1)
        )
        job.costs.fill(0)
        for name, biases, cost in zip(BIASES, job.biases, costs, strict=True):
            if len(cost) and cost[0] >= TINY:
                powers = log_of(cost / cost[0]) / (1 + self.params.lambdarank_bias_norm)
                biases[:] = exp_of(powers) * (cost > 0)
            self.state[name] = biases.tolist()

    def intercept(self) -> Array:
        """Starts from zero, since only differences of margins matter."""
        return np.zeros(1)


class RankNdcg(RankPairwise):
    name, measure = "rank:ndcg", NDCG

    def read_labels(self, info: RowInfo, n_rows: int) -> Array:
        self.domain = GRADES if self.params.ndcg_exp_gain else labels.NON_NEGATIVE
        return super().read_labels(info, n_rows)


class RankMap(RankPairwise):
    name, default_metric = "rank:map", "map"
    measure, domain = MAP, labels.ZERO_OR_ONE
