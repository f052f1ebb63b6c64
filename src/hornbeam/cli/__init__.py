"""The command line: a front on the estimators, for data in files."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec

_LIBRARIES = {"duckdb": "duckdb", "dateutil": "python-dateutil", "rich": "rich", "typer": "typer"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if lacking := [package for module, package in _LIBRARIES.items() if find_spec(module) is None]:
        remedy = f"Run: pip install {' '.join(lacking)}"
        print(f"error: The command line needs {', '.join(lacking)}. {remedy}", file=sys.stderr)
        return 1
    from hornbeam.cli.app import run

    return run(sys.argv[1:] if arguments is None else list(arguments))
