"""The grower's decisions: which split a node takes, which nodes split next, and when to stop."""

from hornbeam.jit.kernel import inline, kernel, subroutine
from hornbeam.tree.gain import child_weights, leaf_score
from hornbeam.tree.state import NONE, Growth, beats, copy_split, cover_of, offer_index, real_sums

# A gain this small beside the node's score is rounding error. It is relative, so labels may have any scale.
NOISE = 1e-12


@kernel
def advance(growth: Growth, _: int, __: int) -> int:
    """Takes the offers for the new nodes, then splits the next batch of leaves. Returns its size.

    With no nodes yet, it makes the root from `totals[0]` instead.
    """
    rules = growth.rules
    if growth.n_nodes == 0:
        growth.n_nodes, growth.n_queued, growth.n_batch, growth.first_new = 1, 0, 0, 0
        for output in range(growth.n_outputs):
            growth.lower[0][output], growth.upper[0][output] = -rules.max_step, rules.max_step
        _open(growth, 0, NONE, 0)
        growth.nodes[0].holds_rows = True
        return 0

    for node in range(growth.first_new, growth.n_nodes):
        if growth.nodes[node].searched and _take_best_offer(growth, node):
            _push(growth, node)

    growth.n_batch, growth.first_new = 0, growth.n_nodes
    room = 1 if rules.best_first else len(growth.batch)
    while growth.n_queued and growth.n_batch < room and _n_leaves(growth) < rules.max_leaves:
        node = _pop(growth)
        growth.batch[growth.n_batch] = node
        growth.n_batch += 1
        _split(growth, node)
    return growth.n_batch


@inline
def _n_leaves(growth: Growth) -> int:
    return (growth.n_nodes + 1) >> 1


@inline
def _take_best_offer(growth: Growth, node: int) -> bool:
    """Says whether it is worth making."""
    offers, best = growth.offers.records, offer_index(growth, node, 0)
    for thread in range(1, growth.n_threads):
        index = offer_index(growth, node, thread)
        if beats(offers[index].gain, offers[index].feature, offers[best]):
            best = index
    copy_split(growth.chosen, node, growth.offers, best)
    gain = offers[best].gain
    return gain > NOISE * abs(growth.nodes[node].score) and gain >= growth.rules.min_gain


@inline
def _split(growth: Growth, node: int) -> None:
    left, right = growth.n_nodes, growth.n_nodes + 1
    growth.n_nodes += 2
    growth.nodes[node].left = left
    split, totals = growth.chosen.records[node], growth.totals
    if growth.rules.missing_with_zero[split.feature]:
        split.default_left = split.threshold > 0.0
    for channel in range(len(totals[node])):
        totals[left][channel] = growth.chosen.left_sums[node][channel]
        totals[right][channel] = totals[node][channel] - totals[left][channel]

    # Under a monotone constraint, the two subtrees keep to either side of their roots' mean weight.
    sign = growth.rules.signs[split.feature]
    for output in range(growth.n_outputs):
        lower, upper = growth.lower[node][output], growth.upper[node][output]
        left_sums = real_sums(growth, output, totals[left][output])
        right_sums = real_sums(growth, output, totals[right][output])
        on_left, on_right, _ = child_weights(growth.rules, left_sums, right_sums, (lower, upper), sign)
        middle = (on_left + on_right) / 2
        growth.lower[left][output] = middle if sign < 0 else lower
        growth.upper[left][output] = middle if sign > 0 else upper
        growth.lower[right][output] = middle if sign > 0 else lower
        growth.upper[right][output] = middle if sign < 0 else upper

    _open(growth, left, node, growth.nodes[node].leaf_number)
    _open(growth, right, node, _n_leaves(growth) - 1)
    holds_rows = growth.nodes[left].searched | growth.nodes[right].searched
    growth.nodes[left].holds_rows = growth.nodes[right].holds_rows = holds_rows


@subroutine
def _open(growth: Growth, index: int, parent: int, leaf_number: int) -> None:
    """Makes a leaf whose totals and bounds are set."""
    rules, node, totals = growth.rules, growth.nodes[index], growth.totals[index]
    node.left, node.parent, node.leaf_number, node.score = NONE, parent, leaf_number, 0.0
    node.depth = 0 if parent == NONE else growth.nodes[parent].depth + 1
    for output in range(growth.n_outputs):
        grad, hess = real_sums(growth, output, totals[output])
        lower, upper = growth.lower[index][output], growth.upper[index][output]
        node.score += leaf_score(rules, grad, hess, lower, upper, rules.bounded)
    node.searched = (
        (node.depth < rules.max_depth)
        & (_n_leaves(growth) < rules.max_leaves)
        & (cover_of(growth, index) >= 2 * rules.min_cover * growth.n_outputs)
        & (totals[len(totals) - 1].hess >= rules.min_split_rows or not rules.min_split_rows)
    )
    for thread in range(growth.n_threads):
        offer = growth.offers.records[offer_index(growth, index, thread)]
        offer.gain, offer.n_members = 0.0, 0


# The queue is a binary heap. Its order is the only difference between the two growth policies.


@inline
def _goes_before(growth: Growth, node: int, other: int) -> bool:
    gain, other_gain = growth.chosen.records[node].gain, growth.chosen.records[other].gain
    return gain > other_gain if growth.rules.best_first and gain != other_gain else node < other


@inline
def _push(growth: Growth, node: int) -> None:
    queue, place = growth.queue, growth.n_queued
    growth.n_queued += 1
    while place and _goes_before(growth, node, queue[(place - 1) >> 1]):
        queue[place] = queue[(place - 1) >> 1]
        place = (place - 1) >> 1
    queue[place] = node


@inline
def _pop(growth: Growth) -> int:
    queue = growth.queue
    growth.n_queued -= 1
    first, last, place = queue[0], queue[growth.n_queued], 0
    while 2 * place + 1 < growth.n_queued:
        child = 2 * place + 1
        child += child + 1 < growth.n_queued and _goes_before(growth, queue[child + 1], queue[child])
        if _goes_before(growth, last, queue[child]):
            break
        queue[place] = queue[child]
        place = child
    queue[place] = last
    return first
