"""Turns a decoded document into a model, and checks all of it. It reads the layouts of XGBoost 1.6 and later."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError
from hornbeam.formats import fields
from hornbeam.formats.fields import MAX_FEATURES, MAX_OUTPUTS, check_limit
from hornbeam.formats.xgboost import settings
from hornbeam.formats.xgboost.categories import read_cats, settle_categories
from hornbeam.formats.xgboost.linear import read_linear
from hornbeam.formats.xgboost.private import ATTRIBUTE, Private
from hornbeam.formats.xgboost.tree_reading import TreeReader
from hornbeam.model.model import Forest, Linear, Model
from hornbeam.model.schema import ColumnCategories, Schema
from hornbeam.objectives import make_objective
from hornbeam.params import Params, explicit


def read_model(document: Any) -> Model:
    document = fields.field(document, "Model", dict, document)  # XGBoost's snapshots pair it with a "Config"
    if "learner" not in document:
        raise XGBoostError("it has no `learner`, so it is some other kind of document")
    learner = fields.field(document, "learner", dict)
    if "learner_train_param" in learner:
        raise XGBoostError("it is a configuration, with no trees; pass it to `load_config`")
    header = fields.field(learner, "learner_model_param", dict)
    n_features, n_classes, n_outputs = _shape(header)
    stated_attributes = fields.field(learner, "attributes", dict, {})
    attributes = {key: fields.field(stated_attributes, key, str) for key in stated_attributes}
    private = Private(attributes.pop(ATTRIBUTE, None), n_features, n_outputs)
    objective = fields.field(learner, "objective", dict)
    stated = settings.read_objective(objective)
    if stated.setdefault("num_class", n_classes) != n_classes:
        raise XGBoostError(f"the objective has {stated['num_class']} classes, but the model has {n_classes}")
    names = private.names(_per_feature(learner, "feature_names", n_features))
    if len(set(names)) < len(names):
        raise XGBoostError("`feature_names` holds a name twice")
    types = _per_feature(learner, "feature_types", n_features)

    booster = fields.field(learner, "gradient_booster", dict)
    stated["booster"] = fields.field(booster, "name", str)
    linear = stated["booster"] == "gblinear"
    loss = make_objective(Params(explicit(stated | {"booster": None})))
    if loss.levels and loss.n_levels != n_outputs:
        raise XGBoostError(f"the model has {n_outputs} outputs, and {loss.name} needs an alpha for each")
    base_score, float64_output = private.intercept(_base_score(header, n_outputs), loss.link, linear)
    fitted: Forest | Linear
    if linear:
        stored = fields.field(booster, "model", dict)
        fitted, base_score = read_linear(stored, n_features, loss.link, base_score, private.bias())
        categories = private.categories()
    else:
        fitted, categories = _forest(booster, n_features, n_outputs, types, private)
        types = ["c" if at in categories else "q" if kind == "c" else kind for at, kind in enumerate(types)]
        if fitted.trees:
            stated["num_parallel_tree"] = fitted.num_parallel_tree
        if fitted.trees and fitted.trees[-1].values.shape[1] > 1:
            stated["multi_strategy"] = "multi_output_tree"
    params = _params(stated, private.params())
    if not fitted.n_rounds and header.get("boost_from_average") == "0" and not private.record:
        params["base_score"] = base_score.tolist()  # the first round must not estimate another

    schema = Schema(
        n_features,
        tuple(names) or None,
        tuple(types) or None,
        private.with_origins(categories),
        private.missing(),
        private.zero_rules(),
        private.blank(fitted, categories),
        private.time_kinds(),
    )
    extras = settings.read_position_bias(objective, private.extras())
    return Model(schema, fitted, base_score, params, float64_output, attributes, extras)


def _shape(header: dict[str, Any]) -> tuple[int, int, int]:
    n_features = fields.count(header, "num_feature")
    n_classes, n_targets = fields.count(header, "num_class", "0"), fields.count(header, "num_target", "1")
    if n_classes > 1 and n_targets > 1:
        raise XGBoostError("`num_class` and `num_target` cannot both be above 1")
    n_outputs = max(n_classes, n_targets, 1)
    check_limit(n_features, MAX_FEATURES, "features")
    check_limit(n_outputs, MAX_OUTPUTS, "outputs")
    return n_features, n_classes, n_outputs


def _base_score(header: dict[str, Any], n_outputs: int) -> NDArray[np.float64]:
    text = fields.field(header, "base_score", str)
    try:
        scores = fields.to_float32([float(number) for number in text.strip("[]").split(",")])
    except ValueError:
        scores = np.empty(0, np.float32)
    if len(scores) not in (1, n_outputs) or not np.isfinite(scores).all():
        raise XGBoostError(f"`base_score` should be {n_outputs} finite numbers or one, not {text[:80]!r}")
    return np.broadcast_to(scores, n_outputs).astype(np.float64)


def _per_feature(learner: dict[str, Any], key: str, n_features: int) -> list[str]:
    items = fields.strings(learner, key)
    if len(items) not in (0, n_features):
        raise XGBoostError(f"`{key}` has {len(items)} entries, but the model has {n_features} features")
    return items


def _params(stated: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    """Our saved parameters, overruled wherever XGBoost's own fields say otherwise."""
    params = ours | {"objective": stated["objective"]}
    if ours and "gblinear" not in (stated["booster"], ours.get("booster")):
        # Either layout of trees serves both `gbtree` and `dart`, so the name that the user gave stands.
        stated = stated | {"booster": ours.get("booster", "gbtree")}
    # A parameter at its default stays unset. A pair count is only stated when it was set.
    defaults = vars(Params()) | {"lambdarank_num_pair_per_sample": None}
    for name, value in explicit(stated).items():
        if not settings.same_in_float32(params.get(name, defaults[name]), value):
            params[name] = value
    Params(params)  # raises if they do not go together
    return params


