"""A saved model, and new files read as it needs them."""

import re
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam import formats
from hornbeam.auto import AutoModel
from hornbeam.cli.columns import Columns
from hornbeam.core import Booster
from hornbeam.data.columns import CategoryColumn, Column
from hornbeam.data.features import Features, read_features
from hornbeam.errors import XGBoostError
from hornbeam.model.model import Model
from hornbeam.sklearn import XGBModel
from hornbeam.sklearn.classifier import XGBClassifier
from hornbeam.sklearn.ranker import XGBRanker
from hornbeam.sklearn.regressor import XGBRegressor
from hornbeam.tabular import open_table
from hornbeam.tabular.cells import Cells, Kind, tidied
from hornbeam.tabular.database import database
from hornbeam.tabular.libsvm import read_libsvm
from hornbeam.tabular.messages import note
from hornbeam.tabular.names import Header
from hornbeam.tabular.options import Reading
from hornbeam.tabular.paths import are_libsvm
from hornbeam.tabular.tables import Request

AnyModel = XGBModel | AutoModel
ESTIMATORS: dict[str, type[XGBModel]] = {
    "regression": XGBRegressor,
    "classification": XGBClassifier,
    "ranking": XGBRanker,
}
_BATCH_CELLS = 1_000_000
_KIND_OF_TIME: dict[str | None, Kind] = {"date": "date", "duration": "time", None: "number"}
_INTERVAL = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")


class ScoredRows(NamedTuple):
    features: Features
    ids: list[tuple[str, NDArray[Any]]]
    others: Mapping[str, Cells] = {}


def load_estimator(path: str, threads: int | None) -> AnyModel:
    """Loads a model file as an estimator. The objective picks which, since a file may not name one."""
    document = formats.read(path)
    if document.kind == formats.AUTO:
        return AutoModel.from_file(document).set_params(n_jobs=threads)
    booster = Booster({"nthread": threads}, model_file=document)
    is_classifier = "classes" in booster.model.extras
    task = "classification" if is_classifier else booster.snapshot.objective.task
    return ESTIMATORS[task].from_booster(booster, n_jobs=threads)


def model_of(estimator: AnyModel) -> Model:
    """The `Model` that gives the estimator's columns, objective and number of outputs."""
    return estimator.header_ if isinstance(estimator, AutoModel) else estimator.get_booster().model


def classes_by_output(estimator: AnyModel) -> NDArray[Any]:
    """A classifier's labels in the order of their codes, in which the positive one of two comes last."""
    classes = np.asarray(getattr(estimator, "classes_", ()))
    positive = getattr(estimator, "pos_label_", None)
    return classes[::-1] if classes.shape == (2,) and classes[0] == positive else classes


def positive_of(estimator: AnyModel) -> Any:
    """The positive class of a binary model, and otherwise None."""
    classes = classes_by_output(estimator)
    return classes.tolist()[1] if classes.shape == (2,) else None


def feature_names(model: Model) -> Sequence[str]:
    return model.schema.names or [f"f{column}" for column in range(model.schema.n_features)]


def _respelled(text: str) -> str:
    """One spelling for an interval of numbers, which may be written (1, 5] or (1.0, 5.0]."""
    if found := _INTERVAL.fullmatch(text):
        with suppress(ValueError):
            return f"{found[1]}{float(found[2])}, {float(found[3])}{found[4]}"
    return text


