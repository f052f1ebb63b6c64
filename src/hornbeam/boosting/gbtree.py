"""Boosted trees: each round grows `num_parallel_tree` trees, usually one, for each output."""

from functools import partial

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
from hornbeam.errors import XGBoostError
from hornbeam.external.batches import check_memory
from hornbeam.matrix.pages import max_bin_of, scored_page, training_page
from hornbeam.model.tree import Tree
from hornbeam.numerics.random import Purpose, stream
from hornbeam.params import Params
from hornbeam.tree.engine import Gradients, RowSet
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
        self._make_grower(len(self._projection.directions) if self._projection else self._leaf_width)
        self._dropout = Dropout(params, self._forest) if Dropout.applies(params, self._forest) else None
        self._sampler = (
            RowSampler(params, train.n_rows, context.pool, context.comm) if params.subsample < 1 else None
        )

    def add_round(self, gradients_at: GradientFunction, caches: list[PredictionCache]) -> None:
        forest, params = self._forest, self.context.params
        shrinkage = params.eta / params.num_parallel_tree
        dropping = self._dropout is not None and self._dropout.choose()

        # 1. Margins: what the model so far predicts for the training rows.
        margins = self._margins_after_dropout() if dropping else self._margins()
        # 2. Gradients: the loss's first and second derivatives at those margins.
        gradients, split_gradients = gradients_at(margins, forest.n_rounds)
        if split_gradients is not None:
            self._expect_split_gradients(len(split_gradients))

        row_sets = {} if dropping else self._row_sets_of(caches)
        trees: list[Tree] = []
        outputs = []
        for output in range(0, len(gradients), self._leaf_width):
            for _ in range(params.num_parallel_tree):
                number = len(forest.trees) + len(trees)  # with the seed, it decides the tree's random draws
                # 3. Sample: the rows that are left out get zero gradients.
                sampled = self._sample(gradients[output : output + self._leaf_width], split_gradients, number)
                # 4. Grow: one tree, whose leaves are Newton steps scaled by the learning rate.
                tree, values = self._pruned(self._grow(*sampled, number, shrinkage), shrinkage)
                # 5. Update: each row's margin gains the value of its leaf.
                for cache, rows in row_sets.items():
                    rows.add_leaf_values(values, cache.margins, output)
                trees.append(tree)
                outputs.append(output)

        if not forest.trees and all(len(tree.nodes) == 1 for tree in trees):
            refuse_if_scale_blocks_splits(self.context, self._grower, gradients)
        if self._dropout:
            forest.scales = self._dropout.scales_after(len(trees), shrinkage)
        forest.trees += trees
        forest.outputs += outputs
        forest.num_parallel_tree = params.num_parallel_tree
        forest.round_starts.append(len(forest.trees))
        for cache in caches:
            if cache in row_sets:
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
        self, gradients: Gradients, split_gradients: Gradients | None, number: int
    ) -> tuple[Gradients, Gradients | None]:
        """Both kinds of gradient, with zeros for the rows that this tree leaves out."""
        if self._sampler is None:
            return gradients, split_gradients
        key = stream(self.context.params.seed, Purpose.ROWS, number)
        if split_gradients is None:
            return self._sampler.sample(gradients, key), None
        split_gradients = self._sampler.sample(split_gradients, key)
        return gradients * np.repeat((split_gradients[:, 1::2] != 0).any(axis=0), 2), split_gradients

    def _grow(
        self, gradients: Gradients, split_gradients: Gradients | None, number: int, shrinkage: float
    ) -> Tree:
        """A tree for the gradients. If narrower ones choose its splits, its leaves are fitted afterwards."""
        context, grower, seed = self.context, self._grower, self.context.params.seed
        if self._projection:
            key = stream(seed, Purpose.PROJECTION, number)
            split_gradients = self._projection.project(gradients, key, context.pool)
        draws = grower.features.random or context.params.extra_trees
        key = stream(seed, Purpose.COLUMNS, number) if draws else 0
        if split_gradients is None:
            return grower.grow(gradients, key, shrinkage)
        tree = grower.grow(split_gradients, key, shrinkage)
        leaves = grower.engine.training_rows.leaves()
        return refresh(tree, leaves, gradients, grower.state.params, shrinkage, context.comm)

    def _pruned(self, tree: Tree, shrinkage: float) -> tuple[Tree, NDArray[np.float32]]:
        """The tree to keep, and the value that it gives to the rows of each node of the tree as grown."""
        if not self._prunes:
            return tree, tree.values
        pruned = prune(tree, self.context.params.gamma, self.context.params.max_depth, shrinkage)
        return pruned, values_by_unpruned_node(tree, pruned)

    def _row_sets_of(self, caches: list[PredictionCache]) -> dict[PredictionCache, RowSet]:
        """The rows of each cache that is up to date, where they can go down the new trees as those grow."""
        context, grower, known = self.context, self._grower, self._row_sets
        for gone in [cache for cache in known if cache not in caches]:
            grower.engine.remove_eval_set(known.pop(gone))
        current = [cache for cache in caches if cache.is_current(context.model)]
        if not grower.method.exact:  # its thresholds fall inside the bins of other data
            for cache in current:
                if cache not in known:
                    page = scored_page(cache.tables, grower.page.bins, context.pool)
                    known[cache] = grower.engine.add_eval_set(page)
        return {cache: known[cache] for cache in current if cache in known}

    def _make_grower(self, n_outputs: int) -> None:
        """Bins the training data, and sets up a grower for gradients of this many outputs."""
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
        comm = context.comm
        self._grower = Grower(HistEngine, page, schema, params, method, n_outputs, pool, comm, weights)
        # `exact` gives a row of zero weight no bin of its own, so such data must be scored by its values.
        by_value = method.exact and train.info.weight is not None and not train.info.weight.all()
        self._row_sets = {} if by_value else {train: self._grower.engine.training_rows}

    def _expect_split_gradients(self, n_outputs: int) -> None:
        if self.context.params.multi_strategy != "multi_output_tree":
            raise XGBoostError("An objective's `split_grad` needs `multi_strategy`=multi_output_tree.")
        if self._projection:
            raise XGBoostError(
                "An objective's `split_grad` and `multi_projection_ratio` do one job. Use only one."
            )
        if n_outputs != self._grower.state.n_outputs:
            self._make_grower(n_outputs)

    def take_row_weights(self, weights: NDArray[np.float32]) -> bool:
        if self._sampler or self._projection:
            return False
        self._grower.engine.set_row_weights(weights)
        return True
