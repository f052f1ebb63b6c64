"""The method, end to end: train a plain booster, derive columns, train the members, blend, and size the intervals."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hornbeam.auto.design import ALL_ROWS, TrainingDesign
from hornbeam.auto.ensemble import Blend, Findings
from hornbeam.auto.folds import N_FOLDS, Folds, dealt
from hornbeam.auto.inputs import InputReader, Inputs, Offset
from hornbeam.auto.intervals import Intervals, distribution, with_margins
from hornbeam.auto.members import MEMBER_TYPES, Course, Member, TreeMember
from hornbeam.auto.parts import ForestPart, Part, WeightedTrees, bare_booster, merged_forests
from hornbeam.auto.recipes import GIVEN, PLAIN, Effort, TreeRecipe
from hornbeam.auto.selection import blend_weights, blended
from hornbeam.auto.target import EvalMetric, make_target
from hornbeam.data.info import Floats
from hornbeam.model.model import Forest
from hornbeam.numerics.exp_log import exp_of
from hornbeam.parallel.thread_pool import ThreadPool

_SPREAD = TreeRecipe(
    "spread",
    {
        "eta": 0.15,
        "max_depth": 3,
        "subsample": 0.7,
        "colsample_bynode": 0.5,
        "min_child_weight": 10,
        "reg_lambda": 10,
        "max_bin": 32,
    },
    GIVEN,
)
_LEAST_ERROR = 0.05  # of the mean error, added to each: the gamma loss needs labels above 0
_FAR_LESS, _FAR_MORE = 0.25, 2.0
_JUDGED_ROWS = 64  # that the importances of parts without trees are judged on


class Clock:
    def __init__(self, seconds: float | None) -> None:
        self.end = math.inf if seconds is None else time.monotonic() + seconds

    def share(self, part: float) -> float:
        """The deadline of a step that may take this part of the time left."""
        now = time.monotonic()
        return now + (self.end - now) * part


@dataclass(frozen=True)
class AutoTask:
    design: TrainingDesign
    offset: Offset | None
    effort: Effort
    metrics: Sequence[EvalMetric]  # the last one decides
    seed: int
    pool: ThreadPool
    clock: Clock
    show: Callable[[int, str], None]


def train_members(task: AutoTask) -> list[Member]:
    """The constant, the plain booster on the user's own columns, and then as many recipes as there is time for."""
    design, effort, clock, members = task.design, task.effort, task.clock, list[Member]()
    metric = task.metrics[-1] if task.metrics else None
    end = clock.share(0.7)  # the rest is for the refits and the intervals
    course = Course(design, metric, task.pool, task.seed, lambda remark: task.show(len(members), remark))
    plain_recipe = replace(PLAIN, params={"eta": effort.plain_rate})
    plain = TreeMember(replace(course, deadline=clock.share(0.3)), plain_recipe)
    members += [Member(course), plain]
    if time.monotonic() < end:
        design.derive(plain.gains(), effort.n_numeric, effort.n_categorical)
    reach = plain.reach
    for number, recipe in enumerate(effort.recipes, 1):
        if (now := time.monotonic()) >= end:
            break
        deadline = now + (end - now) * (0.6 if number < len(effort.recipes) else 1)
        course = replace(course, seed=task.seed * 31 + number, deadline=deadline, reach=reach)
        member = MEMBER_TYPES[type(recipe)](course, recipe)
        # The first member shows how much there is to learn with the derived columns, which may be far more or less.
        if number == 1 and isinstance(member, TreeMember):
            if member.reach < reach * _FAR_LESS and member.is_hurried and time.monotonic() < deadline:
                member = MEMBER_TYPES[type(recipe)](replace(course, reach=member.reach), recipe)
            if not reach * _FAR_LESS <= member.reach <= reach * _FAR_MORE:
                reach = member.reach
        members.append(member)
    return members


