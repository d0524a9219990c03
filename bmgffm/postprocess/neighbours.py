"""How much each curve is like the curves before it, as successive days or trials are."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct

__all__ = ["LINKS", "SCORES", "drift_gains", "runs_of_like_curves"]

Array = NDArray[np.float64]
Codes = NDArray[np.intp]

SCORES = 4  # the leading ones, on which curves are compared
REACHES = np.geomspace(1.5, 24, 9)  # the curves over which a drift fades to 1/e
LINKS = np.exp(-1 / REACHES)  # its correlation from one curve to the next
SHARES = (0.0, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 0.95, 1.0)  # of a score's variance
WILD = 5.0  # median distances from the median, to which a score is pulled in
LEAST_RUN_GAIN = 6.0  # in log likelihood; under 1% of independent data sets reach it
RUN_REACHES = 8  # the length of a run
LEAST_RUNS, MOST_RUNS = 8, 50  # with fewer, Student's limits would hide clear differences


def drift_gains(scores: Array, series: Codes, shares: Sequence[float] = SHARES) -> Array:
    """How much a drift with each of `LINKS` adds to Whittle's log likelihood, (link, ...).

    `scores` are (..., curve, score), and a drift runs along the curves of each `series`. Each
    principal score has its own best of the `shares` of drift, the first of which must be 0.
    """
    scores = scores - np.median(scores, axis=-2, keepdims=True)
    scores = scores @ np.linalg.eigh(scores.mT @ scores).eigenvectors[..., -SCORES:]
    limit = WILD * np.median(np.abs(scores), axis=-2, keepdims=True)
    frequency, power = _periodogram(np.moveaxis(np.clip(scores, -limit, limit), -2, 0), series)
    gains = []
    for link in LINKS:
        drifting = (1 - link**2) / (1 + link**2 - 2 * link * np.cos(frequency))
        spectrum = 1 + np.array(shares)[:, None] * (drifting - 1)
        level = np.moveaxis(np.tensordot(1 / spectrum, power, 1), 0, -1) + 1e-12
        misfit = frequency.size * np.log(level) + np.log(spectrum).sum(axis=1)
        gain = (misfit[..., 0] - misfit.min(axis=-1)) / 2
        gains.append(np.sum(gain * (level[..., 0] > 1e-10), axis=-1))
    return np.array(gains)


def runs_of_like_curves(groups: list[Array]) -> list[Codes]:
    """If the groups' scores drift, each curve's run; else nothing. Runs are nearly independent.

    Every group has as many runs, so that groups which alternate share each run's drift.
    """
    sizes = [len(scores) for scores in groups]
    gains = drift_gains(np.vstack(groups), np.arange(len(sizes)).repeat(sizes))
    if gains.max() < LEAST_RUN_GAIN:
        return []
    length = RUN_REACHES * REACHES[gains.argmax()]
    runs = int(np.clip(np.mean(sizes) / length, LEAST_RUNS, MOST_RUNS))
    return [np.arange(size) * runs // size for size in sizes]


def _periodogram(scores: Array, series: Codes) -> tuple[Array, Array]:
    """Frequencies and their power. Frequency 0 is left out, since it is each series' own level."""
    parts = np.split(scores, np.flatnonzero(np.diff(series)) + 1)
    frequency = np.concatenate([np.pi * np.arange(1, len(x)) / len(x) for x in parts])
    return frequency, np.concatenate([dct(x, axis=0, norm="ortho")[1:] for x in parts]) ** 2
