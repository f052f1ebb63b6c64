"""`hornbeam warmup`."""

import time
from typing import Annotated

from typer import Option

from hornbeam import precompile
from hornbeam.cli.options import AsJson
from hornbeam.cli.terminal import Report, progress
from hornbeam.jit import cache
from hornbeam.tabular.messages import counted


def warmup(
    *,
    level: Annotated[
        list[str] | None, Option(help="An instruction-set level, such as x86-64-v3. Repeat it for several.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compile every kernel now, so that no later run waits. For container images."""
    started, folder = time.perf_counter(), cache.directory()
    with progress("Compiling", 100) as update:
        count = precompile.warmup(
            level or (), lambda done, total: update(100 * done // total, f"{done} of {total}")
        )
    seconds, report = time.perf_counter() - started, Report(as_json)
    report.line(
        "Ready", f"{counted(count, 'kernel')}, in {seconds:.1f} s", kernels=count, seconds=round(seconds, 3)
    )
    report.line("Cache", str(folder), cache=str(folder))
    report.finish()
