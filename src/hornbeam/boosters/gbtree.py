"""Boosted trees: each round grows a tree, or several in parallel, for each output."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosters.base import Gradients, Method, Setting
from hornbeam.boosters.dropout import Dropout
from hornbeam.boosters.tracked import Tracked
from hornbeam.data.binning import max_bin_of, scored_page, training_page
from hornbeam.model.model import Forest
from hornbeam.model.tree import Tree
from hornbeam.predict.scoring import Scoring
from hornbeam.runtime.random import Purpose, stream
from hornbeam.tree.grower import Grower
from hornbeam.tree.hist.engine import HistEngine
from hornbeam.tree.rows import Rows, add_leaf_values
from hornbeam.tree.sampling import RowSampler


class Trees(Method):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        model, params = setting.model, setting.params
        assert isinstance(model.learner, Forest)
        self.forest = model.learner
        self._width = model.n_outputs if params.multi_strategy == "multi_output_tree" else 1
        self._grower = Grower(
            params, model.schema, setting.train.info.feature_weights, self._width, setting.team
        )
        self._engine = self._make_engine(self._grower)
        self._rows: dict[Tracked, Rows] = {setting.train: self._engine.rows}
        self._dropout = Dropout(params, self.forest) if Dropout.applies(params, self.forest) else None
        self._sampler = None
        if params.subsample < 1:
            self._sampler = RowSampler(params, setting.train.n_rows, setting.team, setting.peers)
        self._sampled: Gradients | None = None

    def _make_engine(self, grower: Grower) -> HistEngine:
        setting = self.setting
        matrix = setting.train.matrix()
        assert matrix is not None
        max_bin = max_bin_of(matrix, setting.params.given.get("max_bin"))
        self._page = training_page(matrix, setting.model.schema, max_bin, setting.team)
        return HistEngine(grower.growth, self._page, setting.team, setting.peers)

    def margins_to_fit(self, scoring: Scoring) -> NDArray[np.float64]:
        if self._dropout and self._dropout.choose():
            train = self.setting.train
            return self._dropout.margins(scoring, train.table, train.info.base_margin, self.setting.team)
        return super().margins_to_fit(scoring)

    def add_round(
        self, gradients: Gradients, tracked: list[Tracked], split_gradients: Gradients | None
    ) -> None:
        forest, params, team = self.forest, self.setting.params, self.setting.team
        dropping = self._dropout is not None and self._dropout.choose()
        current = [] if dropping else [each for each in tracked if each.n_trees == len(forest.trees)]
        self._follow(current)
        trees, outputs = [], []
        for output in range(0, len(gradients), self._width):
            own = gradients[output : output + self._width]
            for _ in range(params.num_parallel_tree):
                tree = self._grow(own, len(forest.trees) + len(trees))
                for each in current:
                    rows = self._rows[each]
                    rows.values, rows.first_output = tree.values, output
                    team.run(add_leaf_values, rows, len(rows.order))
                trees.append(tree)
                outputs.append(output)

        if self._dropout:
            forest.scales = self._dropout.scales_after(len(trees), params.eta / params.num_parallel_tree)
        forest.trees += trees
        forest.outputs += outputs
        forest.num_parallel_tree = params.num_parallel_tree
        forest.round_starts.append(len(forest.trees))
        for each in tracked if dropping else current:
            each.n_trees = -1 if dropping else len(forest.trees)

    def _grow(self, gradients: Gradients, index: int) -> Tree:
        """Tree number `index` of the forest. Its random draws depend on the seed and that number alone."""
        params = self.setting.params
        if self._sampler:
            if params.num_parallel_tree > 1 and self._sampled is None:
                self._sampled = np.empty_like(gradients)
            sampled = gradients if self._sampled is None else self._sampled
            self._sampler.sample(gradients, sampled, stream(params.seed, Purpose.ROWS, index))
            gradients = sampled
        key = stream(params.seed, Purpose.COLUMNS, index) if self._grower.features.random else 0
        return self._grower.grow(self._engine, gradients, key, params.eta / params.num_parallel_tree)

    def _follow(self, current: list[Tracked]) -> None:
        """Has the engine take these matrices' rows, and no others', down the trees along with its own."""
        setting = self.setting
        for each in [each for each in self._rows if each not in current and each is not setting.train]:
            if not self._dropout or each.matrix() is None:
                self._engine.unfollow(self._rows.pop(each))
        for each in current:
            if each not in self._rows:
                page = scored_page(each.table, setting.model.schema, self._page.bins, setting.team)
                self._rows[each] = self._engine.follow(page)
            if self._rows[each].__dict__.get("margins") is not each.margins:
                self._rows[each].margins = each.margins
