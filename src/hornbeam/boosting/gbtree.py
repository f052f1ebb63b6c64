"""Boosted trees: each round grows a tree, or several in parallel, for each output."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.matrix_pages import max_bin_of, training_page
from hornbeam.boosting.dart import Dropout
from hornbeam.boosting.gradient_booster import Gradients, Method, Setting
from hornbeam.boosting.prediction_cache import Tracked
from hornbeam.errors import XGBoostError
from hornbeam.external.batches import by_batch, check_memory
from hornbeam.model.constraints import monotone_signs
from hornbeam.model.model import Forest
from hornbeam.model.tree import LARGEST, Tree
from hornbeam.numerics.random import Purpose, stream
from hornbeam.params import Params
from hornbeam.predict.scoring import Scoring
from hornbeam.tree.builder import TreeBuilder
from hornbeam.tree.hist.rows import Rows
from hornbeam.tree.methods import Cutting
from hornbeam.tree.projection import Projection
from hornbeam.tree.revise import prune, refit
from hornbeam.tree.sampling import RowSampler

_HESSIAN_FOLLOWS_LABELS = ("count:poisson", "reg:tweedie", "reg:logistic", "binary:logistic")
_TINY_LABEL = 0.1


class Trees(Method):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        model, params = setting.model, setting.params
        assert isinstance(model.learner, Forest)
        self.forest = model.learner
        check_memory(setting.train.features, setting.train.info, model.n_outputs, params.subsample < 1)
        self._width = model.n_outputs if params.multi_strategy == "multi_output_tree" else 1
        self._prunes = "prune" in params.updater and params.gamma > 0
        self._projection = self._make_projection() if params.multi_projection_ratio < 1 else None
        self._builder = self._make_builder(
            len(self._projection.directions) if self._projection else self._width
        )
        self._rows: dict[Tracked, Rows | None] = {setting.train: self._training_rows()}
        self._dropout = Dropout(params, self.forest) if Dropout.applies(params, self.forest) else None
        self._sampler = None
        if params.subsample < 1:
            self._sampler = RowSampler(params, setting.train.n_rows, setting.team, setting.peers)

    def _make_projection(self) -> Projection | None:
        params = self.setting.params
        n_directions = int(np.float32(params.multi_projection_ratio) * self._width)
        if n_directions == self._width:
            return None
        if not n_directions:
            raise XGBoostError(
                f"`multi_projection_ratio`={params.multi_projection_ratio} keeps none of the {self._width} output(s)."
            )
        if monotone_signs(params, self.setting.model.schema).any():
            raise XGBoostError(
                "`multi_projection_ratio` mixes the outputs, so it cannot keep `monotone_constraints`."
            )
        return Projection(n_directions, self._width, self.setting.train.n_rows)

    def _make_builder(self, width: int) -> TreeBuilder:
        setting, params, matrix = self.setting, self.setting.params, self.setting.train.matrix()
        assert matrix is not None
        cutting = Cutting.of(
            params, max_bin_of(matrix, params.given.get("max_bin")), setting.constant_hessian
        )
        if cutting.exact:  # it grows level by level to `max_depth`, and only then prunes by `gamma`
            if not params.max_depth:
                raise XGBoostError("`tree_method`=exact needs a `max_depth` above 0.")
            params = Params(params.given | {"gamma": 0.0, "max_leaves": 0, "grow_policy": "depthwise"})
        elif self._projection:  # the projected gain is about this share of the whole
            params = Params(params.given | {"gamma": params.gamma * width / self._width})
        schema, weights = setting.model.schema, setting.train.info.feature_weights
        page = training_page(matrix, schema, cutting.max_bin, setting.team)
        return TreeBuilder(page, schema, params, cutting, width, setting.team, setting.peers, weights)

    def _training_rows(self) -> Rows | None:
        """None if they must be scored by value: `exact` gives a row of zero weight no bin of its own."""
        weight = self.setting.train.info.weight
        return (
            None
            if self._builder.cutting.exact and weight is not None and not weight.all()
            else self._builder.rows
        )

    def take_repeats(self, repeats: NDArray[np.float32]) -> bool:
        if self._sampler or self._projection:
            return False
        self._builder.engine.repeat_rows(repeats)
        return True

    def margins_to_fit(self, scoring: Scoring) -> NDArray[np.float64]:
        if self._dropout and self._dropout.choose():
            train = self.setting.train
            work = partial(self._dropout.margins, scoring, threads=self.setting.team)
            return by_batch(train.tables, train.info.base_margin, work, axis=1)
        return super().margins_to_fit(scoring)

    def add_round(
        self, gradients: Gradients, tracked: list[Tracked], split_gradients: Gradients | None
    ) -> None:
        forest, params = self.forest, self.setting.params
        if split_gradients is not None:
            self._split_by(len(split_gradients))
        dropping = self._dropout is not None and self._dropout.choose()
        followed = [] if dropping else self._follow(tracked)
        trees: list[Tree] = []
        outputs = []
        for output in range(0, len(gradients), self._width):
            for _ in range(params.num_parallel_tree):
                own = gradients[output : output + self._width]
                grown = self._grow(own, split_gradients, len(forest.trees) + len(trees))
                tree, values = self._pruned(grown) if self._prunes else (grown, grown.values)
                for each, rows in followed:
                    self._builder.add_values(rows, values, each.margins, output)
                trees.append(tree)
                outputs.append(output)
        if not forest.trees and all(len(tree.nodes) == 1 for tree in trees):
            self._refuse_if_weights_block(gradients)
            self._refuse_if_labels_block(gradients)

        if self._dropout:
            forest.scales = self._dropout.scales_after(len(trees), params.eta / params.num_parallel_tree)
        forest.trees += trees
        forest.outputs += outputs
        forest.num_parallel_tree = params.num_parallel_tree
        forest.round_starts.append(len(forest.trees))
        for each, _ in followed:
            each.n_trees = len(forest.trees)
        for each in tracked if dropping else ():
            each.n_trees = -1

    def _grow(self, gradients: Gradients, split_gradients: Gradients | None, index: int) -> Tree:
        """Tree number `index` of the forest. Its random draws depend on the seed and that number alone."""
        params, builder = self.setting.params, self._builder
        shrinkage = params.eta / params.num_parallel_tree
        steering = gradients if split_gradients is None else split_gradients
        if self._sampler:
            steering = self._sampler.sample(steering, stream(params.seed, Purpose.ROWS, index))
            if split_gradients is None:
                gradients = steering
            else:
                gradients = gradients * np.repeat((steering[:, 1::2] != 0).any(axis=0), 2)
        if self._projection:
            key = stream(params.seed, Purpose.PROJECTION, index)
            steering = self._projection.project(gradients, key, self.setting.team)
        key = stream(params.seed, Purpose.COLUMNS, index) if builder.grower.features.random else 0
        tree = builder.grow(steering, key, shrinkage)
        if steering is gradients:
            return tree

        return refit(
            tree, builder.leaf_of_row(), gradients, builder.grower.growth.rules, shrinkage, self.setting.peers
        )

    def _split_by(self, width: int) -> None:
        """Readies the builder for gradients of this width, which choose the splits but not the leaves."""
        if self.setting.params.multi_strategy != "multi_output_tree":
            raise XGBoostError("An objective's `split_grad` needs `multi_strategy`=multi_output_tree.")
        if self._projection:
            raise XGBoostError(
                "An objective's `split_grad` and `multi_projection_ratio` do one job. Use only one."
            )
        if width != self._builder.grower.growth.n_outputs:
            self._builder = self._make_builder(width)
            self._rows = {self.setting.train: self._training_rows()}

    def _pruned(self, tree: Tree) -> tuple[Tree, NDArray[np.float32]]:
        """The pruned tree, and the value that it gives to the rows of each of the unpruned tree's nodes."""
        params = self.setting.params

        pruned = prune(tree, params.gamma, params.max_depth, params.eta / params.num_parallel_tree)
        if len(pruned.nodes) == len(tree.nodes):
            return pruned, pruned.values
        kept_left, standing_for = pruned.nodes["left"].tolist(), [0] * len(tree.nodes)
        for node, left in enumerate(tree.nodes["left"].tolist()):
            if left > 0:
                twin = standing_for[node]
                kept = kept_left[twin]
                standing_for[left : left + 2] = (kept, kept + 1) if kept > 0 else (twin, twin)
        return pruned, pruned.values[standing_for]

    def _follow(self, tracked: list[Tracked]) -> list[tuple[Tracked, Rows]]:
        """The matrices that are up to date, and whose rows can go down the new trees with the training rows."""
        for gone in [each for each in self._rows if each not in tracked]:
            if rows := self._rows.pop(gone):
                self._builder.engine.unfollow(rows)
        current = [each for each in tracked if each.n_trees == len(self.forest.trees)]
        for each in current:
            if each not in self._rows:
                self._rows[each] = self._builder.follow(each.tables)  # type: ignore[arg-type]
        return [(each, rows) for each in current if (rows := self._rows[each])]

    def _refuse_if_weights_block(self, gradients: Gradients) -> None:
        """A first round with no split is an error if it comes of weights too small for `min_child_weight`."""
        weight = self.setting.train.info.row_weight()
        if any(self.setting.peers.gather(weight is not None and ((weight > 0) & (weight < 1)).any())):
            weight = np.ones(0) if weight is None else weight
            sizes = np.repeat(np.where(weight > 0, weight, 1), 2)
            remedy = "Weights are absolute: scale them to a mean of about 1"
            self._refuse_if_blocked(gradients, sizes, "with these weights", remedy)

    def _refuse_if_labels_block(self, gradients: Gradients) -> None:
        """Likewise for tiny labels. Counts and classes never are, however few or rare."""
        label = self.setting.train.info.label
        if self.setting.params.objective in _HESSIAN_FOLLOWS_LABELS:
            largest = max(self.setting.peers.gather(0.0 if label is None else float(label.max(initial=0))))
            if 0 < largest < _TINY_LABEL:
                self._refuse_if_blocked(
                    gradients, largest, f"with labels of at most {largest:.3g}", "Scale the labels up"
                )

    def _refuse_if_blocked(
        self, gradients: Gradients, sizes: NDArray[np.floating] | float, cause: str, remedy: str
    ) -> None:
        """If the hessians are too small for any split, but would not be once divided by `sizes`."""
        least, peers = self.setting.params.min_child_weight, self.setting.peers
        hessians, width = gradients[:, 1::2], self._builder.grower.growth.n_outputs
        cover = np.sum(peers.gather(hessians.sum(axis=1, dtype=np.float64)), axis=0).max()
        if not least or cover - max(peers.gather(hessians.max(initial=0))) >= 2 * least:
            return
        scaled = (gradients.astype(np.float64) / sizes).clip(-LARGEST, LARGEST).astype(np.float32)
        for output in range(0, len(scaled) - width + 1, width):
            if len(self._builder.grow(scaled[output : output + width], 0, 1.0).nodes) > 1:
                raise XGBoostError(
                    f"No split is possible: {cause} the hessians add up to {cover:.3g}, and each side of a "
                    f"split needs `min_child_weight`={least:g}. {remedy}, or lower `min_child_weight` and "
                    "`reg_lambda` in proportion."
                )
