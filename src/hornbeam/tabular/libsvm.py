"""LIBSVM files. Indices are kept as they are, as XGBoost keeps them."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError
from hornbeam.tabular.paths import open_data

_BATCH_BYTES = 2**22


class SparseRows(NamedTuple):
    matrix: Any
    label: NDArray[np.float64]
    qid: NDArray[np.int64]  # empty if the file has none


def read_libsvm(path: str, width: int | None = None) -> Iterator[SparseRows]:
    """The rows in batches. Columns from `width` on are left out."""
    from sklearn.datasets import load_svmlight_file

    if width is not None:  # so that a file with no rows still gives a batch
        yield SparseRows(sp.csr_array((0, width)), np.empty(0), np.empty(0, np.int64))
    with open_data(path) as file:
        while lines := file.readlines(_BATCH_BYTES):
            text = BytesIO(b"".join(lines).removeprefix(b"\xef\xbb\xbf"))
            try:
                rows = SparseRows(*load_svmlight_file(text, zero_based=True, query_id=True))
            except (ValueError, OverflowError) as error:
                raise XGBoostError(f"Cannot read {path} as LIBSVM: {error}") from None
            if width is not None:
                rows.matrix.resize(len(rows.label), width)
            yield rows
