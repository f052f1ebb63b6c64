"""A model as the document that XGBoost saves. Keys are in its order, which is sorted."""

from typing import Any

import numpy as np

from hornbeam.errors import XGBoostError
from hornbeam.model.files import private, settings
from hornbeam.model.files.cats import write_cats
from hornbeam.model.files.limits import MAX_FEATURES, MAX_OUTPUTS, check_limit
from hornbeam.model.files.linear import write_linear
from hornbeam.model.files.records import Records
from hornbeam.model.files.tree_writing import write_trees
from hornbeam.model.model import Forest, Model
from hornbeam.model.schema import Schema
from hornbeam.params import Params


def write_model(model: Model) -> dict[str, Any]:
    try:
        return {"learner": _learner(model), "version": settings.VERSION}
    except XGBoostError as error:
        raise XGBoostError(f"Cannot save the model: {str(error).rstrip('.')}.") from None


def _learner(model: Model) -> dict[str, Any]:
    schema, params = model.schema, Params(model.params)
    check_limit(schema.n_features, MAX_FEATURES, "features")
    check_limit(model.n_outputs, MAX_OUTPUTS, "outputs")
    if not np.isfinite(model.base_score).all():
        raise XGBoostError("its `base_score` is infinite or NaN")
    if private.ATTRIBUTE in model.attributes:
        raise XGBoostError(f"the attribute name `{private.ATTRIBUTE}` is reserved; choose another")
    if isinstance(model.learner, Forest):
        trees, finer_nodes = write_trees(model.learner.trees, schema)
        booster = {"model": _forest(model.learner, trees, schema), "name": "gbtree"}
    else:
        finer_nodes = {}
        booster = {
            "model": write_linear(model.learner, params.objective, model.base_score),
            "name": "gblinear",
        }
    header = settings.write_model_param(model, params)
    if not model.learner.n_rounds:
        header["boost_from_average"] = (
            "0"  # or XGBoost would take the intercept for unfitted and skip its link
        )
    names = private.stand_in_names(schema.names or ())
    attributes = model.attributes | {private.ATTRIBUTE: private.write_private(model, names, finer_nodes)}
    return {
        "attributes": dict(sorted(attributes.items())),
        "feature_names": names,
        "feature_types": list(schema.types or ()),
        "gradient_booster": booster,
        "learner_model_param": header,
        "objective": settings.write_objective(params, model.extras),
    }


def _forest(forest: Forest, trees: Records, schema: Schema) -> dict[str, Any]:
    stored = {
        "cats": write_cats(schema),
        "gbtree_model_param": {
            "num_parallel_tree": str(forest.num_parallel_tree),
            "num_trees": str(trees.count),
        },
        "iteration_indptr": list(map(int, forest.round_starts)),
        "tree_info": list(map(int, forest.outputs)),
        "trees": trees,
    }
    if forest.scales is not None:
        stored["weight_drop"] = np.array(forest.scales, np.float32).tolist()
    return stored
