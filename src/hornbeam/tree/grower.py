"""The loop that grows a tree. It makes the decisions, and an engine does the work on the rows."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.page import Page
from hornbeam.model.constraints import interaction_groups
from hornbeam.model.schema import Schema
from hornbeam.model.tree import Tree
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params
from hornbeam.tree.decisions import make_root, split_best_leaves
from hornbeam.tree.engine import EngineType, Gradients
from hornbeam.tree.export import Export
from hornbeam.tree.features import FeatureSampler
from hornbeam.tree.methods import TreeMethod, with_float32_midpoints
from hornbeam.tree.state import LARGEST_BATCH, make_state, reserve_nodes


class Grower:
    """Grows trees on one page, one after another, reusing its memory.

    The page must have been binned with `method.max_bin`. Each leaf holds `n_outputs` values.
    """

    def __init__(
        self,
        engine_type: EngineType,
        page: Page,
        schema: Schema,
        params: Params,
        method: TreeMethod,
        n_outputs: int,
        pool: ThreadPool,
        comm: Communicator,
        feature_weights: NDArray[np.float64] | None = None,
        min_split_rows: int = 0,
    ) -> None:
        self.page, self.method, self._pool = page, method, pool
        self.state = make_state(params, schema, n_outputs, pool.size, min_split_rows)
        self.features = FeatureSampler(
            self.state, params, feature_weights, interaction_groups(params, schema)
        )
        self.engine = engine_type(self.state, page, method, pool, comm)
        self._export = Export(self.state, schema)
        self._capacity = 0  # the most nodes that may exist before a step, for the arrays to hold its children

    def grow(self, gradients: Gradients, key: int, shrinkage: float) -> Tree:
        """A tree fitted to the gradients, with its leaves scaled by `shrinkage`. `key` seeds the choice of features."""
        state, features, engine = self.state, self.features, self.engine
        state.params.shrinkage = shrinkage
        if not self._capacity:
            self._reserve()
        features.start_tree(key)
        engine.start(gradients, features.in_tree if features.varies_by_tree else None)
        make_root(state)
        while True:
            features.choose_for_new_nodes(self._pool)
            engine.search()
            if state.n_nodes > self._capacity:
                self._reserve()
            if not split_best_leaves(state):
                break
            engine.partition()
        tree = self._export.tree()
        return with_float32_midpoints(tree, self.page.bins) if self.method.exact else tree

    def _reserve(self) -> None:
        """Doubles the room for nodes, up to the most that the limits allow a tree."""
        state = self.state
        n_nodes = min(state.max_nodes, 2 * len(state.nodes) + 4 * LARGEST_BATCH)
        reserve_nodes(state, n_nodes)
        self._export.reserve(n_nodes)
        self.engine.reserve(n_nodes)
        self._capacity = n_nodes if n_nodes == state.max_nodes else n_nodes - 2 * len(state.batch)
