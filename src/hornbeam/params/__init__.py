"""Training parameters: one table that validates them and generates their reference page."""

from hornbeam.params.resolved import Params, explicit
from hornbeam.params.table import ALIASES, PARAMETERS, RETIRED

__all__ = ["ALIASES", "PARAMETERS", "RETIRED", "Params", "explicit"]
