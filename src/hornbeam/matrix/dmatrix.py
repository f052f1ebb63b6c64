"""`DMatrix`: features together with their labels, weights and groups."""

import io
import os
import threading
from collections.abc import Iterable
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from hornbeam.data.align import align
from hornbeam.data.columns import count_present, is_missing
from hornbeam.data.features import Categories, Features, read_features, row_indices
from hornbeam.data.info import RowInfo
from hornbeam.data.summary import learn_schema
from hornbeam.data.table import SparseTable
from hornbeam.errors import XGBoostError
from hornbeam.external.batches import BatchSource, Budget
from hornbeam.external.cache_file import check_labels
from hornbeam.external.iterator import ROW_FIELDS, DataIter, is_iterator
from hornbeam.formats.atomic import atomic_writer
from hornbeam.matrix.files import load_matrix, read_archive, write_archive
from hornbeam.matrix.first_pass import FirstPass, cache_directory, first_pass
from hornbeam.matrix.pages import MatrixCache, quantile_cut
from hornbeam.parallel.communicator import LOCAL, Communicator
from hornbeam.pickles import PickledByName

FeatureTypes = Iterable[str] | str | Categories
_FLOAT_FIELDS = (*(name for name in ROW_FIELDS if name not in ("group", "qid")), "feature_weights")


