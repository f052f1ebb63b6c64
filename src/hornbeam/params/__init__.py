"""Training parameters: one table that validates them and generates their reference page."""

from hornbeam.params.parsing import explicit
from hornbeam.params.resolved import Params
from hornbeam.params.table import ALIASES, PARAMETERS, RETIRED

__all__ = ["ALIASES", "PARAMETERS", "RETIRED", "Params", "explicit"]
