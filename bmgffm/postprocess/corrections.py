"""Each model's draws, corrected as `skew` and `sandwich` explain."""

import numpy as np
from numpy.typing import NDArray

from bmgffm.covariates.surfaces import block
from bmgffm.inference.driver import Draws
from bmgffm.models.concurrent import ConcurrentData
from bmgffm.models.factor import FactorPrior
from bmgffm.models.serial import apply_filter
from bmgffm.postprocess.adjustment import MEAN_COLUMNS
from bmgffm.postprocess.prediction import Influence
from bmgffm.postprocess.sandwich import mean_errors
from bmgffm.postprocess.selection import pooled
from bmgffm.postprocess.skew import Pulls, draw_steps, find_steps
from bmgffm.sizes import evenly
from bmgffm.sums import curve_grams, curve_sums

__all__ = ["corrected_means", "corrected_regression", "group_pulls", "mean_beliefs"]

Array = NDArray[np.float64]

LEEWAY = 10.0  # on the variance of the means' prior, which would else hold back a part of the step
REGRESSION_DRAWS = 10  # over which the curves' pulls are averaged


def corrected_means(
    centres: Array,
    influence: Influence,
    group: NDArray[np.intp],
    prior: FactorPrior,
    norm: Array,
    owners: list[NDArray[np.intp]],
) -> Array:
    """Draws (sample, group, basis) of the factor model's means, from those of β.

    `group` is each curve's, and `owners` holds each group's curves' subjects, if they are known.
    The step is smoothed by the roughness that the draws show.
    """
    beliefs = mean_beliefs(centres, influence, group, prior)
    steps = find_steps(group_pulls(influence, group, beliefs / LEEWAY), norm)
    means = centres + draw_steps(steps, len(centres))
    if not owners:
        return means
    pulls = group_pulls(influence, group, beliefs)
    pulls = [own._replace(weight=step.weight) for own, step in zip(pulls, steps, strict=True)]
    estimate = means.mean(axis=0)
    return estimate + mean_errors(owners, pulls, beliefs, means - estimate)


def mean_beliefs(
    centres: Array, influence: Influence, group: NDArray[np.intp], prior: FactorPrior
) -> Array:
    """The precision of each group's prior on β, on the scale of `influence.information`."""
    roughness = np.einsum("ngr,ngr->g", centres @ prior.penalty, centres) / len(centres)
    bend = np.maximum(roughness / max(len(prior.penalty) - 2, 1), prior.least_bends**2 + 1e-12)
    weight = np.bincount(group, influence.weight) / np.bincount(group)
    return (prior.penalty / bend[:, None, None] + prior.lines) / weight[:, None, None]


def group_pulls(influence: Influence, group: NDArray[np.intp], beliefs: Array) -> list[Pulls]:
    return [
        Pulls(influence.weight[group == g], influence.score[group == g], precision)
        for g, precision in enumerate(influence.information + beliefs)
    ]


def corrected_regression(draws: Draws, data: ConcurrentData) -> Draws:
    """The selector's draws, with μ moved smoothly and stretched, and the effects stretched."""
    mean, coefficients = draws["mean_coefficients"], draws["coefficients"]
    samples = len(pooled(mean))
    few = {name: pooled(x)[evenly(samples, REGRESSION_DRAWS)] for name, x in draws.items()}
    means = few["mean_coefficients"] @ data.mean_basis
    effects = np.zeros_like(means)
    for j in np.flatnonzero(few["included"].any(axis=0)):
        effects += few["coefficients"][:, j] @ block(data.features[j], data.time_basis)
    columns = np.vstack([data.mean_basis[:MEAN_COLUMNS], means.mean(0), effects.mean(0)])
    residuals = data.response - means - effects
    if data.subject is not None:
        scores = few["subject_scores"][:, data.subject[data.curve]]
        residuals -= np.sum(scores * data.error_basis, axis=-1)
    if data.link is not None:
        residuals -= np.sum(few["drift_scores"][:, data.curve] * data.error_basis, axis=-1)

    each = [
        _pulls({name: x[i] for name, x in few.items()}, data, columns, residual)
        for i, residual in enumerate(residuals)
    ]
    pulls = Pulls(*(np.mean(part, axis=0) for part in zip(*each, strict=True)))
    found = find_steps([pulls], np.linalg.qr(columns.T).R)
    steps = draw_steps(found, samples).reshape(*mean.shape[:2], -1)
    if not steps.any():
        return draws
    mean = mean + steps[..., -2:-1] * few["mean_coefficients"].mean(axis=0)
    mean[..., :MEAN_COLUMNS] += steps[..., :-2]
    stretch = (1 + steps[..., -1:, None]).astype(coefficients.dtype)
    return draws | {"mean_coefficients": mean, "coefficients": coefficients * stretch}


def _pulls(draw: Draws, data: ConcurrentData, columns: Array, residual: Array) -> Pulls:
    """Under one draw's error process, and a standard normal prior on the coefficients."""
    weights = data.filters[draw["serial"]] / np.sqrt(draw["noise"][data.noise_bin], dtype=float)
    white = apply_filter(weights, np.vstack([data.error_basis.T, columns, residual]))
    grams, k = curve_grams(curve_sums(data.curve), white.T), data.error_basis.shape[1]
    smooth, cross = draw["precision"] + grams[:, :k, :k], grams[:, :k, k:]
    grams = grams[:, k:, k:] - cross.mT @ np.linalg.solve(smooth, cross)
    weight = (draw["dof"] + np.bincount(data.curve)) / (draw["dof"] + grams[:, -1, -1])
    belief = np.eye(len(columns)) / weight.mean()
    return Pulls(weight, grams[:, :-1, -1], grams[:, :-1, :-1].sum(axis=0) + belief)
