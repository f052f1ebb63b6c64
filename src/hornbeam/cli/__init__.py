"""The command line: a front on the estimators, for data in files."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if lacking := [name for name in ("typer", "rich", "duckdb") if find_spec(name) is None]:
        print(
            f"error: The command line needs {', '.join(lacking)}. Run: pip install 'hornbeam[cli]'",
            file=sys.stderr,
        )
        return 1
    from hornbeam.cli.app import run

    return run(sys.argv[1:] if arguments is None else list(arguments))
