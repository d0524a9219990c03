"""The detail of a mean curve that is too fine for its splines: a narrow peak, a step, many cycles.

Where the curves' average clearly leaves its own spline fit, the difference is taken off every curve
before a model sees it, and put back in the results. It is held in bins of time, which on a common
grid are the times themselves.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.sparse import csr_array
from scipy.special import chdtri

from bmgffm.sums import curve_grams, curve_sums

__all__ = [
    "SMOOTH",
    "Detail",
    "Points",
    "averaged",
    "beyond_chance",
    "find_details",
    "measure_detail",
    "normal_draws",
    "roughener",
]

Array = NDArray[np.float64]
Basis = Callable[[Array], Array]  # from times to (function, time), the smoothest first

SMOOTH = 10  # functions that come off each curve on its own, so that gaps make no steps
LEAST_ROWS = 32  # of a curve that counts
OUTSIZED = 5.0  # times the median curve's distance from the average; such a curve does not count
LEAST_CURVES = 2.9  # in the bins nearby, where one with few of a bin's rows is less than one
MOST_BINS = 10_000
PASSES = 3  # of backfitting, which curves need if they have times of their own
NEIGHBOURS = 9  # bins
TINY = 1e-20
CHANCE = 1e-3  # that independent noise passes for detail, among windows of one width


class Points(NamedTuple):
    """The rows of some curves, which are numbered from 0. `values` are (..., row)."""

    time: Array
    curve: NDArray[np.intp]
    values: Array


@dataclass(frozen=True)
class Detail:
    """Arrays over bins, but for `counted`: the curves that make the averages."""

    starts: Array
    times: Array
    counted: NDArray[np.bool_]
    weights: Array  # the precision of each average
    kept: NDArray[np.bool_]  # where these curves give the values
    values: Array

    def at(self, times: Array, values: Array | None = None) -> Array:
        """The detail, or any `values` (..., bin), interpolated along straight lines."""
        values = self.values if values is None else values
        position = np.interp(times, self.times, np.arange(self.times.size))
        left, right = (side(position).astype(np.intp) for side in (np.floor, np.ceil))
        return values[..., left] + (position - left) * (values[..., right] - values[..., left])

    def finder(self, points: Points, basis: Basis) -> Callable[[Array], Array]:
        """What gives the like detail (..., bin) of any values (..., row) in these rows."""
        averager = _averager(self.starts, self.counted, points)
        rough, beyond = roughener(points, basis), self._beyond(basis)

        def find(values: Array) -> Array:
            found = 0 * self.values
            for _ in range(PASSES):
                found = found + beyond(rough(values - self.at(points.time, found)) @ averager)
            return found

        return find

    def errors(self, points: Points, basis: Basis, owner: NDArray[np.intp]) -> Array:
        """Rows (owner, bin) whose cross product is the sampling covariance of the detail.

        `owner` gives each curve's subject, whose curves count as one observation.
        """
        averager = _averager(self.starts, self.counted, points)
        values = roughener(points, basis)(points.values)
        departures = values - (values @ averager)[averager.indices]
        owners, index = np.unique(owner, return_inverse=True)
        totals = ((curve_sums(index[points.curve]) * departures) @ averager).toarray()
        squares = np.sum(totals**2, axis=0)
        freedom = max(owners.size - 1, 1)
        variance = _steadied(squares * owners.size / freedom, freedom)
        return self._beyond(basis)(totals * np.sqrt(variance / (squares + TINY)))

    def _beyond(self, basis: Basis) -> Callable[[Array], Array]:
        """What takes their own fit on `basis` off any averages (..., bin)."""
        functions, root = basis(self.times), np.sqrt(self.weights)
        inverse = np.linalg.pinv(functions * root, rcond=1e-8)
        return lambda averages: (averages - averages * root @ inverse @ functions) * self.kept


def find_details(groups: Sequence[Points], basis: Basis) -> tuple[Detail, ...]:
    """Each group's detail where it is beyond chance, or nothing if it is nowhere.

    What one group needs is kept in all, or a contrast would set a sharp peak against a blunt one.
    A group that cannot show its own gets the others' average.
    """
    wholes = [measure_detail(points, basis) for points in groups]
    clear = [beyond_chance(whole.values**2 * whole.weights).astype(float) for whole in wholes]
    if not any(map(np.any, clear)):
        return ()

    def trimmed(own: Detail, points: Points) -> Detail:
        needs = [whole.at(own.times, mask) for whole, mask in zip(wholes, clear, strict=True)]
        kept = own.kept & np.any(needs, axis=0)
        return replace(own, kept=kept, values=own.finder(points, basis)(points.values) * kept)

    details = list(map(trimmed, wholes, groups))
    typical = averaged([own for own in details if own.kept.any()])[0]
    typical = replace(typical, kept=np.zeros_like(typical.kept))
    return tuple(x if x.kept.any() else replace(typical, counted=x.counted) for x in details)


def averaged(details: Sequence[Detail]) -> tuple[Detail, ...]:
    """The groups' details, with their average in place of each."""
    return tuple(
        replace(own, values=np.mean([other.at(own.times) for other in details], axis=0))
        for own in details
    )


