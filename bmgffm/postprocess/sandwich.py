"""Uncertainty when a subject gives several curves, which the factor model takes as independent.

Trials of one subject are alike, so they say less about a group than as many subjects would. A
subject who is in two groups makes their difference more certain. Both show in the sums of each
subject's influence on the fit, which give a cluster-robust sandwich variance. A run of like
curves counts as a subject.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bmgffm.postprocess.skew import Pulls

__all__ = ["LEAST_SUBJECTS", "covariance_factor", "freedom", "mean_errors", "spread_of"]

Array = NDArray[np.float64]
Codes = NDArray[np.intp]

LEAST_SUBJECTS = 3  # a group with fewer keeps the model's own uncertainty
LEADING = 8  # directions of the curves, which decide `covariance_factor`
TINY = 1e-100  # for curves that do not vary


def freedom(owner: Codes) -> float:
    """The degrees of freedom of a group's sandwich, from the subject of each of its curves.

    It is infinite where the subjects are too few for one.
    """
    curves = np.bincount(owner)
    if np.count_nonzero(curves) < LEAST_SUBJECTS:
        return np.inf
    return max(owner.size**2 / np.sum(curves**2.0) - 1, 1.0)


def mean_errors(
    owners: Sequence[Codes], groups: Sequence[Pulls], beliefs: Array, own: Array
) -> Array:
    """Draws (sample, group, basis) of the means' errors, in place of the model's `own`.

    The data's part of the error is a sum over subjects with normal multipliers, which a subject
    keeps across groups. The part that comes from the prior, of precision `beliefs`, stays.
    """
    errors, sums = own.copy(), np.zeros((_count(owners), *own.shape[1:]))
    for g in _with_enough(owners):
        weight, score, precision = groups[g]
        root = np.linalg.cholesky(precision)
        back = np.linalg.inv(root)
        moves = (weight / weight.mean())[:, None] * score @ back.T @ back
        sums[:, g] = _totals(moves, weight, owners[g], len(sums))
        shares, axes = np.linalg.eigh(back @ beliefs[g] @ back.T)
        errors[:, g] = own[:, g] @ root @ (axes * np.sqrt(np.abs(shares))) @ axes.T @ back
    spread = np.linalg.qr(sums.reshape(len(sums), -1), mode="r")
    noise = np.random.default_rng(0).standard_normal((len(own), len(spread))) @ spread
    return errors + (noise - noise.mean(axis=0)).reshape(own.shape)


def covariance_factor(owners: Sequence[Codes], groups: Sequence[Pulls], norm: Array) -> float:
    """By how much the model understates the errors of what comes from its covariances.

    It compares the variance of the curves' cross products, summed by subject and taken singly.
    `norm` is a root of the basis functions' mean cross product.
    """
    curves = {g: spread_of(groups[g], norm) for g in _with_enough(owners)}
    if not curves:
        return 1.0
    axes = np.linalg.eigh(sum(x.T @ x for x in curves.values()))[1][:, -LEADING:]
    together, singly = np.zeros((_count(owners), axes.shape[1] ** 2)), TINY
    for g, spread in curves.items():
        scores, weight = spread @ axes, groups[g].weight
        products = (scores[:, None] * scores[..., None]).reshape(len(scores), -1)
        together += _totals(products, weight, owners[g], len(together))
        singly += np.sum(_totals(products, weight, np.arange(weight.size), weight.size) ** 2)
    return float(np.sqrt(max(np.sum(together**2) / singly, 1.0)))


def spread_of(group: Pulls, norm: Array) -> Array:
    """Each curve's departure from its mean, in an orthonormal basis, with a mean square of 1."""
    weight, score, precision = group
    spread = np.sqrt(weight)[:, None] * score @ np.linalg.solve(precision, norm.T)
    return spread / np.sqrt(np.sum(spread**2) / len(spread) + TINY)


def _with_enough(owners: Sequence[Codes]) -> list[int]:
    return [g for g, owner in enumerate(owners) if np.isfinite(freedom(owner))]


def _count(owners: Sequence[Codes]) -> int:
    return 1 + max(int(owner.max()) for owner in owners)


def _totals(terms: Array, weight: Array, index: Codes, count: int) -> Array:
    """Each subject's sum of centred `terms`, enlarged for its own part in the centre."""
    totals = np.zeros((count, terms.shape[1]))
    np.add.at(totals, index, terms)
    share = np.bincount(index, weight, count)[:, None] / weight.sum()
    return (totals - share * terms.sum(axis=0)) / np.sqrt(1 - share)
