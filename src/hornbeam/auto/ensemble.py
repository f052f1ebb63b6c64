"""A fitted blend: its margins, intervals and SHAP values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hornbeam.auto.design import Design
from hornbeam.auto.inputs import Inputs, Offset
from hornbeam.auto.intervals import Intervals
from hornbeam.auto.parts import Part, contributions_against
from hornbeam.auto.target import Units
from hornbeam.data.features import Features
from hornbeam.data.info import Floats
from hornbeam.data.table import SparseTable

_BATCH_CELLS = 2**23  # of the design, which may be far wider than the input


@dataclass(frozen=True)
class Findings:
    """What a fit has to report."""

    importances: Floats  # by input column
    members: list[dict[str, Any]]  # each one's name, weight and rounds
    scores: dict[str, float]  # on the held-out rows
    n_held: int
    validation: str


@dataclass(frozen=True)
class Blend:
    """In the learnt units, a margin is the sum of the intercept, any offset, and the parts."""

    design: Design
    units: Units
    intercept: Floats  # (outputs,)
    offset: Offset | None
    parts: list[Part]
    intervals: Intervals | None
    findings: Findings

    def learnt_margins(self, features: Features, threads: int) -> Floats:
        """(rows, outputs)"""
        return self._in_batches(features, partial(self._margins, threads=threads))

    def bounds(self, features: Features, coverage: float, threads: int) -> Floats:
        intervals = self.intervals
        assert intervals is not None
        intervals.check(coverage)

        def found(inputs: Inputs, design: Features) -> Floats:
            return intervals.bounds(
                design, self._margins(inputs, design, threads), self.units, coverage, threads
            )

        return self._in_batches(features, found)

    def shap_values(self, features: Features, threads: int, background: Features | None = None) -> Floats:
        """(rows, outputs, input columns + 1), with the bias last."""
        known = None if background is None else self.design.reader.read(background)
        against = None if known is None else (known, self.design.of(known))
        work = partial(self._shap_values, threads=threads, background=against)
        values = self._in_batches(features, work, 4 * len(self.intercept))
        values *= self.units.scale
        values[:, :, -1] += self.units.shift
        return values

    def _in_batches(self, features: Features, work: Callable[..., Floats], depth: int = 0) -> Floats:
        """`work(inputs, design)` for all the rows. It makes `depth` values for each cell, sparse or not."""

        def batch(rows: Features) -> Floats:
            inputs = self.design.reader.read(rows)
            return work(inputs, self.design.of(inputs))

        is_compact = self.design.reader.sparse and isinstance(features.values, SparseTable) and not depth
        row_cells, n_rows = (len(self.design.sources) + 256) * max(depth, 1), features.n_rows
        size = max(_BATCH_CELLS // row_cells, 1)
        if is_compact or n_rows <= size:
            return batch(features)
        return np.concatenate([batch(features.take(slice(at, at + size))) for at in range(0, n_rows, size)])

    def _margins(self, inputs: Inputs, design: Features, threads: int) -> Floats:
        margins = np.tile(self.intercept, (inputs.n_rows, 1))
        if self.offset:
            margins += self.offset.values(inputs)[:, None] / self.units.scale
        for part in self.parts:
            margins += part.margins(design, threads)
        return margins

    def _shap_values(
        self, inputs: Inputs, design: Features, threads: int, background: tuple[Inputs, Features] | None
    ) -> Floats:
        values = np.zeros((inputs.n_rows, len(self.intercept), inputs.features.n_features + 1))
        values[:, :, -1] = self.intercept
        if self.offset:
            typical = self.offset.values(background[0]).mean() if background else 0.0
            values[:, :, self.offset.column] = (
                self.offset.values(inputs)[:, None] - typical
            ) / self.units.scale
            values[:, :, -1] += typical / self.units.scale
        for part in self.parts:
            if background:
                found, columns, bias = contributions_against(part, design, background[1], threads)
            else:
                found, columns, bias = part.contributions(design, threads)
            values[:, :, :-1] += self.design.by_column(found, columns)
            values[:, :, -1] += bias
        return values
