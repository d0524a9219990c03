"""Plots of a factor fit's curves: the data, group means, contrasts, fitted curves and checks."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from bmgffm.curves.reading import Curves
from bmgffm.errors import DataError, check_count, listing
from bmgffm.plots import canvas
from bmgffm.plots.canvas import GREY, Panels, PanelsIn, time_label
from bmgffm.plots.quantiles import over_time
from bmgffm.postprocess.bands import band
from bmgffm.results.factor import FactorFit

__all__ = [
    "plot_contrast",
    "plot_curves",
    "plot_data",
    "plot_means",
    "plot_predictive",
    "plot_variances",
]

SHOWN_CURVES = 6
SPARSE = 8  # points a curve, up to which each is marked
REPLICATES = 100
CHECKED_POINTS, LEAST_CHECKED = 80_000, 50  # in all, and curves of each group


def plot_data(fit: FactorFit, *, most: int = 100, ax: PanelsIn = None) -> Panels:
    """The observed curves, `most` of each group, under its mean: one panel a group."""
    check_count("most", most, 1)
    data, means = fit.data, fit.means()
    panels = canvas.grid(fit, ax, len(data.groups), size=(3.4, 2.8), sharey=True)
    for g, (panel, chosen) in enumerate(zip(panels, _some_of_each(data, most), strict=True)):
        points = [_points(data, i) for i in chosen]
        style = {"color": canvas.colour(g), "alpha": 0.35}
        panel.add_collection(LineCollection(points, linewidth=0.6, **style))  # type: ignore[arg-type]
        if short := [one for one in points if len(one) <= SPARSE]:
            panel.plot(*np.vstack(short).T, ".", markersize=3, **style)  # type: ignore[arg-type]
        panel.plot(means["time"], means["estimate"][g], color="black", linewidth=1.6)
        part = f"{len(chosen)} of " if len(chosen) < data.sizes[g] else ""
        title = f"{data.groups[g]} ({part}{data.sizes[g]:,} curves)"
        canvas.label_axes(panel, time_label(fit), fit.columns.value, title)
    return panels


def plot_means(fit: FactorFit, *, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """The group mean curves, with pointwise bands."""
    return _by_group(fit, fit.means(prob=prob), f"mean {fit.columns.value}", ax)


def plot_variances(fit: FactorFit, *, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """The group variance curves without white noise, with pointwise bands."""
    ax = _by_group(fit, fit.variances(prob=prob), f"variance of {fit.columns.value}", ax)
    ax.set_ylim(bottom=0)
    return ax


def plot_contrast(
    fit: FactorFit,
    a: Hashable | None = None,
    b: Hashable | None = None,
    *,
    of: Literal["mean", "variance"] = "mean",
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Group `a` less group `b`, with both bands and the times at which they differ.

    With two groups, `a` and `b` may be left out.
    """
    if a is None or b is None:
        if len(fit.data.groups) != 2 or a is not b:
            raise DataError(f"A contrast needs two groups; the fit has {listing(fit.data.groups)}.")
        a, b = fit.data.groups
    contrast = fit.contrast(a, b, of=of, prob=prob)
    ax = canvas.single(fit, ax)
    time, colour = contrast["time"], canvas.colour(0)
    wide, _ = canvas.draw_band(ax, contrast, color=colour)
    limits = contrast["pointwise_lower"], contrast["pointwise_upper"]
    narrow = ax.fill_between(time, *limits, color=colour, alpha=0.3, linewidth=0)
    canvas.zero_line(ax)
    keys = {f"{prob:.0%} simultaneous": wide, f"{prob:.0%} pointwise": (wide, narrow)}
    if contrast["differs"].any():
        on_zero = np.where(contrast["differs"], 0.0, np.nan)
        (keys["they differ"],) = ax.plot(time, on_zero, ".-", color=canvas.colour(1), linewidth=3)
    canvas.legend(ax, list(keys.values()), keys)
    canvas.label_axes(ax, time_label(fit), f"difference in {of} {fit.columns.value}")
    ax.set_title(canvas.literal(f"{a} − {b}", 50), size="medium")
    return ax


