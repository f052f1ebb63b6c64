"""Damaged files that open are safe to use."""

from pathlib import Path

from support.processes import run

HERE = Path(__file__).parent


def test_mutated_files_that_load_stay_within_bounds_when_used():
    script = f"import runpy; runpy.run_path({str(HERE / 'use_mutated_files.py')!r})['main'](0, 1000)"
    assert int(run(script, NUMBA_BOUNDSCHECK=1)) > 100
