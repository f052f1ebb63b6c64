"""Where a round's trees grow: one after another on all the threads, or side by side on one thread each."""

from typing import NamedTuple

from hornbeam.binning.page import Page
from hornbeam.boosting.gradient_booster import PredictionCache, TrainingContext
from hornbeam.numerics.integers import round_up
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.tree.engine import RowSet
from hornbeam.tree.grower import Grower
from hornbeam.tree.sampling import RowSampler

LANES_PER_THREAD = 8
LANE_ROWS = 1 << 21  # over all the lanes, since each has its own working memory
ROWS_PER_CELL = 8  # a cell's histograms take about as much memory as this many rows
SHARING_ROWS = 6000  # a thread that shares a tree loses about as much time as this many rows take


class Workplace(NamedTuple):
    """All that one tree at a time needs."""

    grower: Grower
    sampler: RowSampler | None
    row_sets: dict[PredictionCache, RowSet]


def choose_pools(context: TrainingContext, page: Page, n_trees: int, revises: bool) -> list[ThreadPool]:
    """The fit's own pool or, if a round's `n_trees` are each too small to keep its threads busy, some *lanes*.

    A lane is a pool of one thread. Its tree needs no waiting between steps, and stays in one core's cache.
    """
    params, pool = context.params, context.pool
    n_lanes = min(n_trees, pool.size * LANES_PER_THREAD)
    needs_python = (
        revises or context.comm.size > 1 or page.window_rows or params.sampling_method == "gradient_based"
    )
    # The trees of a forest add to the same margins, which must happen in order.
    if pool.size == 1 or n_lanes == 1 or needs_python or params.num_parallel_tree > 1:
        return [pool]
    waiting = round_up(n_lanes, pool.size) / n_lanes - 1  # for the last lanes to end, as a share of the work
    is_small = n_lanes * (page.n_rows + ROWS_PER_CELL * len(page.feature_of_cell)) <= LANE_ROWS
    if not is_small or waiting * page.n_rows > SHARING_ROWS * pool.size:
        return [pool]
    return [ThreadPool(1) for _ in range(n_lanes)]