def measure_detail(points: Points, basis: Basis) -> Detail:
    """All that `basis` misses of the plain average, in the bins that have enough curves."""
    time, curve, values = points
    lengths, ordered = np.bincount(curve), np.sort(time)
    count = min(int(2 * np.average(lengths, weights=lengths)), MOST_BINS)
    starts = np.unique(ordered[np.arange(count) * time.size // count])
    ends = ordered[np.r_[np.searchsorted(ordered, starts[1:]), 0] - 1]

    everyone = _averager(starts, lengths > 0, points)
    distance = np.bincount(curve, (values - (values @ everyone)[everyone.indices]) ** 2) / lengths
    counted = (distance <= OUTSIZED**2 * np.median(distance)) & (lengths >= LEAST_ROWS)
    averager = _averager(starts, counted, points)
    shares = curve_sums(curve) @ averager
    curves = shares.sum(axis=0) / np.maximum((shares**2).sum(axis=0), TINY)

    averages = values @ averager
    variance = (values - averages[averager.indices]) ** 2 @ averager
    freedom = np.maximum(curves - 1, 1)
    weights = curves / _steadied(variance * curves / freedom, np.median(freedom))
    enough = (uniform_filter1d(curves, NEIGHBOURS) > LEAST_CURVES) & (curves > 0)
    whole = Detail(starts, (starts + ends) / 2, counted, weights, enough, averages)
    return replace(whole, values=whole._beyond(basis)(averages))


def beyond_chance(squares: Array) -> NDArray[np.bool_]:
    """The bins of every window, of 1, 3, 9, … bins, whose squared z-scores are too large."""
    clear = np.full(squares.size, False)
    for width in 3 ** np.arange(int(np.log(squares.size) / np.log(3)) + 1):
        total = width * uniform_filter1d(squares, width, mode="constant")
        clear |= maximum_filter1d(total > chdtri(width, CHANCE / squares.size), width)
    return clear


def roughener(points: Points, basis: Basis) -> Callable[[Array], Array]:
    """What takes off any values in these rows each curve's own fit on the smoothest functions."""
    times, index = np.unique(points.time, return_inverse=True)
    smooth, sums = basis(times)[:SMOOTH].T[index], curve_sums(points.curve)
    inverses = np.linalg.pinv(curve_grams(sums, smooth), rcond=1e-10, hermitian=True)

    def residual(values: Array) -> Array:
        scores = (inverses @ (sums @ (smooth * values[:, None]))[..., None])[..., 0]
        return values - np.vecdot(smooth, scores[points.curve])

    return partial(np.apply_along_axis, residual, -1)


def normal_draws(errors: Array, count: int, seed: int) -> Array:
    """`count` rows that average zero, with the variances of these `Detail.errors`.

    Columns are independent. Few curves give a covariance of low rank, under which a simultaneous
    band would be too narrow.
    """
    normals = np.random.default_rng(seed).standard_normal((count, errors.shape[1]))
    return (normals - normals.mean(axis=0)) * np.linalg.norm(errors, axis=0)


def _steadied(variance: Array, freedom: float) -> Array:
    """At least that of the bins nearby and of a typical bin, as few curves can agree by chance."""
    floor = np.median(variance) * freedom / chdtri(freedom, 0.5) + 1e-3 * variance.mean() + TINY
    return np.maximum(variance, uniform_filter1d(variance, NEIGHBOURS)).clip(floor)


def _averager(starts: Array, counted: NDArray[np.bool_], points: Points) -> csr_array:
    """The matrix (row, bin) that averages `counted` curves. Its `indices` are the rows' bins."""
    bins, used = np.searchsorted(starts[1:], points.time, side="right"), counted[points.curve]
    shares = used / np.maximum(np.bincount(bins, used), 1)[bins]
    return csr_array((shares, bins, np.arange(bins.size + 1)), shape=(bins.size, starts.size))
