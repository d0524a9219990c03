"""The function space of a fit: the user's units, and a basis chosen from the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bmgffm import bases
from bmgffm.curves.knots import crowded_knots
from bmgffm.curves.pilot import least_bend
from bmgffm.curves.reading import Curves
from bmgffm.detail import Detail, Points, find_details
from bmgffm.errors import DataError, check_count, listing
from bmgffm.quiet import flat_groups, least_dof
from bmgffm.sizes import evenly
from bmgffm.tables import as_times, refuse_stray_times

__all__ = ["MOST_SPLINES", "Space", "choose_space"]

Array = NDArray[np.float64]

SIZES = (16, 32, 48, 64, 96)  # few, so that data sets share compiled code
MOST_SPLINES = 128
MOST_MISSED = 0.02  # of the variance between curves
LEADING = 6  # patterns
OUTSIZED = 3.0
LONG_CURVE, MOST_SEARCHED = 100, 10_000  # points, in the search for narrow features
# Values keep this many bits of the smallest spread. The rounding is a trace of noise, which keeps
# the covariance of noise-free curves invertible.
BITS = 11
TRIAL_CURVES = 300  # the most curves that the choice of size looks at
GROUP_CURVES = 2000  # the most of a group that are searched for quiet ones, and for detail


@dataclass(frozen=True)
class Space:
    """Splines on `start` ≤ time ≤ `end`, for values standardised by `centre` and `scale`.

    `knots` lie on [0, 1]. If `smooth`, coefficients refer to the smoothest-first functions, and
    otherwise to the B-splines themselves. `spreads` is each group's typical distance from its
    mean, `resolution` the step to which values are rounded, and `least_bends` each group's floor on
    the roughness of its mean, all in standardised units. `least_dof` is the floor under ν.
    `details` holds what the splines miss of each group's mean, and is empty if that is nothing.
    """

    start: float
    end: float
    centre: float
    scale: float
    knots: Array
    smooth: bool = True
    spreads: Array | float = 1.0
    resolution: float = 2.0**-24
    least_bends: Array | float = 0.0
    least_dof: float = 0.0
    details: tuple[Detail, ...] = ()

    @property
    def size(self) -> int:
        return len(self.transform)

    @cached_property
    def transform(self) -> Array:
        transform = bases.smoothest_first(self.knots)[0]
        return transform if self.smooth else np.eye(len(transform))

    def design(self, times: ArrayLike) -> Array:
        """The basis functions at `times`, in the user's units: (times, size)."""
        return bases.bsplines(_unit(times, self.start, self.end), self.knots) @ self.transform

    def functions(self, times: Array) -> Array:
        """The basis as (function, time), the smoothest first whatever `smooth` says."""
        return (self if self.smooth else replace(self, smooth=True)).design(times).T

    def standardise(self, values: Array) -> Array:
        """Values of about unit variance, rounded so that other units give the very same bits."""
        return np.round((values - self.centre) / (self.scale * self.resolution)) * self.resolution

    def detail(self, group: int, times: Array) -> Array:
        """The standardised detail of a group's mean, which the model does not see."""
        return self.details[group].at(times) if self.details else np.zeros(times.size)

    def sample(self, curves: Curves, group: int) -> tuple[NDArray[np.intp], Points]:
        """Which of a group's curves stand for it, by their places in it, and their points."""
        own = np.flatnonzero(curves.group_index == group)
        chosen = evenly(own.size, GROUP_CURVES)
        at, lengths = curves.points_of(own[chosen]), curves.lengths[own[chosen]]
        curve, values = np.arange(chosen.size).repeat(lengths), self.standardise(curves.values[at])
        return chosen, Points(curves.times[curves.time_index[at]], curve, values)

    def check_times(self, times: ArrayLike, unit: str = "") -> Array:
        """Return `times` as a vector in the curves' `unit`, if all lie within the fitted range."""
        points, _ = as_times(times, unit)
        outside = ~(np.abs(_unit(points, self.start, self.end) - 0.5) <= 0.5)
        if outside.any():
            raise DataError(
                f"Time {points[outside][0]:g} lies outside the fitted range, "
                f"{self.start:g} to {self.end:g}{unit and ' '}{unit}."
            )
        return points