class DMatrix(PickledByName):
    """Data for training or prediction. It keeps a copy, so later changes to `data` do not reach it.

    Parameters
    ----------
    data
        An array, a sparse matrix, a frame, a `DataIter`, or a path: a file from `save_binary`, or text whose path
        ends in `?format=libsvm` or `?format=csv`. An iterator with a `cache_prefix` is kept on disk.
    label, weight, base_margin
        Each row's label or labels, its weight, and the margin that it starts from. Weights may be by group.
    missing
        A value that stands for "missing", besides NaN.
    feature_names, feature_types
        Each column's name and type, where "c" marks codes of categories. A frame brings its own.
    nthread
        Threads for binning; by default all.
    group, qid
        For ranking: the queries' sizes in row order, or each row's query id, ascending.
    label_lower_bound, label_upper_bound
        For `survival:aft`: the interval in which each row's time lies.
    feature_weights
        How likely column sampling is to draw each feature.
    enable_categorical
        If False, categories and text are refused.
    silent, data_split_mode
        XGBoost's. The first has no effect, and the second must be 0.

    Examples
    --------
    >>> import hornbeam as hb
    >>> matrix = hb.DMatrix([[1, float("nan")], [2, 5]], label=[0, 1], feature_names=["age", "score"])
    >>> matrix.num_row(), matrix.num_col(), matrix.num_nonmissing()
    (2, 2, 3)
    """

    features: Features
    _info: RowInfo  # replaced by the setters, never changed in place
    nthread: int | None
    cache: MatrixCache
    comm: Communicator = LOCAL  # a worker's shard has its own, which knows its rows' places in the whole data
    max_bin: int | None = None  # these two are set only in a matrix that is binned at once
    ref: DMatrix | None = None
    _borrows = _bins_at_once = False

    def __init__(
        self,
        data: Any,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Iterable[str] | None = None,
        feature_types: FeatureTypes | None = None,
        nthread: int | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        data_split_mode: int = 0,
    ) -> None:
        if data_split_mode != 0:
            raise XGBoostError("data_split_mode must be 0: data is only ever split by rows.")
        if nthread is not None and not isinstance(nthread, Integral):
            raise XGBoostError(f"nthread must be an integer, not {nthread!r}.")
        self.info, self.nthread, self.cache = RowInfo(), nthread, MatrixCache()
        reading: dict[str, Any] = {
            "missing": missing,
            "feature_names": feature_names,
            "feature_types": feature_types,
            "enable_categorical": enable_categorical,
        }
        given = label, weight, base_margin, group, qid, label_lower_bound, label_upper_bound
        fields = {name: value for name, value in zip(ROW_FIELDS, given, strict=True) if value is not None}
        if iterated := is_iterator(data):
            if fields:
                raise XGBoostError(f"With an iterator, `{min(fields)}` goes to `input_data` with each batch.")
            self.features, self.info, self.cache = self._read_batches(data, reading)
        else:
            data, from_file = load_matrix(data) if isinstance(data, str | os.PathLike) else (data, {})
            self.features = read_features(data, **reading)
            self._update(**from_file)
        self._update(**fields, feature_weights=feature_weights)
        if iterated:
            self._bin_batches()
        elif not self._borrows:
            self._take_snapshot()

    @classmethod
    def borrowing(cls, data: Any, label: Any = None, **keywords: Any) -> Self:
        """As `DMatrix(data, label, **keywords)`, but reading `data` in place, which must then stay unchanged."""
        matrix: Self = cls.__new__(cls)
        matrix._borrows = True
        cls.__init__(matrix, data, label, **keywords)
        return matrix

    @property
    def info(self) -> RowInfo:
        """The labels, weights and groups. The weights are checked here, since they may be set before their groups."""
        info = self._info
        info.check_weights(self.features.n_rows)
        return info

    @info.setter
    def info(self, info: RowInfo) -> None:
        self._info = info

    @property
    def cache_lock(self) -> threading.RLock:
        """The lock for changing the matrix or filling its cache, so that threads share one schema and one page."""
        return vars(self).setdefault("_lock", threading.RLock())

    def _take_snapshot(self) -> None:
        self.features = self.features.copy()

    def _read_batches(self, iterator: DataIter, reading: dict[str, Any]) -> FirstPass:
        directory = cache_directory(getattr(iterator, "cache_prefix", None))
        batches = BatchSource(iterator, reading, Budget(), directory, on_disk=directory is not None)
        found = first_pass(batches, keep_copy=True, sorting_threads=0)
        return found if directory else found._replace(features=found.features.whole())

    def _bin_batches(self) -> None:
        """Bins an iterator's data in subclasses. A plain matrix waits for training to say how."""

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = vars(self) | {"cache": MatrixCache(), "_lock": threading.RLock()}
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """The state to pickle, with the data as the bytes that `save_binary` writes."""
        with self.cache_lock:
            state = {name: value for name, value in vars(self).items() if name not in ("cache", "_lock")}
        write_archive(file := io.BytesIO(), state.pop("features").whole(), state.pop("_info"))
        return state | {"_archive": file.getvalue()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle of format version 1 holds `features` and `info` themselves, and no file.
        for name, value in state.items():
            setattr(self, name, value)
        self.cache = MatrixCache()
        if raw := self.__dict__.pop("_archive", None):
            (self.features, fields), self.info = read_archive(io.BytesIO(raw)), RowInfo()
            self._update(**fields)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.num_row()} rows, {self.num_col()} columns>"

    def num_row(self) -> int:
        """The number of rows."""
        return self.features.n_rows

    def num_col(self) -> int:
        """The number of features."""
        return self.features.n_features

    def num_nonmissing(self) -> int:
        """The number of values that are not missing."""
        return sum(_count_nonmissing(batch) for _, batch in self.features.batches())

    @property
    def feature_names(self) -> list[str] | None:
        """The columns' names, or None."""
        return None if self.features.names is None else list(self.features.names)

    @feature_names.setter
    def feature_names(self, names: Iterable[str] | None) -> None:
        with self.cache_lock:
            self._update(self.features.with_names(names))

    @property
    def feature_types(self) -> list[str] | None:
        """The columns' types, or None."""
        return None if self.features.types is None else list(self.features.types)

    @feature_types.setter
    def feature_types(self, types: FeatureTypes | None) -> None:
        with self.cache_lock:
            self._update(self.features.with_types(types))

    def set_info(
        self,
        *,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_names: Iterable[str] | None = None,
        feature_types: FeatureTypes | None = None,
        feature_weights: Any = None,
    ) -> None:
        """Sets several of the constructor's fields at once: all of them or, on an error, none."""
        with self.cache_lock:
            self._update(
                read_features(self.features, feature_names=feature_names, feature_types=feature_types),
                label=label,
                weight=weight,
                base_margin=base_margin,
                group=group,
                qid=qid,
                label_lower_bound=label_lower_bound,
                label_upper_bound=label_upper_bound,
                feature_weights=feature_weights,
            )

    def _update(self, features: Features | None = None, **fields: Any) -> None:
        with self.cache_lock:
            features, old = features or self.features, self._info
            info = old.updated(features.n_rows, features.n_features, groups_may_follow=True, **fields)
            reweighted = info.weight is not old.weight or info.group_starts is not old.group_starts
            if features is not self.features or reweighted:
                self.cache = MatrixCache()
            self.features, self.info = features, info

    def set_label(self, label: Any) -> None:
        """Sets each row's label, or its row of labels."""
        self._update(label=label)

    def set_weight(self, weight: Any) -> None:
        """Sets one weight per row, or one per group. The groups may be set before or afterwards."""
        self._update(weight=weight)

    def set_base_margin(self, margin: Any) -> None:
        """Sets the margin that each row starts from, in place of the intercept."""
        self._update(base_margin=margin)

    def set_group(self, group: Any) -> None:
        """Sets the number of rows in each query group."""
        self._update(group=group)

    def set_float_info(self, field: str, data: Any) -> None:
        """Sets the constructor's argument named `field` to `data`, for any that holds real numbers."""
        self._update(**{_known(field, _FLOAT_FIELDS): data})

    def set_float_info_npy2d(self, field: str, data: Any) -> None:
        """The same as `set_float_info(field, data)`."""
        self.set_float_info(field, data)

    def set_uint_info(self, field: str, data: Any) -> None:
        """Sets the `field` "group", "qid" or "group_ptr" to `data`. `get_uint_info` describes the last."""
        self._update(**{_known(field, ("group", "qid", "group_ptr")).replace("_ptr", "_starts"): data})

    def get_label(self) -> NDArray[np.floating[Any]]:
        """A copy of the labels, which is empty if there are none."""
        return self._exported("label")

    def get_weight(self) -> NDArray[np.floating[Any]]:
        """A copy of the weights, which is empty if there are none."""
        return self._exported("weight")

    def get_base_margin(self) -> NDArray[np.floating[Any]]:
        """A copy of the starting margins, which is empty if there are none."""
        return self._exported("base_margin")

    def get_group(self) -> NDArray[np.uint32]:
        """The number of rows in each query group."""
        return np.diff(self.get_uint_info("group_ptr"))

    def get_float_info(self, field: str) -> NDArray[np.floating[Any]]:
        """A copy of a field that `set_float_info` sets."""
        return self._exported(_known(field, _FLOAT_FIELDS))

    def get_uint_info(self, field: str) -> NDArray[np.uint32]:
        """The field "group_ptr": each group's first row, and then the number of rows."""
        _known(field, ("group_ptr",))
        return np.array([] if (starts := self._info.group_starts) is None else starts, np.uint32)

    def _exported(self, field: str) -> NDArray[np.floating[Any]]:
        """A copy of a field in float32, or in float64 if the values are too close together for float32."""
        values = getattr(self._info, field)
        check_labels(values)
        if values is None or not values.size:
            return np.empty(0, np.float32)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        with np.errstate(over="ignore"):
            single = values.astype(np.float32)
        least, most = float(values.min()), float(values.max())
        too_coarse = 0 < most - least < max(-least, most) / 1024 and not np.array_equal(single, values)
        return values.copy() if too_coarse else single

    def get_data(self) -> sp.csr_matrix:
        """The values that are not missing, as float32. A category appears as its code."""
        features = self.features.whole()
        schema = learn_schema(features)
        table = align(features, schema)
        if isinstance(table, SparseTable):
            rows = np.repeat(np.arange(table.n_rows), np.diff(table.row_starts))
            columns, values = table.columns, table.values
        else:
            dense = np.column_stack(table.values) if isinstance(table.values, list) else table.values
            rows, columns = np.divmod(np.arange(dense.size), max(self.num_col(), 1))  # type: ignore[assignment]
            values = dense.reshape(-1)
        kept = np.where(
            np.isin(columns, list(schema.categories)), values == values, ~is_missing(values, table.missing)
        )
        with np.errstate(over="ignore"):
            rows, columns, values = rows[kept], columns[kept], values[kept].astype(np.float32)
        for index, categories in schema.categories.items():
            if categories.coded:
                entries = columns == index
                values[entries] = categories.values[values[entries].astype(np.intp)]
        starts = np.searchsorted(rows, np.arange(self.num_row() + 1))
        return sp.csr_matrix((values, columns, starts), shape=(self.num_row(), self.num_col()))

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        """The categories that the rows hold, sorted. `to_arrow()` works whatever `export_to_arrow` says."""
        return Categories.of(learn_schema(self.features))

    def get_quantile_cut(self) -> tuple[NDArray[np.uint64], NDArray[np.float32]]:
        """Each feature's offset into the cut values, and those values."""
        if self.cache.binned is None and not self._bins_at_once:
            raise XGBoostError("The matrix has no cuts yet: train on it first, or use a QuantileDMatrix.")
        return quantile_cut(self)

    def slice(self, rindex: ArrayLike, allow_groups: bool = False) -> DMatrix:
        """A new matrix of the rows `rindex`. With `allow_groups`, groups are kept if the rows of each stay together."""
        if self.info.group_starts is not None and not allow_groups:
            raise XGBoostError("Slicing may cut this matrix's groups apart. Pass allow_groups=True to do so.")
        rows = row_indices(rindex, self.num_row())
        part = DMatrix.borrowing(self.features.take(rows), nthread=self.nthread)
        check_labels(self.info.label)
        part.info = self.info.take(rows)
        return part

    def save_binary(self, fname: str | os.PathLike[str], silent: bool = True) -> None:
        """Writes a file that `DMatrix(fname)` reads back, and XGBoost cannot. `silent` has no effect."""
        check_labels(self.info.label)
        features, info = self.features.whole(), self.info
        with atomic_writer(fname) as file:
            write_archive(file, features, info)


def _count_nonmissing(features: Features) -> int:
    values = features.values.values if isinstance(features.values, SparseTable) else features.values
    missing = np.nan if features.missing is None else features.missing
    return sum(count_present(part, missing) for part in (values if isinstance(values, list) else [values]))


def _known(field: str, fields: tuple[str, ...]) -> str:
    if field not in fields:
        raise XGBoostError(f"Unknown field {field!r}; use one of {fields}.")
    return field
