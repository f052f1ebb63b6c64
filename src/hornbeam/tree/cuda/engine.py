"""The GPU engine's steps, and the copy of the tree's state that they read."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.cuda_page import CudaPage
from hornbeam.binning.page import Page
from hornbeam.cuda.arrays import DeviceArray, OnDevice, copy_in, empty, uploaded, zeros_like
from hornbeam.cuda.driver import Gpu
from hornbeam.jit.arrays import PAIR, enlarged
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.tree.cuda.accumulate import Accumulation
from hornbeam.tree.cuda.partition import CudaRows
from hornbeam.tree.cuda.root import CudaRoot
from hornbeam.tree.cuda.search import NODE_THREADS, Search, thread_bytes
from hornbeam.tree.cuda.slots import Slots, assign_slots, keep_or_free_slots
from hornbeam.tree.engine import RowSet
from hornbeam.tree.methods import TreeMethod
from hornbeam.tree.routes import Routes, route_batch
from hornbeam.tree.state import TreeState

# A step's histograms, the kept ones and the search's scratch each get up to this share of the free memory.
MEMORY_SHARE, MOST_BYTES = 1 / 8, 1 << 31
BY_NODE = "nodes", "totals", "lower", "upper"  # the state's arrays that the search reads


class CudaEngine:
    """The `Engine` for a GPU. That protocol describes the methods. Gradients may be on the host or on the device."""

    def __init__(
        self, gpu: Gpu, state: TreeState, page: Page, method: TreeMethod, pool: ThreadPool, comm: Communicator
    ) -> None:
        assert isinstance(page, CudaPage) and comm.size == 1
        self._gpu, self._state = gpu, state
        n_slots, n_threads = _fit_memory(gpu, state, page)
        # The device's copy of the state. Only what a step needs is written to it.
        self._copy = TreeState(params=state.params, set_params=state.set_params, n_outputs=state.n_outputs)
        self._copy.set_fields(n_threads=n_threads, **zeros_like(gpu, state, "units", "allowed", *BY_NODE))
        self._root = CudaRoot(gpu, state, self._copy, page.n_rows)
        self._routes = Routes()
        self._routes.lay_out(state, page.bins)
        self._device_routes = Routes(state=self._copy, **zeros_like(gpu, self._routes, "ranges", "tables"))
        self.training_rows = CudaRows(gpu, page, self._device_routes)
        self._row_sets = [self.training_rows]
        self._slots = Slots(state, n_slots)
        self._histograms = Accumulation(
            state=self._copy,
            page=page,
            fixed_point=self._root.on_device,
            lists=self.training_rows.make_lists(self._root.on_device.sampled),
            slots=empty(gpu, len(self._slots.of_new), np.int32),
            sums=empty(gpu, (n_slots, len(state.units), 2 * page.n_sums), np.int64),
        )
        self._histograms.divide_among(gpu)
        self._search = Search(gpu, self._histograms, method, state.best_splits)
        self._uploaded_gradients: OnDevice = None

    def add_eval_set(self, page: Page) -> RowSet:
        assert isinstance(page, CudaPage)
        self._row_sets.append(CudaRows(self._gpu, page, self._device_routes))
        return self._row_sets[-1]

    def remove_eval_set(self, rows: RowSet) -> None:
        self._row_sets = [each for each in self._row_sets if each is not rows]

    def set_row_weights(self, weights: NDArray[np.float32]) -> None:
        self._root.on_device.row_weights = weights

    def reserve(self, n_nodes: int) -> None:
        self._slots.kept = enlarged(self._slots.kept, n_nodes)
        self._copy.set_fields(**{name: uploaded(self._gpu, getattr(self._state, name)) for name in BY_NODE})

    def start(self, gradients: OnDevice, in_tree: NDArray[np.uint8] | None) -> None:
        if not isinstance(gradients, DeviceArray):
            self._uploaded_gradients = self._uploaded_gradients or empty(
                self._gpu, gradients.shape, np.float32
            )
            copy_in(self._uploaded_gradients, gradients)
            gradients = self._uploaded_gradients
        if in_tree is not None:
            copy_in(self._search.rules.in_tree, in_tree)
        for rows in self._row_sets:
            rows.gather_at_root()
        self._slots.free_all()
        self._copy.key = self._state.key
        self._root.on_device.gradients = gradients
        self._root.choose_scales()
        copy_in(self._copy.units, self._state.units)

    def search(self) -> None:
        state, slots, n_new = self._state, self._slots, self._state.n_nodes - self._state.first_new
        if assign_slots(slots) and self._histograms.page.n_sums:
            if state.first_new == 0:  # no row moves, but the root's are counted
                self._send_nodes(0)
                self.training_rows.partition()
            copy_in(self._histograms.lists.ways, slots.ways[:n_new])
            copy_in(self._histograms.slots, slots.of_new[:n_new])
            self.training_rows.list_rows()
            self._histograms.build(self._gpu, n_new)
            for name in BY_NODE[1:]:
                copy_in(
                    getattr(self._copy, name),
                    getattr(state, name)[state.first_new : state.n_nodes],
                    state.first_new,
                )
            copy_in(self._copy.allowed, state.allowed[:n_new])
            self._search.run(self._gpu, n_new, state.best_splits)
        keep_or_free_slots(slots)

    def partition(self) -> None:
        state, routes = self._state, self._routes
        route_batch(routes)
        copy_in(self._device_routes.ranges, routes.ranges[: state.n_batch])
        if routes.bins.max_categories():
            copy_in(self._device_routes.tables, routes.tables[: state.n_batch])
        self._send_nodes(int(state.batch[: state.n_batch].min()))
        for rows in self._row_sets:
            rows.partition()

    def _send_nodes(self, first: int) -> None:
        state = self._state
        copy_in(self._copy.nodes, state.nodes[first : state.n_nodes], first)
        self._copy.first_new, self._copy.n_nodes = state.first_new, state.n_nodes


def _fit_memory(gpu: Gpu, state: TreeState, page: CudaPage) -> tuple[int, int]:
    """Shortens the state's batch until a step fits. Returns the numbers of slots and of searching threads."""
    budget, n_channels = min(int(gpu.free_bytes() * MEMORY_SHARE), MOST_BYTES), len(state.units)
    most_slots = budget // (max(page.n_sums, 1) * n_channels * PAIR.itemsize)
    most_threads = budget // thread_bytes(page, n_channels)
    state.batch = state.batch[: max(1, min(most_slots, most_threads) // 2)]
    n_new = 2 * len(state.batch)
    n_threads = max(n_new, min(most_threads, n_new * min(len(page.features), NODE_THREADS)))
    return n_new + max(1, min(most_slots, state.max_nodes // 2)), n_threads
