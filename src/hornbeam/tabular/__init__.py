"""CSV, Parquet and LIBSVM files as people save them, read for the command line: from bytes to typed columns."""

from collections.abc import Collection
from importlib.util import find_spec

from hornbeam.tabular.database import Database
from hornbeam.tabular.options import Reading
from hornbeam.tabular.parquet import ColumnarParquetFile, ParquetFile
from hornbeam.tabular.paths import format_of
from hornbeam.tabular.tables import TableFile, TextFile


def open_table(
    path: str,
    database: Database,
    options: Reading,
    expected: Collection[str],
    *,
    in_passes: bool = False,
    version_1: bool = False,
) -> TableFile:
    if format_of(path) != "parquet":
        return TextFile(path, database, options, expected)
    reader = ColumnarParquetFile if in_passes and find_spec("pyarrow") else ParquetFile
    return reader(path, database, options, version_1)
