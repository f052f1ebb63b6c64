"""A forest's nodes as tables."""

from dataclasses import replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from hornbeam.errors import XGBoostError
from hornbeam.model.model import Model
from hornbeam.model.outline import FeatureMap, FilePath, Leaf, Split, outline
from hornbeam.model.tree import FLOAT32_MAX

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = {
    **dict.fromkeys(("Tree", "Target", "Node"), "Int64"),
    **dict.fromkeys(("ID", "Feature"), "string"),
    "Split": "Float64",
    **dict.fromkeys(("Yes", "No", "Missing"), "string"),
    **dict.fromkeys(("Gain", "Cover"), "Float64"),
    **dict.fromkeys(("Category", "CategoryName"), "object"),
}


def trees_to_dataframe(model: Model, fmap: FilePath = "") -> "pd.DataFrame":
    """A frame with a row for each node, or for each output of a vector leaf. A leaf's value is in `Gain`.

    `Category` lists the codes that take the `Yes` branch, and `CategoryName` what they stand for.
    As in XGBoost, a flag has no `Split`, and `Yes` is the way that missing values do not go. `CategoryName` then
    says which of False and True take it.
    """
    import pandas as pd

    forest, features = model.forest("trees_to_dataframe"), FeatureMap(model.schema, fmap)
    rows: list[tuple[Any, ...]] = []
    for at, (tree, output) in enumerate(zip(forest.trees, forest.outputs, strict=True)):
        target = output if tree.values.shape[1] == 1 else None
        for node in sorted(outline(tree, features), key=attrgetter("id")):
            place = (node.id, f"{at}-{node.id}")
            if isinstance(node, Leaf):
                rows += [
                    (at, own, *place, "Leaf", None, None, None, None, value, node.cover, None, None)
                    for own, value in enumerate(node.values, start=output)
                ]
            else:
                if node.flag_ways and node.flag_ways[0] != node.flag_ways[1]:
                    yes = node.right if node.missing == node.left else node.left
                    node = replace(node, threshold=None, yes=yes, categories=[node.flag_ways[1] == yes])
                ways = (f"{at}-{child}" for child in (node.yes, node.no, node.missing))
                facts = (node.gain, node.cover, node.codes, node.categories)
                rows.append((at, target, *place, node.name, node.threshold, *ways, *facts))
    return pd.DataFrame(
        {
            name: pd.Series([row[at] for row in rows], dtype=dtype)
            for at, (name, dtype) in enumerate(_COLUMNS.items())
        }
    )


def split_value_histogram(
    model: Model, feature: str, fmap: FilePath = "", bins: int | None = None, as_pandas: bool = True
) -> Any:
    """A histogram of a feature's thresholds: each occupied bin's upper edge (`SplitValue`) and `Count`.

    Splits that only tell present values from missing ones have no place on that scale and are left out.
    A name that no split uses gives an empty table.
    """
    forest, features = model.forest("get_split_value_histogram"), FeatureMap(model.schema, fmap)
    column = next((at for at in range(model.schema.n_features) if features.name(at) == feature), None)
    if column in model.schema.categories:
        raise XGBoostError(f"{feature!r} is categorical, so it doesn't have split values to count.")
    thresholds = [
        float(node.threshold_text)
        for tree in forest.trees
        if (tree.nodes["feature"] == column).any()
        for node in outline(tree, features)
        if isinstance(node, Split) and node.name == feature and node.threshold is not None
        if abs(node.threshold) < FLOAT32_MAX
    ]
    distinct = len(set(thresholds))
    counts, edges = np.histogram(thresholds, max(1, distinct if bins is None else min(bins, distinct)))
    table = np.column_stack((edges[1:], counts))[counts > 0]
    if not as_pandas:
        return table
    import pandas as pd

    return pd.DataFrame(table, columns=["SplitValue", "Count"])
