"""A naive reader of aligned tables."""

import numpy as np

from hornbeam.data.align import align
from hornbeam.data.features import read_features
from hornbeam.data.summary import learn_schema
from hornbeam.data.table import SparseTable


def cells(table, n_features):
    """The table as a float64 matrix, with NaN where nothing is stored."""
    if isinstance(table, SparseTable):
        dense = np.full((table.n_rows, n_features), np.nan)
        dense[np.repeat(np.arange(table.n_rows), np.diff(table.row_starts)), table.columns] = table.values
        return dense
    return (np.column_stack(table.values) if isinstance(table.values, list) else table.values).astype(float)


def laid_out(data, schema=None, unseen="missing", **keywords):
    """(schema, cells) for the data, learning the schema from it unless one is given."""
    features = read_features(data, **keywords)
    schema = schema or learn_schema(features)
    return schema, cells(align(features, schema, unseen=unseen), schema.n_features)
