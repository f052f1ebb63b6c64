"""`process_type="update"`: each round revises one of the model's rounds, in order, and grows nothing.

As in XGBoost, the model then holds only the rounds revised so far.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.boosting.gradient_booster import (
    GradientBooster,
    GradientFunction,
    PredictionCache,
    TrainingContext,
)
from hornbeam.errors import XGBoostError
from hornbeam.model.model import Forest
from hornbeam.model.tree import Tree
from hornbeam.predict.forest import ForestPredictor
from hornbeam.tree.engine import Gradients
from hornbeam.tree.prune import prune
from hornbeam.tree.refresh import refresh
from hornbeam.tree.state import tree_params


class _Revision(NamedTuple):
    original: Forest
    n_revised: int


class TreeUpdater(GradientBooster):
    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        assert isinstance(context.model.learner, Forest)
        self.forest = context.model.learner
        self.tree_params = tree_params(context.params, context.model.schema)

    def _progress(self) -> _Revision:
        progress = self.forest.revising and _Revision(*self.forest.revising)
        if progress is None or progress.n_revised != self.forest.n_rounds:  # it has grown since
            progress = _Revision(replace(self.forest, revising=None), 0)
        if progress.n_revised == progress.original.n_rounds:
            raise XGBoostError(
                "No more tree left for updating: `process_type`=update revises one round a call, and the "
                f"model had {progress.n_revised}. Pass a trained model as `xgb_model`, and ask for no more "
                "rounds than it has."
            )
        return progress

    def add_rounds(self, gradients_at: GradientFunction, caches: list[PredictionCache], most: int) -> None:
        context, train, forest = self.context, self.context.train, self.forest
        original, index = self._progress()
        if index:
            margins = train.update(context.scoring, context.pool)
        else:
            margins = context.scoring.start(train.n_rows, train.info.base_margin)
        gradients, _ = gradients_at(margins, index)
        first, stop = original.round_starts[index : index + 2]
        trees = self._revised(original.trees[first:stop], original.outputs[first:stop], gradients)
        forest.trees, forest.outputs = forest.trees[:first] + trees, original.outputs[:stop]
        forest.round_starts = original.round_starts[: index + 2]
        forest.scales = original.scales and original.scales[:stop]
        forest.revising = _Revision(original, index + 1)
        if index == 0:
            for cache in caches:
                cache.invalidate()

    def _revised(self, trees: list[Tree], outputs: list[int], gradients: Gradients) -> list[Tree]:
        context, params = self.context, self.context.params
        shrinkage = params.eta / self.forest.num_parallel_tree
        for step in params.updater.split(","):
            if step == "prune":
                trees = [prune(tree, params.gamma, params.max_depth, shrinkage) for tree in trees]
                continue
            predictor = ForestPredictor(trees, outputs, context.model.schema)
            leaves = np.ascontiguousarray(predictor.leaves(context.train.table, context.pool).T)
            trees = [
                refresh(
                    tree,
                    leaf_of_row,
                    gradients[output : output + tree.values.shape[1]],
                    self.tree_params,
                    shrinkage,
                    context.comm,
                    params.refresh_leaf,
                )
                for tree, output, leaf_of_row in zip(trees, outputs, leaves, strict=True)
            ]
        return trees
