"""The choice of a fit's function space from its curves: units, basis, detail and floors."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmgffm import bases
from bmgffm.curves.pilot import least_bend
from bmgffm.curves.reading import Curves
from bmgffm.curves.resolution import SIZES, Trial, crowded, smallest_adequate
from bmgffm.curves.space import Space, unit_times
from bmgffm.detail import Points, find_details
from bmgffm.errors import DataError, check_count, listing
from bmgffm.quiet import flat_groups, least_dof
from bmgffm.sizes import evenly
from bmgffm.tables import refuse_stray_times

__all__ = ["MOST_SPLINES", "choose_space"]

Array = NDArray[np.float64]

MOST_SPLINES = 128
# Values keep this many bits of the smallest spread. The rounding is a trace of noise, which keeps
# the covariance of noise-free curves invertible.
BITS = 11
TRIAL_CURVES = 300  # the most curves that the choice of size looks at


def choose_space(
    curves: Curves, size: int | None = None, *, smooth: bool = True, detail: bool = True
) -> Space:
    """Standardise `curves`, and take the fewest splines that miss nothing of substance.

    With `detail`, it also holds what those splines miss of the means.
    """
    if curves.times.size < 2:
        raise DataError(f"Every value is at time {curves.times[0]:g}; curves need two or more.")
    if len(curves.ids) < 2:
        raise DataError(f"There is only one curve, {curves.ids[0]!r}; factors need two or more.")
    refuse_stray_times(curves.ids, curves.spans, curves.time_unit)
    start, end = float(curves.times[0]), float(curves.times[-1])
    unit = unit_times(curves.times, start, end)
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
        space = smallest_adequate(curves, trial, spaces, spread**2)
    space = crowded(curves, trial, space, SIZES[1:] if size is None else [size])
    resolution = 2.0 ** np.round(np.log2(spreads.min() / spread) - BITS)
    space = replace(
        space, scale=reach * spread, spreads=spreads / spread, resolution=float(resolution)
    )
    unseen = space.scale * space.resolution / 10  # what rounding would mostly remove
    if (flat := flat_groups(curves.values, curves.lengths, curves.group_index, unseen)).any():
        where = "" if flat.all() else f" of {listing(curves.groups[flat])}"
        raise DataError(f"Every curve{where} is constant over time. Is the column of values right?")
    samples = [space.sample(curves, group)[1] for group in range(len(curves.groups))]
    space = replace(space, details=find_details(samples, space.functions) if detail else ())
    least_bends = _least_bends(curves, trial, space)
    return replace(space, least_bends=least_bends, least_dof=_least_dof(samples, space))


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
