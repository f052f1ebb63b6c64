"""What a reader should know about the data before trusting the model on it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from hornbeam.data.info import Floats
from hornbeam.explain import Explanation
from hornbeam.explain.outcomes import Outcomes
from hornbeam.explain.subject import CountedTrees, Subject
from hornbeam.explain.values import FeatureValues, Rows, as_text, unseen_categories
from hornbeam.model.tree import FLOAT32_MAX, LEAF
from hornbeam.plotting.canvas import shortened

LEAK_FIT = 0.95  # the share of the labels' variance that one feature's effect accounts for
# A split shows drift if its shares differ by this much, and by this many standard errors.
DRIFT_SHARE, DRIFT_ERRORS = 0.1, 5
BIAS_SHARE, BIAS_ERRORS = 0.1, 4
MOST_TREES, MOST_NAMED = 300, 8


def _some(names: list[str]) -> str:
    shown = ", ".join(map(shortened, names[:MOST_NAMED]))
    return shown + (f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else "")


def leak_notes(explanation: Explanation, outcomes: Outcomes) -> Iterator[str]:
    """`outcomes` are of the explained rows. A leak is a leading feature whose effect alone gives the label."""
    values = explanation.values.reshape(len(explanation), -1, outcomes.actual.shape[1]).astype(np.float64)
    actual = outcomes.actual - outcomes.actual.mean(axis=0)
    if len(actual) < 30 or not actual.any():
        return
    for name in list(explanation.importance())[:3]:
        effects = values[:, explanation.feature_names.index(name)]
        if (fit := _explained_share(effects, actual)) >= LEAK_FIT:
            yield (
                f"A likely leak: {name} alone accounts for {fit:.1%} of the label's variance. "
                "Check that it is known before the outcome is."
            )


def _explained_share(effects: Floats, actual: Floats) -> float:
    """Of the centred labels' variance, by a cubic in each output's effect, which allows for the link."""
    unexplained = 0.0
    for effect, label in zip(effects.T, actual.T, strict=True):
        terms = np.vander((effect - effect.mean()) / (effect.std() or 1.0), 4)
        unexplained += float(np.sum((label - terms @ np.linalg.lstsq(terms, label)[0]) ** 2))
    return 1 - unexplained / float(np.sum(actual**2))


def bias_notes(outcomes: Outcomes) -> Iterator[str]:
    if outcomes.actual.shape[1] > 1:
        return
    shares, errors = outcomes.weight / outcomes.weight.sum(), (outcomes.predicted - outcomes.actual)[:, 0]
    bias, mean = float(shares @ errors), float(shares @ outcomes.actual[:, 0])
    is_clear = abs(bias) > BIAS_ERRORS * np.linalg.norm(shares * (errors - bias)) and len(errors) >= 30
    if is_clear and outcomes.actual.min() >= 0 and abs(bias) > BIAS_SHARE * mean > 0:
        yield (
            f"Bias: the mean prediction is {abs(bias) / mean:.0%} {'above' if bias > 0 else 'below'} the mean label. "
            "Unless the loss aims at something else, the rows differ from training's, or lack its offset."
        )


def unused_notes(explanation: Explanation, offset_column: int | None) -> Iterator[str]:
    offset = None if offset_column is None else explanation.feature_names[offset_column]
    if unused := [name for name, size in explanation.importance().items() if not size and name != offset]:
        count = f"{len(unused):,} of the {len(explanation.feature_names):,} columns"
        yield f"Unused columns: {count} had no effect on any explained row: {_some(unused)}."


def unseen_notes(rows: Rows) -> Iterator[str]:
    for column, counts in unseen_categories(rows.features, rows.schema).items():
        yield describe_unseen(rows.names[column], counts, rows.features.n_rows)


def describe_unseen(name: str, counts: Counter[Any], n_rows: int) -> str:
    examples = _some([repr(value) for value, _ in counts.most_common()])
    return (
        f"Unseen categories: in {counts.total():,} of {n_rows:,} rows, {name} holds a category that "
        f"training did not see, which counts as missing: {examples}."
    )


def drift_notes(subject: Subject, rows: Rows, weight: Floats) -> Iterator[str]:
    """Compares the share of rows on each side of the trees' first splits with the share that their covers record."""
    worst: dict[int, tuple[float, str]] = {}
    for counted in subject.counted_trees(rows.features):
        for column, gap, text in _shifted_splits(counted, rows, weight):
            if column != subject.time_column:
                worst[column] = max(worst.get(column, (0.0, "")), (gap, text))
    for _, text in sorted(worst.values(), reverse=True)[:MOST_NAMED]:
        yield text


