"""An autoregression learnt from residuals, for noise that is smooth or rhythmic from row to row.

It runs on the usual step between rows, and is held as its partial autocorrelations. Any other gap
counts as the nearest whole number of steps.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter, lfiltic

from bmgffm.models.serial import LAGS

__all__ = ["learn_rhythm", "rhythm_filter"]

Array = NDArray[np.float64]

FARTHEST = 128  # steps; a row beyond that is taken as unrelated to those before
NUGGET = 1e-10  # of white noise, which keeps the filter finite for curves that have none
LEAST_RUNS = 100  # of as many usual steps as there are lags
# Twice the lags slow a sweep, so they need long curves, and must take this off the variance left.
LONG_CURVES, LEAST_GAIN = 32, 0.03


def learn_rhythm(
    residual: Array, curve: NDArray[np.intp], time: Array, smooth: bool
) -> Array | None:
    """Burg's estimate, pooled over curves that are scaled alike. None if few steps are usual.

    Only noise that is known to be `smooth` can get twice the lags.
    """
    usual = _steps(curve, time) == 1
    rises = np.bincount(curve[1:], usual * np.diff(residual) ** 2, curve[-1] + 1)
    sizes = np.sqrt(rises / np.maximum(np.bincount(curve[1:], usual, rises.size), 1))
    forward = backward = residual / np.where(sizes > 0, sizes, np.inf)[curve]
    long = smooth and curve.size >= LONG_CURVES * (curve[-1] + 1)
    partials = np.zeros(2 * LAGS if long else LAGS)
    for lag in range(partials.size):
        if lag:
            usual = usual[1:] & usual[:-1]
        forward, backward = forward[1:] * usual, backward[:-1] * usual
        if np.count_nonzero(forward) < LEAST_RUNS:
            break
        partials[lag] = k = 2 * forward @ backward / (forward @ forward + backward @ backward)
        forward, backward = forward - k * backward, backward - k * forward
    if not partials[LAGS - 1]:
        return None
    return partials if np.prod(1 - partials[LAGS:] ** 2) < 1 - LEAST_GAIN else partials[:LAGS]


def rhythm_filter(partials: Array, curve: NDArray[np.intp], time: Array) -> Array:
    """The weights (lag, row) that turn such noise, of unit variance, into iid normals."""
    lags = partials.size
    steps = np.r_[np.full(lags, FARTHEST + 1), _steps(curve, time)]
    windows = np.lib.stride_tricks.sliding_window_view(steps, lags)
    place = (FARTHEST + 2) ** np.arange(lags)
    _, first, pattern = np.unique(windows @ place, return_index=True, return_inverse=True)
    at, piece = (
        np.pad(np.cumsum(x, axis=1), ((0, 0), (1, 0)))
        for x in (windows[first], windows[first] > FARTHEST)
    )
    correlation = _correlations(partials)[np.abs(at[:, None] - at[..., None])]
    correlation *= piece[:, None] == piece[..., None]
    rounding = -np.linalg.eigvalsh(correlation)[:, :1, None].clip(max=0)
    root = np.linalg.cholesky(correlation + (NUGGET + 2 * rounding) * np.eye(lags + 1))
    return np.linalg.inv(root)[pattern, -1, ::-1].T


def _steps(curve: NDArray[np.intp], time: Array) -> NDArray[np.intp]:
    """From each row to the next: at least 1, and over `FARTHEST` between curves or replicates."""
    gaps = np.diff(time)
    within = (np.diff(curve) == 0) & (gaps > 0)
    usual = np.median(gaps[within]) if within.any() else 1.0
    return np.where(within, np.rint(gaps / usual), np.inf).clip(1, FARTHEST + 1).astype(np.intp)


def _correlations(partials: Array) -> Array:
    """At every lag that a filter can span, by Levinson's recursion."""
    weights, known, left = np.empty(0), np.ones(1), 1.0  # `known` has the longest lag first
    for k in partials:
        known = np.r_[k * left + weights @ known[:-1], known]
        weights, left = np.r_[weights - k * weights[::-1], k], left * (1 - k**2)
    poles, ahead = np.r_[1, -weights], np.zeros(partials.size * FARTHEST)
    rest, _ = lfilter([1], poles, ahead, zi=lfiltic([1], poles, known))
    return np.r_[known[::-1], rest]
