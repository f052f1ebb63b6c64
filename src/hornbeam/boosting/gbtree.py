"""Boosted trees: each round grows `num_parallel_tree` trees, usually one, for each output.

`rounds.py` has the loop itself. This sets it up, and adds its trees to the model.
"""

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
from hornbeam.boosting.rounds import Rounds, RoundSteps, TreeSteps, add_rounds, add_trees
from hornbeam.boosting.starting import refuse_if_scale_blocks_splits
from hornbeam.boosting.workplaces import Workplace, choose_pools
from hornbeam.errors import XGBoostError
from hornbeam.external.batches import check_memory
from hornbeam.matrix.pages import max_bin_of, scored_page, training_page
from hornbeam.model.tree import Tree
from hornbeam.numerics.random import Purpose, stream
from hornbeam.parallel.steps import in_python, in_turn, step_of
from hornbeam.params import Params
from hornbeam.tree.engine import Gradients
from hornbeam.tree.export import GrownTrees
from hornbeam.tree.fixed_point import NotFiniteError
from hornbeam.tree.grower import Grower
from hornbeam.tree.hist.engine import HistEngine
from hornbeam.tree.methods import TreeMethod
from hornbeam.tree.projection import make_projection
from hornbeam.tree.prune import prune, values_by_unpruned_node
from hornbeam.tree.refresh import refresh
from hornbeam.tree.sampling import RowSampler
from hornbeam.tree.state import NEEDS_ROOM, NOT_FINITE

TREES_PER_CALL = 256


