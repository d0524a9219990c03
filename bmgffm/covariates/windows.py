"""Short windows of time in which a covariate acts, as age does on one peak of a brain potential.

An effect's smooth functions of time would miss them. A window is a Gaussian bump, held as its
(centre, width) in the user's time.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import ndtri, stdtr
from scipy.stats import rankdata

from bmgffm.covariates.surfaces import SurfaceBasis, bumps
from bmgffm.detail import SMOOTH, Points, roughener
from bmgffm.sums import curve_sums

__all__ = ["find_windows"]

Array = NDArray[np.float64]

MOST_WINDOWS = 3
LEAST_ROWS, LEAST_CURVES = 20, 8
WIDEST, LEAST_STEPS = 0.06, 0.7  # of the range of times, and of the steps between rows
MOST_STEPS = 1000  # in the range; finer windows are not tried
CHANCE = 0.005  # that useless covariates get a window
LEAST_GAIN = 0.003  # of the residuals' rough squares
OUTSIZED = 5.0  # times the median curve's residuals; larger ones are scaled down to that
NEAR = np.arange(-6, 7)  # the centres that reach a row; they lie half a width apart


def find_windows(residual: Points, covariates: NDArray, surfaces: SurfaceBasis) -> Array:
    """The windows (window, 2) in which one of `covariates` (covariate, row) explains `residual`."""
    time, curve, values = residual
    found: list[Array] = []
    shapes: list[Array] = []  # orthogonal within each curve
    if time.size < LEAST_ROWS * (curve[-1] + 1) or curve[-1] + 1 < LEAST_CURVES:
        return np.empty((0, 2))
    rough, sums, span = roughener(residual, surfaces.mean), curve_sums(curve), np.ptp(time)
    frame, _ = np.linalg.qr(surfaces.mean(time)[:SMOOTH].T)
    values = rough(values)
    sizes = np.sqrt(sums @ values**2 / np.bincount(curve)) + 1e-300
    values *= np.minimum(1, OUTSIZED * np.median(sizes) / sizes)[curve]
    least_gain = LEAST_GAIN * (values @ values)

    def less(x: Array, shape: Array) -> Array:
        return x - shape * (sums @ (shape * x) / (sums @ shape**2 + 1e-9))[curve]

    while len(found) < MOST_WINDOWS:
        gain, *window = max(_scans(Points(time, curve, values), covariates, frame))
        if gain <= least_gain:
            break
        found.append(np.array(window))
        shapes.append(reduce(less, shapes, rough(bumps(time, found[-1][None], span)[0])))
        values = less(values, shapes[-1])
    return np.reshape(found, (-1, 2))


def _scans(rough: Points, covariates: NDArray, frame: Array) -> Iterator[tuple[float, ...]]:
    """For each width and covariate, the clear window that explains most: (squares, centre, width).

    A window is clear if, across curves, the ranks of its height follow the covariate's level there.
    Only the curves that are seen there count towards the test's degrees of freedom.
    """
    time, curve, values = rough
    curves, span = curve[-1] + 1, np.ptp(time)
    steps = min(time.size / curves, MOST_STEPS)
    rows = np.arange(time.size + 1) * NEAR.size
    for width in span * WIDEST * 2 ** -np.arange(0, np.log2(WIDEST * steps / LEAST_STEPS), 0.5):
        place = 2 * (time - time.min()) / width + NEAR[-1]
        centre = place.round().astype(np.intp)[:, None] + NEAR
        weights, count = np.exp(-((place[:, None] - centre) ** 2) / 8).ravel(), centre.max() + 1
        shapes = csr_array((weights, centre.ravel(), rows))
        by_curve = csr_array(
            (weights, (curve[:, None] * count + centre).ravel(), rows), (time.size, curves * count)
        )
        energy = ((shapes**2).sum(axis=0) - np.sum((frame.T @ shapes) ** 2, axis=0)) / curves
        heights = _centred((values @ by_curve).reshape(curves, count))
        ranks = _centred(ndtri(rankdata(heights, axis=0) / (curves + 1)))
        spread = np.linalg.norm(ranks, axis=0) + 1e-12
        cover = by_curve.sum(axis=0).reshape(curves, count) + 1e-3
        freedom = np.maximum(cover.sum(axis=0) ** 2 / np.sum(cover**2, axis=0) - 2, 1e-3)
        inside = slice(NEAR[-1], count - NEAR[-1])
        for z in covariates:
            levels = _centred((z @ by_curve).reshape(curves, count) / cover)
            levels /= np.linalg.norm(levels, axis=0) + 1e-6
            r = np.sum(levels * ranks, axis=0) / spread
            chance = 2 * stdtr(freedom, -np.abs(r) * np.sqrt(freedom / (1 - r**2)))
            clear = chance * len(covariates) * steps < CHANCE
            gains = (clear * np.sum(levels * heights, axis=0) ** 2 / energy.clip(1e-9))[inside]
            yield gains.max(), time.min() + gains.argmax() * width / 2, width


def _centred(x: Array) -> Array:
    return x - x.mean(axis=0)
