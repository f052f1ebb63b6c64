"""Training data from files: the features, and the columns with other roles."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hornbeam.cli.cells.column import MISSING, Cells, Kind
from hornbeam.cli.cells.joining import as_categories, as_labels, as_numbers, joined_kind, refuse_missing
from hornbeam.cli.columns import Columns
from hornbeam.cli.files.database import database
from hornbeam.cli.files.libsvm import read_libsvm
from hornbeam.cli.files.names import Header, folded
from hornbeam.cli.files.paths import are_libsvm
from hornbeam.cli.files.tables import Request, open_table
from hornbeam.cli.options import Reading, Roles
from hornbeam.cli.terminal import counted, listed, note
from hornbeam.data.columns import CategoryColumn, Column
from hornbeam.data.features import Features, read_features
from hornbeam.errors import XGBoostError

FEATURE_TYPES = {"category": "c", "boolean": "i"}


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
    if roles.target is None:
        raise XGBoostError("Name the column to predict with --target.")
    with database(reading.threads) as engine:
        tables = [open_table(path, engine, reading, [roles.target]) for path in paths]
        header = tables[0].header
        columns, categorical = assign_roles(header, roles)
        refuse_new_columns(header, [table.header for table in tables[1:]])
        names = [*columns.features, *filter(None, (columns.target, columns.weight, columns.group))]
        requests = [Request(name, name in categorical or name == columns.group) for name in names]
        batches = [batch for table in tables for batch in table.batches(requests)]
    n_rows = sum(batch.n_rows for batch in batches)
    if not n_rows:
        raise XGBoostError(f"{paths[0]} has no rows of data.")
    parts = {name: [batch.columns[place] for batch in batches] for place, name in enumerate(names)}
    del batches

    label = as_labels(parts[columns.target or ""], numeric_target, columns.target in categorical)
    _refuse_totals(parts[columns.target or ""], label)
    weight = read_weights(parts[columns.weight]) if columns.weight else None
    groups = _groups(parts[columns.group]) if columns.group else None
    kinds: list[Kind] = []
    values: list[Column] = []
    for name in columns.features:
        cells = parts.pop(name)
        kinds.append("category" if name in categorical else joined_kind(cells))
        values.append(as_categories(cells) if kinds[-1] == "category" else as_numbers(cells, kinds[-1]))
        if isinstance(column := values[-1], CategoryColumn):
            _note_respellings(name, column)
    types = tuple(FEATURE_TYPES.get(kind, "float") for kind in kinds)
    features = Features(values, n_rows, len(values), columns.features, types, from_frame=True)
    columns = replace(columns, kinds=tuple(kinds), missing=tuple(reading.na or ()))
    return Dataset(features, label, weight, groups, columns)


def assign_roles(header: Header, roles: Roles) -> tuple[Columns, list[str]]:
    def one(name: str | None) -> str | None:
        return None if name is None else header.names[header.require([name])[0]]

    target, weight, group = one(roles.target), one(roles.weight), one(roles.group)
    ids, dropped = header.spelled(roles.id), header.spelled(roles.drop)
    taken = Counter(filter(None, [target, weight, *dropped, *{group, *ids}]))
    if twice := [name for name, count in taken.items() if count > 1]:
        raise XGBoostError(f"Column {twice[0]!r} is given two roles. Keep one of the options that name it.")
    if unnamed := [place + 1 for place, name in enumerate(header.names) if not name]:
        note(f"Ignored column {listed(unnamed)} of {header.path}, for want of a name.")
    features = tuple(name for name in header.names if name and name not in taken)
    if not features:
        raise XGBoostError(f"{header.path} has no columns left to learn from.")
    columns = Columns(features, (), target, weight, group, tuple(ids), tuple(dropped))
    return columns, header.spelled(roles.categorical)


def refuse_new_columns(first: Header, others: list[Header]) -> None:
    known = {"", *map(folded, first.names)}
    for header in others:
        if new := [name for name in header.names if folded(name) not in known]:
            raise XGBoostError(f"{header.path} has the column {listed(new)}, which {first.path} lacks.")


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


def _refuse_totals(targets: list[Cells], label: NDArray[Any]) -> None:
    """A row of sums under a table, in any language, would otherwise be learnt as one huge example."""
    for cells, values in zip(targets, np.split(label, np.cumsum(list(map(len, targets)))), strict=False):
        above = values[:-1]
        if label.dtype == object or np.count_nonzero(above) < 10 or abs(values[-1]) <= np.abs(above).max():
            continue
        if math.isclose(values[-1], above.sum(), rel_tol=1e-5):
            raise XGBoostError(
                f"The last row of {cells.path} seems to hold totals: its {cells.name!r} is the sum of those "
                "above. Remove it, or if it is data move it up."
            )


def read_weights(parts: list[Cells]) -> NDArray[np.float64]:
    weights = as_numbers(parts, "number").astype(np.float64)
    refuse_missing(parts, ~(np.isfinite(weights) & (weights >= 0)), "a finite weight of 0 or more")
    return weights


def _groups(parts: list[Cells]) -> NDArray[np.intp]:
    column: CategoryColumn = as_categories(parts)
    refuse_missing(parts, column.codes < 0, "a group")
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
    return Dataset(features, label, None, _in_order_met(qid) if len(qid) else None, Columns())
