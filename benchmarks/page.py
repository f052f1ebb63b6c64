"""Writes docs/benchmarks.md and its charts from the stored results."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks import charts
from benchmarks.libraries import LIBRARIES
from benchmarks.race import OURS, THREADS, Row, Suite
from benchmarks.results import MEMORY_NOISE_MB, Entry, Results
from hornbeam import __version__

NOTES_START = "<!-- Notes: text from here to the end mark is kept. The rest of the page is generated. -->"
NOTES_END = "<!-- End of notes -->"
INTRODUCTION = """\
`python -m benchmarks` measures everything here and writes this page. `benchmarks/README.md` has
its options. A speed-up is the rival's time divided by Hornbeam's, so a figure under 1x is a loss."""
METHOD = f"""\
- A cell holds the time, then the peak memory, then the loss on held-out rows, where these apply. The
  loss is RMSE (of log price for Ames), log loss or 1 - NDCG@10, unless its section says otherwise. Lower
  is better.
- Each library runs in its own process, on {THREADS} threads unless the row says otherwise, after a
  warm-up. Work shorter than half a second is repeated, up to five times, and the best time counts.
  Longer work runs once.
- Times include ingest. Hornbeam gets raw frames. A rival's time includes turning strings into the
  categories or codes that it needs.
- Memory is the rise in the resident set's peak during the first timed run, above the libraries and the
  input. Differences under {MEMORY_NOISE_MB} MB count as level.
- Unless the row says otherwise: depth 6, learning rate 0.1, L2 penalty 1, about 256 bins, and a hessian
  of at least 1 in a leaf where the library has such a limit. CatBoost grows its symmetric trees, with
  plain boosting and one Newton step. scikit-learn means `HistGradientBoosting`, except beside the
  classic estimators.
- Real sets are shuffled and split 80 to 20 (ranking sets by query); sizes in the tables are of whole
  real sets and of the training part of generated ones. At most 50,000 held-out rows are scored.
- A row's first rival is stopped after 20 s or 6 to 30 times Hornbeam's time, whichever is
  longer. The others are stopped at 2.5 times the first rival's time or 5 s after it, whichever is
  shorter, but not before 1 s or 1.5 times Hornbeam's time. A stopped rival shows as "over", and counts
  at that time in the means.
- † marks a rival's figure from an earlier run than Hornbeam's."""


def write(docs: Path, suites: Sequence[Suite], results: Results) -> Path:
    path = docs / "benchmarks.md"
    (docs / "images").mkdir(parents=True, exist_ok=True)
    earlier = path.read_text(encoding="utf-8") if path.exists() else ""
    notes = re.search(f"{re.escape(NOTES_START)}.*{re.escape(NOTES_END)}", earlier, re.DOTALL)
    blocks = [
        "# Benchmarks",
        INTRODUCTION,
        notes[0] if notes else f"{NOTES_START}\n\n{NOTES_END}",
        *_summary(suites, results),
        *(block for suite in suites for block in _section(suite, results, docs)),
        "## Method",
        METHOD,
        _runs(results),
    ]
    path.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    return path


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def cell(entry: Entry, separator: str = ", ") -> str:
    if entry.seconds is None:
        return f"failed ({entry.failed})" if entry.failed else entry.unsupported
    if entry.capped:
        return f"over {duration(entry.seconds)}"
    parts = [duration(entry.seconds)]
    if entry.peak_mb is not None:
        parts.append(f"{entry.peak_mb:.0f} MB")
    if "loss" in entry.figures:
        parts.append(f"{float(format(entry.figures['loss'], '.4g')):g}")
    return separator.join(parts)


def speed_up(results: Results, row: Row, rivals: Sequence[str]) -> str:
    ratio, rival = results.speed_up(row, rivals), results.fastest(row, rivals)
    if not ratio or not rival:
        return ""
    return f"{'over ' * results.entry(row, rival).capped}{ratio:.2f}x"


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join("| " + " | ".join(line) + " |" for line in [header, ["---"] * len(header), *lines])


def _summary(suites: Sequence[Suite], results: Results) -> list[str]:
    lines, losses, unmeasured = [], [], []
    for suite in suites:
        lines += [[each.what, each.measured] for each in suite.verdicts(results)]
        for row in suite.rows:
            if not results.entry(row).seconds:
                unmeasured.append(f"`{row.name}`")
            elif (ratio := results.speed_up(row, row.rivals)) and ratio < 1:
                winner = LIBRARIES[results.fastest(row, row.rivals) or ""].title
                losses.append([f"`{row.name}`", row.title, winner, f"{ratio:.2f}x"])
    blocks = ["## Summary", _table(["What", "Measured"], lines)]
    if unmeasured:
        blocks.append(f"Not measured: {', '.join(unmeasured)}.")
    lost = _table(["Row", "Work", "Fastest", "Speed-up"], losses)
    return [*blocks, "## Losses", lost if losses else "No rival is faster on any measured row."]


def _section(suite: Suite, results: Results, docs: Path) -> list[str]:
    rows = [row for row in suite.rows if results.entries(row)]
    if not rows:
        return []
    libraries = [name for name in LIBRARIES if any(name in results.entries(row) for row in rows)]
    crowded = any(len(results.entries(row)) > 2 for row in rows)
    header = ["Work", "Speed-up", *["On the fastest rival"] * crowded]
    header += [LIBRARIES[name].title for name in libraries]
    blocks = [
        f"## {suite.title}",
        suite.about + _measured_on(rows, results),
        _table(header, [_line(results, r, libraries, crowded) for r in rows]),
    ]
    for name, draw in suite.charts.items():
        image = f"images/benchmarks-{name}.png"
        if title := charts.save(draw, results, docs / image):
            blocks.append(f"![{title}]({image})")
    return blocks


def _measured_on(rows: Sequence[Row], results: Results) -> str:
    """Names any rows' release that is not the present one."""
    runs = {results.entry(row).run for row in rows}
    releases = {results.runs[run]["versions"].get(OURS) for run in runs if run in results.runs} - {
        __version__
    }
    every = all(results.runs[run]["versions"].get(OURS) != __version__ for run in runs if run in results.runs)
    which = "These figures" if every else "Some figures"
    return (
        f" {which} are of Hornbeam {', '.join(sorted(releases))}, on that release's hardware."
        if releases
        else ""
    )


def _line(results: Results, row: Row, libraries: Sequence[str], crowded: bool) -> list[str]:
    line = [f"{row.title}<br>`{row.name}`", speed_up(results, row, row.rivals[:1])]
    if crowded:
        line.append(speed_up(results, row, row.rivals))
    for library in libraries:
        entry = results.entry(row, library)
        stale = bool(entry.seconds) and entry.run != results.entry(row, OURS).run
        line.append(cell(entry, "<br>") + " †" * stale)
    return line


def _runs(results: Results) -> str:
    setups = {
        (run[:10], about["hardware"], ", ".join(" ".join(pair) for pair in about["versions"].items()))
        for run, about in results.runs.items()
    }
    return _table(["Date", "Hardware", "Versions"], sorted(setups))
