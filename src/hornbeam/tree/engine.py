"""All that the grower and its callers ask of the code that works on rows."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.page import Page
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.steps import Step
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.tree.methods import TreeMethod
from hornbeam.tree.state import TreeState

Gradients = NDArray[np.float32]  # (outputs, 2 * rows): each row's gradient, then its hessian


class RowSet(Protocol):
    """Rows that go down each tree as it grows, so that scoring them afterwards needs no traversal."""

    def leaves(self) -> NDArray[np.int32]:
        """Each row's node in the last tree. The array is valid until the next tree starts."""

    def adding_to(self, margins: NDArray[np.float64]) -> Step:
        """The step that adds the state's `values` for each row's leaf to its margins, from `first_output` on."""


class EngineSteps(NamedTuple):
    # Puts every row at the root, and sets the state's `units` and the root's `totals`. It may give NOT_FINITE.
    start: Step
    search: Step  # finds the best splits of the new nodes, and writes them to the state's `best_splits`
    partition: Step  # sends the rows of the nodes in the state's `batch` to their children


class Engine(Protocol):
    """It reads the grower's decisions from a `TreeState`, and writes there what it finds."""

    steps: EngineSteps  # replaced when the eval sets change

    @property
    def training_rows(self) -> RowSet:
        """The rows that the trees are fitted to."""

    def add_eval_set(self, page: Page) -> RowSet:
        """Takes the rows of another page down each later tree too."""

    def remove_eval_set(self, rows: RowSet) -> None:
        """Stops doing so."""

    def set_row_weights(self, weights: NDArray[np.float32]) -> None:
        """Multiplies each row's gradient and hessian by its weight in later trees, with no rounding."""

    def reserve(self, n_nodes: int) -> None:
        """Makes room for a tree of this many nodes."""

    def set_gradients(self, gradients: Gradients) -> None:
        """Gives it the gradients for later trees: those of all the model's outputs, or of the tree's alone."""


EngineType = Callable[[TreeState, Page, TreeMethod, ThreadPool, Communicator], Engine]
