"""The error that Hornbeam raises for bad input."""


class XGBoostError(ValueError):
    """Bad data, parameters or model file. It keeps XGBoost's name so that `except` clauses keep working."""
