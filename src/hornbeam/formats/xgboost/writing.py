"""Turns a model into the document that XGBoost saves. Keys are sorted, as XGBoost sorts them.

Old releases of XGBoost skip what they do not know, and none checks a file's version. So a file takes the oldest
layout that holds its model. Where an old release would still misread it, the file gets a *mark*: a detail that
makes that release refuse it, and that later releases ignore.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.errors import XGBoostError
from hornbeam.formats.fields import MAX_FEATURES, MAX_OUTPUTS, Records, check_limit
from hornbeam.formats.xgboost import private, settings
from hornbeam.formats.xgboost.categories import write_cats
from hornbeam.formats.xgboost.linear import write_linear
from hornbeam.formats.xgboost.tree_writing import write_trees
from hornbeam.model.model import Forest, Model
from hornbeam.model.schema import ColumnCategories, Schema
from hornbeam.model.tree import LEAF, NODE, Tree
from hornbeam.objectives import make_objective
from hornbeam.objectives.links import SORTED
from hornbeam.params import Params


def write_model(model: Model, marked: bool = True) -> dict[str, Any]:
    """The model as XGBoost's document. Unless `marked`, it lacks the marks that stop old releases."""
    try:
        return {"learner": _learner(model, marked), "version": settings.VERSION}
    except XGBoostError as error:
        raise XGBoostError(f"Cannot save the model: {str(error).rstrip('.')}.") from None


def _learner(model: Model, marked: bool) -> dict[str, Any]:
    schema, params = model.schema, Params(model.params)
    check_limit(schema.n_features, MAX_FEATURES, "features")
    check_limit(model.n_outputs, MAX_OUTPUTS, "outputs")
    if not np.isfinite(model.base_score).all():
        raise XGBoostError("its `base_score` is infinite or NaN")
    if private.ATTRIBUTE in model.attributes:
        raise XGBoostError(f"the attribute name `{private.ATTRIBUTE}` is reserved; choose another")
    written = padded(model) if marked else model
    if isinstance(written.learner, Forest):
        note = NEEDS_3_1 if marked and needs_3_1(model) else ""
        trees, finer_nodes = write_trees(written.learner.trees, schema, note)
        booster = wrapped({"model": _forest(written.learner, trees, schema), "name": "gbtree"}, model, marked)
    else:
        finer_nodes = {}
        link = make_objective(params).link
        booster = {"model": write_linear(written.learner, link, model.base_score), "name": "gblinear"}
    header = settings.write_model_param(model, params)
    if has_one_intercept(model):  # every release reads a bare number
        header["base_score"] = settings.spelled(model.base_score[:1].tolist()).strip("[]")
    if not model.learner.n_rounds:  # or XGBoost would take the intercept for unfitted, and skip its link
        header["boost_from_average"] = "0"
    names = private.stand_in_names(schema.names or ())
    record = private.write_private(model, names, finer_nodes, padded=written is not model)
    attributes = model.attributes | {private.ATTRIBUTE: record}
    return {
        "attributes": dict(sorted(attributes.items())),
        "feature_names": names,
        "feature_types": list(schema.types or ()),
        "gradient_booster": booster,
        "learner_model_param": header,
        "objective": settings.write_objective(params, model.extras),
    }


def _forest(forest: Forest, trees: Records, schema: Schema) -> dict[str, Any]:
    return {
        "cats": write_cats(schema),
        "gbtree_model_param": {
            "num_parallel_tree": str(forest.num_parallel_tree),
            "num_trees": str(trees.count),
        },
        "iteration_indptr": list(map(int, forest.round_starts)),
        "tree_info": list(map(int, forest.outputs)),
        "trees": trees,
    }


# This mark follows the first tree's count of pruned nodes. Releases before 3.1 refuse it there, and print it.
NEEDS_3_1 = " (this model needs XGBoost 3.1 or later)"


def has_one_intercept(model: Model) -> bool:
    """Whether one intercept serves all outputs. It does for a linear model, whose others go into its biases."""
    return not isinstance(model.learner, Forest) or bool((model.base_score == model.base_score[0]).all())


def needs_3_1(model: Model) -> bool:
    """Whether the model needs XGBoost 3.1. Earlier releases have one intercept, and know categories only by code.

    XGBoost 1.7 also takes every round to be of one size, and no mark stops that release alone.
    """
    by_value = any(not categories.coded for categories in model.schema.categories.values())
    return by_value or not has_one_intercept(model) or _has_uneven_rounds(model)


def _has_uneven_rounds(model: Model) -> bool:
    forest = model.learner
    if not isinstance(forest, Forest):
        return False
    n_values = np.cumsum([0, *(tree.values.shape[1] for tree in forest.trees)])[forest.round_starts]
    return bool((np.diff(n_values) != forest.num_parallel_tree * model.n_outputs).any())


def needs_3_3(model: Model) -> bool:
    """Whether the model needs XGBoost 3.3.

    Earlier releases lose vector leaves' dropout weights, mix up non-ASCII categories, and leave quantiles unsorted.
    """
    forest = model.learner
    if isinstance(forest, Forest) and forest.scales and any(t.values.shape[1] > 1 for t in forest.trees):
        return True
    quantiles = make_objective(Params(model.params)).link is SORTED
    return quantiles or any(map(_is_garbled_by_3_2, model.schema.categories.values()))


def _is_garbled_by_3_2(categories: ColumnCategories) -> bool:
    """Whether XGBoost 3.2 would garble these category names.

    It measures a pandas column's names in characters but cuts them in bytes, which shifts every later name.
    """
    names = categories.values if categories.recoded else categories.values[:-1]
    return names.dtype.kind == "O" and not "".join(names).isascii()


def padded(model: Model) -> Model:
    """The model, with a round of all-zero trees added if it needs the 3.1 mark and has no tree to carry it."""
    forest = model.learner
    if not isinstance(forest, Forest) or forest.trees or not needs_3_1(model):
        return model
    nodes, zero = np.zeros(1, NODE), np.zeros((1, 1), np.float32)
    nodes["left"], nodes["right"], nodes["cover"] = LEAF, LEAF, 1
    outputs = np.repeat(np.arange(model.n_outputs), forest.num_parallel_tree).tolist()
    trees = [Tree(nodes, zero, zero, np.empty(0, np.uint32))] * len(outputs)
    starts = [*forest.round_starts, len(trees)]
    return replace(model, learner=replace(forest, trees=trees, outputs=outputs, round_starts=starts))


def wrapped(booster: dict[str, Any], model: Model, marked: bool) -> dict[str, Any]:
    """Wraps the `gbtree` object in a `dart` one, if the model has dropout weights or needs the mark for XGBoost 3.3.

    Releases before 3.3 refuse a `dart` object whose inner one has no name, and later ones never look for it.
    """
    assert isinstance(model.learner, Forest)
    scales, is_marked = model.learner.scales, marked and needs_3_3(model)
    if not (scales or is_marked):
        return booster
    wrapper = {"gbtree": {"model": booster["model"]} if is_marked else booster, "name": "dart"}
    return wrapper | ({"weight_drop": np.array(scales, np.float32).tolist()} if scales else {})
