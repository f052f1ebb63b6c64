"""What dense and sparse pages share: where each feature's codes and histogram cells are."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np

from hornbeam.binning.bins import Bins
from hornbeam.jit.arrays import I32, Array, Of
from hornbeam.jit.kernel import kernel
from hornbeam.jit.struct import Struct

NO_CELL = 0  # each group's cell 0 belongs to no feature and is always empty
GROUPS_PER_THREAD = 4  # with this many, groups alone keep the threads evenly busy

FEATURE = np.dtype(
    [
        ("n_codes", np.int32),  # its bins, and one more if it can be missing; 0 if the page leaves it out
        ("group", np.int32),
        ("first_cell", np.int32),  # code c has cell `first_cell + c` in its group's histogram
        # Dense pages. The column holds the sum of `code * place` over its features.
        ("column", np.int32),
        ("place", np.int32),
        # Sparse pages.
        ("absent_code", np.int32),
    ]
)

# Features are worked on a group at a time, so that the group's histogram stays in cache.
GROUP = np.dtype(
    [
        ("cell_start", np.int64),  # its first entry in `feature_of_cell`
        ("n_cells", np.int64),
        ("row_cost", np.float64),  # cells updated for one row, on average
        # Dense pages.
        ("first_column", np.int64),
        ("n_columns", np.int64),
        ("byte_start", np.int64),  # of its rows in `by_row`
        ("row_bytes", np.int64),
    ]
)


class Page(Struct):
    bins: Bins
    n_rows: int
    features: Annotated[Array, Of(FEATURE)]
    groups: Annotated[Array, Of(GROUP)]  # none in a page that is only scored, as an eval set is
    feature_of_cell: I32  # -1 where a cell is no feature's own

    # A page on disk is read in windows of this many rows. A page in memory is a single window.
    window_rows = 0

    def windows(self, n_blocks: int, block_rows: int, features: Array | None) -> Iterable[tuple[int, int]]:
        """The first and stop block of each window, in order.

        A window holds the columns of these `features` or, if that is None, the page's codes by row.
        """
        return ((0, n_blocks),)


def name_cells(page: Page) -> None:
    """Fills in `cell_start` and `feature_of_cell` from the groups' sizes and the features' cells."""
    groups = page.groups
    groups["cell_start"] = np.cumsum(groups["n_cells"]) - groups["n_cells"]
    page.feature_of_cell = np.full(int(groups["n_cells"].sum()), -1, np.int32)
    if len(groups):
        _name_cells(page)


@kernel
def _name_cells(page: Page) -> None:
    for index in range(len(page.features)):
        feature = page.features[index]
        first = page.groups[feature.group].cell_start + feature.first_cell
        for cell in range(first, first + feature.n_codes):
            page.feature_of_cell[cell] = index
