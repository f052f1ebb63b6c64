"""LambdaMART: a logistic loss on pairs of rows, each weighted by what a swap would do to the metric."""

from typing import Any

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import Array
from hornbeam.numerics.exact_sum import TALLY, total
from hornbeam.numerics.exp_log import exp_of, log_of
from hornbeam.numerics.random import Purpose, stream
from hornbeam.objectives import labels, pairs, statistics
from hornbeam.objectives.base import Objective
from hornbeam.objectives.groups import GRADES
from hornbeam.params import PARAMETERS, Params

MOST_BIASES = 32  # positions, when pairs are drawn at random
BIASES = ("ti+", "tj-")  # of a pair's better row and of its worse one, by XGBoost's names


class RankPairwise(Objective):
    name, task, default_metric, multi_target = "rank:pairwise", "ranking", "ndcg", False
    file_section = (
        "lambdarank_param",
        tuple(sorted(name for name in PARAMETERS if name.startswith(("lambdarank_", "ndcg_")))),
    )
    job_type, measure = pairs.Pairs, pairs.PAIRWISE
    weights_only_scale = False

    def __init__(self, params: Params) -> None:
        super().__init__(params)
        if params.lambdarank_pair_method == "topk":
            self.default_metric += f"@{params.lambdarank_num_pair_per_sample}"

    def read_weights(self, info: RowInfo, n_rows: int) -> None:
        """Weights belong to groups."""

    def prepare(self, info: RowInfo) -> None:
        job, params, comm = self.job, self.params, self.comm
        job.arrange(info, self.label, self.user, self.pool, comm)
        self.drawn = params.lambdarank_pair_method == "mean"
        job.measure, job.n_pairs = self.measure, params.lambdarank_num_pair_per_sample
        job.depth = job.longest if self.drawn else job.n_pairs
        job.exponential_gain = params.ndcg_exp_gain and self.measure == pairs.NDCG
        job.normalises, job.divides_by_gap = (
            params.lambdarank_normalization,
            params.lambdarank_score_normalization,
        )
        if self.drawn or self.measure == pairs.NDCG:
            job.sort_labels(self.pool, keep_order=self.drawn)
        if self.drawn:
            job.row_numbers = comm.row_numbers(len(self.label))
        job.places = np.zeros((job.n_threads, pairs.N_COLUMNS, job.longest + pairs.PADDING))
        self.derivatives = pairs.kernel_for(self.drawn, params.lambdarank_unbiased)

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
            except (TypeError, ValueError, IndexError):
                raise XGBoostError(f"The model's position biases `{name}` are damaged.") from None
            self.state[name] = biases.tolist()

    def compute(self, round_index: int) -> None:
        if self.drawn:
            self.job.key = stream(self.params.seed, Purpose.PAIRS, round_index)
        super().compute(round_index)
        if self.params.lambdarank_unbiased:
            self._update_biases()

    def _update_biases(self) -> None:
        """A position's bias is its share of the round's loss, beside that of the first position."""
        job = self.job
        costs = np.reshape(
            [float(total(tally)) for tally in self.comm.allreduce_sum(job.costs.sum(axis=0))], (2, -1)
        )
        job.costs.fill(0)
        for name, biases, cost in zip(BIASES, job.biases, costs, strict=True):
            if len(cost) and cost[0] >= pairs.TINY:
                biases[:] = exp_of(log_of(cost / cost[0]) / (1 + self.params.lambdarank_bias_norm)) * (
                    cost > 0
                )
            self.state[name] = biases.tolist()

    def intercept(self) -> Array:
        """Only differences of margins matter."""
        return np.zeros(1)


class RankNdcg(RankPairwise):
    name, measure = "rank:ndcg", pairs.NDCG

    def read_labels(self, info: RowInfo, n_rows: int) -> Array:
        self.domain = GRADES if self.params.ndcg_exp_gain else labels.NON_NEGATIVE
        return super().read_labels(info, n_rows)


class RankMap(RankPairwise):
    name, default_metric = "rank:map", "map"
    measure, domain = pairs.MAP, labels.ZERO_OR_ONE
