"""The start of training: making a model for the data, adapting a trained one, and refusing data that cannot split."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.gradient_booster import TrainingContext
from hornbeam.data.align import same_layout
from hornbeam.data.features import Features
from hornbeam.data.summary import learn_schema
from hornbeam.errors import XGBoostError
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.matrix.pages import schema_of
from hornbeam.model.constraints import monotone_signs
from hornbeam.model.model import Forest, Linear, Model
from hornbeam.model.schema import CONSTRAINED_ZERO, ZERO_IS_MISSING, Schema
from hornbeam.model.tree import MAX_FEATURE_VALUE, Tree
from hornbeam.numerics.integers import round_up
from hornbeam.objectives import Objective
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params
from hornbeam.tree.engine import Gradients
from hornbeam.tree.grower import Grower

UNFITTED_BASE_SCORE = 0.5


def new_model(matrix: DMatrix, params: Params, objective: Objective) -> Model:
    """A model with no rounds, whose intercept is not fitted."""
    schema, n_outputs = schema_of(matrix), outputs_for(matrix, params, objective)
    require_columns(matrix.features)
    schema = _with_constrained_zeros(_with_empty_columns_as_numbers(schema, params), params)
    base_score = np.array(params.base_score or [UNFITTED_BASE_SCORE], np.float64)
    if len(base_score) not in (1, n_outputs):
        raise XGBoostError(
            f"`base_score` has {len(base_score)} values, but the model has {n_outputs} outputs."
        )
    if params.base_score is None and _has_offset(matrix):
        base_score = objective.link.to_score(np.zeros(n_outputs))
    learner: Forest | Linear = Forest(num_parallel_tree=params.num_parallel_tree)
    if params.booster == "gblinear":
        coefficients = np.zeros((schema.n_features, n_outputs), np.float32)
        learner = Linear(coefficients, np.zeros(n_outputs, np.float32))
    base_score = objective.link.storable(np.resize(base_score, n_outputs))
    return Model(schema, learner, base_score, {**params.given, "objective": objective.name})


def require_columns(features: Features) -> None:
    if not features.n_features:
        raise XGBoostError(
            f"The training data has no columns: found 0 feature(s) (shape=({features.n_rows}, 0)) while a "
            "minimum of 1 is required."
        )


def _with_empty_columns_as_numbers(schema: Schema, params: Params) -> Schema:
    """Makes all-`None` columns, which are read as categorical, numeric for gblinear or a monotone constraint."""
    empty = set(filter(schema.is_untyped, schema.categories))
    if empty and params.booster != "gblinear":
        empty &= set(np.flatnonzero(monotone_signs(params, replace(schema, categories={}))).tolist())
    if not empty:
        return schema
    categories = {index: each for index, each in schema.categories.items() if index not in empty}
    types = schema.types and tuple("float" if i in empty else kind for i, kind in enumerate(schema.types))
    return replace(schema, types=types, categories=categories, blank=schema.blank | empty)


def _with_constrained_zeros(schema: Schema, params: Params) -> Schema:
    """Makes sparse zeros real values in columns with a monotone constraint, since missing values have no order."""
    if schema.zero_rules is None or not params.monotone_constraints or params.booster == "gblinear":
        return schema
    constrained = (monotone_signs(params, schema) != 0) & (schema.zero_rules == ZERO_IS_MISSING)
    return replace(schema, zero_rules=np.where(constrained, np.uint8(CONSTRAINED_ZERO), schema.zero_rules))


def _has_offset(matrix: DMatrix) -> bool:
    """Whether any worker has a `base_margin`. It replaces the intercept in training, so then none is fitted."""
    return any(matrix.comm.allgather(matrix.info.base_margin is not None))


def outputs_for(matrix: DMatrix, params: Params, objective: Objective) -> int:
    label = matrix.info.label
    n_columns = 1 if label is None else label.shape[1]
    if params.num_target > 1 and n_columns not in (1, params.num_target):
        raise XGBoostError(f"`num_target` is {params.num_target}, but the labels have {n_columns} columns.")
    return objective.n_outputs(max(n_columns, params.num_target if objective.multi_target else 1))


def fit_intercept(
    model: Model, matrix: DMatrix, params: Params, objective: Objective, pool: ThreadPool, comm: Communicator
) -> None:
    if params.boost_from_average and not _has_offset(matrix):
        fitted = objective.bind(matrix.info, matrix.num_row(), pool, comm).intercept()
        model.base_score = objective.link.storable(fitted)
    model.float64_output = objective.needs_float64_output(matrix.info, comm)


def adapt_model(model: Model, matrix: DMatrix) -> Model:
    """The model with the matrix's new categories. Its old trees go on treating those as they did."""
    learnt = matrix.cache.schema
    if matrix.comm.size == 1 and learnt and same_layout(learnt, model.schema):
        return replace(model)  # this saves a pass through the data
    schema = learn_schema(matrix.features, matrix.info.row_weight(), model.schema, matrix.comm)
    if schema is model.schema or not isinstance(model.learner, Forest):
        return replace(model, schema=schema)
    trees = [_with_new_categories(tree, model.schema, schema) for tree in model.learner.trees]
    return replace(model, schema=schema, learner=replace(model.learner, trees=trees))