class _Feature:
    """Reads one column as training did. Without a record of that, the model's schema decides."""

    def __init__(self, model: Model, column: int, name: str, kind: Kind | None, saved: Columns) -> None:
        schema = model.schema
        categories = schema.categories.get(column)
        if kind is None and schema.time_kinds is not None and column not in schema.blank:
            kind = _KIND_OF_TIME[schema.time_kinds.get(column)]
        is_text = categories and not categories.coded and categories.values.dtype == object
        texts = categories.values.tolist() if categories and is_text else None
        self.is_text = bool(texts)
        self.is_unused = kind == "empty" or texts == []
        self._kind = kind
        is_long = (
            categories and categories.values.dtype.kind == "i" and (np.abs(categories.values) >= 2**53).any()
        )
        self._is_numeric_category = bool(kind == "category" or is_long) and not self.is_text
        self._version_1 = saved.is_version_1
        self._span = saved.span_of(name)
        self._category_of = {_respelled(tidied(text)): text for text in texts or ()}
        self._categories = set(texts or ())

    @property
    def as_text(self) -> bool:
        return self.is_text or self.is_unused or self._is_numeric_category

    def read(self, cells: Cells) -> Column:
        if self.is_unused:
            return np.full(len(cells), np.nan)
        if self._is_numeric_category:
            return cells.numeric_categories()
        if self._version_1 and cells.known in ("number", "time") and self._kind != "date":
            return cells.values(None)  # models of that version took numbers for seconds
        if not self.is_text:
            return cells.values(self._kind, self._span)
        column = cells.categories(spared=self._category_of)
        # A model from Python may have categories that differ only in their spaces, so exact matches come first.
        written = zip(cells.spellings(), column.values, strict=True)
        categories = [
            exact if exact in self._categories else self._category_of.get(_respelled(text), text)
            for exact, text in written
        ]
        return CategoryColumn(column.codes, np.array(categories, object))


def read_rows(
    model: Model,
    paths: Sequence[str],
    reading: Reading,
    ids: Sequence[str] | None,
    others: Sequence[Request] = (),
) -> Generator[ScoredRows]:
    """The files' rows in order, in batches of bounded size. They come with those `others` that the file has."""
    schema, saved = model.schema, Columns.of(model)
    if are_libsvm(paths):
        if ids or saved.features:
            raise XGBoostError("A LIBSVM file has no named columns, which this model or --id needs.")
        for path in paths:
            yield from (
                ScoredRows(read_features(rows.matrix), []) for rows in read_libsvm(path, schema.n_features)
            )
        return
    reading = replace(reading, na=[*saved.missing, *(reading.na or ())])
    kinds = dict(zip(saved.features, saved.kinds, strict=True))
    named = enumerate(feature_names(model))
    readers = [_Feature(model, column, name, kinds.get(name), saved) for column, name in named]
    size = max(_BATCH_CELLS // (schema.n_features + model.n_outputs + 4), 16)
    expected = [*feature_names(model), *(ids or ())]
    copied: list[str] | None = None
    with database(reading.threads) as engine:
        for path in paths:
            table = open_table(path, engine, reading, expected, version_1=saved.is_version_1)
            table.recall(saved.ways, [name for name, kind in kinds.items() if kind == "number"])
            if copied is None:
                copied = table.header.spelled(ids) if ids else _saved_ids(table.header, saved)
            extra = [each for each in others if table.header.find(each.name) is not None]
            names = schema.names or _by_position(
                table.header, model, [*copied, *(each.name for each in extra)]
            )
            requests = [Request(name, reader.as_text) for name, reader in zip(names, readers, strict=True)]
            for batch in table.batches([*requests, *(Request(name, True) for name in copied), *extra], size):
                values = [reader.read(cells) for reader, cells in zip(readers, batch.columns, strict=False)]
                texts = [
                    np.array(cells.texts(), object) for cells in batch.columns[len(readers) :][: len(copied)]
                ]
                found = zip(extra, batch.columns[len(readers) + len(copied) :], strict=True)
                features = Features(values, batch.n_rows, len(values), schema.names, from_frame=True)
                yield ScoredRows(
                    features,
                    list(zip(copied, texts, strict=True)),
                    {each.name: cells for each, cells in found},
                )


def _saved_ids(header: Header, saved: Columns) -> list[str]:
    for name in saved.ids:
        if header.find(name) is None:
            note(f"{header.path} has no id column {name!r}.")
    names = dict.fromkeys([*saved.ids, saved.group])
    return [name for name in names if name and header.find(name) is not None]


def _by_position(header: Header, model: Model, ids: Sequence[str]) -> Sequence[str]:
    """The file's columns to read for a model with no feature names: f0, f1, ... or else all but the ids."""
    names, width = feature_names(model), model.schema.n_features
    if all(header.find(name) is not None for name in names):
        return names
    skipped = {"", *header.spelled(ids)}
    if len(names := [name for name in header.names if name not in skipped]) != width:
        raise XGBoostError(
            f"The model has {width:,} unnamed features, and {header.path} has {len(names):,} columns. "
            "Give just those features, in order, or name them f0, f1, ...; --id sets a column aside."
        )
    return names
