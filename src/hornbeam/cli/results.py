"""Rows of results, written batch by batch to standard output or to a file that appears whole."""

import csv
import json
import os
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

from numpy.typing import NDArray

from hornbeam.cli.terminal import strict_json
from hornbeam.formats.atomic import atomic_writer
from hornbeam.tabular.database import database, identifier, literal, local_file
from hornbeam.tabular.numbers import PLAIN
from hornbeam.tabular.paths import COMPRESSORS

ResultColumns = list[tuple[str, NDArray[Any]]]
# Some reader ends a row or a cell at each of these, so a cell that holds one is quoted.
_BREAKS = "\r\n\v\f\x1c\x1d\x1e\x85\u2028\u2029\t;,"
_SQL_TYPES = dict(float32="FLOAT", float64="DOUBLE", int64="BIGINT", int32="BIGINT", bool="BOOLEAN")  # noqa: C408


def numbered(name: str, values: NDArray[Any]) -> ResultColumns:
    """One column of that name, or a numbered one for each of several outputs."""
    if values.ndim == 1:
        return [(name, values)]
    return [(f"{name}_{at}", each) for at, each in enumerate(values.T)]


def probabilities(classes: NDArray[Any], chances: NDArray[Any]) -> ResultColumns:
    return [(f"probability_{label}", column) for label, column in zip(classes, chances.T, strict=True)]


def write_results(batches: Iterable[ResultColumns], path: str | None, as_json: bool = False) -> int:
    """Writes the batches in the format that the path names, and counts the rows. At least one batch must come."""
    n_rows = 0

    def tallied() -> Iterator[ResultColumns]:
        nonlocal n_rows
        for batch in batches:
            n_rows += len(batch[0][1])
            yield _distinctly_named(batch)

    name = Path(path.lower() if path else "-.jsonl" if as_json else "-.csv")
    compressor = COMPRESSORS.get(name.suffix)
    ending = Path(name.stem).suffix if compressor else name.suffix
    with (
        atomic_writer(path) if path else nullcontext(sys.stdout.buffer) as plain,
        import_module(compressor).open(plain, "wb") if compressor else nullcontext(plain) as file,
    ):
        if ending == ".parquet":
            _write_parquet(tallied(), file)
        elif ending in (".json", ".jsonl", ".ndjson"):
            _write_json(tallied(), file, as_array=ending == ".json")
        else:
            _write_text(tallied(), file, "\t" if ending == ".tsv" else ",", guarded=True)
    return n_rows


def _distinctly_named(batch: ResultColumns) -> ResultColumns:
    named: dict[str, tuple[str, NDArray[Any]]] = {}
    for name, values in batch:
        while name in named:
            name += "_"
        named[name] = name, values
    return list(named.values())


def _as_text(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    first = next((letter for letter in text if letter.isprintable() and not letter.isspace()), " ")
    is_formula = unicodedata.normalize("NFKC", first)[0] in "=+-@" and not PLAIN.fullmatch(text)
    return "'" + text if is_formula else text


def _write_text(
    batches: Iterable[ResultColumns], file: BinaryIO, separator: str, guarded: bool
) -> ResultColumns:
    """Writes CSV or TSV, and returns the last batch. With `guarded`, no cell can run as a spreadsheet formula."""
    guard, ending = _as_text if guarded else str, _BREAKS.replace(separator, "")
    for number, batch in enumerate(batches):
        # The writer quotes the characters of its line terminator, which is then replaced by a plain one.
        lines: list[str] = []
        writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=separator, lineterminator=ending)
        if not number:
            writer.writerow(guard(name) for name, _ in batch)
        cells = [
            values.astype(str).tolist() if values.dtype.kind in "biufM" else map(guard, map(str, values))
            for _, values in batch
        ]
        writer.writerows(zip(*cells, strict=True))
        file.write(
            "".join(f"{line.removesuffix(ending)}\n" for line in lines).encode(errors="backslashreplace")
        )
    return batch


def _write_json(batches: Iterable[ResultColumns], file: BinaryIO, as_array: bool) -> None:
    """Writes one JSON object per line, inside an array if `as_array`."""
    file.write(b"[" if as_array else b"")
    before = ""
    for batch in batches:
        names = [name for name, _ in batch]
        # Through text, so that a float32 keeps its few digits.
        columns = [
            (each.astype(str).astype(float) if each.dtype.kind == "f" else each).tolist() for _, each in batch
        ]
        for row in zip(*columns, strict=True):
            line = json.dumps(strict_json(dict(zip(names, row, strict=True))), default=str)
            file.write(f"{before}{line}\n".encode())
            before = "," if as_array else ""
    file.write(b"]\n" if as_array else b"")


def _write_parquet(batches: Iterable[ResultColumns], file: BinaryIO) -> None:
    with database(threads=1) as (connection, folder):
        text, parquet = os.path.join(folder, "rows.csv"), os.path.join(folder, "rows.parquet")
        with open(text, "wb") as draft:
            batch = _write_text(batches, draft, ",", guarded=False)
        types = [f"c{i}: '{_SQL_TYPES.get(each.dtype.name, 'VARCHAR')}'" for i, (_, each) in enumerate(batch)]
        names = [f"c{at} AS {identifier(name)}" for at, (name, _) in enumerate(batch)]
        connection.execute(
            f"COPY (SELECT {', '.join(names)} FROM read_csv({local_file(text)}, auto_detect = false, "
            f"header = true, new_line = '\\n', hive_partitioning = false, columns = {{{', '.join(types)}}})) "
            f"TO {literal(parquet)} (FORMAT parquet)"
        )
        with open(parquet, "rb") as written:
            shutil.copyfileobj(written, file)
