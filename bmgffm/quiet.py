"""Curves with far less noise than the rest, such as those of a dead channel or a closed shop.

Under t-distributed errors a curve of p points weighs up to (ν + p) / ν. With a small ν, a few flat
curves outweigh all others and the fit collapses onto them. So both models put a floor under ν.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bmgffm.errors import listing

__all__ = ["flat_groups", "flat_note", "least_dof"]

Array = NDArray[np.float64]

FLOORS = 3.0 * 2 ** np.arange(14)
MOST_EXCESS = 0.5  # of the curves' average weight over 1
SILENT = 1e-12  # of the noisiest curve's mean square
FLAT_POINTS = 5  # fewer may well be equal by chance


def least_dof(curves: Sequence[Array]) -> float:
    """The least ν at which the quiet ones among `curves`, each in time order, gain little weight.

    A curve's noise is judged by its second differences, against the median curve's.
    """
    curves = [curve for curve in curves if curve.size > 2]
    points = np.array([curve.size for curve in curves])
    noise = np.array([np.mean(np.diff(curve, 2) ** 2) for curve in curves])
    noisy = noise > SILENT * noise.max(initial=0.0)
    if not noisy.any():
        return float(FLOORS[0])
    dofs = FLOORS[:, None]
    weights = (dofs + points) / (dofs + points * noise / np.median(noise[noisy]))
    too_low = weights.mean(axis=1) > 1 + MOST_EXCESS * noisy.mean()
    return float(FLOORS[too_low[:-1].sum()])


def flat_note(ids: ArrayLike, values: Array, lengths: NDArray[np.integer]) -> list[str]:
    """A note that names the constant curves, if there are any. `values` run curve by curve."""
    names = pd.Index(np.asarray(ids))[(_ranges(values, lengths) == 0) & (lengths >= FLAT_POINTS)]
    text = f"These curves are constant: {listing(names)}. Leave out any that are failed recordings."
    return [text] if names.size else []


def flat_groups(
    values: Array, lengths: NDArray[np.integer], group: NDArray[np.integer], tolerance: float
) -> NDArray[np.bool_]:
    """The groups in which every curve is constant, so that a fit's noise would fall to zero."""
    varying = np.bincount(group, _ranges(values, lengths) > tolerance)
    return (varying == 0) & (np.bincount(group, lengths - 1) >= FLAT_POINTS)


def _ranges(values: Array, lengths: NDArray[np.integer]) -> Array:
    starts = np.cumsum(lengths) - lengths
    return np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)
