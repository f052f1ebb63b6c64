"""What training derives from a matrix's features and weights, kept so that it is worked out once."""

from dataclasses import dataclass
from typing import NamedTuple

from hornbeam.binning.page import Page
from hornbeam.external.stored_runs import StoredRuns
from hornbeam.model.schema import Schema


class Binned(NamedTuple):
    schema: Schema
    max_bin: int
    page: Page


@dataclass
class MatrixCache:
    schema: Schema | None = None  # of a new model trained on the matrix
    binned: Binned | None = None
    runs: StoredRuns | None = (
        None  # sorted under `schema` by the first pass through an iterator, and used once
    )
