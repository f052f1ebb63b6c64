"""`Booster`: a model, with its parameters. The base classes hold state, prediction and learning."""

import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import IO, Any, Self

from hornbeam.core.learning import BoosterLearning
from hornbeam.core.prediction import require_matrix
from hornbeam.core.state import ModelSource, Path
from hornbeam.data.align import check_columns
from hornbeam.data.categories import Categories
from hornbeam.data.matrix import DMatrix
from hornbeam.errors import XGBoostError
from hornbeam.formats.atomic import atomic_writer
from hornbeam.interop import convert_booster
from hornbeam.model import dumps, importance, tree_table
from hornbeam.model.model import Forest
from hornbeam.params import explicit


class Booster(BoosterLearning):
    """A trained model, or one in training.

    Parameters
    ----------
    params
        See docs/parameters.md. They override those of `model_file`.
    cache
        The training matrix, then any that will be evaluated.
    model_file
        A path, a model file's bytes, or a Booster to copy.
    custom_objective
        Whether the rounds will come from a custom objective. If not, the intercept is fitted at once;
        left unsaid, that waits for the first round.
    """

    def __init__(
        self,
        params: Mapping[str, Any] | Sequence[tuple[str, Any]] | None = None,
        cache: Sequence[DMatrix] | None = None,
        model_file: "ModelSource | Booster | None" = None,
        *,
        custom_objective: bool | None = None,
    ) -> None:
        super().__init__()
        if isinstance(model_file, Booster):
            self._become(model_file.snapshot)
        elif hasattr(model_file, "save_raw"):  # XGBoost's own
            self.load_model(model_file.save_raw())  # type: ignore[union-attr]
        elif model_file is not None:
            self.load_model(model_file)
        self.set_param(explicit(params))
        for matrix in cache or ():
            require_matrix(matrix)
        if cache and (custom_objective is not None or self.snapshot.source is None):
            self._prepare(cache[0], custom_objective)
        for matrix in cache or ():
            check_columns(matrix.features, self.model.schema)

    def __getitem__(self, rounds: int | slice | Any) -> Self:
        """A booster of some rounds. It keeps the intercept, and forgets `best_iteration`."""
        part = self.copy()
        forest = part.model.forest("Slicing")
        chosen = _chosen_rounds(rounds, forest.n_rounds)
        starts = forest.round_starts
        trees = [tree for index in chosen for tree in range(starts[index], starts[index + 1])]
        sliced = Forest(
            trees=[forest.trees[tree] for tree in trees],
            outputs=[forest.outputs[tree] for tree in trees],
            scales=None if forest.scales is None else [forest.scales[tree] for tree in trees],
            num_parallel_tree=forest.num_parallel_tree,
        )
        for index in chosen:
            sliced.round_starts.append(sliced.round_starts[-1] + starts[index + 1] - starts[index])
        part._adopt(replace(part.model, learner=sliced), part.params.given)
        part.set_attr(best_iteration=None, best_score=None)
        return part

    def __iter__(self) -> Iterator[Self]:
        whole = self.copy()
        return (whole[index] for index in range(whole.num_boosted_rounds()))

    def get_score(self, fmap: Path = "", importance_type: str = "weight") -> dict[str, Any]:
        """Each used feature's `weight` (its splits), `gain`, `cover`, `total_gain` or `total_cover`."""
        return importance.importance(self.model, importance_type, fmap)

    def get_fscore(self, fmap: Path = "") -> dict[str, Any]:
        return self.get_score(fmap)

    def get_dump(self, fmap: Path = "", with_stats: bool = False, dump_format: str = "text") -> list[str]:
        """Each tree as `text`, `json` or `dot`."""
        return dumps.dump(self.model, fmap, with_stats, dump_format)

    def dump_model(
        self, fout: Path | IO[str], fmap: Path = "", with_stats: bool = False, dump_format: str = "text"
    ) -> None:
        """Writes `get_dump` to a path or an open file, for reading. It cannot be loaded again."""
        trees = self.get_dump(fmap, with_stats, dump_format)
        if dump_format == "json":
            text = "[\n" + ",\n".join(trees) + "\n]"
        else:
            text = "".join(f"booster[{index}]:\n{tree}" for index, tree in enumerate(trees))
        if isinstance(fout, str | os.PathLike):
            with atomic_writer(fout) as file:
                file.write(text.encode())
        else:
            fout.write(text)

    def trees_to_dataframe(self, fmap: Path = "") -> Any:
        """A pandas frame with a row for each node."""
        return tree_table.trees_to_dataframe(self.model, fmap)

    def get_split_value_histogram(
        self, feature: str, fmap: Path = "", bins: int | None = None, as_pandas: bool = True
    ) -> Any:
        return tree_table.split_value_histogram(self.model, feature, fmap, bins, as_pandas)

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        return Categories.of(self.model.schema)

    def to_xgboost(self) -> Any:
        """A copy as an `xgboost.Booster`, for tools that accept no other. See docs/ecosystem.md."""
        return convert_booster(self.copy())


def _chosen_rounds(rounds: Any, n_rounds: int) -> range:
    if rounds is Ellipsis:
        return range(n_rounds)
    if isinstance(rounds, slice):
        first, last = (0 if end is Ellipsis else end for end in (rounds.start, rounds.stop))
        start, stop, step = first or 0, last or n_rounds, 1 if rounds.step is None else rounds.step
    elif isinstance(rounds, tuple):
        raise XGBoostError("Only supports slicing through 1 dimension, the rounds.")
    else:
        start, stop, step = operator.index(rounds), operator.index(rounds) + 1, 1
    if start < 0 or stop < 0 or step < 1:
        raise XGBoostError("Rounds are chosen by non-negative numbers, with a positive step.")
    if stop > n_rounds or (start >= n_rounds and stop == n_rounds):
        raise IndexError(f"Layer index out of range: the model has {n_rounds} rounds.")
    if start >= stop:
        raise XGBoostError(f"The slice {start}:{stop} holds no rounds.")
    return range(start, stop, step)
