"""Rotation-sign-permutation (RSP) alignment of draws of a loading matrix.

The method is Papastamoulis and Ntzoufras's. One assignment problem finds each draw's best signed
permutation exactly, so there is no search over signs.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

__all__ = ["align", "signed_permutations", "varimax"]

Array = NDArray[np.float64]
TOLERANCE = 1e-6  # of the objective's gain an entry, relative to the entries' mean square
MOST_ROUNDS = 100


def align(draws: Array) -> Array:
    """Orthogonal matrices Q (draw, factor, factor) that make `draws @ Q` comparable.

    `draws` is (draw, point, factor). Factors come out by falling size, each with its largest
    entry positive.
    """
    rotations = varimax(draws)
    if not draws.size:
        return rotations
    rotated = draws @ rotations
    reference, last = rotated[0], np.inf
    for _ in range(MOST_ROUNDS):
        permutations = signed_permutations(rotated, reference)
        aligned = rotated @ permutations
        reference = aligned.mean(axis=0)
        loss = np.mean((aligned - reference) ** 2)
        if last - loss <= TOLERANCE * np.mean(draws**2):
            break
        last = loss
    order = np.argsort(-np.sum(reference**2, axis=0))
    peaks = reference[np.abs(reference).argmax(axis=0), np.arange(order.size)]
    return (rotations @ permutations * np.where(peaks < 0, -1, 1))[..., order]


def varimax(draws: Array) -> Array:
    """Each draw's varimax rotation, by Kaiser's closed-form turns of pairs of columns."""
    count, points, factors = draws.shape
    identity = np.broadcast_to(np.eye(factors), (count, factors, factors))
    columns = np.concatenate([draws, identity], axis=1).transpose(2, 0, 1).copy()
    unsettled = np.arange(count)
    for _ in range(MOST_ROUNDS):
        work, largest = columns[:, unsettled], np.zeros(unsettled.size)
        for i, j in combinations(range(factors), 2):
            pair = work[i] + 1j * work[j]
            square = pair[:, :points] ** 2
            angle = np.angle(np.sum(square**2, 1) - np.sum(square, 1) ** 2 / points) / 4
            pair *= np.exp(-1j * angle)[:, None]
            work[i], work[j] = pair.real, pair.imag
            largest = np.maximum(largest, np.abs(angle))
        columns[:, unsettled] = work
        unsettled = unsettled[largest > 1e-4]
        if not unsettled.size:
            break
    return columns[..., points:].transpose(1, 2, 0)


def signed_permutations(draws: Array, reference: Array) -> Array:
    """The signed permutation matrices P that bring each `draw @ P` closest to `reference`.

    If the draws have more columns than `reference`, P picks among them. If fewer, it leaves zeros.
    """
    overlaps = draws.mT @ reference
    chosen = np.zeros(overlaps.shape)
    for one, closeness in zip(chosen, np.abs(overlaps), strict=True):
        one[linear_sum_assignment(closeness, maximize=True)] = 1.0
    return np.where(overlaps < 0, -chosen, chosen)
