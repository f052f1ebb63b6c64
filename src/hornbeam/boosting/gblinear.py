"""gblinear: each round updates the bias and then the features' weights, one at a time.

XGBoost's `shotgun` lets threads race over features. Here both updaters give its one-thread result, and
threads share out rows or outputs instead.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting import coordinate_descent as descent
from hornbeam.boosting.coordinate_descent import BLOCK_ROWS, LANES, read_design_matrix
from hornbeam.boosting.gradient_booster import (
    GradientBooster,
    GradientFunction,
    PredictionCache,
    TrainingContext,
)
from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import aligned_empty
from hornbeam.model.model import Linear
from hornbeam.numerics.exact_sum import tally_of, total
from hornbeam.numerics.integers import ceil_div, round_up
from hornbeam.numerics.random import Purpose, stream, uniforms
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.predict.linear import refuse_categories
from hornbeam.tree.fixed_point import NotFiniteError

FLAT = 1e-5  # a curvature this small, in units of the least row weight and squared value, moves no weight
SHARED_FROM_BLOCKS = 4  # a shorter column is summed faster by one thread than by several
VALUES_PER_THREAD = 1 << 16  # fewer do not pay for waking one
VALUES_PER_CALL = 1 << 26  # between chances to see Ctrl-C
CONVERGED = "linear_converged"  # in `Model.extras`: a digest of the problem on which `tolerance` was met


class GBLinear(GradientBooster):
    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        model, train = context.model, context.train
        assert isinstance(model.learner, Linear)
        refuse_categories(model.schema)
        if context.comm.size > 1:
            raise XGBoostError("`booster`=gblinear trains in one process only, not on a cluster.")
        self.learner, self._n_features, n_outputs = model.learner, model.schema.n_features, model.n_outputs
        columns = read_design_matrix(train.table, model.schema, context.pool)
        self._full = len(columns.full) > 0
        self._n_blocks = ceil_div(train.n_rows, BLOCK_ROWS)
        n_values = columns.full.size if self._full else len(columns.values)
        self._pool = context.pool if n_values >= VALUES_PER_THREAD else ThreadPool(1)
        n_positions = VALUES_PER_CALL * (self._n_features + 1) // (n_values * n_outputs + 1)
        self._positions_per_call = max(1, n_positions)

        weight = train.info.row_weight()
        total_weight = train.n_rows if weight is None else float(total(tally_of(weight)))
        least_weight = 1.0 if weight is None else float(weight[weight > 0].min(initial=np.inf))
        padded = (n_outputs, round_up(train.n_rows, LANES) + LANES)
        job = self._job = descent.Descent(
            columns=columns,
            l1=context.params.reg_alpha * total_weight,
            l2=context.params.reg_lambda * total_weight,
            floors=FLAT * least_weight * columns.least**2,
            weights=np.ascontiguousarray(np.vstack([self.learner.coefficients, self.learner.bias]).T),
            slopes=aligned_empty(padded, np.float64),
            hessians=aligned_empty(padded, np.float32),
            steps=np.empty((n_outputs, self._n_features)),
            moved=np.zeros(n_outputs, np.int64),
            moves=np.zeros(n_outputs),
            block_sums=aligned_empty((n_outputs, self._n_blocks, 8), np.float64),
            margins=train.margins,
        )
        job.slopes[:] = job.hessians[:] = 0
        self._scores_on_the_way = not self._full and context.params.feature_selector == "cyclic"
        if self._scores_on_the_way:
            job.running = np.zeros(padded)
        self._cyclic = np.tile(np.roll(np.arange(self._n_features + 1), 1), (n_outputs, 1))  # the bias first

    def _margins(self) -> NDArray[np.float64]:
        train, scoring = self.context.train, self.context.scoring
        if not self._job.start_margins.size:
            base_margin = train.info.base_margin
            self._job.start_margins = scoring.start(1 if base_margin is None else train.n_rows, base_margin)
        if not train.is_current(self.context.model):
            self._score()
        return train.margins

    def add_rounds(self, gradients_at: GradientFunction, caches: list[PredictionCache], most: int) -> None:
        gradients, _ = gradients_at(self._margins(), self.learner.n_rounds)
        job, params, extras, learner = self._job, self.context.params, self.context.model.extras, self.learner
        if params.tolerance and CONVERGED in extras and extras[CONVERGED] == self._digest():
            learner.n_rounds += 1
            return
        before, train = job.weights.copy(), self.context.train
        job.gradients, job.eta, job.moves[:] = gradients, params.eta, 0
        self._pool.run(descent.load_gradients, job, self._n_blocks)
        if self._scores_on_the_way:
            job.running[:, : train.n_rows] = job.start_margins
        self._update_weights()
        if not np.isfinite(job.weights).all():
            job.weights, job.slopes[:] = before, 0
            raise NotFiniteError

        for cache in caches:
            cache.invalidate()
        if self._scores_on_the_way:
            train.margins[:] = job.running[:, : train.n_rows]
            train.mark_current(self.context.model)
        else:
            self._score()
        converged = params.tolerance and np.abs(job.weights - before).max() <= params.tolerance
        digest = {CONVERGED: self._digest()} if converged else {}
        learner.coefficients, learner.bias = job.weights[:, :-1].T.copy(), job.weights[:, -1].copy()
        learner.n_rounds += 1
        extras.pop(CONVERGED, None)
        extras.update(digest)

    def _update_weights(self) -> None:
        params, n_features, bias = self.context.params, self._n_features, self._cyclic[:, :1]
        selector, top_k = params.feature_selector, min(params.top_k or n_features, n_features)
        if selector == "cyclic":
            return self._descend(self._cyclic)
        self._descend(bias)
        if selector == "thrifty":
            self._descend(np.argsort(-self._step_sizes(), axis=1, kind="stable")[:, :top_k])
        elif selector == "greedy":
            for _ in range(top_k):
                self._descend(self._step_sizes().argmax(axis=1)[:, None])
        else:
            draws = uniforms(stream(params.seed, Purpose.FEATURE_ORDER, self.learner.n_rounds), n_features)
            order = np.argsort(draws, kind="stable") if selector == "shuffle" else draws * n_features
            self._descend(np.tile(order.astype(np.int64), (len(bias), 1)))

    def _descend(self, order: NDArray[np.int64]) -> None:
        """Updates the weights of the columns in `order`, which is (outputs, positions), one position at a time."""
        job, pool, (n_outputs, n_positions) = self._job, self._pool, order.shape
        job.order = np.ascontiguousarray(order)
        if self._full and pool.size > 1 and self._n_blocks >= SHARED_FROM_BLOCKS:
            for job.first in range(n_positions):
                pool.run(descent.pass_blocks, job, self._n_blocks)
                descent.move_by_blocks(job)
            return
        for job.first in range(0, n_positions, self._positions_per_call):
            job.stop = min(job.first + self._positions_per_call, n_positions)
            pool.run(descent.descend_full if self._full else descent.descend_compressed, job, n_outputs)

    def _step_sizes(self) -> NDArray[np.float64]:
        job = self._job
        if self._full:
            self._pool.run(descent.settle_full, job, len(job.steps))
        self._pool.run(descent.measure_steps, job, ceil_div(self._n_features, descent.MEASURED_PER_TASK))
        return np.abs(job.steps)

    def _score(self) -> None:
        """Sets the training margins from the job's weights."""
        if self._full:
            self._pool.run(descent.score_full, self._job, self._n_blocks)
        else:
            self._pool.run(descent.score_compressed, self._job, len(self._job.weights))
        self.context.train.mark_current(self.context.model)

    def _digest(self) -> str:
        """A hash of the margins, labels and settings. A resumed fit that had converged stays so until they change."""
        params, train = self.context.params, self.context.train
        settings = (params.objective, params.eta, params.reg_alpha, params.reg_lambda, params.tolerance)
        digest = hashlib.sha256(repr(settings).encode())
        for array in (train.margins + 0.0, train.info.label, train.info.weight):  # -0.0 becomes 0.0
            digest.update(b"" if array is None else array.tobytes())
        return digest.hexdigest()[:32]
