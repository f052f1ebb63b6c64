"""What commands print. Results go to standard output, and progress and notes to standard error."""

import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hornbeam.tabular.messages import printable

_BAR_WIDTH = 24
_NAME_WIDTH = 40

Update = Callable[[int, str], None]  # the steps done, and a remark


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
            _show((f"{title:<11}", "bold"), (printable(text), ""))

    def positive(self, label: Any) -> None:
        """Names the positive class, if there is one."""
        if label is not None:
            self.line(
                "Positive", f"{label!r}, of which scores, margins and SHAP values speak", positive=label
            )

    def table(
        self, heads: Sequence[str], rows: Sequence[Sequence[str]], bars: Sequence[float] = (), **facts: Any
    ) -> None:
        """Names on the left and figures on the right. A terminal also gets `bars`."""
        self.facts |= facts
        if self.as_json or not rows:
            return
        from rich.cells import cell_len

        cells = [[_shortened(printable(cell)) for cell in row] for row in (heads, *rows)]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        longest = max(bars, default=0) if sys.stdout.isatty() else 0
        print()
        for place, row in enumerate(cells):
            pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            text = "  ".join([row[0] + pads[0], *map(str.__add__, pads[1:], row[1:])])
            bar = "  " + "━" * round(_BAR_WIDTH * bars[place - 1] / longest) if place and longest else ""
            _show((text, "" if place else "bold"), (bar, "green"))

    def finish(self) -> None:
        if self.as_json:
            print(json.dumps(strict_json(self.facts), indent=2))


def strict_json(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(strict_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _shortened(text: str) -> str:
    return text if len(text) <= _NAME_WIDTH else f"{text[: _NAME_WIDTH - 13]}...{text[-10:]}"


def _show(*parts: tuple[str, str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    parts = tuple(
        (text.encode(encoding, "backslashreplace").decode(encoding), style) for text, style in parts
    )
    if not sys.stdout.isatty():
        print("".join(text for text, _ in parts), flush=True)
        return
    from rich.console import Console
    from rich.text import Text

    Console().print(Text.assemble(*parts), soft_wrap=True)


@contextmanager
def progress(title: str, total: int | None = None, *, shown: bool = True) -> Iterator[Update]:
    """A bar that vanishes when done, and only on a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield lambda done, remark: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn(f"{title:<10}", "bold"),
        BarColumn(_BAR_WIDTH),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=5, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, remark: bar.update(task, completed=done, description=remark)
