"""The fitted parts of a blend. Each adds to the margins, and says how much each design column added."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from hornbeam.auto.network import Network
from hornbeam.auto.terms import Curves, SparseTerms
from hornbeam.core.booster import Booster
from hornbeam.data.features import Features, read_features
from hornbeam.data.info import Floats
from hornbeam.data.table import DenseTable, SparseTable, Table
from hornbeam.model.model import Forest, Linear, Model
from hornbeam.model.schema import Schema
from hornbeam.model.tree import LEAF
from hornbeam.predict.scoring import ALL_ROUNDS
from hornbeam.training.splits import RowIndices

# Values as (row, output, column); the design column of each, or None for all in order; and the bias by output.
Contributions = tuple[Floats, RowIndices | None, Floats]
_STACKED_ROWS = 256  # up to this many rows are read faster from one matrix than from a list of columns


class Part(Protocol):
    def margins(self, design: Features, threads: int) -> Floats:
        """What it adds, as (row, output)."""

    def contributions(self, design: Features, threads: int) -> Contributions: ...


def contributions_against(part: Part, design: Features, background: Features, threads: int) -> Contributions:
    """A part's contributions, measured from the background's mean. They are interventional, except for a network."""
    if isinstance(part, ForestPart):
        from hornbeam.predict.shap import explain_against

        scoring = part.booster.snapshot.scoring
        values = explain_against(scoring, table_of(design), table_of(background), None, threads, ALL_ROUNDS)
        return values[:, :, :-1].astype(np.float64), None, values[:, :, -1].astype(np.float64)
    values, columns, bias = part.contributions(design, threads)
    typical = part.contributions(background, threads)[0].mean(axis=0)
    return values - typical, columns, bias + typical.sum(axis=1)


@dataclass(frozen=True)
class ForestPart:
    booster: Booster

    def margins(self, design: Features, threads: int) -> Floats:
        return self.booster.snapshot.scoring.margins(table_of(design), None, threads).T

    def contributions(self, design: Features, threads: int) -> Contributions:
        from hornbeam.predict.shap import explain

        values = explain(
            self.booster.snapshot.scoring, table_of(design), None, threads, ALL_ROUNDS, False, False
        ).astype(np.float64)
        return values[:, :, :-1], None, values[:, :, -1]


@dataclass(frozen=True)
class LinearPart:
    terms: Curves | SparseTerms
    booster: Booster

    def margins(self, design: Features, threads: int) -> Floats:
        return ForestPart(self.booster).margins(self.terms.of(design), threads)

    def contributions(self, design: Features, threads: int) -> Contributions:
        model = ForestPart(self.booster)
        values, _, bias = model.contributions(self.terms.of(design), threads)
        if isinstance(self.terms, SparseTerms):
            typical = model.contributions(read_features(self.terms.means[None]), threads)[0]
            values, bias = values - typical, bias + typical.sum(axis=2)
        return values, self.terms.sources, bias


@dataclass(frozen=True)
class NetworkPart:
    curves: Curves
    networks: list[Network]
    weights: Floats

    def margins(self, design: Features, threads: int) -> Floats:
        terms = self.curves.matrix(design)
        return np.sum(
            [weight * each.margins(terms) for each, weight in zip(self.networks, self.weights, strict=True)],
            axis=0,
        )

    def contributions(self, design: Features, threads: int) -> Contributions:
        terms, values, bias = self.curves.matrix(design), np.zeros(1), np.zeros(1)
        for network, weight in zip(self.networks, self.weights, strict=True):
            own, reference = network.contributions(terms)
            values, bias = values + weight * own, bias + weight * reference
        return values, self.curves.sources, bias


def table_of(design: Features) -> Table:
    """A design is already laid out as its models read it."""
    values: Any = design.values
    if isinstance(values, SparseTable):
        return values
    if isinstance(values, list) and design.n_rows <= _STACKED_ROWS:
        values = np.array(values, np.float64).T
    return DenseTable(values, design.n_rows)


@dataclass(frozen=True)
class WeightedTrees:
    """A forest that was grown on some of the design's `columns`, with its weight in the blend."""

    forest: Forest
    columns: RowIndices
    weight: float

    def gains(self, n_columns: int) -> Floats:
        """The gain of the splits on each of the design's columns."""
        if not (trees := self.forest.trees):
            return np.zeros(n_columns)
        nodes = np.frombuffer(b"".join(tree.nodes.tobytes() for tree in trees), trees[0].nodes.dtype)
        splits = nodes[nodes["left"] != LEAF]
        return np.bincount(self.columns[splits["feature"]], splits["gain"], n_columns)


def merged_forests(weighted: list[WeightedTrees], schema: Schema, n_outputs: int) -> list[ForestPart]:
    """The weighted sum of the forests, on the whole design: one part for scalar leaves, and one for vector leaves."""
    by_width: dict[int, Forest] = {}
    for each in weighted:
        for tree, output in zip(each.forest.trees, each.forest.outputs, strict=True):
            nodes, width = tree.nodes.copy(), tree.values.shape[1]
            nodes["feature"] = each.columns[nodes["feature"]] * (nodes["left"] != LEAF)
            forest = by_width.setdefault(width, Forest())
            forest.trees.append(replace(tree, nodes=nodes, values=tree.values * np.float32(each.weight)))
            forest.outputs.append(output)
    for width, forest in by_width.items():
        forest.round_starts = list(range(0, len(forest.trees) + 1, n_outputs // width))
    return [ForestPart(bare_booster(schema, forest, n_outputs)) for forest in by_width.values()]


def bare_booster(schema: Schema, learner: Forest | Linear, n_outputs: int) -> Booster:
    """A booster with no link and no intercept, so that it is scored, explained and saved as any other is."""
    params: dict[str, Any] = {"objective": "reg:squarederror", "num_target": n_outputs}
    params |= {"booster": "gblinear"} if isinstance(learner, Linear) else {}
    return Booster.from_model(
        Model(schema, learner, np.zeros(n_outputs), params, float64_output=True), params
    )