class GBTree(GradientBooster):
    _joined_for: tuple[list[PredictionCache], bool] | None  # what the present steps were put together for
    _shrinkage: float

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        model, params, train = context.model, context.params, context.train
        check_memory(train.features, train.info, model.n_outputs, params.subsample < 1)
        self._forest = model.forest("Growing trees")
        self._leaf_width = model.n_outputs if params.multi_strategy == "multi_output_tree" else 1
        self._prunes = "prune" in params.updater and params.gamma > 0
        self._projection = make_projection(params, model.schema, self._leaf_width, train.n_rows)
        self._outputs = [
            output
            for output in range(0, model.n_outputs, self._leaf_width)
            for _ in range(params.num_parallel_tree)
        ]
        self._revised: list[Tree] = []
        self._split_width = len(self._projection.directions) if self._projection else self._leaf_width
        self._make_places(self._split_width)
        self._dropout = Dropout(params, self._forest) if Dropout.applies(params, self._forest) else None

    def add_rounds(self, gradients_at: GradientFunction, caches: list[PredictionCache], most: int) -> None:
        context, forest = self.context, self._forest
        dropping = self._dropout is not None and self._dropout.choose()
        margins = self._margins_after_dropout() if dropping else self._margins()
        self._take_gradients(*gradients_at(margins, forest.n_rounds))
        followed = [] if dropping else self._follow(caches)

        goes_on = most > 1 and context.loss_step and context.train in followed and forest.trees
        n_rounds = min(most, self._most_rounds) if goes_on and not self._dropout else 1
        trees = self._grow(n_rounds, followed)

        if not forest.trees and all(len(tree.nodes) == 1 for tree in trees):
            refuse_if_scale_blocks_splits(context, self._places[0].grower, self._gradients)
        if self._dropout:
            forest.scales = self._dropout.scales_after(len(trees), self._shrinkage)
        forest.num_parallel_tree, n_before = context.params.num_parallel_tree, len(forest.trees)
        forest.trees += trees
        forest.outputs += self._outputs * n_rounds
        forest.round_starts += range(n_before + len(self._outputs), len(forest.trees) + 1, len(self._outputs))
        for cache in caches:
            if cache in followed:
                cache.mark_current(context.model)
            elif dropping:  # the dropped trees have been scaled down
                cache.invalidate()

    def _grow(self, n_rounds: int, followed: list[PredictionCache]) -> list[Tree]:
        """The trees of so many rounds. The `followed` margins are kept up to date."""
        context, grower = self.context, self._places[0].grower
        if self._joined_for != (needs := (followed, self._is_narrow())):
            self._join_steps(followed)
            self._joined_for = needs
        if self._shrinkage != (shrinkage := context.params.eta / context.params.num_parallel_tree):
            self._shrinkage = shrinkage
            for place in self._places:
                place.grower.state.params.shrinkage = shrinkage
        rounds, n_before = self._rounds, self._rounds.n_done
        rounds.n_wanted, grower.trees.first_number = n_before + n_rounds, len(self._forest.trees)
        context.pool.take(self._step)
        while rounds.outcome == NEEDS_ROOM:
            for place in self._places:
                place.grower.make_room()
            context.pool.take(self._step)
        if rounds.outcome == NOT_FINITE:
            raise NotFiniteError(rounds.n_done - n_before)
        revised, self._revised = self._revised, []
        return revised or grower.collect(n_rounds * len(self._outputs))

    def _join_steps(self, followed: list[PredictionCache]) -> None:
        context, narrow, shares = self.context, self._is_narrow(), []
        self._rounds = Rounds(
            outputs=np.array(self._outputs, np.int64),
            first_number=len(self._forest.trees),
            column_key=stream(context.params.seed, Purpose.COLUMNS),
        )
        for index, place in enumerate(self._places):
            place.grower.state.revised_values = np.empty((0, 0), np.float32)
            sample = place.sampler.step if place.sampler else in_turn()
            steps = TreeSteps(
                rounds=self._rounds,
                state=place.grower.state,
                places=np.arange(index, len(self._outputs), len(self._places), dtype=np.int64),
                sample=in_python(partial(self._sample_narrow, place)) if narrow else sample,
                grow=place.grower.step(),
                revise=in_python(partial(self._revise, place.grower))
                if narrow or self._prunes
                else in_turn(),
                update=in_turn(*(place.row_sets[cache].adding_to(cache.margins) for cache in followed)),
            )
            shares.append(step_of(add_trees, steps))
        gradients, trees = context.loss_step or in_turn(), context.pool.side_by_side(shares)
        self._step = step_of(
            add_rounds, RoundSteps(rounds=self._rounds, gradients=gradients, add_trees=trees)
        )

    def _margins(self) -> NDArray[np.float64]:
        context = self.context
        return context.train.update(context.scoring, context.pool)

    def _margins_after_dropout(self) -> NDArray[np.float64]:
        assert self._dropout
        train = self.context.train
        work = partial(self._dropout.margins, self.context.scoring, threads=self.context.pool)
        return train.tables.map(work, train.info.base_margin, axis=1)

    def _take_gradients(self, gradients: Gradients, split_gradients: Gradients | None) -> None:
        width = self._split_width if split_gradients is None else self._checked_width(split_gradients)
        if width != self._places[0].grower.state.n_outputs:
            self._make_places(width)
        self._gradients, self._split_gradients = gradients, split_gradients
        for grower, sampler, _ in () if self._is_narrow() else self._places:
            grower.engine.set_gradients(sampler.point_at(gradients, width) if sampler else gradients)

    def _is_narrow(self) -> bool:
        """Whether narrower gradients choose the splits, and the leaves are fitted afterwards."""
        return self._projection is not None or self._split_gradients is not None

    def _sample_narrow(self, place: Workplace) -> None:
        """Gives the grower its narrow gradients, and keeps the leaves' own. Both leave out the same rows."""
        context, wide, narrow = self.context, self._gradients, self._split_gradients
        if place.sampler:
            source = wide if narrow is None else narrow
            sampled = place.sampler.point_at(source, len(source))
            context.pool.take(place.sampler.step)
            if narrow is None:
                wide = sampled
            else:
                wide, narrow = wide * np.repeat((sampled[:, 1::2] != 0).any(axis=0), 2), sampled
        if self._projection:
            key = stream(context.params.seed, Purpose.PROJECTION, place.grower.state.number)
            narrow = self._projection.project(wide, key, context.pool)
        assert narrow is not None
        place.grower.engine.set_gradients(narrow)
        self._leaf_gradients = wide

    def _revise(self, grower: Grower) -> None:
        """Fits the leaves of the tree just grown, or prunes it, and notes the values that its rows then get."""
        params, (tree,) = self.context.params, grower.collect(1)
        grower.trees.first_number += 1
        if self._is_narrow():
            leaves, limits = grower.engine.training_rows.leaves(), grower.state.params
            tree = refresh(tree, leaves, self._leaf_gradients, limits, self._shrinkage, self.context.comm)
        kept = prune(tree, params.gamma, params.max_depth, self._shrinkage) if self._prunes else tree
        values = values_by_unpruned_node(tree, kept) if self._prunes else tree.values
        grower.state.revised_values = np.ascontiguousarray(values)
        self._revised.append(kept)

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
        self._most_rounds = max(1, TREES_PER_CALL // len(self._outputs))
        trees = GrownTrees(n_outputs, self._most_rounds * len(self._outputs))
        self._joined_for, self._shrinkage = None, np.nan
        self._places: list[Workplace] = []
        for pool in choose_pools(context, page, len(self._outputs), self._prunes):
            grower = Grower(
                HistEngine, page, schema, params, method, n_outputs, pool, context.comm, weights, trees=trees
            )
            sampler = (
                RowSampler(grower.state, params, train.n_rows, pool, context.comm)
                if params.subsample < 1
                else None
            )
            row_sets = {} if by_value else {train: grower.engine.training_rows}
            self._places.append(Workplace(grower, sampler, row_sets))

    def _checked_width(self, split_gradients: Gradients) -> int:
        if self.context.params.multi_strategy != "multi_output_tree":
            raise XGBoostError("An objective's `split_grad` needs `multi_strategy`=multi_output_tree.")
        if self._projection:
            raise XGBoostError(
                "An objective's `split_grad` and `multi_projection_ratio` do one job. Use only one."
            )
        return len(split_gradients)

    def take_row_weights(self, weights: NDArray[np.float32]) -> bool:
        if self._places[0].sampler or self._projection:
            return False
        for place in self._places:
            place.grower.engine.set_row_weights(weights)
        return True
