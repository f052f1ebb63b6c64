"""The rounds of boosted trees, as kernels that take steps. `gbtree.py` supplies the steps.

A round on small data takes a few hundred microseconds, and Python would add a third to that. So one call adds all of a
round's trees, and many rounds if nothing has to see them one by one.
"""

from hornbeam.jit.arrays import I64
from hornbeam.jit.kernel import kernel
from hornbeam.jit.struct import Counter, Struct
from hornbeam.numerics.random import substream
from hornbeam.parallel.steps import Step, take
from hornbeam.tree.state import DONE, NEEDS_ROOM, TreeState


class Rounds(Struct):
    outputs: I64  # the first output of each of a round's trees
    first_number: int  # of the first round's first tree
    column_key: int  # of the stream that the trees draw their features from
    n_done: Counter
    n_wanted: int
    outcome: Counter  # DONE, unless a tree has stopped short


class RoundSteps(Struct):
    rounds: Rounds
    gradients: Step
    add_trees: Step


@kernel
def add_rounds(steps: RoundSteps) -> None:
    """Adds rounds, the first of which has its gradients already. After NEEDS_ROOM, another call carries on."""
    rounds = steps.rounds
    rounds.outcome = DONE
    while True:
        take(steps.add_trees)
        if rounds.outcome != DONE:
            return
        rounds.n_done += 1
        if rounds.n_done == rounds.n_wanted:
            return
        # The loss's first and second derivatives, at what the model so far predicts for the training rows.
        take(steps.gradients)


class TreeSteps(Struct):
    """One grower's share of each round."""

    rounds: Rounds
    state: TreeState
    positions: I64  # of its trees, among the round's
    n_added: Counter
    under_way: Counter  # a tree is waiting for room
    sample: Step
    grow: Step
    revise: Step
    update: Step


@kernel
def add_trees(steps: TreeSteps) -> None:
    rounds, state = steps.rounds, steps.state
    while steps.n_added < (rounds.n_done + 1) * len(steps.positions):
        if not steps.under_way:
            position = steps.positions[steps.n_added % len(steps.positions)]
            state.number = rounds.first_number + rounds.n_done * len(rounds.outputs) + position
            state.key, state.first_output = (
                substream(rounds.column_key, state.number),
                rounds.outputs[position],
            )
            state.n_nodes = 0
            # The rows that are left out get zero gradients.
            take(steps.sample)
        # One tree, whose leaves are Newton steps scaled by the learning rate.
        outcome = take(steps.grow)
        steps.under_way = outcome == NEEDS_ROOM
        if outcome != DONE:
            rounds.outcome = outcome
            return
        # It may be pruned, or have its leaves fitted again.
        take(steps.revise)
        # Each row's margin gains the value of its leaf.
        take(steps.update)
        steps.n_added += 1
