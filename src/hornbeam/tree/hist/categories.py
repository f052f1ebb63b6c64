"""Splits of a categorical feature: one category against the rest, or a cut through the categories sorted by weight."""

from hornbeam.jit.arrays import I64
from hornbeam.jit.intrinsics import imax, imin, pair, to_float, to_float32, unsigned_below
from hornbeam.jit.kernel import inline, subroutine
from hornbeam.numerics.sorting import sort_ends, sort_key
from hornbeam.tree.hist.histograms import (
    SEGMENT_FEATURE,
    SEGMENT_LENGTH,
    SEGMENT_MISSING,
    SEGMENT_START,
    Histograms,
)
from hornbeam.tree.splits import evaluate_splits
from hornbeam.tree.state import CATEGORIES_LEFT, CATEGORIES_RIGHT, NONE, best_split_slot, may_use, real_sums

# A key ends with its category, which orders equal weights and finds the category again.
CATEGORY_BITS = 2**25 - 1
# A model file lists the categories that go right. With more categories than this the short side always does,
# where XGBoost would sometimes send all the others.
MANY_CATEGORIES = 1024


@subroutine
def search_categories(histograms: Histograms, node: int, thread: int) -> None:
    """Searches one categorical feature. The listed categories are scored as the left side, wherever they go."""
    segment, evaluator = histograms.scratch.segments[thread], histograms.evaluator
    params, set_params = histograms.state.params, histograms.state.set_params
    start = segment[SEGMENT_START]
    count = segment[SEGMENT_LENGTH]
    feature = segment[SEGMENT_FEATURE]
    any_missing = segment[SEGMENT_MISSING]
    if not may_use(histograms.state, node, feature):
        return
    cells, first_cell = histograms.cells[start : start + count], histograms.page.features[feature].first_cell
    keys, n_categories = histograms.scratch.keys[thread], histograms.page.bins.counts[feature]
    for k in range(count):
        category = cells[k] - first_cell
        histograms.scratch.places[thread][category], keys[k] = k, category

    if n_categories < params.max_cat_to_onehot:
        _list_singles(histograms, thread, count, any_missing)
        # In XGBoost, the missing values can be split off alone only in the company of an empty category.
        n_candidates = (count + (any_missing & (count < n_categories))) << any_missing
        chosen = evaluate_splits(evaluator, params, thread, node, feature, 0, n_candidates, False)
        if chosen >= 0:
            categories = keys[:count][chosen >> any_missing :][:1]
            _record(histograms, thread, node, categories, CATEGORIES_RIGHT, chosen & any_missing)
        return

    n_split_categories = imin(n_categories, params.max_cat_threshold) - 1
    keys = keys[: _rank_categories(histograms, thread, node, n_split_categories)]
    if params.cat_smooth:  # it has left the rare categories out
        n_split_categories = imin(n_split_categories, len(keys))
    # The cuts from the top mirror those from the bottom, unless missing values or a limit tell them apart.
    limited = n_split_categories < n_categories - 1 or len(keys) < count or params.min_group_rows > 0
    n_ends = 2 if any_missing or limited else 1
    spare = histograms.scratch.keys[thread][len(keys) :]
    sort_ends(keys, n_split_categories, n_split_categories * (n_ends - 1), spare)
    for end in range(n_ends):
        _list_sides(histograms, thread, keys, end * (len(keys) - 1), 1 - 2 * end, n_split_categories)
        if params.min_group_rows:
            _void_small_groups(histograms, thread, node, n_split_categories)
        chosen = evaluate_splits(evaluator, set_params, thread, node, feature, 0, n_split_categories, False)
        if chosen >= 0:
            categories = keys[len(keys) - chosen - 1 :] if end else keys[: chosen + 1]
            as_left = end and n_categories <= MANY_CATEGORIES
            _record(histograms, thread, node, categories, CATEGORIES_LEFT if as_left else CATEGORIES_RIGHT, 0)


@inline
def _mean_step(grad: float, hess: float) -> float:
    """A leaf's weight with no penalty or limit, which is what XGBoost orders categories by."""
    return -grad / hess if hess > 0.0 else 0.0


