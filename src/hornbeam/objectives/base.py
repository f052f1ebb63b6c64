"""`Objective`: a loss, with everything that training, prediction and model files need to know of it."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import Array
from hornbeam.jit.kernel import Kernel
from hornbeam.objectives import labels, links, statistics
from hornbeam.objectives.rows import GradientJob
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.steps import Step
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params

POSITIVE_WEIGHT_SECTION = "reg_loss_param", ("scale_pos_weight",)
Task = Literal["regression", "classification", "ranking"]
OBJECTIVES: dict[str, type[Objective]] = {}  # every class that has a `name`


_HALF = np.array(0.5, np.float32)  # NumPy compares with an array much sooner than with a Python number


class Objective:
    """The base of the built-in objectives. A custom one subclasses `hornbeam.objective.Objective`, as in XGBoost.

    By default the loss is a sum over rows, with one `derivatives` kernel, and starts from the mean label.
    """

    name: str
    task: Task = "regression"
    default_metric: str
    readable_metrics: tuple[str, ...] = ()  # what the command line reports, if not just the default

    # The loss.
    derivatives: Kernel
    job_type = GradientJob  # the struct that `derivatives` takes
    domain = labels.FINITE  # the values that a label may take
    constant_hessian = False
    hessian_follows_label = False  # whether tiny labels give tiny hessians
    scales_positives = False  # whether `scale_pos_weight` applies
    weights_only_scale = True  # whether a row's weight does nothing but multiply its own gradient and hessian

    # The outputs.
    link: links.Link = links.IDENTITY
    multi_target = True  # whether each column of labels gets an output
    predicts_label = False  # whether outputs are in the labels' units
    is_multiclass = False  # whether there is an output for each class
    # Turns margins into probabilities, for classifiers that predict something else.
    to_chances: Callable[[Array], Array] | None = None

    # The parameters.
    levels: str | None = None  # the required parameter that lists each output's quantile or expectile
    # Where XGBoost's files keep this loss's parameters, and their names. Parameters of our own need no section.
    file_section: tuple[str, tuple[str, ...]] = "", ()
    # More objects, which old releases of XGBoost need. They change no prediction.
    old_file_sections: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            OBJECTIVES[cls.name] = cls

    def __init__(self, params: Params) -> None:
        self.params, self.n_levels = params, len(getattr(params, self.levels) or ()) if self.levels else 1
        if not self.n_levels or (self.is_multiclass and not params.num_class):
            raise XGBoostError(f"The objective {self.name} needs `{self.levels or 'num_class'}`.")

    @property
    def metric_link(self) -> links.Link:
        """The link that turns margins into the predictions that metrics score."""
        return self.link

    def n_outputs(self, n_label_columns: int) -> int:
        if self.params.num_class > 1 and not self.is_multiclass:
            raise XGBoostError(
                f"`num_class`={self.params.num_class} does not work with the objective {self.name}. "
                "Remove it, or use multi:softprob."
            )
        if not self.multi_target:
            labels.require_single(n_label_columns, self.user)
        return self.params.num_class if self.is_multiclass else n_label_columns * self.n_levels

    @property
    def user(self) -> str:
        """The objective's name as error messages give it."""
        return f"The objective {self.name}"

    def to_margin(self, base_score: Array) -> Array:
        return self.link.to_margin(np.array(base_score, np.float64))

    def transform(self, margins: Array) -> Array:
        """Turns (rows, outputs) margins, which it may overwrite, into predictions."""
        return self.link.outputs(margins)

    def to_classes(self, predictions: Array) -> Array:
        """Turns a classifier's predictions, as `transform` gives them, into class codes."""
        return np.greater(predictions, _HALF)

    def needs_float64_output(self, info: RowInfo, comm: Communicator) -> bool:
        """Whether float32 is too coarse, or too narrow, for the differences between these labels."""
        if not self.predicts_label:
            return False
        n_rows = 0 if info.label is None else len(info.label)
        label = labels.checked_labels(info, n_rows, self.user, labels.FINITE, comm)
        weight = labels.row_weights(info, n_rows)
        for column in label.T:
            least, low, high, most = statistics.quantiles(column, weight, (0, 0.25, 0.75, 1), comm).tolist()
            spread, size = (high - low) or (most - least), max(abs(least), abs(most))
            # Float32 has 24 bits, and at least 12 should be left for the signal.
            if 0 < spread < max(abs(low), abs(high)) * 2.0**-12 or size > 1e38 or 0 < size < 1e-30:
                return True
        return False

    # Training. The methods after `bind` work only on what it returns.

    def bind(
        self,
        info: RowInfo,
        n_rows: int,
        pool: ThreadPool,
        comm: Communicator,
        state: dict[str, Any] | None = None,
    ) -> Self:
        """A copy that holds this worker's checked labels and weights. `state` is that of an earlier fit."""
        bound = copy.copy(self)
        bound.hold_rows(info, n_rows, pool, comm)
        if state:
            bound.resume(state)
        return bound

    def hold_rows(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> None:
        self.pool, self.comm = pool, comm
        self.label, self.weight = self.read_labels(info, n_rows), self.read_weights(info, n_rows)
        labels.require_above_underflow(self.label if self.predicts_label else None, self.weight, comm)
        self.n_margins = self.n_outputs(self.label.shape[1])
        self.job: Any = self.job_type(
            positive_weight=self.params.scale_pos_weight if self.scales_positives else 1.0
        )
        self.job.hold(self.label, self.weight, self.n_margins, pool)
        self.state: dict[str, Any] = {}  # JSON values that a resumed fit needs back
        self.prepare(info)

    def read_labels(self, info: RowInfo, n_rows: int) -> Array:
        return labels.checked_labels(info, n_rows, self.user, self.domain, self.comm)

    def read_weights(self, info: RowInfo, n_rows: int) -> Array | None:
        return labels.row_weights(info, n_rows)

    def prepare(self, info: RowInfo) -> None:
        """Sets up whatever else this loss needs in `job`, once the labels and weights are in place."""

    def leave_out_weights(self) -> None:
        """Gives unweighted gradients from now on, except that a row of weight zero still gets zeros."""
        assert self.weight is not None
        self.job.weight = np.minimum(self.weight, 1)

    def resume(self, state: dict[str, Any]) -> None:
        """Restores the `state` that an earlier fit saved."""

    def gradients(self, margins: Array, out: Array, round_index: int) -> None:
        """Writes each row's gradient and then its hessian to `out`, which is float32 (outputs, 2 * rows)."""
        job = self.job
        job.point_at(margins)
        job.write_to(out)
        self.compute(round_index)

    def compute(self, round_index: int) -> None:
        self.job.run(self.derivatives, self.pool)

    def step(self) -> Step | None:
        """The last call of `gradients` as a step for kernels, or None if this loss needs Python in each round."""
        if type(self).compute is not Objective.compute or self.job.label_file is not None:
            return None
        return self.pool.step(self.derivatives, self.job, self.job.n_tasks)

    def intercept(self) -> Array:
        """The `base_score` to start from, with one value per output."""
        return self.mean_labels()

    def mean_labels(self) -> Array:
        """Each label column's weighted mean. The weights include `scale_pos_weight` if it applies."""
        factor, means = self.job.positive_weight, []
        for column in self.label.T:
            weight = self.weight
            if factor != 1:
                weight = np.where(column == 1, factor, 1.0) * (1.0 if weight is None else weight)
            means.append(statistics.mean(column, weight, self.comm))
        return np.array(means)