def _shifted_splits(counted: CountedTrees, rows: Rows, weight: Floats) -> Iterator[tuple[int, float, str]]:
    forest, chosen = counted.scoring.model.forest("Finding drift"), counted.trees[:MOST_TREES]
    if not len(chosen):
        return
    leaves = counted.scoring.predictor.leaves(counted.table, 0, chosen)
    # The weights are scaled to add up to the effective number of rows.
    weight = weight * weight.sum() / (weight @ weight or 1.0)
    # With few trees to go on, the large nodes below their roots are looked at too.
    least_cover = 0.15 if len(chosen) < 20 else 1.0
    for index, reached in zip(chosen.tolist(), leaves.T, strict=True):
        nodes = forest.trees[index].nodes
        counts, splits = np.bincount(reached, weight, len(nodes)), [0] if nodes[0]["left"] != LEAF else []
        for node in splits:  # it grows, so that parents come before their children
            splits += [
                child for child in nodes[["left", "right"]][node].tolist() if nodes["left"][child] != LEAF
            ]
        for node in reversed(splits):
            counts[node] = counts[nodes["left"][node]] + counts[nodes["right"][node]]
        for node in splits:
            split, n_rows = nodes[node], counts[node]
            is_large = split["cover"] > 0 and split["cover"] >= least_cover * nodes["cover"][0]
            if n_rows and is_large and split["feature"] < rows.schema.n_features:
                before, now = nodes["cover"][split["right"]] / split["cover"], counts[split["right"]] / n_rows
                error = np.sqrt(
                    max(before * (1 - before), now * (1 - now)) * (1 / n_rows + 1 / _rows_behind(split))
                )
                if abs(now - before) > max(DRIFT_SHARE, DRIFT_ERRORS * error):
                    side = _right_side(forest.trees[index], node, rows)
                    among = "of the rows" if node == 0 else "of the rows in one large group"
                    text = f"Drift: {side} in {now:.0%} {among}, against {before:.0%} in training."
                    yield int(split["feature"]), abs(now - before) + (node == 0), text


def _rows_behind(split: Any) -> float:
    """About the fewest training rows that could have this cover, since a row's hessian is rarely above 1."""
    return max(float(split["cover"]), 1.0)


def _right_side(tree: Any, node: int, rows: Rows) -> str:
    """In words, what sends a row to the right at this split."""
    split = tree.nodes[node]
    column, or_missing = int(split["feature"]), "" if split["default_left"] else ", or missing,"
    name, time_kind = rows.names[column], (rows.schema.time_kinds or {}).get(column)
    if split["categorical"]:
        known, places = rows.schema.categories[column].values, tree.right_categories(node)
        named = FeatureValues(
            name, places[places < len(known)].astype(np.float64), known, time_kind
        ).objects()
        return f"{name} is {_some(list(map(as_text, named)))}{or_missing}" if named else f"{name} is missing"
    if abs(split["threshold"]) >= FLOAT32_MAX:
        return f"{name} is {'missing' if split['threshold'] > 0 else 'present'}"
    value = np.float32(split["threshold"])  # the first value on the right, as `float32_boundary` explains
    (threshold,) = FeatureValues(name, np.array([value], np.float64), None, time_kind).objects()
    return f"{name} is {as_text(threshold)} or {'later' if time_kind == 'date' else 'more'}{or_missing}"
