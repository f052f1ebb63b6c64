"""How Hornbeam's time and memory change with the number of threads."""

from benchmarks.libraries import Settings
from benchmarks.race import Row, Suite, Verdict
from benchmarks.results import Results
from benchmarks.work import Fit


def _row(name: str, data: str, threads: int, trees: int = 100) -> Row:
    title = f"{name.title()}, {trees} rounds, `n_jobs={threads}`"
    return Row(f"threads/{name}-{threads}", title, Fit(data, Settings(trees, threads=threads)), rivals=())


_PAIRS = {
    "Tall": (_row("tall", "tall", 1), _row("tall", "tall", 2)),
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
    few, many = results.entry(_PAIRS["Tall"][1]).peak_mb, results.entry(_CROWD).peak_mb
    if few and many:
        measured = f"{many:.0f} MB against {few:.0f} MB on two threads"
        verdicts.append(Verdict("Tall, memory at `n_jobs=32`", "under 2x", measured, many < 2 * few))
    return verdicts


SUITE = Suite(
    "Threads",
    "The 32-thread row is there for its memory; its time means little on fewer cores.",
    [*(row for rows in _PAIRS.values() for row in rows), _CROWD],
    _verdicts,
)
