"""Boosted trees: each round grows `num_parallel_tree` trees, usually one, for each output."""

from functools import partial
from itertools import batched, count

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.dart import Dropout
from hornbeam.boosting.gradient_booster import (
    GradientBooster,
    GradientFunction,
    PredictionCache,
    TrainingContext,
)
from hornbeam.boosting.starting import refuse_if_scale_blocks_splits
from hornbeam.boosting.workplaces import Workplace, choose_pools
from hornbeam.errors import XGBoostError
from hornbeam.external.batches import check_memory
from hornbeam.matrix.pages import max_bin_of, scored_page, training_page
from hornbeam.model.tree import Tree
from hornbeam.numerics.random import Purpose, stream
from hornbeam.params import Params
from hornbeam.tree.engine import Gradients
from hornbeam.tree.grower import Grower
from hornbeam.tree.hist.engine import HistEngine
from hornbeam.tree.methods import TreeMethod
from hornbeam.tree.projection import make_projection
from hornbeam.tree.prune import prune, values_by_unpruned_node
from hornbeam.tree.refresh import refresh
from hornbeam.tree.sampling import RowSampler


class GBTree(GradientBooster):
    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        model, params, train = context.model, context.params, context.train
        check_memory(train.features, train.info, model.n_outputs, params.subsample < 1)
        self._forest = model.forest("Growing trees")
        self._leaf_width = model.n_outputs if params.multi_strategy == "multi_output_tree" else 1
        self._prunes = "prune" in params.updater and params.gamma > 0
        self._projection = make_projection(params, model.schema, self._leaf_width, train.n_rows)
        self._make_places(len(self._projection.directions) if self._projection else self._leaf_width)
        self._dropout = Dropout(params, self._forest) if Dropout.applies(params, self._forest) else None

    def add_round(self, gradients_at: GradientFunction, caches: list[PredictionCache]) -> None:
        forest, params, width = self._forest, self.context.params, self._leaf_width
        shrinkage = params.eta / params.num_parallel_tree
        dropping = self._dropout is not None and self._dropout.choose()

        # 1. Margins: what the model so far predicts for the training rows.
        margins = self._margins_after_dropout() if dropping else self._margins()
        # 2. Gradients: the loss's first and second derivatives at those margins.
        gradients, split_gradients = gradients_at(margins, forest.n_rounds)
        if split_gradients is not None:
            self._expect_split_gradients(len(split_gradients))

        followed = [] if dropping else self._follow(caches)
        outputs = [
            output for output in range(0, len(gradients), width) for _ in range(params.num_parallel_tree)
        ]
        trees: list[Tree] = []
        for batch in batched(outputs, len(self._places), strict=False):
            # With the seed, a tree's number decides its random draws.
            numbers = count(len(forest.trees) + len(trees))
            jobs, samples = list(zip(self._places, batch, numbers, strict=False)), []
            for place, output, number in jobs:
                # 3. Sample: the rows that are left out get zero gradients.
                samples.append(
                    self._sample(place, gradients[output : output + width], split_gradients, number)
                )
                # 4. Grow: one tree, whose leaves are Newton steps scaled by the learning rate.
                self._begin(place.grower, *samples[-1], number, shrinkage)
            grown = [
                self._finish(job[0].grower, *sample, shrinkage)
                for job, sample in zip(jobs, samples, strict=True)
            ]
            for (place, output, _), unpruned in zip(jobs, grown, strict=True):
                tree, values = self._pruned(unpruned, shrinkage)
                trees.append(tree)
                # 5. Update: each row's margin gains the value of its leaf.
                for cache in followed:
                    place.row_sets[cache].add_leaf_values(values, cache.margins, output)
            self._places[0].pool.flush()

        if not forest.trees and all(len(tree.nodes) == 1 for tree in trees):
            refuse_if_scale_blocks_splits(self.context, self._places[0].grower, gradients)
        if self._dropout:
            forest.scales = self._dropout.scales_after(len(trees), shrinkage)
        forest.trees += trees
        forest.outputs += outputs
        forest.num_parallel_tree = params.num_parallel_tree
        forest.round_starts.append(len(forest.trees))
        for cache in caches:
            if cache in followed:
                cache.mark_current(self.context.model)
            elif dropping:  # the dropped trees have been scaled down
                cache.invalidate()

    def _margins(self) -> NDArray[np.float64]:
        context = self.context
        return context.train.update(context.scoring, context.pool)

    def _margins_after_dropout(self) -> NDArray[np.float64]:
        assert self._dropout
        train = self.context.train
        work = partial(self._dropout.margins, self.context.scoring, threads=self.context.pool)
        return train.tables.map(work, train.info.base_margin, axis=1)

    def _sample(
        self, place: Workplace, gradients: Gradients, split_gradients: Gradients | None, number: int
    ) -> tuple[Gradients, Gradients | None]:
        """Both kinds of gradient, with zeros for the rows that this tree leaves out."""
        if place.sampler is None:
            return gradients, split_gradients
        key = stream(self.context.params.seed, Purpose.ROWS, number)
        if split_gradients is None:
            return place.sampler.sample(gradients, key), None
        split_gradients = place.sampler.sample(split_gradients, key)
        return gradients * np.repeat((split_gradients[:, 1::2] != 0).any(axis=0), 2), split_gradients

    def _begin(
        self,
        grower: Grower,
        gradients: Gradients,
        split_gradients: Gradients | None,
        number: int,
        shrinkage: float,
    ) -> None:
        """Starts a tree for the gradients, or for the narrower ones that choose its splits."""
        context, seed = self.context, self.context.params.seed
        if self._projection:
            key = stream(seed, Purpose.PROJECTION, number)
            split_gradients = self._projection.project(gradients, key, context.pool)
        draws = grower.features.random or context.params.extra_trees
        key = stream(seed, Purpose.COLUMNS, number) if draws else 0
        grower.begin(gradients if split_gradients is None else split_gradients, key, shrinkage)

    def _finish(
        self, grower: Grower, gradients: Gradients, split_gradients: Gradients | None, shrinkage: float
    ) -> Tree:
        """The grown tree. If narrower gradients chose its splits, its leaves are fitted now."""
        tree = grower.finish()
        if split_gradients is None and not self._projection:
            return tree
        leaves = grower.engine.training_rows.leaves()
        return refresh(tree, leaves, gradients, grower.state.params, shrinkage, self.context.comm)

    def _pruned(self, tree: Tree, shrinkage: float) -> tuple[Tree, NDArray[np.float32]]:
        """The tree to keep, and the value that it gives to the rows of each node of the tree as grown."""
        if not self._prunes:
            return tree, tree.values
        pruned = prune(tree, self.context.params.gamma, self.context.params.max_depth, shrinkage)
        return pruned, values_by_unpruned_node(tree, pruned)

    def _follow(self, caches: list[PredictionCache]) -> list[PredictionCache]:
        """The caches that are up to date, and whose rows can go down the new trees as those grow."""
        context, grower, known = self.context, self._places[0].grower, self._places[0].row_sets
        for gone in [cache for cache in known if cache not in caches]:
            for place in self._places:
                place.grower.engine.remove_eval_set(place.row_sets.pop(gone))
        current = [cache for cache in caches if cache.is_current(context.model)]
        for cache in current:
            # The thresholds of `exact` fall inside the bins of other data.
            if cache not in known and not grower.method.exact:
                page = scored_page(cache.tables, grower.page.bins, context.pool)
                for place in self._places:
                    place.row_sets[cache] = place.grower.engine.add_eval_set(page)
        return [cache for cache in current if cache in known]

    def _make_places(self, n_outputs: int) -> None:
        """Bins the training data, and sets up the growers for gradients of this many outputs."""
        context, params, train = self.context, self.context.params, self.context.train
        matrix, schema, pool = train.matrix(), context.model.schema, context.pool
        assert matrix is not None
        max_bin = max_bin_of(matrix, params.given.get("max_bin"))
        method = TreeMethod.of(params, max_bin, context.constant_hessian)
        if method.exact:  # it grows level by level to `max_depth`, and only then prunes by `gamma`
            if not params.max_depth:
                raise XGBoostError("`tree_method`=exact needs a `max_depth` above 0.")
            params = Params(params.given | {"gamma": 0.0, "max_leaves": 0, "grow_policy": "depthwise"})
        elif self._projection:  # the projected gain is about this share of the whole
            params = Params(params.given | {"gamma": params.gamma * n_outputs / self._leaf_width})
        page, weights = training_page(matrix, schema, method.max_bin, pool), train.info.feature_weights
        # `exact` gives a row of zero weight no bin of its own, so such data must be scored by its values.
        by_value = method.exact and train.info.weight is not None and not train.info.weight.all()
        self._places: list[Workplace] = []
        for pool in choose_pools(context, page, context.model.n_outputs // self._leaf_width):
            grower = Grower(HistEngine, page, schema, params, method, n_outputs, pool, context.comm, weights)
            sampler = RowSampler(params, train.n_rows, pool, context.comm) if params.subsample < 1 else None
            row_sets = {} if by_value else {train: grower.engine.training_rows}
            self._places.append(Workplace(pool, grower, sampler, row_sets))

    def _expect_split_gradients(self, n_outputs: int) -> None:
        if self.context.params.multi_strategy != "multi_output_tree":
            raise XGBoostError("An objective's `split_grad` needs `multi_strategy`=multi_output_tree.")
        if self._projection:
            raise XGBoostError(
                "An objective's `split_grad` and `multi_projection_ratio` do one job. Use only one."
            )
        if n_outputs != self._places[0].grower.state.n_outputs:
            self._make_places(n_outputs)

    def take_row_weights(self, weights: NDArray[np.float32]) -> bool:
        if self._places[0].sampler or self._projection:
            return False
        for place in self._places:
            place.grower.engine.set_row_weights(weights)
        return True
