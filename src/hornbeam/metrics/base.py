"""`Metric`, the base of the built-in metrics. Binding one to labels gives a `Scorer`, which scores margins."""

from collections.abc import Callable

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import Array, F64x2
from hornbeam.jit.intrinsics import call_kernel, copy, imin
from hornbeam.jit.kernel import kernel
from hornbeam.objectives import Objective, labels
from hornbeam.objectives.links import Link, Outputs
from hornbeam.objectives.rows import TILE, count_tasks, rows_of
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params

Scorer = Callable[[Array], float]  # takes (outputs, rows) margins, and does not change them


class Metric:
    maximised = False
    suffix = ""  # a pattern for what may follow the name
    usage = ""  # examples of valid names, for error messages

    def __init__(self, name: str, params: Params, objective: Objective) -> None:
        self.name, self.params, self.objective = name, params, objective
        self.user = f"The metric {name}"
        self.link = objective.metric_link
        number = name.removesuffix("-").partition("@")[2]
        self.argument = float(number) if number else None

    def bind(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> Scorer:
        raise NotImplementedError

    def single_labels(self, info: RowInfo, n_rows: int, domain: labels.Domain, comm: Communicator) -> Array:
        """The (rows, 1) labels of a metric that scores one output."""
        label = labels.checked_labels(info, n_rows, self.user, domain, comm, single=True)
        self.require_outputs(self.objective.n_outputs(1), 1)
        return label

    def require_outputs(self, n_outputs: int, wanted: int) -> None:
        if n_outputs != wanted:
            advice = " Use mlogloss, merror or auc." if self.params.num_class > 1 else ""
            raise XGBoostError(
                f"{self.user} scores {wanted} output(s) a row here, but the objective "
                f"{self.objective.name} gives {n_outputs}.{advice}"
            )


class _AllOutputs(Outputs):
    link: int
    out: F64x2


@kernel
def _all_outputs(job: _AllOutputs, task: int, thread: int) -> None:
    first, end = rows_of(job, task)
    for start in range(first, end, TILE):
        call_kernel(job.link, job, start, thread)
        count = imin(TILE, end - start)
        for output in range(len(job.out)):
            copy(job.out[output][start:], job.tiles[thread][output][:count])


def outputs_of(link: Link, margins: Array, pool: ThreadPool) -> Array:
    """Applies the link to all the margins, for metrics that need every output at once."""
    if link.fill is None:
        return margins
    job = _AllOutputs(link=link.fill.address, out=np.empty_like(margins), margins=margins)
    job.n_tasks, job.tiles = count_tasks(margins.size, pool), np.empty((pool.size, len(margins), TILE))
    pool.run(_all_outputs, job, job.n_tasks)
    return job.out


def ranking_scores(link: Link, margins: Array, pool: ThreadPool) -> Array:
    """Scores that order the rows as the outputs do: the margins if possible, since probabilities may round to ties."""
    return margins if link.keeps_order else outputs_of(link, margins, pool)
