"""The engine for a GPU. It sums the same integers as `hist` and runs the same search, so it grows the same trees."""