def choose_space(curves: Curves, size: int | None = None, *, smooth: bool = True) -> Space:
    """Standardise `curves`, and take the fewest splines that miss nothing of substance."""
    if curves.times.size < 2:
        raise DataError(f"Every value is at time {curves.times[0]:g}; curves need two or more.")
    if len(curves.ids) < 2:
        raise DataError(f"There is only one curve, {curves.ids[0]!r}; factors need two or more.")
    refuse_stray_times(curves.ids, curves.spans, curves.time_unit)
    start, end = float(curves.times[0]), float(curves.times[-1])
    unit = _unit(curves.times, start, end)
    trial = _trial_curves(curves, evenly(len(curves.ids), TRIAL_CURVES))
    sample = np.concatenate([values for _, _, values in trial])
    reach = float(np.median(np.abs(sample - np.median(sample))) or np.ptp(curves.values))
    if not reach:
        raise DataError(f"Nothing varies: every value is {curves.values[0]:g}.")

    def space_of(count: int) -> Space:
        knots = bases.quantile_knots(unit, min(count, unit.size))
        return Space(start, end, float(np.median(sample)), reach, knots, smooth)

    if size is not None:
        check_count("n_basis", size, 2, MOST_SPLINES)
    space = space_of(size or SIZES[0])
    spreads = _spreads(curves, trial, space)
    spread = float(np.exp(np.average(np.log(spreads), weights=curves.sizes)))
    if size is None:
        spaces = [space_of(count) for count in sorted({min(n, unit.size) for n in SIZES})]
        space = _smallest_adequate(curves, trial, spaces, spread**2)
    space = _crowded(curves, trial, space, SIZES[1:] if size is None else [size])
    resolution = 2.0 ** np.round(np.log2(spreads.min() / spread) - BITS)
    space = replace(
        space, scale=reach * spread, spreads=spreads / spread, resolution=float(resolution)
    )
    unseen = space.scale * space.resolution / 10  # what rounding would mostly remove
    if (flat := flat_groups(curves.values, curves.lengths, curves.group_index, unseen)).any():
        where = "" if flat.all() else f" of {listing(curves.groups[flat])}"
        raise DataError(f"Every curve{where} is constant over time. Is the column of values right?")
    samples = [space.sample(curves, group)[1] for group in range(len(curves.groups))]
    space = replace(space, details=find_details(samples, space.functions))
    least_bends = _least_bends(curves, trial, space)
    return replace(space, least_bends=least_bends, least_dof=_least_dof(samples, space))


Trial = list[tuple[int, NDArray[np.int32], Array]]  # each curve's group, time indices and values
Batch = tuple[NDArray[np.int32], Array]  # time indices, and the values of curves seen at them


def _unit(times: ArrayLike, start: float, end: float) -> Array:
    return np.round((np.asarray(times, dtype=float) - start) * (2**30 / (end - start))) / 2**30


def _trial_curves(curves: Curves, chosen: NDArray[np.intp]) -> Trial:
    spans = [slice(curves.starts[i], curves.starts[i + 1]) for i in chosen]
    return [
        (curves.group_index[i], curves.time_index[span], curves.values[span])
        for i, span in zip(chosen, spans, strict=True)
    ]


def _spreads(curves: Curves, trial: Trial, space: Space) -> Array:
    """Each group's typical root mean square about its mean, in units of `space.scale`."""
    group = np.concatenate([np.full(len(values), g) for g, _, values in trial])
    time = np.concatenate([index for _, index, _ in trial])
    values = space.standardise(np.concatenate([values for _, _, values in trial]))
    owner = np.repeat(np.arange(len(trial)), [len(index) for _, index, _ in trial])
    _, cell, counts = np.unique(
        group * curves.times.size + time, return_inverse=True, return_counts=True
    )
    residual = values - (np.bincount(cell, values) / counts)[cell]
    residual[counts[cell] == 1] = np.nan
    if np.isnan(residual).mean() > 0.1:  # few times are shared, so smooth the mean
        design = space.design(curves.times[time])
        residual = values - design @ np.linalg.lstsq(design, values, rcond=1e-3)[0]
    squares = pd.Series(residual**2).groupby([group, owner]).mean().groupby(level=0)
    typical = np.sqrt(squares.median().where(lambda x: x > 1e-14, squares.mean()))
    if (flat := typical < 1e-7).any():
        raise DataError(
            "Nothing varies between curves: they are all the same within "
            f"{'each group' if flat.all() else listing(curves.groups[flat.index[flat]])}."
        )
    return typical.reindex(range(len(curves.groups))).fillna(typical.median()).to_numpy()


def _least_bends(curves: Curves, trial: Trial, space: Space) -> Array:
    bends = np.zeros(len(curves.groups))
    penalty = bases.roughness(space.knots)
    for group in {curve[0] for curve in trial}:
        indices, values = zip(*(curve[1:] for curve in trial if curve[0] == group), strict=True)
        distinct, row = np.unique(np.concatenate(indices), return_inverse=True)
        design = replace(space, smooth=False).design(curves.times[distinct])
        standard = space.standardise(np.concatenate(values))
        bends[group] = least_bend(design, penalty, row, standard, curves.sizes[group])
    return bends


def _least_dof(samples: list[Points], space: Space) -> float:
    return max(
        least_dof(np.split(values - space.detail(group, time), np.flatnonzero(np.diff(curve)) + 1))
        for group, (time, curve, values) in enumerate(samples)
    )


def _smallest_adequate(curves: Curves, trial: Trial, spaces: list[Space], variance: float) -> Space:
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


def _crowded(curves: Curves, trial: Trial, space: Space, sizes: Sequence[int]) -> Space:
    """`space`, with knots that crowd around the narrow features of long curves if need be."""
    points = int(np.median([index.size for _, index, _ in trial]))
    if points < LONG_CURVE:
        return space
    unit = _unit(curves.times, space.start, space.end)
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
