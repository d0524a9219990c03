"""How fine a basis the curves need, judged on a trial sample of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bmgffm.curves.knots import crowded_knots
from bmgffm.curves.reading import Curves
from bmgffm.curves.space import Space, unit_times
from bmgffm.sizes import evenly

__all__ = ["SIZES", "Trial", "crowded", "smallest_adequate"]

Array = NDArray[np.float64]
Trial = list[tuple[int, NDArray[np.int32], Array]]  # each curve's group, time indices and values
Batch = tuple[NDArray[np.int32], Array]  # time indices, and the values of curves seen at them

SIZES = (16, 32, 48, 64, 96)  # few, so that data sets share compiled code
MOST_MISSED = 0.02  # of the variance between curves
LEADING = 6  # patterns
LONG_CURVE, MOST_SEARCHED = 100, 10_000  # points, in the search for narrow features
OUTSIZED = 3.0  # times the median curve's size, or the size that a tenth of a time's values exceed


def smallest_adequate(curves: Curves, trial: Trial, spaces: list[Space], variance: float) -> Space:
    """The first space that misses little of what the largest finds.

    The smallest must miss no more than a trace of the noise, since the next is still cheap; and of
    the leading patterns, less than one point's noise a curve, or long curves would show it. The
    others must hold the means and the leading patterns; ripple finer than those counts as noise.
    """
    points = sum(len(values) for _, _, values in trial)
    by_group, by_times = _by_group(trial), _by_times(trial)

    def adequate(
        batches: list[Batch], of_noise: float, of_variance: float, sizes: int | None = None
    ) -> NDArray[np.bool_]:
        squares, dofs = np.array([_misfit(curves, batches, space) for space in spaces[:sizes]]).T
        if dofs[0] < 0.2 * sum(rows.size for _, rows in batches):
            return np.ones(len(spaces), bool)  # too few points to judge by
        last = np.flatnonzero(dofs >= 0.1 * dofs[0])[-1]
        noise, gained = squares[last] / dofs[last], np.maximum(dofs - dofs[last], 0)
        chance = 4 * noise * np.sqrt(2 * gained * (1 + gained / dofs[last]))
        allowed = np.maximum(chance, (of_noise * noise + of_variance * variance) * points)
        return squares - squares[last] - noise * gained <= allowed

    if len(spaces) == 1:
        return spaces[0]
    leading = [
        (index, _leading(rows - spaces[0].centre) + spaces[0].centre) for index, rows in by_times
    ]
    traces = (by_group, 0.02, 0), (by_times, 0.02, 0), (leading, len(trial) / points, 0, 2)
    if all(adequate(*trace)[0] for trace in traces):
        return spaces[0]
    enough = adequate(by_group, 0, MOST_MISSED) & adequate(leading, 0, MOST_MISSED)
    return spaces[1 + int(enough[1:].argmax())]


def crowded(curves: Curves, trial: Trial, space: Space, sizes: Sequence[int]) -> Space:
    """`space`, with knots that crowd around the narrow features of long curves if need be."""
    points = int(np.median([index.size for _, index, _ in trial]))
    if min(points, curves.times.size) < LONG_CURVE:
        return space
    unit = unit_times(curves.times, space.start, space.end)
    times = unit[evenly(unit.size, min(2 * points, MOST_SEARCHED))]
    rows = np.array([np.interp(times, unit[at], space.standardise(x)) for _, at, x in trial])
    group = np.array([group for group, _, _ in trial])
    for own in np.unique(group):
        rows[group == own] -= np.median(rows[group == own], axis=0)
    # No outsized curve or mistyped value may draw the knots.
    lengths = np.linalg.norm(rows, axis=1)
    rows = rows[lengths <= OUTSIZED * np.median(lengths)]
    limit = OUTSIZED * np.quantile(np.abs(rows), 0.9, axis=0)
    rows = rows.clip(-limit, limit)
    allowed = MOST_MISSED * float(np.sum(rows**2))
    knots = crowded_knots(_leading(rows), times, space.knots, sizes, allowed)
    return space if knots is None else replace(space, knots=knots)


def _leading(rows: Array) -> Array:
    """The few combinations of `rows` that hold most of their sum of squares."""
    return np.linalg.eigh(rows @ rows.T)[1][:, -LEADING:].T @ rows


def _by_group(trial: Trial) -> list[Batch]:
    """Each group's points as one curve."""
    owns = [[c for c in trial if c[0] == group] for group in sorted({c[0] for c in trial})]
    return [(np.hstack([c[1] for c in own]), np.hstack([c[2] for c in own])[None]) for own in owns]


def _by_times(trial: Trial) -> list[Batch]:
    sets: dict[bytes, Trial] = {}
    for curve in trial:
        sets.setdefault(curve[1].tobytes(), []).append(curve)
    return [(own[0][1], np.array([c[2] for c in own])) for own in sets.values()]


def _misfit(curves: Curves, batches: list[Batch], space: Space) -> tuple[float, int]:
    """The residual sum of squares and degrees of freedom of least squares on each curve."""
    squares, dof = 0.0, 0
    for index, rows in batches:
        if index.size <= space.size:
            continue
        values = space.standardise(rows).T
        distinct, inverse, repeats = np.unique(index, return_inverse=True, return_counts=True)
        sums = np.zeros((distinct.size, len(rows)))
        np.add.at(sums, inverse, values)
        design, weight = space.design(curves.times[distinct]), np.sqrt(repeats)[:, None]
        fitted, _, rank, _ = np.linalg.lstsq(design * weight, sums / weight, rcond=1e-8)
        squares += float(np.sum((values - (design @ fitted)[inverse]) ** 2))
        dof += (index.size - int(rank)) * len(rows)
    return squares, dof
