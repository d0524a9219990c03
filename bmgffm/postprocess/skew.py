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

__all__ = ["Pulls", "Step", "draw_steps", "find_steps"]

Array = NDArray[np.float64]

NO_STEP, WHOLE_STEP = 2.0, 4.0  # of `_one_sidedness`, which averages 1 for symmetric curves
NEGLIGIBLE = 0.3  # of a standard error
LARGE = 0.9  # the quantile of the curves' sizes from which the cap on their influence is set


class Pulls(NamedTuple):
    """How a group's curves y, of design B and typical covariance V, bear on coefficients β."""

    weight: Array  # (curve,): 1 / c_i
    score: Array  # (curve, coefficient): B'V⁻¹(y − Bβ)
    precision: Array  # the sum of B'V⁻¹B, plus the prior's


class Step(NamedTuple):
    """A move from the centre towards the mean."""

    shift: Array  # (coefficient,), or zeros if negligible
    root: Array  # rows whose cross product is the variance that equal weights add
    weight: Array  # (curve,): what each curve weighs after it, about 1


def find_steps(groups: Sequence[Pulls], norm: Array) -> list[Step]:
    """Each group's step, as far as the evidence takes it.

    `norm` is a root of the basis functions' mean cross product.
    """
    whole = [_whole_step(pulls, norm) for pulls in groups]
    shared = sum(evidence for _, evidence in whole) / len(whole)  # like groups are corrected alike
    steps = []
    for pulls, ((shift, root, equal), evidence) in zip(groups, whole, strict=True):
        taken = shift.any() * np.interp(max(evidence, shared), [NO_STEP, WHOLE_STEP], [0.0, 1.0])
        weight = taken * equal + (1 - taken) * pulls.weight / pulls.weight.mean()
        steps.append(Step(taken * shift, np.sqrt(taken) * root, weight))
    return steps


def draw_steps(steps: Sequence[Step], samples: int) -> Array:
    """Draws (sample, group, coefficient) of the steps, with the variance that they add."""
    draws, rng = np.zeros((samples, len(steps), steps[0].shift.size)), np.random.default_rng(0)
    for g, (shift, root, _) in enumerate(steps):
        if shift.any():
            noise = rng.standard_normal((samples, len(root))) @ root
            draws[:, g] = shift + noise - noise.mean(axis=0)
    return draws


def _whole_step(pulls: Pulls, norm: Array) -> tuple[Step, float]:
    """With the evidence for it. It works in coordinates that have unit precision."""
    back = np.linalg.inv(np.linalg.cholesky(pulls.precision))
    moves, to_norm = pulls.score @ back.T, back @ norm.T
    capped = _capped_weights(moves @ to_norm)
    equal = capped[:, None] * moves
    weighted = (pulls.weight / pulls.weight.mean())[:, None] * moves
    shift = (equal - weighted).sum(axis=0)
    variance = np.sum(to_norm**2) / pulls.weight.mean()
    shift *= np.sum((shift @ to_norm) ** 2) > NEGLIGIBLE**2 * variance

    spread = equal - equal.mean(axis=0)  # for the sandwich variance
    added, axes = np.linalg.eigh(spread.T @ spread - np.eye(len(back)) / pulls.weight.mean())
    root = (axes * np.sqrt(np.maximum(added, 0.0))) @ axes.T @ back
    return Step(shift @ back, root, capped), _one_sidedness((equal - weighted) @ to_norm)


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
