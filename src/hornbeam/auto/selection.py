"""Chooses the members' weights from their out-of-fold margins (Caruana et al., 2004)."""

import numpy as np

from hornbeam.auto.target import Loss
from hornbeam.data.info import Floats

_STEPS = 20
_SCALES = 1 + 0.025 * np.arange(-8, 13)
_DOUBT_ROWS = 300  # with so many held-out rows, the scale moves half as far from 1 as they ask


def blend_weights(margins: list[Floats], loss: Loss, may_scale: bool) -> Floats:
    """Adds the member that helps most, again and again, and keeps the best mixture on the way.

    The first step takes the best single member, so the mixture does at least as well as any. Weights that do not add
    up to 1 calibrate it.
    """
    counts, total = np.zeros(len(margins)), np.zeros_like(margins[0])
    best, least = counts, np.inf
    for step in range(1, _STEPS + 1):
        losses = np.nan_to_num([loss((total + each) / step) for each in margins], nan=np.inf)
        chosen = int(np.argmin(losses))
        counts[chosen] += 1
        total += margins[chosen]
        if losses[chosen] <= least or step == 1:
            best, least = counts / step, losses[chosen]
    if not may_scale:
        return best
    mixed = blended(margins, best)
    scale = min(_SCALES, key=lambda scale: (loss(mixed * scale), abs(scale - 1)))
    return best * (1 + (scale - 1) * len(mixed) / (len(mixed) + _DOUBT_ROWS))


def blended(margins: list[Floats], weights: Floats) -> Floats:
    """Term by term, since a matrix product's rounding would depend on the BLAS and its threads."""
    return sum(
        (weight * each for weight, each in zip(weights, margins, strict=True) if weight),
        np.zeros_like(margins[0]),
    )
