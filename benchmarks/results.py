"""Measurements, kept as JSON so that a partial run updates only its rows."""

import json
import os
import platform
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from benchmarks.race import OURS, Row, Verdict

MEMORY_NOISE_MB = 2


@dataclass
class Entry:
    """One library on one row."""

    seconds: float | None = None
    capped: bool = False  # stopped after `seconds`
    calls: int = 1
    peak_mb: float | None = None
    figures: dict[str, float] = field(default_factory=dict)
    unsupported: str = ""
    failed: str = ""
    run: str = ""


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        stored = json.loads(path.read_text()) if path.exists() else {"runs": {}, "rows": {}}
        self.runs: dict[str, dict[str, Any]] = stored["runs"]
        self._rows: dict[str, dict[str, Any]] = stored["rows"]

    def begin_run(self, distributions: Iterable[str]) -> str:
        run = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S")
        versions = {name: metadata.version(name) for name in distributions}
        self.runs[run] = {
            "hardware": _hardware(),
            "versions": {"Python": platform.python_version(), **versions},
        }
        return run

    def record(self, row: Row, entries: dict[str, Entry]) -> None:
        """Rivals that did not race keep their earlier entries, unless the work has changed."""
        merged = self.entries(row) | entries
        self._rows[row.name] = {
            "work": repr(row.work),
            "entries": {library: asdict(entry) for library, entry in merged.items()},
        }
        used = {entry["run"] for kept in self._rows.values() for entry in kept["entries"].values()}
        self.runs = {run: about for run, about in self.runs.items() if run in used}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".tmp")
        draft.write_text(json.dumps({"runs": self.runs, "rows": self._rows}, indent=1) + "\n")
        draft.replace(self.path)

    def entries(self, row: Row) -> dict[str, Entry]:
        stored = self._rows.get(row.name)
        if not stored or stored["work"] != repr(row.work):
            return {}
        return {library: Entry(**entry) for library, entry in stored["entries"].items()}

    def entry(self, row: Row, library: str = OURS) -> Entry:
        return self.entries(row).get(library, Entry())

    def speed_up(self, row: Row, rivals: Sequence[str] | None = None) -> float | None:
        """Against the fastest of `rivals`, by default the row's first. A capped rival counts at its cap."""
        ours, theirs = self.entry(row), self.fastest(row, row.rivals[:1] if rivals is None else rivals)
        if not ours.seconds or ours.capped or not theirs:
            return None
        return (self.entry(row, theirs).seconds or 0) / ours.seconds

    def fastest(self, row: Row, rivals: Sequence[str]) -> str | None:
        times = {rival: seconds for rival in rivals if (seconds := self.entry(row, rival).seconds)}
        return min(times, key=times.__getitem__, default=None)

    def speed_ups(self, rows: Iterable[Row], rivals: Sequence[str]) -> dict[str, float]:
        return {row.name: ratio for row in rows if (ratio := self.speed_up(row, rivals))}


def mean_verdict(what: str, ratios: dict[str, float], target: float) -> list[Verdict]:
    if not ratios:
        return []
    mean = statistics.geometric_mean(ratios.values())
    return [Verdict(what, f"{target:g}x", f"{mean:.2f}x over {len(ratios)} rows", mean >= target)]


def worst_verdict(what: str, ratios: dict[str, float], target: float) -> list[Verdict]:
    if not ratios:
        return []
    worst = min(ratios, key=ratios.__getitem__)
    reached = sum(ratio >= target for ratio in ratios.values())
    measured = f"{ratios[worst]:.2f}x on `{worst}`"
    return [Verdict(what, f"{target:g}x", measured, reached == len(ratios))]


def memory_verdict(what: str, results: Results, rows: Iterable[Row]) -> list[Verdict]:
    peaks = {row.name: (results.entry(row).peak_mb, results.entry(row, "xgboost").peak_mb) for row in rows}
    known = {name: (ours, theirs) for name, (ours, theirs) in peaks.items() if None not in (ours, theirs)}
    over = [
        f"`{name}` ({ours:.0f} against {theirs:.0f} MB)"
        for name, (ours, theirs) in known.items()
        if ours > theirs + MEMORY_NOISE_MB
    ]
    measured = f"at most XGBoost's on {len(known) - len(over)} of {len(known)} rows"
    measured += "; more on " * bool(over) + ", ".join(over)
    return [Verdict(what, "no more than XGBoost's", measured, not over)] if known else []


def _hardware() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    processor = models[0] if models else platform.machine()
    processor += f" ({llvm.get_host_cpu_name()})"
    return f"{processor}, {len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB, {platform.system()}"
