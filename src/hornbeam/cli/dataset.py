"""Training data from files: the features, and the columns with other roles."""

import math
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hornbeam.cli.columns import Columns
from hornbeam.cli.options import Roles
from hornbeam.cli.training_files import Named, TrainingFiles, read_weights
from hornbeam.data.columns import CategoryColumn
from hornbeam.data.features import Features, read_features
from hornbeam.errors import XGBoostError
from hornbeam.estimators.labels import ClassLabels
from hornbeam.objectives.base import Task
from hornbeam.sklearn.samples import Sample
from hornbeam.tabular.cells import MISSING, Cells
from hornbeam.tabular.database import database
from hornbeam.tabular.libsvm import read_libsvm
from hornbeam.tabular.messages import counted, note
from hornbeam.tabular.options import Reading
from hornbeam.tabular.paths import are_libsvm
from hornbeam.training.splits import hold_out, units_of_groups

TOO_FEW_ROWS = "There are too few rows or groups to hold any out. Pass --validation 0."


@dataclass(frozen=True)
class Outline:
    """A summary of the training data, from which the task is inferred and the user is told what was read."""

    columns: Columns
    n_rows: int
    n_features: int
    n_groups: int
    targets: NDArray[Any]  # the target's values, ascending
    target_rows: NDArray[Any]  # how many rows have each
    lists_all_targets: bool = True

    def describe(self) -> str:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(self.columns.kinds).most_common())
        return f"{counted(self.n_rows, 'row')}, {counted(self.n_features, 'feature')} ({kinds or 'sparse'})"


class TrainingData(Protocol):
    """The rows of the training files: a `Dataset` in memory, or under `--memory-limit` a `StreamedDataset`."""

    @property
    def columns(self) -> Columns: ...

    def outline(self) -> Outline: ...

    def for_task(self, task: Task) -> TrainingData:
        """The rows as an estimator of this task needs them."""

    def split(self, task: Task, share: float, seed: int) -> tuple[Sample, Sample | None]:
        """The rows to train on, and any that are held out."""


