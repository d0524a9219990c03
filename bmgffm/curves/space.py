"""The function space of a fit: the user's units, a basis, and what that misses of the means."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bmgffm import bases
from bmgffm.curves.reading import Curves
from bmgffm.detail import Detail, Points
from bmgffm.errors import DataError
from bmgffm.sizes import evenly
from bmgffm.tables import as_times

__all__ = ["Space", "unit_times"]

Array = NDArray[np.float64]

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
        return bases.bsplines(unit_times(times, self.start, self.end), self.knots) @ self.transform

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
        outside = ~(np.abs(unit_times(points, self.start, self.end) - 0.5) <= 0.5)
        if outside.any():
            raise DataError(
                f"Time {points[outside][0]:g} lies outside the fitted range, "
                f"{self.start:g} to {self.end:g}{unit and ' '}{unit}."
            )
        return points


def unit_times(times: ArrayLike, start: float, end: float) -> Array:
    """Times on [0, 1], rounded so that other units give the very same bits."""
    return np.round((np.asarray(times, dtype=float) - start) * (2**30 / (end - start))) / 2**30
