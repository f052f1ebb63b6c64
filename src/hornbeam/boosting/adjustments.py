"""The steps that only some trees need: narrower gradients before they grow, and new leaves or pruning after."""

import numpy as np

from hornbeam.boosting.gradient_booster import TrainingContext
from hornbeam.boosting.workplaces import Workplace
from hornbeam.errors import XGBoostError
from hornbeam.model.tree import Tree
from hornbeam.numerics.random import Purpose, stream
from hornbeam.tree.engine import Gradients
from hornbeam.tree.grower import Grower
from hornbeam.tree.projection import make_projection
from hornbeam.tree.prune import prune, values_by_unpruned_node
from hornbeam.tree.refresh import refresh


class Adjustments:
    """These steps run in Python, for one tree at a time."""

    def __init__(self, context: TrainingContext, leaf_width: int) -> None:
        params = context.params
        self._context, self._leaf_width = context, leaf_width
        self.prunes = "prune" in params.updater and params.gamma > 0
        self.projection = make_projection(params, context.model.schema, leaf_width, context.train.n_rows)
        self._split_gradients: Gradients | None = None
        self._revised: list[Tree] = []

    def start_round(self, gradients: Gradients, split_gradients: Gradients | None) -> None:
        if split_gradients is not None and self._context.params.multi_strategy != "multi_output_tree":
            raise XGBoostError("An objective's `split_grad` needs `multi_strategy`=multi_output_tree.")
        if split_gradients is not None and self.projection:
            raise XGBoostError(
                "An objective's `split_grad` and `multi_projection_ratio` do one job. Use only one."
            )
        self._gradients, self._split_gradients = gradients, split_gradients

    @property
    def narrows(self) -> bool:
        """Whether narrower gradients choose the splits, and the leaves are fitted afterwards."""
        return self.projection is not None or self._split_gradients is not None

    @property
    def split_width(self) -> int:
        """The number of outputs that choose the splits."""
        if self._split_gradients is not None:
            return len(self._split_gradients)
        return len(self.projection.directions) if self.projection else self._leaf_width

    def sample_and_narrow(self, place: Workplace) -> None:
        """Gives the grower its narrow gradients, and keeps the leaves' own. Both leave out the same rows."""
        context, wide, narrow = self._context, self._gradients, self._split_gradients
        if place.sampler:
            source = wide if narrow is None else narrow
            sampled = place.sampler.point_at(source, len(source))
            context.pool.take(place.sampler.step)
            if narrow is None:
                wide = sampled
            else:
                wide, narrow = wide * np.repeat((sampled[:, 1::2] != 0).any(axis=0), 2), sampled
        if self.projection:
            key = stream(context.params.seed, Purpose.PROJECTION, place.grower.state.number)
            narrow = self.projection.project(wide, key, context.pool)
        assert narrow is not None
        place.grower.engine.set_gradients(narrow)
        self._leaf_gradients = wide

    def revise(self, grower: Grower) -> None:
        """Fits the leaves of the tree just grown, or prunes it, and notes the values that its rows then get."""
        params, limits, (tree,) = self._context.params, grower.state.params, grower.collect(1)
        grower.trees.first_number += 1
        if self.narrows:
            leaves = grower.engine.training_rows.leaves()
            tree = refresh(tree, leaves, self._leaf_gradients, limits, limits.shrinkage, self._context.comm)
        kept = prune(tree, params.gamma, params.max_depth, limits.shrinkage) if self.prunes else tree
        values = values_by_unpruned_node(tree, kept) if self.prunes else tree.values
        grower.state.revised_values = np.ascontiguousarray(values)
        self._revised.append(kept)

    def collect(self) -> list[Tree]:
        """Takes out the trees that have been revised."""
        revised, self._revised = self._revised, []
        return revised
