"""What commands print. Results go to standard output, and progress and notes to standard error."""

import json
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from hornbeam.callback.progress import Show
from hornbeam.tabular.messages import printable

_BAR_WIDTH = 24
_NAME_WIDTH = 40


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e18 else f"{value:,.5g}"


class Report:
    """A command's result: lines for a person, or with `--json` one object at the end."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.facts: dict[str, Any] = {}

    def line(self, title: str, text: str, **facts: Any) -> None:
        self.facts |= facts
        if not self.as_json:
            typer.echo(typer.style(f"{title:<11}", bold=True) + _encodable(printable(text)))

    def positive(self, label: Any) -> None:
        """Names the positive class, if there is one."""
        if label is not None:
            text = f"{label!r}, of which scores, margins and SHAP values speak"
            self.line("Positive", text, positive=label)

    def table(
        self, heads: Sequence[str], rows: Sequence[Sequence[str]], bars: Sequence[float] = (), **facts: Any
    ) -> None:
        """Prints a table with names on the left and figures on the right. A terminal also gets `bars`."""
        self.facts |= facts
        if self.as_json or not rows:
            return
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        table = Table(box=None, pad_edge=False)
        for place, head in enumerate(heads):
            table.add_column(_cell(head), justify="right" if place else "left", no_wrap=True)
        longest = max(bars, default=0) if sys.stdout.isatty() else 0
        mark = "━" if _encodable("━") == "━" else "="
        for place, row in enumerate(rows):
            bar = [Text(mark * round(_BAR_WIDTH * bars[place] / longest), "green")] if longest else []
            table.add_row(*map(_cell, row), *bar)
        print()
        # A narrow terminal must not cut figures short.
        Console(width=10_000, force_terminal=sys.stdout.isatty()).print(table)

    def finish(self) -> None:
        if self.as_json:
            print(json.dumps(strict_json(self.facts), indent=2))


def strict_json(value: Any) -> Any:
    """Replaces NaN and infinity, which JSON lacks, with None."""
    if isinstance(value, dict):
        return {key: strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(strict_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(text: str) -> Any:
    """Plain text, which Rich does not read as markup."""
    from rich.text import Text

    text = _encodable(printable(text))
    return Text(text if len(text) <= _NAME_WIDTH else f"{text[: _NAME_WIDTH - 13]}...{text[-10:]}")


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


@contextmanager
def progress(title: str, total: int | None = None, *, shown: bool = True) -> Iterator[Show]:
    """A bar that vanishes when done, and only on a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield lambda done, remark: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    notes = TextColumn("{task.description}", markup=False)
    columns = TextColumn(f"{title:<10}", "bold"), BarColumn(_BAR_WIDTH), TimeElapsedColumn(), notes
    with Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=5, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, remark: bar.update(task, completed=done, description=remark)
