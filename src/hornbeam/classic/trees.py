"""Single trees as estimators: the members of the ensembles, and AdaBoost's weak learner."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from hornbeam.classic import inputs
from hornbeam.classic.base import Classic
from hornbeam.classic.cart import COUNT, GAIN, SPREAD, VALUE, WEIGHT, TreeFitter
from hornbeam.classic.inputs import NONE, Allowed, one_of, real, whole
from hornbeam.classic.subject import sum_of_trees
from hornbeam.estimators.base import on_draft, on_snapshot, with_constructor
from hornbeam.explain.subject import Subject
from hornbeam.jit.arrays import Array
from hornbeam.model.schema import Schema
from hornbeam.model.tree import LEAF, Tree
from hornbeam.predict.forest import ForestPredictor

UNDEFINED = -2  # scikit-learn's feature and threshold at a leaf

LIMITS: Allowed = {
    "max_depth": [whole(1), NONE],
    "min_samples_split": [whole(2), real("(]", 0.0, 1.0, integers=False)],
    "min_samples_leaf": [whole(1), real("()", 0.0, 1.0, integers=False)],
    "min_weight_fraction_leaf": [real("[]", 0.0, 0.5)],
    "max_features": [
        whole(1),
        real("(]", 0.0, 1.0, integers=False),
        one_of({"sqrt", "log2"}),
        NONE,
    ],
    "max_leaf_nodes": [whole(2), NONE],
    "min_impurity_decrease": [real("[)", 0.0)],
    "ccp_alpha": [real("[)", 0.0)],
}


def limits_of(estimator: Any) -> dict[str, Any]:
    return {name: getattr(estimator, name) for name in LIMITS}


def normalised(importances: Array) -> Array:
    total = importances.sum()
    return importances / total if total > 0 else importances


class Structure(NamedTuple):
    """A tree under the names of scikit-learn's `tree_`. A value goes left if it is at most `threshold`."""

    node_count: int
    n_leaves: int
    max_depth: int
    children_left: Array
    children_right: Array
    feature: Array
    threshold: Array  # NaN at a split of categories
    right_categories: dict[int, Array]  # by node, for such splits
    missing_go_to_left: Array
    value: Array  # (node, 1, class or 1)
    impurity: Array
    n_node_samples: Array
    weighted_n_node_samples: Array


@with_constructor
class TreeLimits:
    """The parameters of a tree, as in scikit-learn."""

    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    random_state: Any = None
    n_jobs: int | None = None


