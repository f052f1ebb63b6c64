"""DuckDB, kept to local files. Text enters its SQL only through the functions here."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple


class Database(NamedTuple):
    connection: Any
    folder: str  # private, and removed afterwards


@contextmanager
def database(threads: int | None) -> Iterator[Database]:
    import duckdb

    with TemporaryDirectory(prefix="hornbeam-") as folder:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,  # it would keep a streamed file in memory
            "temp_directory": folder,
            # On a wide table their time grows with the square of the columns, or faster.
            "disabled_optimizers": "common_subexpressions,in_clause",
        }
        with duckdb.connect(config=settings | ({"threads": threads} if threads else {})) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield Database(connection, folder)


def literal(text: str) -> str:
    """Quotes text as an SQL string. Binding a parameter instead would make DuckDB import pandas, which is slow."""
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def local_file(path: str) -> str:
    """Quotes a path so that DuckDB reads exactly this file, and takes it for neither a URL nor a pattern."""
    return literal(glob.escape(os.path.abspath(path)))