def _with_new_categories(tree: Tree, old: Schema, new: Schema) -> Tree:
    """Adds new categories to the tree's splits. It treated them as missing, so they go where missing values go."""
    nodes, sets, n_words = tree.nodes.copy(), [tree.sets], len(tree.sets)
    for index in np.flatnonzero((nodes["categorical"] != 0) & (nodes["default_left"] == 0)).tolist():
        feature = int(nodes["feature"][index])
        n_old, n_new = len(old.categories[feature].values), len(new.categories[feature].values)
        if n_new > n_old and not old.categories[feature].open_ended:
            bits = np.zeros(round_up(n_new, 32), bool)
            bits[tree.right_categories(index)] = bits[n_old:n_new] = True
            sets.append(np.packbits(bits, bitorder="little").view("<u4").astype(np.uint32))
            nodes["set_start"][index], nodes["set_words"][index] = n_words, len(sets[-1])
            n_words += len(sets[-1])
    return tree if len(sets) == 1 else replace(tree, nodes=nodes, sets=np.concatenate(sets))


TINY_LABEL = 0.1  # counts and classes are never this small, however few or rare they are


def refuse_if_scale_blocks_splits(context: TrainingContext, grower: Grower, gradients: Gradients) -> None:
    """Raises if the hessians are too small for `min_child_weight` only because the weights or labels are."""
    comm, weight, label = context.comm, context.train.info.row_weight(), context.train.info.label
    least = context.params.min_child_weight

    def refuse_if_blocked(sizes: NDArray[np.floating] | float, cause: str, remedy: str) -> None:
        hessians, width = gradients[:, 1::2], grower.state.n_outputs
        cover = np.sum(comm.allgather(hessians.sum(axis=1, dtype=np.float64)), axis=0).max()
        if not least or cover - max(comm.allgather(hessians.max(initial=0))) >= 2 * least:
            return
        scaled = (gradients.astype(np.float64) / sizes).clip(-MAX_FEATURE_VALUE, MAX_FEATURE_VALUE)
        for output in range(0, len(scaled) - width + 1, width):
            if len(grower.grow(scaled[output : output + width].astype(np.float32), 0, 1.0).nodes) > 1:
                raise XGBoostError(
                    f"No split is possible: {cause} the hessians add up to {cover:.3g}, and each side of a "
                    f"split needs `min_child_weight`={least:g}. {remedy}, or lower `min_child_weight` and "
                    "`reg_lambda` in proportion."
                )

    if any(comm.allgather(weight is not None and ((weight > 0) & (weight < 1)).any())):
        sizes = np.ones(0) if weight is None else np.repeat(np.where(weight > 0, weight, 1), 2)
        advice = "Weights are absolute: scale them to a mean of about 1"
        refuse_if_blocked(sizes, "with these weights", advice)
    if context.objective.hessian_follows_label:
        largest = max(comm.allgather(0.0 if label is None else float(label.max(initial=0))))
        if 0 < largest < TINY_LABEL:
            refuse_if_blocked(largest, f"with labels of at most {largest:.3g}", "Scale the labels up")