class ClassicTree(Classic, TreeLimits):
    """An exact CART tree. Its parameters mean what they do in scikit-learn's trees."""

    ALLOWED: ClassVar[Allowed] = Classic.ALLOWED | LIMITS
    _FITTED_PRIVATE = ("_schema", "_tree", "_summary")
    _tree: Tree
    _summary: Array

    def __sklearn_is_fitted__(self) -> bool:
        return "_tree" in self.__dict__

    def _hold(self, tree: Tree, summary: Array, schema: Schema) -> Self:
        self._tree, self._summary, self._schema = tree, summary, schema
        self.n_features_in_, self.n_outputs_ = schema.n_features, 1
        return self

    def _read_targets(self, y: Any, n_rows: int) -> Array:
        return inputs.read_targets(y, n_rows)

    @on_draft
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grows the tree on `X`, `y` and `sample_weight`, and returns the estimator."""
        self._check_parameters()
        self._forget_fit()
        with self._pool() as pool:
            features = inputs.training_features(X)
            n_rows = features.n_rows
            targets, weights = self._read_targets(y, n_rows), inputs.read_weights(sample_weight, n_rows)
            schema, n_classes = inputs.new_schema(features, weights), getattr(self, "n_classes_", 0)
            fitter = TreeFitter(features, schema, limits_of(self), pool, n_rows, weights, n_classes)
            weights = np.ones(n_rows) if weights is None else weights
            if not n_classes:
                fitter.expect(targets[weights > 0], float(np.median(targets[weights > 0])))
            tree, summary, _ = fitter.fit(targets, weights, self._draw_seed())
            inputs.note_columns(self, X, features)
            return self._hold(tree, summary, schema)

    @on_snapshot
    def _subject(self) -> Subject:
        self._require_fit()
        values = self._summary[:, VALUE:]
        values = values[:, 1:] if values.shape[1] == 2 else values
        scale = "probability" if hasattr(self, "classes_") else "prediction"
        return sum_of_trees(self, [self], [values], np.zeros(values.shape[1]), scale, n_counted=1)

    @on_snapshot
    def apply(self, X: Any) -> Array:
        """The node that each row ends in."""
        self._require_fit()
        table = inputs.table_for(self, X)
        predictor = ForestPredictor([self._tree], [0], self._schema)
        return predictor.leaves(table, self._pool(table.n_rows))[:, 0].astype(np.intp)

    def _falls_in_impurity(self) -> Array:
        gains = self._summary[:, GAIN] / self._summary[0, WEIGHT]
        return np.bincount(self._tree.nodes["feature"], gains, self.n_features_in_)

    @property
    @on_snapshot
    def feature_importances_(self) -> Array:
        """Each feature's share of the fall in impurity."""
        self._require_fit()
        return normalised(self._falls_in_impurity())

    @property
    @on_snapshot
    def tree_(self) -> Structure:
        """The tree as arrays, under scikit-learn's names."""
        self._require_fit()
        nodes, summary, levels = self._tree.nodes, self._summary, self._schema.categories
        leaves, categorical = nodes["left"] == LEAF, nodes["categorical"] != 0
        depth, level = 0, nodes[:1]
        while len(splits := level[level["left"] != LEAF]):
            depth, level = depth + 1, nodes[np.concatenate([splits["left"], splits["right"]])]
        thresholds = np.where(categorical, np.nan, np.nextafter(nodes["threshold"], -np.inf))
        return Structure(
            node_count=len(nodes),
            n_leaves=int(leaves.sum()),
            max_depth=depth,
            children_left=nodes["left"].astype(np.intp),
            children_right=nodes["right"].astype(np.intp),
            feature=np.where(leaves, UNDEFINED, nodes["feature"]).astype(np.intp),
            threshold=np.where(leaves, UNDEFINED, thresholds),
            right_categories={
                node: levels[nodes["feature"][node]].values[self._tree.right_categories(node)]
                for node in np.flatnonzero(categorical).tolist()
            },
            missing_go_to_left=nodes["default_left"].copy(),
            value=summary[:, None, VALUE:].copy(),
            impurity=summary[:, SPREAD] / summary[:, WEIGHT],
            n_node_samples=summary[:, COUNT].astype(np.intp),
            weighted_n_node_samples=summary[:, WEIGHT].copy(),
        )

    def get_depth(self) -> int:
        """The number of splits on the longest path."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self.tree_.n_leaves


class TreeRegressor(RegressorMixin, ClassicTree):
    """An exact regression tree that lowers the squared error."""

    @on_snapshot
    def predict(self, X: Any) -> Array:
        """The weighted mean label of each row's leaf."""
        leaves = self.apply(X)
        return self._summary[leaves, VALUE]


class TreeClassifier(ClassifierMixin, ClassicTree):
    """An exact classification tree that lowers the Gini impurity."""

    def _hold_classes(self, classes: Array) -> Self:
        self.classes_, self.n_classes_ = classes, len(classes)
        return self

    def _read_targets(self, y: Any, n_rows: int) -> Array:
        classes, codes = inputs.read_classes(y, n_rows)
        self._hold_classes(classes)
        return codes

    @on_snapshot
    def predict_proba(self, X: Any) -> Array:
        """The share of each class in each row's leaf."""
        leaves = self.apply(X)
        return self._summary[leaves, VALUE:]

    @on_snapshot
    def predict(self, X: Any) -> Array:
        """The commonest class in each row's leaf."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]
