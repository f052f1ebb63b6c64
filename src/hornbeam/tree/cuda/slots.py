"""Which of a GPU's histogram *slots* each node has. The host keeps these books."""

import numpy as np

from hornbeam.jit.arrays import I32, U8
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Counter, Struct
from hornbeam.tree.cuda.partition import BUILT, PAIRED, SKIPPED
from hornbeam.tree.state import NONE, TreeState, best_split_slot


class Slots(Struct):
    state: TreeState
    free: I32  # a stack
    n_free: Counter
    kept: I32  # by node: the slot that its children inherit, or NONE
    # By new node:
    of_new: I32
    ways: U8

    def __init__(self, state: TreeState, n_slots: int) -> None:
        super().__init__(state=state, free=np.empty(n_slots, np.int32))
        self.of_new, self.ways = (
            np.empty(2 * len(state.batch), np.int32),
            np.empty(2 * len(state.batch), np.uint8),
        )

    def free_all(self) -> None:
        self.free[:], self.n_free = np.arange(len(self.free)), len(self.free)


@kernel
def assign_slots(slots: Slots) -> int:
    """Says how each new node gets its histogram, and where. Returns how many get one.

    A right child takes over its parent's slot, if that was kept.
    """
    state, n_assigned = slots.state, 0
    for new in range(state.n_nodes - state.first_new):
        node = state.nodes[state.first_new + new]
        inherited = NONE if node.parent == NONE else slots.kept[node.parent]
        if inherited != NONE and node.holds_rows:
            slots.ways[new], slots.of_new[new] = PAIRED, inherited if new & 1 else _take(slots)
        elif node.splittable:
            slots.ways[new], slots.of_new[new] = BUILT, _take(slots)
        else:
            slots.ways[new], slots.of_new[new] = SKIPPED, NONE
            if inherited != NONE and new & 1:
                _give_back(slots, inherited)
        n_assigned += slots.ways[new] != SKIPPED
    return n_assigned


@kernel
def keep_or_free_slots(slots: Slots) -> None:
    """Keeps the searched histograms that children could use, while that leaves a step's worth of slots free."""
    state = slots.state
    for may_keep in range(2):
        for node in range(state.first_new, state.n_nodes):
            slot = slots.of_new[node - state.first_new]
            has_split = state.best_splits.records[best_split_slot(state, node, 0)].gain > 0.0
            useful = has_split and state.nodes[node].depth + 1 < state.params.max_depth
            if useful == may_keep:
                kept = useful and slots.n_free >= len(slots.of_new)
                slots.kept[node] = slot if kept else NONE
                if slot != NONE and not kept:
                    _give_back(slots, slot)


@inline
def _take(slots: Slots) -> int:
    slots.n_free -= 1
    return slots.free[slots.n_free]


@inline
def _give_back(slots: Slots, slot: int) -> None:
    slots.free[slots.n_free] = slot
    slots.n_free += 1
