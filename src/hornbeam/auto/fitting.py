"""The method from end to end: encode, train the members, blend them, and size the intervals."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.auto.blending import best_blend, even_blend
from hornbeam.auto.encoding import TrainingDesign
from hornbeam.auto.ensemble import Blend
from hornbeam.auto.folds import MANY_ROWS, Folds, Validation
from hornbeam.auto.intervals import fit_intervals
from hornbeam.auto.members import CVTask, Member, Method, Ridge, TreeMember, gain_shares, intercept_of, merged
from hornbeam.auto.target import Floats, Metric, RowIndices, Target
from hornbeam.auto.terms import Terms, learn_terms
from hornbeam.core import Booster
from hornbeam.data.containers.arrays import to_scipy
from hornbeam.data.features import Features
from hornbeam.data.table import SparseTable
from hornbeam.parallel.thread_pool import ThreadPool

_MOST_LINEAR_CELLS = 10**7  # of a dense design; each fold holds about twice as many terms


class Clock:
    def __init__(self, seconds: float | None) -> None:
        self.end = math.inf if seconds is None else time.monotonic() + seconds

    def share(self, part: float) -> float:
        """The deadline of a step that may take this part of the time left."""
        now = time.monotonic()
        return now + (self.end - now) * part

    @property
    def has_run_out(self) -> bool:
        return time.monotonic() >= self.end


@dataclass(frozen=True)
class AutoTask:
    features: Features
    target: Target
    validation: Validation
    metrics: Sequence[Metric]  # the last one decides
    seed: int
    pool: ThreadPool
    clock: Clock
    method: Method


def fit_ensemble(job: AutoTask) -> Blend:
    method, target, clock = job.method, job.target, job.clock
    design = TrainingDesign(job.features, target, statistics=method.statistics, pairs=method.pairs)
    metric = job.metrics[-1] if job.metrics else None
    task = CVTask(design.seen_from, target, job.validation.folds(0), metric, job.pool, job.seed)
    start = task.start({})
    trees = _train_trees(job, task, start)
    terms, ridge = _train_ridge(job, task) or (None, None)
    members: list[Member] = [*trees, *([ridge] if ridge else [])]

    held, margins = target.take(task.folds.held), [member.held_out for member in members]
    blend = (
        best_blend(margins, held.weight, held.loss(job.pool))
        if method.fitted_blend
        else even_blend(margins, held.weight)
    )
    held_out, weights = blend.of(margins), blend.weights.tolist()
    intervals = None
    if not target.n_classes:
        intervals = fit_intervals(task, held_out, job.validation.among(task.folds.held), clock.share(0.3))

    refit = method.refit and (task.folds.n_rows <= MANY_ROWS or not task.folds.can_bag)
    parts = [
        (booster, weight * share)
        for member, weight in zip(trees, weights, strict=False)
        if weight
        for booster, share in member.finish(refit, clock.end)
    ]
    encoder, linear = design.encoder, None
    importances = encoder.by_column(gain_shares(parts)) if parts else np.zeros(job.features.n_features)
    if terms and ridge and weights[-1]:
        linear = terms, merged([(ridge.finish(), weights[-1])])
        shares = _linear_shares(terms, linear[1], design.seen_from(task.folds))
        importances += weights[-1] * encoder.by_column(shares)
    return Blend(
        encoder=encoder,
        intercept=blend.of([intercept_of(start)] * len(members)),
        forest=merged(parts) if parts else None,
        linear=linear,
        intervals=intervals,
        shift=target.shift,
        scale=target.scale,
        importances=importances / (importances.sum() or 1.0),
        members=[
            {"name": m.name, "weight": w, "rounds": m.rounds} for m, w in zip(members, weights, strict=True)
        ],
        scores=held.scores(job.pool, job.metrics, held_out),
        n_held=len(held.label),
    )


def _train_trees(job: AutoTask, task: CVTask, start: Booster) -> list[TreeMember]:
    members: list[TreeMember] = []
    for draw, recipe in enumerate(job.method.trees):
        if members and job.clock.has_run_out:
            continue
        own = replace(task, folds=job.validation.folds(draw), seed=job.seed * 31 + draw)
        deadline = job.clock.share(0.6 if members else 0.35)
        members.append(TreeMember(own, start, recipe.for_rows(task.folds.n_rows), deadline))
    return members


def _train_ridge(job: AutoTask, task: CVTask) -> tuple[Terms, Ridge] | None:
    """With many rows, trees leave nothing for a linear model to add."""
    if not job.method.linear or job.clock.has_run_out or task.folds.n_rows > MANY_ROWS:
        return None
    whole = task.design(task.folds, None)
    if not isinstance(whole.values, SparseTable) and whole.n_rows * whole.n_features > _MOST_LINEAR_CELLS:
        return None
    terms = learn_terms(whole)
    if not len(terms.sources):
        return None
    of_whole = terms.of(whole)

    def design(folds: Folds, training: RowIndices | None) -> Features:
        seen = whole if training is None else task.design(folds, training)
        return of_whole if seen is whole else terms.of(seen)

    return terms, Ridge(replace(task, design=design), job.clock.share(0.3))


def _linear_shares(terms: Terms, booster: Booster, design: Features) -> Floats:
    """Each design column's share of the variance of the linear model's effects, which is akin to gain."""
    learner: Any = booster.model.learner
    coefficients, values = learner.coefficients.astype(np.float64), terms.of(design).values
    if isinstance(values, SparseTable):
        matrix = to_scipy(values, design.n_features).astype(np.float64)
        variances = np.maximum(matrix.power(2).mean(axis=0).A1 - matrix.mean(axis=0).A1 ** 2, 0)
        shares = variances * (coefficients**2).sum(axis=1)
    else:
        shares = np.zeros(design.n_features)
        for column in np.unique(terms.sources):
            own = np.flatnonzero(terms.sources == column)
            effects = (np.asarray(values)[:, own, None] * coefficients[own]).sum(axis=1)
            shares[column] = effects.var(axis=0).sum()
    return shares / (shares.sum() or 1.0)
