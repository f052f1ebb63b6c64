"""The files that a DMatrix reads: LIBSVM, CSV, and the archive that `save_binary` writes."""

import json
import os
import zipfile
from dataclasses import replace
from typing import IO, Any
from urllib.parse import parse_qsl

import numpy as np
import scipy.sparse as sp

from hornbeam.data.columns import CategoryColumn, Column, readable
from hornbeam.data.features import Features, read_features
from hornbeam.data.info import RowInfo
from hornbeam.data.table import SparseTable
from hornbeam.errors import XGBoostError
from hornbeam.model.schema import TIME_KINDS

_VERSION = 1
_OPTIONS = {"libsvm": {"indexing_mode"}, "csv": {"label_column", "weight_column", "delimiter"}}
Loaded = tuple[Any, dict[str, Any]]  # features in some container, and fields for `RowInfo.updated`


def load_matrix(location: str | os.PathLike[str]) -> Loaded:
    path, query = os.fspath(location), ""
    if "?" in path and not os.path.exists(path):
        path, query = path.rsplit("?", 1)
    if "#" in query:
        raise NotImplementedError("External memory (a path ending in '#cache') is not supported.")
    options = dict(parse_qsl(query))
    kind = options.pop("format", None)
    path = os.path.expanduser(path)
    if not os.path.isfile(path):
        raise XGBoostError(f"There is no file {path!r}.")
    if kind is None and zipfile.is_zipfile(path):
        read: Any = read_archive
    elif kind in _OPTIONS:
        read = _read_csv if kind == "csv" else _read_libsvm
    else:
        raise XGBoostError(
            f"{path!r} is not a whole file from Hornbeam's save_binary. "
            "For text, end the path with '?format=libsvm' or '?format=csv'."
        )
    if unknown := options.keys() - _OPTIONS.get(kind or "", set()):
        raise XGBoostError(f"Unknown option {min(unknown)!r} for the file {path!r}.")
    try:
        return read(path, **options)
    except Exception as error:  # the readers of text, zip and arrays share no error type
        raise XGBoostError(f"Cannot read {path!r} as {kind or 'a saved DMatrix'}: {error}") from None


def write_archive(file: IO[bytes], features: Features, info: RowInfo) -> None:
    """Writes an .npz archive that holds no pickle."""
    arrays = {f"info_{name}": array for name, array in info.arrays().items()}
    text: dict[int, list[str]] = {}
    values = features.values
    if isinstance(values, SparseTable):
        arrays |= {"stored": values.values, "columns": values.columns, "row_starts": values.row_starts}
    elif isinstance(values, np.ndarray):
        arrays["matrix"] = values
    else:
        for index, column in enumerate(values):
            if not isinstance(column, CategoryColumn):
                arrays[f"column_{index}"] = column
                continue
            arrays[f"codes_{index}"] = column.codes
            if column.declared is not None:
                arrays[f"declared_{index}"] = column.declared
            if column.is_text:
                text[index] = column.values.tolist()
            else:
                arrays[f"values_{index}"] = column.values
    header = {name: getattr(features, name) for name in ("names", "types", "missing", "from_frame")}
    header |= {"version": _VERSION, "shape": (features.n_rows, features.n_features), "text": text}
    header |= {"time_kinds": features.time_kinds, "arrays": list(arrays)}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(file, **arrays)  # type: ignore[arg-type]


def read_archive(source: str | IO[bytes]) -> Loaded:
    with (
        open(source, "rb") if isinstance(source, str) else source as file,
        np.load(file, allow_pickle=False) as archive,
    ):
        arrays = dict(archive)
    header = json.loads(arrays["header"].tobytes())
    if header["version"] != _VERSION:
        raise ValueError(f"it has version {header['version']}, and needs a later Hornbeam")
    if lost := set(header["arrays"]) - arrays.keys():
        raise ValueError(f"it has lost its array {min(lost)!r}")
    n_rows, n_features = map(int, header["shape"])
    if "stored" in arrays:
        parts = arrays["stored"], arrays["columns"], arrays["row_starts"]
        data = sp.csr_array(parts, shape=(n_rows, n_features))
    elif "matrix" in arrays:
        data = arrays["matrix"]
    else:
        columns = [_saved_column(arrays, header["text"], index, n_rows) for index in range(n_features)]
        data = Features(columns, n_rows, n_features)
    features = read_features(
        data, missing=header["missing"], feature_names=header["names"], feature_types=header["types"]
    )
    info = {name.removeprefix("info_"): array for name, array in arrays.items() if name.startswith("info_")}
    if (time_kinds := header.get("time_kinds")) is not None:
        time_kinds = {int(index): kind for index, kind in time_kinds.items()}
        dense_columns = range(0 if "stored" in arrays else n_features)
        if not all(index in dense_columns and kind in TIME_KINDS for index, kind in time_kinds.items()):
            raise ValueError("its list of date columns is damaged")
    return replace(features, from_frame=bool(header["from_frame"]), time_kinds=time_kinds), info


def _saved_column(arrays: dict[str, Any], text: dict[str, list[str]], index: int, n_rows: int) -> Column:
    numbers, codes, declared = (arrays.get(f"{part}_{index}") for part in ("column", "codes", "declared"))
    if any(array is not None and array.shape != (n_rows,) for array in (numbers, codes, declared)):
        raise ValueError(f"column {index} does not have {n_rows} rows")
    if numbers is not None:
        return readable(numbers)
    texts = text.get(str(index))
    values = arrays[f"values_{index}"] if texts is None else np.array([*map(str, texts)], object)
    if codes is None or codes.dtype.kind != "i" or ((codes < -1) | (codes >= len(values))).any():
        raise ValueError(f"column {index} has damaged category codes")
    return CategoryColumn(codes, values, declared)


def _read_libsvm(path: str, indexing_mode: str = "0") -> Loaded:
    from sklearn.datasets import load_svmlight_file

    # As in XGBoost: 0 keeps the file's indices, a positive mode counts from 1, a negative one guesses.
    zero_based = "auto" if int(indexing_mode) < 0 else int(indexing_mode) == 0
    matrix, label, qid = load_svmlight_file(path, zero_based=zero_based, query_id=True)
    return matrix, {"label": label, "qid": qid}


def _read_csv(path: str, label_column: str = "-1", weight_column: str = "-1", delimiter: str = ",") -> Loaded:
    def number(cell: str) -> float:
        return float(cell) if cell.strip() else np.nan

    dialect: dict[str, Any] = {"delimiter": delimiter, "comments": None, "quotechar": '"'}
    table = np.loadtxt(path, converters=number, ndmin=2, encoding="utf-8-sig", **dialect)
    places = {"label": int(label_column), "weight": int(weight_column)}
    places = {name: place for name, place in places.items() if place >= 0}
    info = {name: table[:, place] for name, place in places.items()}
    return np.delete(table, list(places.values()), axis=1) if places else table, info
