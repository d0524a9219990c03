"""Knots that crowd around narrow features, for curves that differ at those.

Even knots would need hundreds of splines for the peaks of a spectrum or a heartbeat.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from bmgffm import bases

__all__ = ["crowded_knots"]

Array = NDArray[np.float64]

SPLITS = 4  # of intervals between knots, from one fit
FIRST_BREAKS = 14  # of 16 splines
LEAST_POINTS = 4  # in an interval that is split
LEAST_REMOVED = 0.5  # of what the fewest even knots miss


def crowded_knots(
    patterns: Array, times: Array, even: Array, sizes: Sequence[int], allowed: float
) -> Array | None:
    """Knots of the least of `sizes` that holds `patterns` (row, time); None if `even` ones do.

    Knots hold the patterns if they miss at most `allowed` more, in squares, than the most knots do.
    """
    noise = np.sum(np.median(np.diff(patterns, 2) ** 2, axis=1)) / (6 * chdtri(1, 0.5))

    def missed(knots: Array) -> float:
        return float(_squares(patterns, times, knots).sum() - noise * (times.size + 4 - knots.size))

    small = missed(bases.quantile_knots(times, sizes[0]))
    if small <= allowed:
        return None
    ladder = [x for x in _refinements(patterns, times, sizes[-1]) if x.size - 4 in sizes]
    misses = [missed(knots) for knots in ladder]
    least = max(min(misses, default=np.inf), 0)
    if small - least <= max(allowed, LEAST_REMOVED * small):
        return None
    fewest = ladder[np.argmax(np.array(misses) <= least + allowed)]
    return None if even.size <= fewest.size and missed(even) <= least + allowed else fewest


def _refinements(patterns: Array, times: Array, most: int) -> Iterator[Array]:
    """Knots of ever more splines, made by halving the intervals in which the fit is worst."""
    breaks = np.linspace(0, times.size - 1, FIRST_BREAKS).astype(np.intp)
    while breaks.size + 2 <= most:
        knots = np.pad(times[breaks], 3, mode="edge")
        yield knots
        worst = np.add.reduceat(_squares(patterns, times, knots), breaks[:-1])
        (wide,) = np.nonzero(np.diff(breaks) >= LEAST_POINTS)
        count = min(SPLITS, most - 2 - breaks.size)
        if not 0 < count <= wide.size:
            return
        split = wide[np.argsort(-worst[wide], kind="stable")[:count]]
        breaks = np.union1d(breaks, (breaks[split] + breaks[split + 1]) // 2)


def _squares(patterns: Array, times: Array, knots: Array) -> Array:
    """At each time, the sum of the squares that splines on these knots miss."""
    design = bases.bsplines(times, knots)
    fitted = design @ np.linalg.lstsq(design.T @ design, design.T @ patterns.T)[0]
    return np.sum((patterns.T - fitted) ** 2, axis=1)
