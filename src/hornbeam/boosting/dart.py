"""Dropout (DART): a round fits what the model lacks without some earlier trees, then shares weight with them."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.table import Table
from hornbeam.model.model import Forest, Linear
from hornbeam.numerics.random import Purpose, stream, uniforms
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params
from hornbeam.predict.scoring import Scoring


class Dropout:
    def __init__(self, params: Params, forest: Forest) -> None:
        self._params, self._forest = params, forest
        self._round = -1
        self.dropped = np.zeros(0, bool)  # by tree

    @staticmethod
    def applies(params: Params, learner: Forest | Linear) -> bool:
        asked = bool(params.rate_drop or params.one_drop or params.skip_drop)
        return isinstance(learner, Forest) and (asked or learner.scales is not None)

    def choose(self) -> bool:
        """Picks the trees that the coming round drops, and says whether there are any."""
        if self._round != self._forest.n_rounds:
            self._round = self._forest.n_rounds
            self.dropped = self._draw(self._scales())
        return bool(self.dropped.any())

    def _scales(self) -> NDArray[np.float64]:
        forest = self._forest
        return np.ones(len(forest.trees)) if forest.scales is None else np.array(forest.scales, np.float64)

    def _draw(self, scales: NDArray[np.float64]) -> NDArray[np.bool_]:
        params = self._params
        draws = uniforms(stream(params.seed, Purpose.DROPOUT, self._round), len(scales) + 2)
        skip, pick, draws = draws[0], draws[1], draws[2:]
        if not len(scales) or skip < params.skip_drop:
            return np.zeros(len(scales), bool)
        weights = scales if params.sample_type == "weighted" else np.ones_like(scales)
        running = np.cumsum(weights)  # a fixed order of addition, unlike `sum`
        dropped = draws * running[-1] < params.rate_drop * len(scales) * weights
        if params.one_drop and not dropped.any():
            chosen = int(np.searchsorted(running, pick * running[-1], side="right"))
            dropped[min(chosen, len(scales) - 1)] = True
        return dropped

    def margins(
        self,
        scoring: Scoring,
        table: Table,
        base_margin: NDArray[np.float64] | None,
        threads: ThreadPool | int,
    ) -> NDArray[np.float64]:
        """Of the trees that stay. Subtracting the others would make the bits depend on where a fit resumed."""
        self.choose()
        margins = scoring.start(table.n_rows, base_margin)
        scoring.predictor.add_margins(table, margins, threads, np.flatnonzero(~self.dropped))
        return margins

    def scales_after(self, n_new: int, eta: float) -> list[float]:
        """Every tree's scale once this round's are added, rounded as a model file rounds them."""
        scales, n_dropped = self._scales(), int(self.dropped.sum())
        share = n_dropped if self._params.normalize_type == "tree" else 1
        if n_dropped:
            scales[self.dropped] *= share / (share + eta)
        new = np.full(n_new, 1 / (share + eta) if n_dropped else 1.0)
        return np.concatenate([scales, new]).astype(np.float32).tolist()