def _forest(
    booster: dict[str, Any], n_features: int, n_outputs: int, types: list[str], private: Private
) -> tuple[Forest, dict[int, ColumnCategories]]:
    if booster["name"] not in ("gbtree", "dart"):
        raise XGBoostError(f"its booster is {booster['name'][:40]!r}, not gbtree, dart or gblinear")
    # A `dart` object wraps the trees, and keeps dropout's weights outside them.
    stored = fields.field(fields.field(booster, "gbtree", dict, booster), "model", dict)
    header, records = fields.field(stored, "gbtree_model_param", dict), fields.records(stored, "trees")
    if fields.count(header, "num_trees") != records.count:
        raise XGBoostError(f"`num_trees` is {header['num_trees']}, but it holds {records.count} trees")
    if fields.column(records, "id") != list(range(records.count)):
        raise XGBoostError("each tree's `id` should be its place in `trees`")
    reader = TreeReader(records, n_features, n_outputs)
    categories = _categories(reader, read_cats(stored, n_features), types, private.categories())
    trees = private.with_exact_thresholds(reader.trees(categories))

    outputs = fields.integers(stored, "tree_info")
    if len(outputs) != len(trees):
        raise XGBoostError(f"`tree_info` has {len(outputs)} entries for {len(trees)} trees")
    for tree in np.flatnonzero((outputs < 0) | (outputs > n_outputs - reader.widths))[:1]:
        raise XGBoostError(
            f"tree {tree}: `tree_info` is {outputs[tree]}, but the model has {n_outputs} outputs"
        )
    n_parallel = explicit({"num_parallel_tree": fields.count(header, "num_parallel_tree", "1")})[
        "num_parallel_tree"
    ]
    round_starts = _round_starts(stored, len(trees), n_outputs * n_parallel)
    scales = _scales(booster if "weight_drop" in booster else stored, len(trees))
    return private.without_padding(
        Forest(trees, outputs.tolist(), round_starts, scales, n_parallel)
    ), categories


def _categories(
    reader: TreeReader,
    listed: dict[int, ColumnCategories],
    types: list[str],
    remembered: dict[int, ColumnCategories],
) -> dict[int, ColumnCategories]:
    """Finds the categorical columns and their categories. Splits overrule `types`, which users can overwrite."""
    declared = {column for column, kind in enumerate(types) if kind == "c"} | set(remembered)
    certain = set(listed) | set(reader.codes.features.tolist())
    numeric = reader.numeric_columns(declared | certain)
    if numeric & certain:
        raise XGBoostError(f"feature {min(numeric & certain)} is categorical, but has a numeric split")
    return settle_categories(reader.codes, declared - numeric, listed, remembered)


def _round_starts(stored: dict[str, Any], n_trees: int, per_round: int) -> list[int]:
    if "iteration_indptr" not in stored:  # before XGBoost 2.0
        if n_trees % per_round:
            raise XGBoostError(f"its {n_trees} trees do not make whole rounds of {per_round}")
        return list(range(0, n_trees + 1, per_round))
    starts = fields.integers(stored, "iteration_indptr").tolist()
    if starts[:1] != [0] or starts[-1] != n_trees or starts != sorted(starts):
        raise XGBoostError(f"`iteration_indptr` should ascend from 0 to {n_trees}")
    return starts


def _scales(holder: dict[str, Any], n_trees: int) -> list[float] | None:
    scales = fields.floats(holder, "weight_drop") if "weight_drop" in holder else np.empty(0)
    if len(scales) > n_trees or not np.isfinite(scales).all():
        raise XGBoostError(f"`weight_drop` should be a finite number for each of the {n_trees} trees")
    # Trees that XGBoost added with dropout turned off have no weight of their own.
    return scales.tolist() + [1.0] * (n_trees - len(scales)) if len(scales) else None
