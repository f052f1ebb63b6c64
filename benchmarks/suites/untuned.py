"""Shapes, seeds and settings that the engine was not tuned to, as a check on the other suites."""

from benchmarks.libraries import TRAINERS, Settings
from benchmarks.race import Row, Suite
from benchmarks.work import Fit


def _row(name: str, title: str, data: str, settings: Settings) -> Row:
    return Row(f"untuned/{name}", f"{title}, {settings.trees} rounds", Fit(data, settings), 2, TRAINERS)


SUITE = Suite(
    "Shapes that were not tuned to",
    "Chosen after tuning ended, with seeds of their own.",
    [
        _row("narrow", "700k x 5, depth 8", "narrow", Settings(40, depth=8)),
        _row("square", "3,000 x 350, 30% missing, depth 4", "square", Settings(60, depth=4)),
        _row("broad", "70k x 130, 63 leaves", "broad", Settings(20, leaves=63)),
        _row("sparse", "Sparse 90k x 700, depth 9", "short_sparse", Settings(15, depth=9)),
        _row("higgs", "HIGGS sample, 7,500 x 28, depth 5", "higgs_7k", Settings(150, depth=5)),
        _row(
            "diamonds",
            "Diamonds, 54k x 9, depth 10, 80% of rows",
            "diamonds",
            Settings(60, 10, row_share=0.8),
        ),
    ],
)
