"""Joins the commands, and turns every failure into one line."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

import hornbeam
from hornbeam.cli.commands import explain, predict, report, train, warmup
from hornbeam.cli.options import with_option_groups
from hornbeam.tabular.messages import printable

app = typer.Typer(
    add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
)
for _command in (train.train, predict.predict, train.cv, explain.explain, report.report, warmup.warmup):
    app.command()(with_option_groups(_command))


@app.callback(invoke_without_command=True)
def _top(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Gradient boosting on CSV, TSV, Parquet and LIBSVM files."""
    if version:
        print(f"hornbeam {hornbeam.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def run(arguments: list[str]) -> int:
    try:
        with _terminating_cleanly():
            status = typer.main.get_command(app).main(arguments, "hornbeam", standalone_mode=False)
            sys.stdout.flush()
        return status or 0
    except KeyboardInterrupt, typer.Abort:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if os.environ.get("HORNBEAM_TRACEBACK"):
            raise
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):  # as DuckDB reports it
            return 130
        print("error:", printable(" ".join(_describe(error).splitlines())), file=sys.stderr)
        return getattr(error, "exit_code", 1)


def _describe(error: Exception) -> str:
    if hasattr(error, "format_message"):
        return f"{error.format_message()} (See --help.)"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory."
    if isinstance(error, ValueError | ImportError | NotImplementedError):
        return str(error).replace("`pos_label`", "--positive")
    return f"{type(error).__name__}: {error} (Set HORNBEAM_TRACEBACK=1 to see where.)"


@contextmanager
def _terminating_cleanly() -> Iterator[None]:
    """Makes SIGTERM unwind the stack as Ctrl-C does, so that drafts and temporary files are removed."""

    def leave(number: int, frame: Any) -> None:
        raise SystemExit(128 + number)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
