"""Races Hornbeam against the installed rivals, and writes docs/benchmarks.md."""

import argparse
import sys
import tempfile
import time
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks import datasets, page
from benchmarks.libraries import LIBRARIES
from benchmarks.measure import measure, preload
from benchmarks.race import OURS, Bench, Row, Unsupported
from benchmarks.results import Entry, Results
from benchmarks.suites import SUITES

ROOT = Path(__file__).resolve().parents[1]
OUR_CAP = 900.0


def parse_arguments() -> argparse.Namespace:
    installed = [name for name, library in LIBRARIES.items() if name != OURS and library.installed()]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", default=["*"], metavar="PATTERN", help="suites or rows: shapes, '*/tall*'")
    add("--rivals", nargs="*", default=installed, choices=installed, help="default: all that are installed")
    add("--large", action="store_true", help="add the large rows")
    add("--quick", action="store_true", help="check the benchmarks on tiny sizes, in a temporary folder")
    add("--out", type=Path, help="keep the results and the page under this folder, not in the checkout")
    add("--list", action="store_true", help="name the chosen rows and stop")
    add("--page", action="store_true", help="rewrite the page from the stored results and stop")
    return parser.parse_args()


def chosen_rows(patterns: list[str], large: bool) -> list[Row]:
    def matches(row: Row, pattern: str) -> bool:
        return fnmatchcase(row.name, pattern) or fnmatchcase(row.name, f"{pattern}/*")

    rows = [row for suite in SUITES for row in suite.rows if large or not row.large]
    for pattern in patterns:
        if not any(matches(row, pattern) for row in rows):
            sys.exit(f"No row matches {pattern!r}. `--list --large` names them all.")
    return [row for row in rows if any(matches(row, pattern) for pattern in patterns)]


def time_cap(row: Row, library: str, earlier: dict[str, Entry]) -> float:
    """Long enough to tell who wins and whether the target is met. The page's method states this rule."""
    if library == OURS:
        return OUR_CAP
    took = {name: (entry.seconds or 0) * entry.calls for name, entry in earlier.items()}
    if library == row.rivals[0] or not took.get(row.rivals[0]):
        return max(20, 3 * (row.target or 2) * took[OURS])
    first = took[row.rivals[0]]
    return max(1, min(2.5 * first, first + 5), 1.5 * took[OURS])


def race(row: Row, bench: Bench, rivals: list[str], run: str) -> dict[str, Entry]:
    if row.work.data:
        datasets.load(bench, row.work.data)
    entries: dict[str, Entry] = {}
    for library in [OURS, *row.rivals[:1], *(rival for rival in row.rivals[1:] if rival in rivals)]:
        if LIBRARIES[library].installed() and (library == OURS or rivals):
            entries[library] = measure(row.work, bench, library, time_cap(row, library, entries))
            entries[library].run = run
    return entries


def race_all(rows: list[Row], rivals: list[str], quick: bool, results: Results) -> list[str]:
    """Returns the trials that failed."""
    libraries = [LIBRARIES[name] for name in dict.fromkeys([OURS, "xgboost", "sklearn", *rivals])]
    preload(["benchmarks.suites", *(library.module for library in libraries)])
    run = results.begin_run([*filter(None, (library.installed() for library in libraries)), "numba", "numpy"])
    start, failures = time.perf_counter(), []
    with tempfile.TemporaryDirectory(prefix="hornbeam-bench-") as scratch:
        for row in rows:
            try:
                entries = race(row, Bench(Path(scratch), quick), rivals, run)
            except Unsupported as reason:
                print(f"{row.name}: skipped, as {reason}")
                continue
            results.record(row, entries)
            failures += [f"{row.name} ({name})" for name, entry in entries.items() if entry.failed]
            cells = "; ".join(f"{name} {page.cell(entry)}" for name, entry in entries.items())
            ratio = page.speed_up(results, row, row.rivals[:1])
            print(f"[{time.perf_counter() - start:3.0f} s] {row.name} {ratio}: {cells}", flush=True)
    return failures


def main() -> None:
    options = parse_arguments()
    rows = chosen_rows(options.only, options.large)
    if options.list:
        print("\n".join(f"{row.name:34}{row.title}" for row in rows))
        return
    root = options.out or (Path(tempfile.mkdtemp(prefix="hornbeam-quick-")) if options.quick else ROOT)
    results = Results(root / "benchmarks" / "results.json")
    failures = [] if options.page else race_all(rows, options.rivals, options.quick, results)
    print("Wrote", page.write(root / "docs", SUITES, results))
    for suite in SUITES:
        if not set(map(id, rows)).isdisjoint(map(id, suite.rows)):
            short = [
                row for row in suite.rows if (ratio := results.speed_up(row)) and ratio < (row.target or 0)
            ]
            for row in short:
                print(
                    f"Missed: {row.name} is {results.speed_up(row):.2f}x, against a target of {row.target:g}x"
                )
            for each in suite.verdicts(results):
                print(
                    f"{'Met' if each.met else 'Missed'}: {each.what} is {each.measured}, against {each.target}"
                )
    if failures:
        sys.exit("Failed: " + ", ".join(failures))


if __name__ == "__main__":
    main()