def fit_blend(task: AutoTask) -> tuple[Blend, Floats]:
    """The blend, and its out-of-fold margins for the held rows, in the learnt units."""
    members, design = train_members(task), task.design
    target, folds = design.target, design.folds
    held, margins = target.take(folds.held), [member.held_out for member in members]
    weights = blend_weights(margins, members[0].course.loss(), may_scale=folds.can_bag)
    added, intervals = blended(margins, weights), None
    if not target.has_classes and target.n_outputs == 1:
        intervals = _fit_intervals(task, members[0].course, held.start + added)
    trees: list[WeightedTrees] = []
    others: list[tuple[Part, float]] = []
    for member, weight in sorted(zip(members, weights.tolist(), strict=True), key=lambda pair: -pair[1]):
        for part in member.parts(weight, task.clock.end) if weight else ():
            if isinstance(part, WeightedTrees):
                trees.append(part)
            else:
                others.append((part, weight))
    listed = [
        {"name": member.name, "weight": weight, "rounds": member.rounds}
        for member, weight in zip(members, weights.tolist(), strict=True)
    ]
    importances, scores = _importances(design, trees, others), held.scores(task.metrics, added)
    findings = Findings(importances, listed, scores, len(folds.held), folds.description)
    parts = [*merged_forests(trees, design.schema(), target.n_outputs), *(part for part, _ in others)]
    blend = Blend(design.design, target.units, target.intercept, task.offset, parts, intervals, findings)
    return blend, held.start + added


def _importances(
    design: TrainingDesign, trees: list[WeightedTrees], others: list[tuple[Part, float]]
) -> Floats:
    """Each input column's share of the gain. For a part without trees, the variance of its SHAP values stands in."""
    n_columns, shares = len(design.design.sources), np.zeros(design.inputs.features.n_features)
    for each in trees:
        gains = design.design.by_column(each.gains(n_columns))
        shares += each.weight * gains / (gains.sum() or 1.0)
    if others:
        rows = np.unique(np.linspace(0, design.folds.n_rows - 1, _JUDGED_ROWS).astype(np.intp))
        sample = design.features(ALL_ROWS, np.arange(n_columns)).take(rows)
        for part, weight in others:
            values, columns, _ = part.contributions(sample, 1)
            # Rounding keeps the last digits of a matrix product, which depend on the BLAS, out of the model's file.
            variances = design.design.by_column(values, columns).var(axis=0).sum(axis=0)
            shares += weight * np.round(variances / (variances.sum() or 1.0), 6)
    return shares / (shares.sum() or 1.0)


def _fit_intervals(task: AutoTask, course: Course, learnt: Floats) -> Intervals:
    """From the held rows' margins. The spread is cross-fitted too, so that no error is divided by one that saw it."""
    design, rows = task.design, task.design.folds.held
    target, given = design.target.take(rows), design.design.reader.schema
    errors = (target.label - target.units.predictions(learnt)[:, 0]) / target.units.scale
    sizes = np.abs(errors) / (np.abs(errors).mean() or 1.0) + _LEAST_ERROR
    sizing = make_target(sizes, target.weight, {"objective": "reg:gamma"}, None)
    units = np.unique(design.folds.units[rows], return_inverse=True)[1]
    units = units if units.any() else np.arange(len(rows))
    pairs = dealt(units, None, N_FOLDS, task.seed + 1) if len(rows) > 1 else []
    features = with_margins(design.inputs.features.take(rows), learnt)
    schema, whole = replace(given, n_features=features.n_features), design.schema()
    whole = replace(whole, n_features=whole.n_features + features.n_features - given.n_features)
    trees, logs = [], np.zeros(len(rows))
    if pairs and all(len(training) for training, _ in pairs):
        folds, reader = Folds(pairs, len(pairs), units, ""), InputReader(schema, design.design.reader.sparse)
        own = TrainingDesign(reader, Inputs(features), sizing, folds, np.zeros(schema.n_features), set())
        member = TreeMember(replace(course, design=own, metric=None, deadline=task.clock.share(0.3)), _SPREAD)
        logs[folds.held] = member.held_out[:, 0]
        for part in member.parts(1.0, -math.inf):
            assert isinstance(part, WeightedTrees)
            # The margins come after the user's columns here, and after the whole design in prediction.
            columns = np.where(part.columns < given.n_features, part.columns, whole.n_features - 1)
            trees.append(replace(part, columns=columns))
    [spread] = merged_forests(trees, whole, 1) or [ForestPart(bare_booster(whole, Forest(), 1))]
    weight = np.ones(len(rows)) if target.weight is None else target.weight
    return Intervals(spread, *distribution(errors / exp_of(logs), weight))
