"""Everything that a model file holds."""

from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError
from hornbeam.model.schema import Schema
from hornbeam.model.tree import Tree

LOSS_STATE = "loss"  # in `Model.extras`; for unbiased ranking it is {"ti+": [...], "tj-": [...]}


@dataclass(eq=False)
class Forest:
    """Trees in the order they were grown: by round, then by output, then by parallel index."""

    trees: list[Tree] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)  # the first output that each tree adds to
    round_starts: list[int] = field(default_factory=lambda: [0])  # each round's first tree, then the total
    scales: list[float] | None = None  # dropout's float32 multiplier for each tree
    num_parallel_tree: int = 1
    # While `process_type="update"` works through a forest: that forest, and how many rounds are done. Not saved.
    revising: tuple[Forest, int] | None = None

    @property
    def n_rounds(self) -> int:
        return len(self.round_starts) - 1

    def of_rounds(self, rounds: range) -> Forest:
        """A forest of just those rounds."""
        chosen = [range(*self.round_starts[index : index + 2]) for index in rounds]
        trees = [tree for each in chosen for tree in each]
        return Forest(
            trees=[self.trees[tree] for tree in trees],
            outputs=[self.outputs[tree] for tree in trees],
            round_starts=[0, *accumulate(map(len, chosen))],
            scales=None if self.scales is None else [self.scales[tree] for tree in trees],
            num_parallel_tree=self.num_parallel_tree,
        )

    def first_rounds(self, n_rounds: int) -> Forest:
        """A forest of the first `n_rounds` rounds, with lists of its own."""
        n_trees = self.round_starts[n_rounds]
        return replace(
            self,
            trees=self.trees[:n_trees],
            outputs=self.outputs[:n_trees],
            round_starts=self.round_starts[: n_rounds + 1],
            scales=None if self.scales is None else self.scales[:n_trees],
        )


@dataclass(eq=False)
class Linear:
    coefficients: NDArray[np.float32]  # (features, outputs)
    bias: NDArray[np.float32]  # (outputs,)
    n_rounds: int = 0

    def first_rounds(self, n_rounds: int) -> Linear:
        """A copy. A linear model keeps only its latest weights, so `n_rounds` must be all of its rounds."""
        assert n_rounds == self.n_rounds
        return replace(self)


@dataclass(eq=False)
class Model:
    schema: Schema
    learner: Forest | Linear
    base_score: NDArray[np.float64]  # (outputs,): the intercept, on the scale that XGBoost stores it
    # The parameters that were set, by canonical name. Always holds "objective", and "num_class" if it applies.
    params: dict[str, Any]
    float64_output: bool = False  # float32 is too coarse for the labels' spread around their offset
    attributes: dict[str, str] = field(default_factory=dict)  # what `Booster.attr` shows
    extras: dict[str, Any] = field(default_factory=dict)  # JSON values that callers save, such as classes

    @property
    def n_outputs(self) -> int:
        return len(self.base_score)

    def forest(self, user: str) -> Forest:
        """The trees, or an error that names the `user` that needs them."""
        if not isinstance(self.learner, Forest):
            raise XGBoostError(f"{user} needs trees, and this model's booster is gblinear.")
        return self.learner
