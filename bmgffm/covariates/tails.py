"""What to make of a covariate's long tail: keep it, take logarithms, or leave out its far values.

The covariate alone cannot tell a concentration from one that is partly in the wrong units, so the
response decides. The log scale is u = asinh((x − pole) / width), which is defined for any x. It is
held as (pole, width), and a width of 0 leaves x as it is.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmgffm.covariates.kinds import FEW_LEVELS

__all__ = ["AS_GIVEN", "Tails", "choose_tails", "fences", "from_scale"]

Array = NDArray[np.float64]

AS_GIVEN = np.zeros(2)
LEAST_LEVELS = 20
LEAST_SKEW = 2.5  # the long tail's reach from the median, over the short one's
LEAST_EXCESS = 2.0  # the range of 99% of the values over twice that of 80%; 1 for normal ones
FAR = 6.0  # times the distance from the median that nine tenths of the values are within
EVIDENCE = 35.0  # the deviance by which the log scale must beat a straight line
DOUBT = 5.0  # the deviance by which far values must prove their worth


class Tails(NamedTuple):
    scale: Array
    limits: Array  # beyond which a value is wild, in the user's units
    discard: bool = False  # whether wild values are gaps, and so are curves that are mostly wild

    def pull_in(self, x: Array) -> Array:
        """`x` on this scale, with its wild values at the limits."""
        return _to_scale(np.clip(x, *self.limits), self.scale)

    def levels(self, x: Array) -> Array:
        """The distinct values of `x` that are not wild."""
        return np.unique(x[(x >= self.limits[0]) & (x <= self.limits[1])])

    def spaced(self, ends: Array, count: int) -> Array:
        """Values from one of `ends` to the other, even on this scale."""
        first, last = _to_scale(ends, self.scale)
        return from_scale(np.linspace(first, last, count), self.scale)

    def tame(self, x: Array, curve: NDArray[np.intp], drop_spikes: bool) -> Array:
        """`pull_in`, but with gaps. With `drop_spikes`, a curve's only wild value is one."""
        tamed, wild = self.pull_in(x), (x < self.limits[0]) | (x > self.limits[1])
        if wild.any():
            count, others = (np.bincount(curve, a)[curve] for a in (wild, ~wild & ~np.isnan(x)))
            spikes = drop_spikes & wild & (count == 1) & (others > 0)
            tamed[wild | (count > others) if self.discard else spikes] = np.nan
        return tamed


def fences(values: Array) -> Array:
    """The limits beyond which a value is wild: far outside the bulk of the distinct values.

    Distinct values are used so that a covariate which is mostly zero keeps its other values.
    """
    levels = np.unique(values[~np.isnan(values)])
    if levels.size < 3:
        return levels[[0, -1]] + 10 * np.ptp(levels) * np.array([-1, 1])
    trim = max(1, levels.size // 50)
    low, high = levels[trim], levels[-1 - trim]
    if levels.size <= FEW_LEVELS:
        return np.array([low - 50 * (levels[-1] - low), high + 50 * (high - levels[0])])
    reach = (2 if levels.size >= 20 else 10) * (high - low)
    return np.array([low - reach, high + reach])


def _to_scale(x: Array, scale: Array) -> Array:
    pole, width = scale
    return np.arcsinh((x - pole) / width) if width else x


def from_scale(u: Array, scale: Array) -> Array:
    pole, width = scale
    return pole + width * np.sinh(u) if width else u


def choose_tails(
    x: Array, response: Array, basis: Array, curve: NDArray[np.intp], linear: bool
) -> Tails:
    """The treatment of `x` that `response` follows best.

    `basis` holds smooth functions of each row's time, smoothest first. A `linear` effect rules out
    the log scale.
    """
    best, both = Tails(AS_GIVEN, fences(x)), ~np.isnan(x + response)
    options = [tails for tails in _options(x, both) if tails.discard or not linear]
    if not options:
        return best
    terms = x[both], response[both], basis[both], curve[both]
    line, least = _deviances(best, *terms)
    for tails in options:
        cost = _deviances(tails, *terms)[1] - DOUBT * tails.discard
        if cost < least and (tails.discard or cost < line - EVIDENCE):
            best, least = tails, cost
    return best


def _options(x: Array, used: NDArray[np.bool_]) -> Iterator[Tails]:
    levels = np.unique(x[used])
    if levels.size < LEAST_LEVELS:
        return
    middle = np.median(levels)
    ends, outer, inner = np.quantile(levels, [[0.025, 0.975], [0.005, 0.995], [0.1, 0.9]])
    scales = []  # those that would make a lognormal x, or the sinh of a normal one, normal
    short, long = sorted(ends - middle, key=abs)
    if abs(long / short) > LEAST_SKEW:
        margin = short**2 / (long + short)  # from the pole to the short tail
        scales.append([middle + short - margin, abs(margin)])
    if (excess := np.ptp(outer) / np.ptp(inner) / 2) > LEAST_EXCESS:
        scales.append([middle, np.ptp(inner) / 2 / np.sqrt(excess**2 - 1)])
    for scale in np.array(scales):
        yield Tails(scale, from_scale(fences(_to_scale(x, scale)), scale))
    far = np.abs(x[used] - middle) > FAR * np.quantile(np.abs(levels - middle), 0.9)
    if 0 < far.mean() <= 0.1:
        yield Tails(AS_GIVEN, fences(x[used][~far]), discard=True)


def _deviances(
    tails: Tails, x: Array, response: Array, basis: Array, curve: NDArray[np.intp]
) -> Array:
    """Of a line and a cubic in `x` that change with time: ridge fits with autoregressive errors."""
    u = tails.tame(x, curve, drop_spikes=False)
    z = np.nan_to_num((u - np.nanmean(u)) / np.nanstd(u))[:, None]
    table = np.column_stack([response, basis, z * basis[:, :3], z**2 * basis[:, :2], z**3])
    carried = table[:-1] * (np.diff(curve) == 0)[:, None]
    table[1:] -= carried * (carried[:, 0] @ response[1:]) / (response @ response)
    cross = table.T @ table
    gram = cross[1:, 1:] + cross[0, 0] / (response @ response) * np.eye(len(cross) - 1)
    explained = np.cumsum(np.linalg.solve(np.linalg.cholesky(gram), cross[0, 1:]) ** 2)
    return x.size * np.log(cross[0, 0] - explained[[-4, -1]])
