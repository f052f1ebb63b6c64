"""The one growth loop. It decides; an engine does the work on the rows."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit.arrays import PAIR, enlarged
from hornbeam.model.constraints import interaction_groups, monotone_signs
from hornbeam.model.schema import CONSTRAINED_ZERO, Schema
from hornbeam.model.tree import Tree
from hornbeam.parallel.thread_pool import Team
from hornbeam.params import Params
from hornbeam.tree.decisions import advance
from hornbeam.tree.export import Export
from hornbeam.tree.features import FeatureChoice
from hornbeam.tree.gain import Rules
from hornbeam.tree.state import GROWING_NODE, SPLIT, Growth, Splits

UNLIMITED = 2**30
LARGEST_BATCH = 256  # of splits; fewer if what is kept for each would pass BATCH_BYTES in all
BATCH_BYTES = 1 << 24


class Engine(Protocol):
    def reserve(self, n_nodes: int) -> None:
        """Make room for this many nodes."""

    def start(self, gradients: NDArray[np.float32], in_tree: NDArray[np.uint8] | None) -> None:
        """Put every row at the root, and set the growth's units and the root's totals."""

    def search(self) -> None:
        """Offer splits for the new nodes."""

    def partition(self) -> None:
        """Send the rows of the nodes in the batch to their children."""


class Grower:
    """Grows trees of `n_outputs` values a leaf, one after another, reusing its memory."""

    def __init__(
        self,
        params: Params,
        schema: Schema,
        feature_weights: NDArray[np.float64] | None,
        n_outputs: int,
        team: Team,
        min_split_rows: int = 0,
    ) -> None:
        rules = tree_rules(params, schema)
        rules.min_split_rows = max(2 * rules.min_rows, min_split_rows if min_split_rows > 2 else 0)
        n_levels = np.zeros(schema.n_features, np.int32)
        n_levels[list(schema.levels)] = [len(levels.values) for levels in schema.levels.values()]
        most_levels = int(n_levels.max(initial=0))
        n_channels = n_outputs + (rules.min_split_rows > 0)
        n_members = min(rules.max_members, most_levels)

        self._most_nodes = 2 * min(2 ** min(rules.max_depth, 30), rules.max_leaves) - 1
        split_bytes = most_levels + 2 * schema.n_features + 2 * team.size * (4 * n_members + 16 * n_channels)
        batch = (
            1
            if rules.best_first
            else min(LARGEST_BATCH, BATCH_BYTES // split_bytes, self._most_nodes // 4 + 1)
        )
        batch = max(batch, 1)
        self.growth = Growth(
            rules=rules,
            n_outputs=n_outputs,
            units=np.ones((n_channels, 2)),
            nodes=np.empty(0, GROWING_NODE),
            totals=np.empty((0, n_channels), PAIR),
            lower=np.empty((0, n_outputs)),
            upper=np.empty((0, n_outputs)),
            chosen=_splits(0, n_channels, n_members),
            queue=np.empty(0, np.int32),
            batch=np.empty(batch, np.int32),
            offers=_splits(team.size * 2 * batch, n_channels, n_members),
            n_threads=team.size,
        )
        self.features = FeatureChoice(
            self.growth, params, feature_weights, interaction_groups(params, schema)
        )
        self._export = Export(growth=self.growth, n_levels=n_levels, sets=np.empty(0, np.uint32))
        self._team = team
        self._room = 0  # nodes that may exist before a step, given the arrays' length

    def grow(self, engine: Engine, gradients: NDArray[np.float32], key: int, shrinkage: float) -> Tree:
        """`gradients` is (outputs, 2 * rows), and `key` seeds the choice of features."""
        growth, features = self.growth, self.features
        growth.n_nodes, growth.rules.shrinkage = 0, shrinkage
        if not self._room:
            self._reserve(engine)
        features.start_tree(key)
        engine.start(gradients, features.in_tree if features.varies_by_tree else None)
        advance(growth)  # makes the root
        while True:
            features.choose_for_new_nodes(self._team)
            engine.search()
            if growth.n_nodes > self._room:
                self._reserve(engine)
            if not advance(growth):
                return self._export.tree()
            engine.partition()

    def _reserve(self, engine: Engine) -> None:
        growth, chosen = self.growth, self.growth.chosen
        n_nodes = min(self._most_nodes, 2 * len(growth.nodes) + 4 * LARGEST_BATCH)
        for name in ("nodes", "totals", "lower", "upper", "queue"):
            setattr(growth, name, enlarged(getattr(growth, name), n_nodes))
        for name in Splits.fields:
            setattr(chosen, name, enlarged(getattr(chosen, name), n_nodes))
        self._export.reserve(n_nodes)
        engine.reserve(n_nodes)
        self._room = n_nodes if n_nodes == self._most_nodes else n_nodes - 2 * len(growth.batch)


def tree_rules(params: Params, schema: Schema) -> Rules:
    signs = monotone_signs(params, schema)
    zero_rules = np.zeros(schema.n_features) if schema.zero_rules is None else schema.zero_rules
    return Rules(
        l1=params.reg_alpha,
        l2=params.reg_lambda,
        max_step=params.max_delta_step or np.inf,
        min_cover=params.min_child_weight,
        min_rows=params.min_child_samples if params.min_child_samples > 1 else 0,
        min_gain=params.gamma,
        max_depth=min(params.max_depth or UNLIMITED, UNLIMITED),
        max_leaves=min(params.max_leaves or UNLIMITED, UNLIMITED),
        best_first=params.grow_policy == "lossguide",
        max_onehot=params.max_cat_to_onehot,
        max_members=params.max_cat_threshold,
        signs=signs,
        missing_with_zero=(zero_rules == CONSTRAINED_ZERO).astype(np.uint8),
        bounded=bool(params.max_delta_step or signs.any()),
    )


def _splits(count: int, n_channels: int, n_members: int) -> Splits:
    return Splits(
        records=np.zeros(count, SPLIT),
        left_sums=np.zeros((count, n_channels), PAIR),
        members=np.zeros((count, n_members), np.int32),
    )
