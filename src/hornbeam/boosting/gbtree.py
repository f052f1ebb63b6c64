"""Boosted trees: each round grows `num_parallel_tree` trees, usually one, for each output.

`rounds.py` has the loop itself. This sets it up, and adds its trees to the model.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.adjustments import Adjustments
from hornbeam.boosting.dart import Dropout
from hornbeam.boosting.gradient_booster import (
    GradientBooster,
    GradientFunction,
    PredictionCache,
    TrainingContext,
)
from hornbeam.boosting.rounds import Rounds, RoundSteps, TreeSteps, add_rounds, add_trees
from hornbeam.boosting.starting import refuse_if_scale_blocks_splits
from hornbeam.boosting.workplaces import Workplace, choose_pools
from hornbeam.errors import XGBoostError
from hornbeam.external.batches import check_memory
from hornbeam.matrix.pages import max_bin_of, scored_page, training_page
from hornbeam.model.tree import Tree
from hornbeam.numerics.random import Purpose, stream
from hornbeam.parallel.steps import Step, in_python, in_turn, step_of
from hornbeam.params import Params
from hornbeam.tree.engine import Gradients
from hornbeam.tree.export import GrownTrees
from hornbeam.tree.fixed_point import NotFiniteError
from hornbeam.tree.grower import Grower
from hornbeam.tree.hist.engine import HistEngine
from hornbeam.tree.methods import TreeMethod
from hornbeam.tree.sampling import RowSampler
from hornbeam.tree.state import NEEDS_ROOM, NOT_FINITE

TREES_PER_CALL = 256


class GBTree(GradientBooster):
    _joined_for: tuple[list[PredictionCache], bool] | None  # what the present steps were put together for

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        model, params, train = context.model, context.params, context.train
        check_memory(train.features, train.info, model.n_outputs, params.subsample < 1)
        self._forest = model.forest("Growing trees")
        self._leaf_width = model.n_outputs if params.multi_strategy == "multi_output_tree" else 1
        self._adjustments = Adjustments(context, self._leaf_width)
        self._outputs = [
            output
            for output in range(0, model.n_outputs, self._leaf_width)
            for _ in range(params.num_parallel_tree)
        ]
        self._make_places()
        self._dropout = Dropout(params, self._forest) if Dropout.applies(params, self._forest) else None

    def add_rounds(self, gradients_at: GradientFunction, caches: list[PredictionCache], most: int) -> None:
        context, forest = self.context, self._forest
        dropping = self._dropout is not None and self._dropout.choose()
        margins = self._margins_after_dropout() if dropping else self._margins()
        gradients, split_gradients = gradients_at(margins, forest.n_rounds)
        self._take_gradients(gradients, split_gradients)
        followed = [] if dropping else self._follow(caches)

        # To go on without Python, kernels must hold the loss and the margins. A model's first round comes alone,
        # so that its gradients are still there to explain why it made no split.
        goes_on = context.loss_step and context.train in followed and forest.trees and not self._dropout
        n_rounds = min(most, self._most_rounds) if goes_on else 1
        shrinkage = context.params.eta / context.params.num_parallel_tree
        trees = self._grow(n_rounds, shrinkage, followed)

        if not forest.trees and all(len(tree.nodes) == 1 for tree in trees):
            refuse_if_scale_blocks_splits(context, self._places[0].grower, gradients)
        if self._dropout:
            forest.scales = self._dropout.scales_after(len(trees), shrinkage)
        forest.num_parallel_tree, n_before = context.params.num_parallel_tree, len(forest.trees)
        forest.trees += trees
        forest.outputs += self._outputs * n_rounds
        forest.round_starts += range(n_before + len(self._outputs), len(forest.trees) + 1, len(self._outputs))
        for cache in caches:
            if cache in followed:
                cache.mark_current(context.model)
            elif dropping:  # the dropped trees have been scaled down
                cache.invalidate()

    def _grow(self, n_rounds: int, shrinkage: float, followed: list[PredictionCache]) -> list[Tree]:
        """The trees of so many rounds. The `followed` margins are kept up to date."""
        context, grower = self.context, self._places[0].grower
        if self._joined_for != (needs := (followed, self._adjustments.narrows)):
            self._join_steps(followed)
            self._joined_for = needs
        for limits in (place.grower.state.params for place in self._places):
            if limits.shrinkage != shrinkage:  # reading a field is quicker than setting it
                limits.shrinkage = shrinkage
        rounds, n_before = self._rounds, self._rounds.n_done
        rounds.n_wanted, grower.trees.first_number = n_before + n_rounds, len(self._forest.trees)
        context.pool.take(self._step)
        while rounds.outcome == NEEDS_ROOM:
            for place in self._places:
                place.grower.make_room()
            context.pool.take(self._step)
        if rounds.outcome == NOT_FINITE:
            raise NotFiniteError(rounds.n_done - n_before)
        return self._adjustments.collect() or grower.collect(n_rounds * len(self._outputs))

    def _join_steps(self, followed: list[PredictionCache]) -> None:
        context = self.context
        self._rounds = Rounds(
            outputs=np.array(self._outputs, np.int64),
            first_number=len(self._forest.trees),
            column_key=stream(context.params.seed, Purpose.COLUMNS),
        )
        shares = [self._share_of(index, followed) for index in range(len(self._places))]
        steps = RoundSteps(
            rounds=self._rounds,
            gradients=context.loss_step or in_turn(),
            add_trees=context.pool.side_by_side(shares),
        )
        self._step = step_of(add_rounds, steps)

    def _share_of(self, index: int, followed: list[PredictionCache]) -> Step:
        """The step that adds one workplace's trees of a round."""
        place, adjustments = self._places[index], self._adjustments
        grower, sampler, row_sets = place
        grower.state.revised_values = np.empty((0, 0), np.float32)
        steps = TreeSteps(
            rounds=self._rounds,
            state=grower.state,
            positions=np.arange(index, len(self._outputs), len(self._places), dtype=np.int64),
            sample=sampler.step if sampler else in_turn(),
            grow=grower.pool.waking(grower.step()),
            revise=in_turn(),
            update=grower.pool.waking(
                in_turn(*(row_sets[cache].adding_to(cache.margins) for cache in followed))
            ),
        )
        if adjustments.narrows:
            steps.sample = in_python(partial(adjustments.sample_and_narrow, place))
        if adjustments.narrows or adjustments.prunes:
            steps.revise = in_python(partial(adjustments.revise, grower))
        return step_of(add_trees, steps)

    def _margins(self) -> NDArray[np.float64]:
        context = self.context
        return context.train.update(context.scoring, context.pool)

    def _margins_after_dropout(self) -> NDArray[np.float64]:
        assert self._dropout
        train = self.context.train
        work = partial(self._dropout.margins, self.context.scoring, threads=self.context.pool)
        return train.tables.map(work, train.info.base_margin, axis=1)

    def _take_gradients(self, gradients: Gradients, split_gradients: Gradients | None) -> None:
        self._adjustments.start_round(gradients, split_gradients)
        if (width := self._adjustments.split_width) != self._places[0].grower.state.n_outputs:
            self._make_places()
        if not self._adjustments.narrows:
            for grower, sampler, _ in self._places:
                grower.engine.set_gradients(sampler.point_at(gradients, width) if sampler else gradients)

    def _follow(self, caches: list[PredictionCache]) -> list[PredictionCache]:
        """The caches that are up to date, and whose rows can go down the new trees as those grow."""
        context, grower, known = self.context, self._places[0].grower, self._places[0].row_sets
        for gone in [cache for cache in known if cache not in caches]:
            for place in self._places:
                place.grower.engine.remove_eval_set(place.row_sets.pop(gone))
            self._joined_for = None
        current = [cache for cache in caches if cache.is_current(context.model)]
        for cache in current:
            # The thresholds of `exact` fall inside the bins of other data.
            if cache not in known and not grower.method.exact:
                page = scored_page(cache.tables, grower.page.bins, context.pool)
                for place in self._places:
                    place.row_sets[cache] = place.grower.engine.add_eval_set(page)
        return [cache for cache in current if cache in known]

    def _make_places(self) -> None:
        """Bins the training data, and sets up the growers."""
        n_outputs = self._adjustments.split_width
        context, params, train = self.context, self.context.params, self.context.train
        matrix, schema, pool = train.matrix(), context.model.schema, context.pool
        assert matrix is not None
        max_bin = max_bin_of(matrix, params.given.get("max_bin"))
        method = TreeMethod.of(params, max_bin, context.constant_hessian)
        if method.exact:  # it grows level by level to `max_depth`, and only then prunes by `gamma`
            if not params.max_depth:
                raise XGBoostError("`tree_method`=exact needs a `max_depth` above 0.")
            params = Params(params.given | {"gamma": 0.0, "max_leaves": 0, "grow_policy": "depthwise"})
        elif self._adjustments.projection:  # the projected gain is about this share of the whole
            params = Params(params.given | {"gamma": params.gamma * n_outputs / self._leaf_width})
        page, weights = training_page(matrix, schema, method.max_bin, pool), train.info.feature_weights
        # `exact` gives a row of zero weight no bin of its own, so such data must be scored by its values.
        by_value = method.exact and train.info.weight is not None and not train.info.weight.all()
        self._most_rounds = max(1, TREES_PER_CALL // len(self._outputs))
        trees = GrownTrees(n_outputs, self._most_rounds * len(self._outputs))
        self._joined_for = None
        self._places: list[Workplace] = []
        for pool in choose_pools(context, page, len(self._outputs), self._adjustments.prunes):
            grower = Grower(
                HistEngine, page, schema, params, method, n_outputs, pool, context.comm, weights, trees=trees
            )
            sampler = None
            if params.subsample < 1:
                sampler = RowSampler(grower.state, params, train.n_rows, pool, context.comm)
            row_sets = {} if by_value else {train: grower.engine.training_rows}
            self._places.append(Workplace(grower, sampler, row_sets))

    def take_row_weights(self, weights: NDArray[np.float32]) -> bool:
        if self._places[0].sampler or self._adjustments.projection:
            return False
        for place in self._places:
            place.grower.engine.set_row_weights(weights)
        return True