@inline
def _rank_categories(histograms: Histograms, thread: int, node: int, n_split_categories: int) -> int:
    """Puts the categories' weights in their keys, and adds the empty categories that a split could list.

    Returns the number of keys.
    """
    state, segment = histograms.state, histograms.scratch.segments[thread]
    count = segment[SEGMENT_LENGTH]
    keys = histograms.scratch.keys[thread]
    ranks = histograms.evaluator.gains[thread]
    for output in range(state.n_outputs):
        # With several outputs, a category ranks by how far its weights go in the direction of the node's.
        grad, hess = real_sums(state, output, state.totals[node][output])
        direction = _mean_step(grad, hess) if state.n_outputs > 1 else 1.0
        grads = histograms.evaluator.prefix_sums[thread][2 * output]
        hessians = histograms.evaluator.prefix_sums[thread][2 * output + 1]
        grad_unit, hess_unit = state.units[output][0], state.units[output][1]
        for k in range(count):
            grad = to_float(grads[k + 1] - grads[k]) * grad_unit
            hess = to_float(hessians[k + 1] - hessians[k]) * hess_unit + state.params.cat_smooth
            ranks[k] = (ranks[k] if output else 0.0) + direction * _mean_step(grad, hess)
    n_negative = n_positive = 0
    for k in range(count):
        keys[k] += sort_key(to_float32(ranks[k]))
        n_negative += ranks[k] < 0.0
        n_positive += ranks[k] > 0.0
    if state.params.cat_smooth:
        rows, n_keys = histograms.evaluator.prefix_sums[thread][2 * state.n_outputs + 1], 0
        for k in range(count):
            keys[n_keys] = keys[k]
            n_keys += rows[k + 1] - rows[k] >= state.params.cat_smooth
        return n_keys

    # An empty category weighs 0, so the first few and the last few may be within reach of an end.
    cells = histograms.cells[segment[SEGMENT_START] : segment[SEGMENT_START] + count]
    places = histograms.scratch.places[thread]
    first_cell = histograms.page.features[segment[SEGMENT_FEATURE]].first_cell
    n_categories = histograms.page.bins.counts[segment[SEGMENT_FEATURE]]
    n_keys = count
    for end in range(2):
        step, category, k = 1 - 2 * end, end * (n_categories - 1), end * (count - 1)
        stop = imin(n_keys + n_split_categories - (n_positive if end else n_negative), n_categories)
        while n_keys < stop:
            occupied = unsigned_below(k, count) and cells[k] - first_cell == category
            keys[n_keys], places[category] = category, k if occupied else NONE
            n_keys, k, category = n_keys + 1 - occupied, k + step * occupied, category + step
    return n_keys


@inline
def _list_singles(histograms: Histograms, thread: int, count: int, any_missing: int) -> None:
    """Each category alone, then no category; and after each, if there are missing values, the same with those."""
    prefix_sums = histograms.evaluator.prefix_sums[thread]
    start = histograms.scratch.segments[thread][SEGMENT_START]
    for channel in range(len(histograms.sums)):
        for k in range((count + 1) << any_missing):
            entry = k >> any_missing
            side = histograms.sums[channel][start + entry] if entry < count else pair(0, 0)
            side += histograms.evaluator.missing[thread][channel] if k & any_missing else pair(0, 0)
            prefix_sums[2 * channel][k], prefix_sums[2 * channel + 1][k] = side.grad, side.hess


@inline
def _list_sides(histograms: Histograms, thread: int, keys: I64, first: int, step: int, count: int) -> None:
    """Candidate k has the categories whose keys are at `first`, `first + step`, ... `first + k * step`."""
    prefix_sums, places = histograms.evaluator.prefix_sums[thread], histograms.scratch.places[thread]
    for channel in range(len(histograms.sums)):
        sums = histograms.sums[channel][histograms.scratch.segments[thread][SEGMENT_START] :]
        grad = 0
        hess = 0
        for k in range(count):
            place = places[keys[first + k * step] & CATEGORY_BITS]
            own, occupied = sums[imax(place, 0)], ~(place >> 63)
            grad, hess = grad + (own.grad & occupied), hess + (own.hess & occupied)
            prefix_sums[2 * channel][k], prefix_sums[2 * channel + 1][k] = grad, hess


@inline
def _void_small_groups(histograms: Histograms, thread: int, node: int, count: int) -> None:
    """Empties each candidate that adds too few rows to the last one that stands, or leaves too few out."""
    state, prefix_sums = histograms.state, histograms.evaluator.prefix_sums[thread]
    least, all_rows, passed = state.params.min_group_rows, state.totals[node][state.n_outputs].hess, 0
    for k in range(count):
        rows = prefix_sums[2 * state.n_outputs + 1][k]
        if rows - passed >= least and all_rows - rows >= least:
            passed = rows
        else:
            for sums in range(len(prefix_sums)):
                prefix_sums[sums][k] = 0


@inline
def _record(
    histograms: Histograms, thread: int, node: int, categories: I64, kind: int, with_missing: int
) -> None:
    state = histograms.state
    index = best_split_slot(state, node, thread)
    best_split, left_sums = state.best_splits.records[index], state.best_splits.left_sums[index]
    best_split.kind = kind
    best_split.n_split_categories = len(categories)
    best_split.default_left = with_missing ^ (kind == CATEGORIES_RIGHT)
    for k in range(len(categories)):
        state.best_splits.categories[index][k] = categories[k] & CATEGORY_BITS
    if kind == CATEGORIES_RIGHT:  # the side that was scored as the left one
        for channel in range(len(left_sums)):
            left_sums[channel] = state.totals[node][channel] - left_sums[channel]