def plot_curves(
    fit: FactorFit,
    ids: Sequence[Hashable] | None = None,
    *,
    prob: float = 0.95,
    ax: PanelsIn = None,
) -> Panels:
    """Fitted curves over their observed points: one panel a curve, six by default."""
    data = fit.data
    if ids is None:
        ids = data.ids[canvas.spread_evenly(data.group_index.argsort(kind="stable"), SHOWN_CURVES)]
    if isinstance(ids, str) or not len(ids):
        raise DataError(f"ids must be a list of one or more curves, not {ids!r}.")
    chosen, fitted = data.select(ids), fit.curves(ids=ids, prob=prob)
    panels = canvas.grid(fit, ax, len(ids), sharey=True)
    for i, (panel, g) in enumerate(zip(panels, chosen.group_index, strict=True)):
        canvas.draw_band(panel, fitted.isel(id=i), color=canvas.colour(g))
        size = 6 if chosen.lengths[i] <= SPARSE else 2.5
        panel.plot(*_points(chosen, i).T, ".", color="black", markersize=size)
        group = f" ({data.groups[g]})" if len(data.groups) > 1 else ""
        canvas.label_axes(panel, time_label(fit), fit.columns.value, f"{chosen.ids[i]}{group}")
    return panels


def plot_predictive(fit: FactorFit, *, prob: float = 0.95, ax: PanelsIn = None) -> Panels:
    """A predictive check, one panel a group.

    The lines are the data's 10th, 50th and 90th percentiles, less the group's fitted mean. The
    bands hold the same percentiles of data sets drawn from the fit. Of a large data set, an
    evenly spread sample of curves is checked.
    """
    data = fit.data
    most = max(LEAST_CHECKED, int(CHECKED_POINTS / data.lengths.mean() / len(data.groups)))
    data = data.select(data.ids[np.concatenate(_some_of_each(data, most))])
    replicates = replace(fit, data=data).posterior_predictive(-(-REPLICATES // fit.run.plan.chains))
    values = np.vstack([data.values, replicates.to_numpy().reshape(-1, data.values.size)])
    owner, time = np.repeat(data.group_index, data.lengths), data.times[data.time_index]
    means = fit.means()
    panels = canvas.grid(fit, ax, len(data.groups), size=(3.6, 2.8), sharey=True)
    for g, panel in enumerate(panels):
        own = owner == g
        mean = np.interp(time[own], means["time"], means["estimate"][g])
        centres, quantiles = over_time(time[own], values[:, own] - mean)
        bands = band(xr.DataArray(quantiles[:, 1:], dims=("level", "sample", "time")), prob)
        for lower, upper in zip(bands["lower"], bands["upper"], strict=True):
            shade = panel.fill_between(centres, lower, upper, color=GREY, alpha=0.3, linewidth=0)
        lines = panel.plot(centres, quantiles[:, 0].T, color="black", linewidth=1)
        name = f"{fit.columns.value} less its mean"
        canvas.label_axes(panel, time_label(fit), name, data.groups[g])
    corner = panels[min(len(panels), 2 if len(panels) == 4 else 3) - 1]
    canvas.legend(
        corner, [lines[0], shade], ["data", f"model, {prob:.0%}"], "10th, 50th and 90th percentiles"
    )
    return panels


def _by_group(fit: FactorFit, curves: xr.Dataset, name: str, ax: Axes | None) -> Axes:
    ax, groups = canvas.single(fit, ax), fit.data.groups
    handles = [
        canvas.draw_band(ax, curves.isel(group=g), **canvas.line(g)) for g in range(len(groups))
    ]
    if len(groups) > 1:
        canvas.legend(ax, handles, groups, fit.columns.group)
    canvas.label_axes(ax, time_label(fit), name)
    return ax


def _some_of_each(curves: Curves, most: int) -> list[np.ndarray]:
    members = (np.flatnonzero(curves.group_index == g) for g in range(len(curves.groups)))
    return [canvas.spread_evenly(own, most) for own in members]


def _points(curves: Curves, i: int) -> np.ndarray:
    own = slice(curves.starts[i], curves.starts[i + 1])
    return np.column_stack([curves.times[curves.time_index[own]], curves.values[own]])
