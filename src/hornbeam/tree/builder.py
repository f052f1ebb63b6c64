"""A grower and an engine set up for one training page: gradients in, tree out."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.matrix_pages import scored_page
from hornbeam.binning.page import Page
from hornbeam.data.table import Table
from hornbeam.external.batches import BatchedTable
from hornbeam.model.schema import Schema
from hornbeam.model.tree import Tree
from hornbeam.parallel.communicator import Peers
from hornbeam.parallel.thread_pool import Team
from hornbeam.params import Params
from hornbeam.tree.grower import Grower
from hornbeam.tree.hist.engine import HistEngine
from hornbeam.tree.hist.rows import Rows, add_leaf_values
from hornbeam.tree.methods import Cutting, with_float32_midpoints

_NO_MARGINS = np.empty((0, 0))


class TreeBuilder:
    """Grows trees of `width` values a leaf. `page` must have been binned with `cutting.max_bin`."""

    def __init__(
        self,
        page: Page,
        schema: Schema,
        params: Params,
        cutting: Cutting,
        width: int,
        team: Team,
        peers: Peers,
        feature_weights: NDArray[np.float64] | None = None,
        min_split_rows: int = 0,
    ) -> None:
        self.page, self.cutting, self._schema, self._team = page, cutting, schema, team
        self.grower = Grower(params, schema, feature_weights, width, team, min_split_rows)
        self.engine = HistEngine(self.grower.growth, page, cutting, team, peers)
        self.rows = self.engine.rows

    def grow(self, gradients: NDArray[np.float32], key: int, shrinkage: float) -> Tree:
        """`gradients` is (width, 2 * rows), and `key` seeds the choice of features."""
        tree = self.grower.grow(self.engine, gradients, key, shrinkage)
        return with_float32_midpoints(tree, self.page.bins) if self.cutting.exact else tree

    def follow(self, table: Table | BatchedTable) -> Rows | None:
        """Takes other rows down each later tree too, or returns None: exact thresholds fall inside bins."""
        if self.cutting.exact:
            return None
        return self.engine.follow(scored_page(table, self._schema, self.page.bins, self._team))

    def add_values(
        self, rows: Rows, values: NDArray[np.float32], margins: NDArray[np.float64], output: int
    ) -> None:
        """Adds each row's leaf's `values` (node, width) in the last tree to its margins, from `output` on."""
        if rows.margins is not margins:
            rows.margins = margins
        rows.values, rows.first_output = values, output
        self._team.run(add_leaf_values, rows, len(rows.order))

    def leaf_of_row(self) -> NDArray[np.int32]:
        """Each training row's node in the last tree, valid until the next."""
        self.rows.margins = _NO_MARGINS
        self._team.run(add_leaf_values, self.rows, len(self.rows.order))
        return self.rows.leaf_of_row