@dataclass(frozen=True)
class Dataset:
    features: Features
    label: NDArray[Any]  # numbers, or objects holding text
    weight: NDArray[np.float64] | None
    groups: NDArray[np.intp] | None  # numbered from 0, in the order in which they first appear
    columns: Columns
    skipped: Sequence[int] = ()  # the files' rows that had no target

    def take(self, rows: NDArray[np.intp]) -> Dataset:
        return replace(
            self,
            features=self.features.take(rows),
            label=self.label[rows],
            weight=None if self.weight is None else self.weight[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def outline(self) -> Outline:
        if self.label.dtype == object:  # sorting all the texts would be slow
            targets, rows = counted_values(Counter(self.label.tolist()))
        else:
            targets, rows = np.unique(self.label, return_counts=True)
        n_groups = 0 if self.groups is None else int(self.groups.max()) + 1
        return Outline(self.columns, self.features.n_rows, self.features.n_features, n_groups, targets, rows)

    def for_task(self, task: Task) -> Dataset:
        """The rows as the task needs them: grouped by query for a ranker, and with integer labels for a classifier."""
        if task == "ranking" and self.groups is not None and (np.diff(self.groups) < 0).any():
            return self.take(np.argsort(self.groups, kind="stable"))
        return replace(self, label=labels_for(self.label, task))

    def sample(self, task: Task) -> Sample:
        """The rows as a `Sample`. A ranker's has one weight for each query."""
        if task != "ranking":
            return Sample(self.features, self.label, self.weight)
        weight = self.weight
        if weight is not None:
            _, firsts, queries = np.unique(np.asarray(self.groups), return_index=True, return_inverse=True)
            if (weight != weight[firsts][queries]).any():
                raise XGBoostError(
                    f"For ranking, {self.columns.weight!r} must be the same in all rows of a group."
                )
            weight = weight[firsts]
        return Sample(self.features, self.label, weight, qid=self.groups)

    def class_codes(self) -> NDArray[Any]:
        return ClassLabels.fit(self.label).encode(self.label)

    def split(self, task: Task, share: float, seed: int) -> tuple[Sample, Sample | None]:
        """Holds out a share of the groups, of each class, or of the rows."""
        if not share:
            return self.sample(task), None
        n_rows, codes = len(self.label), self.class_codes() if task == "classification" else None
        units = np.arange(n_rows) if self.groups is None else units_of_groups(self.groups, n_rows)
        is_held = np.zeros(n_rows, bool)
        try:
            is_held[hold_out(units, share, seed, codes if self.groups is None else None)[1]] = True
        except XGBoostError:
            raise XGBoostError(TOO_FEW_ROWS) from None
        if codes is not None and (unseen := ~np.isin(codes, codes[~is_held])).any():
            note("Some groups were not held out, as training needs their classes.")
            is_held &= ~np.isin(units, units[unseen])
        training, held = (self.take(np.flatnonzero(rows)).sample(task) for rows in (~is_held, is_held))
        return training, held if is_held.any() else None


def counted_values(counts: Mapping[Any, float]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The keys in order, and their counts."""
    values = sorted(counts)
    return np.array(values, object if isinstance(values[0], str) else np.float64), np.array(
        [counts[each] for each in values]
    )


def labels_for(label: NDArray[Any], task: Task) -> NDArray[Any]:
    if task != "classification" or label.dtype == object:
        return label
    if len(fractions := label[label != np.floor(label)]):
        raise XGBoostError(
            f"The target holds {fractions[0]}. To use such numbers as classes, name it in --categorical."
        )
    return label.astype(np.int64)


def load_dataset(paths: Sequence[str], roles: Roles, reading: Reading, numeric_target: bool) -> Dataset:
    if are_libsvm(paths):
        return _load_libsvm(paths, roles)
    with database(reading.threads) as engine:
        files = TrainingFiles(paths, engine, roles, reading, numeric_target)
        batches: list[Named] = files.survey(list)
    columns = files.columns

    def parts(name: str) -> list[Cells]:
        """Takes a column's cells out of the batches, so that they are freed once it is read."""
        return [batch.pop(name) for batch in batches]

    targets = parts(files.target)
    label = files.label(targets)
    totals = Totals(files.target)
    for cells, values in zip(targets, np.split(label, np.cumsum(list(map(len, targets)))), strict=False):
        totals.add(cells.path, values)
    totals.refuse()
    weight = read_weights(parts(columns.weight)) if columns.weight else None
    groups = _numbered(files.group(parts(columns.group))) if columns.group else None
    features = files.features(map(parts, columns.features), len(label))
    for place, name in enumerate(columns.features):
        if isinstance(column := features.column(place), CategoryColumn):
            _note_respellings(name, column)
    return Dataset(features, label, weight, groups, columns, files.skipped)


def _note_respellings(name: str, column: CategoryColumn) -> None:
    """Warns of two categories that differ only in case or form. They stay apart, as `mb` and `MB` may differ."""
    first_spellings: dict[str, str] = {}
    for text in column.values.tolist():
        if isinstance(text, str) and text not in MISSING:
            plain = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
            first = first_spellings.setdefault(plain, text)
            if first != text:
                return note(
                    f"Column {name!r} has both {first!r} and {text!r}, which count as two categories."
                )


def _numbered(column: CategoryColumn) -> NDArray[np.intp]:
    return _in_order_met(np.unique(column.values, return_inverse=True)[1][column.codes])


def _in_order_met(ids: NDArray[Any]) -> NDArray[np.intp]:
    _, firsts, numbers = np.unique(ids, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[numbers]


def _load_libsvm(paths: Sequence[str], roles: Roles) -> Dataset:
    if given := [name for name, value in vars(roles).items() if value]:
        raise XGBoostError(
            f"--{given[0]} does not apply to LIBSVM files, whose rows begin with label and qid."
        )
    batches = [rows for path in paths for rows in read_libsvm(path)]
    if not sum(len(rows.label) for rows in batches):
        raise XGBoostError(f"{paths[0]} has no rows of data.")
    width = max(rows.matrix.shape[1] for rows in batches)
    for rows in batches:
        rows.matrix.resize(len(rows.label), width)
    matrices, labels, qids = zip(*batches, strict=True)
    label, qid = np.concatenate(labels), np.concatenate(qids)
    if 0 < len(qid) < len(label):
        raise XGBoostError(f"Only {len(qid):,} of the {len(label):,} rows have a qid. Give all of them one.")
    features = read_features(sp.vstack(matrices, format="csr"))
    data = Dataset(features, label, None, _in_order_met(qid) if len(qid) else None, Columns())
    if 0 < len(kept := np.flatnonzero(~np.isnan(label))) < len(label):
        note(f"Skipped {counted(len(label) - len(kept), 'row')} with no label.")
        return replace(data.take(kept), skipped=np.flatnonzero(np.isnan(label)).tolist())
    return data


class Totals:
    """Detects a last row of totals, whose label is the sum of the labels above it."""

    def __init__(self, target: str) -> None:
        self._target = target
        # For each file, its last label, and the sum, count and greatest size of the nonzero ones above.
        self._files: dict[str, tuple[float, float, int, float]] = {}

    def add(self, path: str, label: NDArray[Any]) -> None:
        if label.dtype != object:
            last, total, count, greatest = self._files.get(path, (0.0, 0.0, 0, 0.0))
            above = np.append(last, label[:-1])
            count += int(np.count_nonzero(above))
            self._files[path] = label[-1], total + above.sum(), count, max(greatest, np.abs(above).max())

    def refuse(self) -> None:
        for path, (last, total, count, greatest) in self._files.items():
            if count >= 10 and abs(last) > greatest and math.isclose(last, total, rel_tol=1e-5):
                raise XGBoostError(
                    f"The last row of {path} seems to hold totals: its {self._target!r} is the sum of those "
                    "above. Remove it, or if it is data move it up."
                )
