"""Each step of the histogram engine, checked against plain NumPy while a tree grows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.trees import few_valued, padded_sparse

import hornbeam as hb
from hornbeam.boosting import reference
from hornbeam.matrix.pages import schema_of, training_page
from hornbeam.parallel.communicator import LOCAL
from hornbeam.parallel.steps import in_python, in_turn
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params
from hornbeam.tree.engine import EngineSteps
from hornbeam.tree.grower import Grower
from hornbeam.tree.hist.engine import HistEngine
from hornbeam.tree.methods import TreeMethod

X, Y = few_valued(9000, missing=0.1)
X += 1  # so that a sparse matrix stores every value that is present
RNG = np.random.default_rng(0)
IS_SAMPLED = RNG.random(len(X)) < 0.8
GRAD, HESS = (
    np.float32(each * IS_SAMPLED).astype(float) for each in (Y.mean() - Y, 0.5 + RNG.random(len(X)))
)
EDGES = [reference.bin_edges(column, 256) for column in X.T]


class CheckedEngine(HistEngine):
    """Keeps each node's rows by plain indexing, and compares the engine's work with what they give."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.rows_of, self.n_histograms, self.n_searches = {0: np.arange(len(X))}, 0, 0
        start, search, partition = self.steps
        self.steps = EngineSteps(
            start,
            in_turn(search, in_python(self.check_search)),
            in_turn(partition, in_python(self.follow_rows)),
        )

    def check_search(self):
        state = self._state
        for node in range(state.first_new, state.n_nodes):
            if state.nodes["splittable"][node]:
                self.check_best_split(node)
                if self._histograms.extents[node, 0]["start"] >= 0:
                    self.check_histogram(node)
        self.check_plan()

    def check_plan(self):
        """Only the child with fewer rows is built, and its sibling follows by subtraction."""
        if self._state.n_batch:
            build = self._histograms.plan.builds[0]
            if build["sibling"] >= 0:
                built, derived = (IS_SAMPLED[self.rows_of[build[key]]].sum() for key in ("node", "sibling"))
                assert built <= derived

    def check_histogram(self, node):
        histograms, rows = self._histograms, self.rows_of[node]
        page, (start, length, _) = histograms.page, histograms.extents[node, 0]
        found = np.zeros((page.groups["n_cells"][0], 2))
        sums = histograms.sums[0, start : start + length].view(np.int64).reshape(-1, 2)
        found[histograms.cells[start : start + length]] = sums * self._state.units[0]
        for feature, (column, edges) in enumerate(zip(X.T, EDGES, strict=True)):
            present = rows[~np.isnan(column[rows])]
            bins = np.searchsorted(edges, column[present])
            expected = np.column_stack(
                [np.bincount(bins, each[present], len(edges)) for each in (GRAD, HESS)]
            )
            first = page.features["first_cell"][feature]
            assert_allclose(found[first : first + len(edges)], expected, atol=1e-6)
        self.n_histograms += 1

    def check_best_split(self, node):
        state, rows, settings = self._state, self.rows_of[node], reference.Settings()
        gains = [
            reference.best_split(X[rows, j], GRAD[rows], HESS[rows], EDGES[j], settings)[0] for j in range(9)
        ]
        by_thread = state.best_splits.records[node - state.first_new :: 2 * len(state.batch)]
        best = by_thread[by_thread["gain"].argmax()]
        assert (best["feature"], best["gain"]) == (np.argmax(gains), pytest.approx(max(gains)))
        self.n_searches += 1

    def follow_rows(self):
        state = self._state
        for node in state.batch[: state.n_batch]:
            split, rows, left = state.chosen.records[node], self.rows_of[node], state.nodes["left"][node]
            values = X[rows, split["feature"]]
            goes_left = np.where(np.isnan(values), bool(split["default_left"]), values < split["threshold"])
            self.rows_of[left], self.rows_of[left + 1] = rows[goes_left], rows[~goes_left]


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("rows", [X, padded_sparse(X)], ids=["dense", "sparse"])
def test_every_step_is_the_plain_one(rows, n_threads):
    matrix = hb.DMatrix(rows)
    schema, gradients = schema_of(matrix), np.column_stack([GRAD, HESS]).astype(np.float32).reshape(1, -1)
    with ThreadPool(n_threads) as pool:
        page = training_page(matrix, schema, 256, pool)
        grower = Grower(
            CheckedEngine, page, schema, Params({"max_depth": 4}), TreeMethod(256), 1, pool, LOCAL
        )
        tree, engine = grower.grow(gradients, 0, 1.0), grower.engine
        leaves = engine.training_rows.leaves()
    assert (engine.n_searches, engine.n_histograms >= 7) == (15, True)
    for leaf in np.flatnonzero(tree.nodes["left"] < 0):
        assert_array_equal(np.flatnonzero(leaves == leaf), engine.rows_of[leaf])
