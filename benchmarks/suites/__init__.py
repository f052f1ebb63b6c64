"""The suites, in the page's order."""

from benchmarks.suites import (
    classic,
    cluster,
    curves,
    explain,
    external_memory,
    family,
    files,
    fits,
    native,
    objectives,
    prediction,
    processes,
    threads,
    untuned,
)

SUITES = [
    fits.SHAPES,
    fits.SETTINGS,
    untuned.SUITE,
    native.SUITE,
    threads.SUITE,
    cluster.SUITE,
    prediction.SUITE,
    explain.SUITE,
    files.SUITE,
    family.SUITE,
    objectives.SUITE,
    classic.SUITE,
    curves.EMPTY_COLUMNS,
    curves.BINS,
    processes.SUITE,
    external_memory.SUITE,
]
