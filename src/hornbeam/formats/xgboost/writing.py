"""A model as the document that XGBoost saves. Keys are in its order, which is sorted."""

from typing import Any

import numpy as np

from hornbeam.errors import XGBoostError
from hornbeam.formats.records import Records
from hornbeam.formats.xgboost import old_releases, private, settings
from hornbeam.formats.xgboost.cats import write_cats
from hornbeam.formats.xgboost.limits import MAX_FEATURES, MAX_OUTPUTS, check_limit
from hornbeam.formats.xgboost.linear import write_linear
from hornbeam.formats.xgboost.tree_writing import write_trees
from hornbeam.model.model import Forest, Model
from hornbeam.model.schema import Schema
from hornbeam.objectives import make_objective
from hornbeam.params import Params


def write_model(model: Model, marked: bool = True) -> dict[str, Any]:
    """Leaves out the marks that stop old releases of XGBoost, unless `marked`."""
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
    written = old_releases.padded(model) if marked else model
    if isinstance(written.learner, Forest):
        note = old_releases.NEEDS_3_1 if marked and old_releases.needs_3_1(model) else ""
        trees, finer_nodes = write_trees(written.learner.trees, schema, note)
        booster = old_releases.wrapped(
            {"model": _forest(written.learner, trees, schema), "name": "gbtree"}, model, marked
        )
    else:
        finer_nodes = {}
        booster = {
            "model": write_linear(written.learner, make_objective(params).link, model.base_score),
            "name": "gblinear",
        }
    header = settings.write_model_param(model, params)
    if old_releases.has_one_intercept(model):  # every release reads a bare number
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
