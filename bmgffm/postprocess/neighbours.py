"""How much each curve's values are like those of the curves before it, as successive days' are."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct

from bmgffm.covariates.fpca import curve_sums
from bmgffm.models.concurrent import ConcurrentData

__all__ = ["LINKS", "drift_gains"]

Array = NDArray[np.float64]

FUNCTIONS = 4  # the smoothest, on which curves are compared
LINKS = np.exp(-1 / np.geomspace(1.5, 24, 9))  # a drift fades to 1/e over so many curves
SHARES = np.array([0.0, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 0.95, 1.0])  # of a score's variance
WILD = 5.0  # median distances from the median, to which a score is pulled in


def drift_gains(columns: Sequence[Array], data: ConcurrentData) -> Array:
    """How much a drift with each of `LINKS` adds to Whittle's log likelihood (link, column).

    Each of a curve's scores has its own best share of drift, and is otherwise independent.
    """
    frequency, power = _periodogram(_scores(columns, data), data.subject)
    gains = []
    for link in LINKS:
        drifting = (1 - link**2) / (1 + link**2 - 2 * link * np.cos(frequency))
        spectrum = 1 + SHARES[:, None] * (drifting - 1)
        level = np.tensordot(1 / spectrum, power, 1) + 1e-12
        misfit = frequency.size * np.log(level) + np.log(spectrum).sum(axis=1)[:, None, None]
        gain = (misfit[0] - misfit.min(axis=0)) / 2
        gains.append(np.sum(gain * (level[0] > 1e-10), axis=-1))
    return np.array(gains)


def _scores(columns: Sequence[Array], data: ConcurrentData) -> Array:
    """Uncorrelated scores (curve, column, function)."""
    sums, rows = curve_sums(data.curve), np.bincount(data.curve)
    weights = data.error_basis[:, :FUNCTIONS] / rows[data.curve, None]
    scores = np.array([sums @ (weights * x[:, None]) for x in columns])
    scores -= np.median(scores, axis=1, keepdims=True)
    scores = scores @ np.linalg.eigh(scores.mT @ scores).eigenvectors
    limit = WILD * np.median(np.abs(scores), axis=1, keepdims=True)
    return np.clip(scores, -limit, limit).swapaxes(0, 1)


def _periodogram(scores: Array, subject: NDArray[np.intp] | None) -> tuple[Array, Array]:
    """Frequencies and their power, along each subject's curves or else along all.

    Frequency 0 is left out, since it belongs to the subject's error or to the mean.
    """
    series = [scores] if subject is None else np.split(scores, np.flatnonzero(np.diff(subject)) + 1)
    frequency = np.concatenate([np.pi * np.arange(1, len(x)) / len(x) for x in series])
    return frequency, np.concatenate([dct(x, axis=0, norm="ortho")[1:] for x in series]) ** 2
