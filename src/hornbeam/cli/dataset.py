"""Training data from files: the features, and the columns with other roles."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hornbeam.cli.columns import Columns
from hornbeam.cli.options import Roles
from hornbeam.cli.totals import Totals
from hornbeam.cli.training_files import Named, TrainingFiles, read_weights
from hornbeam.data.columns import CategoryColumn
from hornbeam.data.features import Features, read_features
from hornbeam.errors import XGBoostError
from hornbeam.tabular.cells import MISSING, Cells
from hornbeam.tabular.database import database
from hornbeam.tabular.libsvm import read_libsvm
from hornbeam.tabular.messages import counted, note
from hornbeam.tabular.options import Reading
from hornbeam.tabular.paths import are_libsvm


@dataclass(frozen=True)
class Dataset:
    features: Features
    label: NDArray[Any]  # numbers, or objects holding text
    weight: NDArray[np.float64] | None
    groups: NDArray[np.intp] | None  # numbered from 0, in the order in which they first appear
    columns: Columns

    def take(self, rows: NDArray[np.intp]) -> "Dataset":
        return replace(
            self,
            features=self.features.take(rows),
            label=self.label[rows],
            weight=None if self.weight is None else self.weight[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def describe(self) -> str:
        text = f"{counted(self.features.n_rows, 'row')}, {counted(self.features.n_features, 'feature')}"
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(self.columns.kinds).most_common())
        return f"{text} ({kinds or 'sparse'})"


def load_dataset(paths: Sequence[str], roles: Roles, reading: Reading, numeric_target: bool) -> Dataset:
    if are_libsvm(paths):
        return _load_libsvm(paths, roles)
    with database(reading.threads) as engine:
        files = TrainingFiles(paths, engine, roles, reading, numeric_target)
        batches: list[Named] = files.survey(list)
    columns = files.columns

    def parts(name: str) -> list[Cells]:
        """Each column's cells are let go once it is read."""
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
    return Dataset(features, label, weight, groups, columns)


def _note_respellings(name: str, column: CategoryColumn) -> None:
    """They stay apart, since codes such as `mb` and `MB` may well mean two things."""
    first_spellings: dict[str, str] = {}
    for text in column.values.tolist():
        if isinstance(text, str) and text not in MISSING:
            first = first_spellings.setdefault(
                unicodedata.normalize("NFKC", text).casefold().rstrip("."), text
            )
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
        return data.take(kept)
    return data
