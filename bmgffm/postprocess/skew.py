"""From the centre of curves to their mean, where the two differ.

Both models weigh a curve by the inverse of its scale. Where the large curves lie to one side, as
with concentrations or counts, that puts the fit well below the mean. One step of generalised least
squares with equal weights leads back to it. The step is taken only on the evidence of many curves,
so a few outliers still do not move the result.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

__all__ = ["Pulls", "steps_to_mean"]

Array = NDArray[np.float64]

NO_STEP, WHOLE_STEP = 2.0, 4.0  # of `_one_sidedness`, which averages 1 for symmetric curves
NEGLIGIBLE = 0.3  # of a standard error
LARGE = 0.9  # the quantile of the curves' sizes from which the cap on their influence is set


class Pulls(NamedTuple):
    """How a group's curves y, of design B and typical covariance V, bear on coefficients β."""

    weight: Array  # (curve,): 1 / c_i
    score: Array  # (curve, coefficient): B'V⁻¹(y − Bβ)
    precision: Array  # the sum of B'V⁻¹B, plus the prior's


def steps_to_mean(groups: Sequence[Pulls], norm: Array, samples: int) -> Array:
    """Draws (sample, group, coefficient) of the step, with its sandwich variance; or zeros.

    `norm` is a root of the basis functions' mean cross product.
    """
    terms, matters = [], []
    for weight, score, precision in groups:
        moves = np.linalg.solve(precision, score.T).T
        change = _capped_weights(moves @ norm.T) - weight / weight.mean()
        terms.append(change[:, None] * moves)
        variance = np.trace(norm @ np.linalg.solve(precision, norm.T)) / weight.mean()
        matters.append(np.sum((norm @ terms[-1].sum(axis=0)) ** 2) > NEGLIGIBLE**2 * variance)

    # Groups share their evidence, so that like groups are corrected alike.
    evidence = np.array([_one_sidedness(own @ norm.T) for own in terms])
    taken = np.interp(np.maximum(evidence, evidence.mean()), [NO_STEP, WHOLE_STEP], [0.0, 1.0])
    steps, rng = np.zeros((samples, len(groups), norm.shape[1])), np.random.default_rng(0)
    for g in np.flatnonzero(taken * matters):
        root = np.linalg.qr(terms[g] - terms[g].mean(axis=0), mode="r")
        noise = rng.standard_normal((samples, len(root))) @ root
        steps[:, g] = taken[g] * terms[g].sum(axis=0) + np.sqrt(taken[g]) * (noise - noise.mean(0))
    return steps


def _capped_weights(moves: Array) -> Array:
    """Ones, except for curves so far out that they would decide the mean alone."""
    size = np.linalg.norm(moves, axis=1)
    cap = size.size**0.25 * np.quantile(size, LARGE, method="lower")
    return np.divide(cap, size, out=np.ones_like(size), where=size > cap)


def _one_sidedness(terms: Array) -> float:
    """The squared length of the sum of the rows' directions, over their number."""
    size = np.linalg.norm(terms, axis=1, keepdims=True)
    directions = np.divide(terms, size, out=np.zeros_like(terms), where=size > 0)
    return float(np.sum(directions.sum(axis=0) ** 2) / len(terms))
