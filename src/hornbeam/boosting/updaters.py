"""`process_type="update"`: each round revises one of the model's rounds, in order, and grows nothing.

As in XGBoost, the model then holds only the rounds revised so far.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.gradient_booster import Gradients, Method, Setting
from hornbeam.boosting.prediction_cache import Tracked
from hornbeam.errors import XGBoostError
from hornbeam.model.model import Forest
from hornbeam.model.tree import Tree
from hornbeam.predict.forest import ForestPredictor
from hornbeam.predict.scoring import Scoring
from hornbeam.tree.grower import tree_rules
from hornbeam.tree.revise import prune, refit


class _Progress(NamedTuple):
    original: Forest
    n_revised: int


class Revision(Method):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        assert isinstance(setting.model.learner, Forest)
        self.forest = setting.model.learner
        self.tree_rules = tree_rules(setting.params, setting.model.schema)

    def _progress(self) -> _Progress:
        progress = self.forest.revising and _Progress(*self.forest.revising)
        if progress is None or progress.n_revised != self.forest.n_rounds:  # it has grown since
            progress = _Progress(replace(self.forest, revising=None), 0)
        if progress.n_revised == progress.original.n_rounds:
            raise XGBoostError(
                "No more tree left for updating: `process_type`=update revises one round a call, and the "
                f"model had {progress.n_revised}. Pass a trained model as `xgb_model`, and ask for no more "
                "rounds than it has."
            )
        return progress

    def round_index(self) -> int:
        return self._progress().n_revised

    def margins_to_fit(self, scoring: Scoring) -> NDArray[np.float64]:
        train = self.setting.train
        if self.round_index():
            return super().margins_to_fit(scoring)
        return scoring.start(train.n_rows, train.info.base_margin)

    def add_round(
        self, gradients: Gradients, tracked: list[Tracked], split_gradients: Gradients | None
    ) -> None:
        progress, forest = self._progress(), self.forest
        original, index = progress.original, progress.n_revised
        first, stop = original.round_starts[index : index + 2]
        trees = self._revised(original.trees[first:stop], original.outputs[first:stop], gradients)
        forest.trees, forest.outputs = forest.trees[:first] + trees, original.outputs[:stop]
        forest.round_starts = original.round_starts[: index + 2]
        forest.scales = original.scales and original.scales[:stop]
        forest.revising = _Progress(original, index + 1)
        for each in tracked if index == 0 else ():
            each.n_trees = -1

    def _revised(self, trees: list[Tree], outputs: list[int], gradients: Gradients) -> list[Tree]:
        setting, params = self.setting, self.setting.params
        shrinkage = params.eta / self.forest.num_parallel_tree
        for step in params.updater.split(","):
            if step == "prune":
                trees = [prune(tree, params.gamma, params.max_depth, shrinkage) for tree in trees]
                continue
            predictor = ForestPredictor(trees, outputs, setting.model.schema)
            leaves = np.ascontiguousarray(predictor.leaves(setting.train.table, setting.team).T)
            trees = [
                refit(
                    tree,
                    leaf_of_row,
                    gradients[output : output + tree.values.shape[1]],
                    self.tree_rules,
                    shrinkage,
                    setting.peers,
                    params.refresh_leaf,
                )
                for tree, output, leaf_of_row in zip(trees, outputs, leaves, strict=True)
            ]
        return trees
