"""From the centre of a group's curves to their mean, where the two differ.

The robust model weighs a curve by the inverse of its scale. Where the large curves lie to one side,
as with concentrations or counts, that puts its centre β well below the mean. One step of
generalised least squares with equal weights leads back to the mean. It is taken only on the
evidence of many curves, so a few outliers still do not move the result.
"""

import numpy as np
from numpy.typing import NDArray

from bmgffm.models.factor import FactorPrior
from bmgffm.postprocess.prediction import Influence

__all__ = ["correct_for_skew"]

Array = NDArray[np.float64]

NO_STEP, WHOLE_STEP = 2.0, 4.0  # of `_one_sidedness`, which averages 1 for symmetric curves
LARGE = 0.9  # the quantile of the curves' sizes from which the cap on their influence is set


def correct_for_skew(
    centres: Array, influence: Influence, group: NDArray[np.intp], prior: FactorPrior, norm: Array
) -> Array:
    """Move the draws of β (sample, group, basis), and widen them by the step's sandwich variance.

    `group` is each curve's, and `norm` is a root of the basis functions' mean cross product.
    """
    roughness = np.einsum("ngr,ngr->g", centres @ prior.penalty, centres) / len(centres)
    bend = np.maximum(roughness / max(len(prior.penalty) - 2, 1), prior.least_bends**2 + 1e-12)
    terms = []
    for g, information in enumerate(influence.information):
        score, weight = influence.score[group == g], influence.weight[group == g]
        belief = (prior.penalty / bend[g] + prior.lines) / weight.mean()
        pulls = np.linalg.solve(information + belief, score.T).T
        change = _capped_weights(pulls @ norm.T) - weight / weight.mean()
        terms.append(change[:, None] * pulls)

    # Groups share their evidence, so that like groups are corrected alike.
    evidence = np.array([_one_sidedness(own @ norm.T) for own in terms])
    step = np.interp(np.maximum(evidence, evidence.mean()), [NO_STEP, WHOLE_STEP], [0.0, 1.0])
    mean, rng = centres.copy(), np.random.default_rng(0)
    for g in np.flatnonzero(step).tolist():
        root = np.linalg.qr(terms[g] - terms[g].mean(axis=0), mode="r")
        noise = rng.standard_normal((len(mean), len(root))) @ root
        mean[:, g] += step[g] * terms[g].sum(axis=0) + np.sqrt(step[g]) * (noise - noise.mean(0))
    return mean


def _capped_weights(pulls: Array) -> Array:
    """Ones, except for curves so far out that they would decide the mean alone."""
    size = np.linalg.norm(pulls, axis=1)
    cap = size.size**0.25 * np.quantile(size, LARGE, method="lower")
    return np.divide(cap, size, out=np.ones_like(size), where=size > cap)


def _one_sidedness(terms: Array) -> float:
    """The squared length of the sum of the rows' directions, over their number."""
    size = np.linalg.norm(terms, axis=1, keepdims=True)
    directions = np.divide(terms, size, out=np.zeros_like(terms), where=size > 0)
    return float(np.sum(directions.sum(axis=0) ** 2) / len(terms))
