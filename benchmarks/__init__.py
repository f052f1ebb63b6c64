"""Races Hornbeam against other libraries: `python -m benchmarks --help`."""
