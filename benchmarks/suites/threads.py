"""How Hornbeam's time and memory change with the number of threads."""

import time
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

from benchmarks.libraries import Settings
from benchmarks.race import Bench, Row, Suite, Trial, Verdict
from benchmarks.results import Results
from benchmarks.work import Fit
from hornbeam.binning import cuts
from hornbeam.binning.cuts import map_blocks
from hornbeam.parallel.thread_pool import ThreadPool


@dataclass(frozen=True)
class WatchedFit(Fit):
    """Also finds the time outside the steps that are spread over threads."""

    def trial(self, bench: Bench, library: str) -> Trial:
        plain, spread, pool_run = super().trial(bench, library), [0.0], ThreadPool.run

        def timed_run(pool: ThreadPool, task: Any, job: Any, n_tasks: int) -> None:
            before, start = spread[0], time.perf_counter()
            pool_run(pool, task, job, n_tasks)
            if n_tasks > 1:  # `run` may call itself, so this replaces what the inner call added
                spread[0] = before + time.perf_counter() - start

        def timed_blocks(*arguments: Any) -> Any:
            start, found = time.perf_counter(), map_blocks(*arguments)
            spread[0] += time.perf_counter() - start
            return found

        def run() -> tuple[Any, float]:
            spread[0], start = 0.0, time.perf_counter()
            with (
                mock.patch.object(ThreadPool, "run", timed_run),
                mock.patch.object(cuts, "map_blocks", timed_blocks),
            ):
                return plain.run(), time.perf_counter() - start - spread[0]

        return replace(plain, run=run, judge=lambda result: {**plain.judge(result[0]), "serial": result[1]})


def _row(name: str, data: str, threads: int, trees: int = 100, kind: type[Fit] = Fit) -> Row:
    title = f"{name.title()}, {trees} rounds, `n_jobs={threads}`"
    return Row(f"threads/{name}-{threads}", title, kind(data, Settings(trees, threads=threads)), rivals=())


_PAIRS = {
    "Tall": (_row("tall", "tall", 1), _row("tall", "tall", 2, kind=WatchedFit)),
    "Covertype": (_row("covertype", "covertype_binary", 1), _row("covertype", "covertype_binary", 2)),
}
_CROWD = _row("tall", "tall", 32, trees=10)


def _verdicts(results: Results) -> list[Verdict]:
    verdicts = []
    for name, rows in _PAIRS.items():
        one, two = map(results.entry, rows)
        if one.seconds and two.seconds:
            gain = one.seconds / two.seconds
            verdicts.append(Verdict(f"{name}, two threads against one", "1.8x", f"{gain:.2f}x", gain >= 1.8))
            if "serial" in two.figures:
                share = two.figures["serial"] / one.seconds
                measured = f"{share:.1%} outside parallel steps; {max(2 / gain - 1, 0):.1%} by Amdahl's law"
                verdicts.append(Verdict(f"{name}, serial share", "under 3%", measured, share < 0.03))
    few, many = results.entry(_PAIRS["Tall"][1]).peak_mb, results.entry(_CROWD).peak_mb
    if few and many:
        measured = f"{many:.0f} MB against {few:.0f} MB on two threads"
        verdicts.append(Verdict("Tall, memory at `n_jobs=32`", "under 2x", measured, many < 2 * few))
    return verdicts


SUITE = Suite(
    "Threads",
    "The serial share is the time that a two-thread fit spends outside `ThreadPool.run` calls of several "
    "tasks and the threaded sorting of columns, over the one-thread time. "
    "Amdahl's estimate also counts uneven tasks and the memory bandwidth "
    "that the cores share. "
    "The 32-thread row is there for its memory; its time means little on fewer cores.",
    [*(row for rows in _PAIRS.values() for row in rows), _CROWD],
    _verdicts,
)
