"""Plots of what both selectors estimate: effect surfaces, their slices, and predictions."""

from collections.abc import Hashable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike, NDArray

from bmgffm.errors import DataError
from bmgffm.plots import canvas
from bmgffm.plots.canvas import GREY, Panels, PanelsIn, time_label
from bmgffm.plots.quantiles import LEVELS, over_time
from bmgffm.results.training import Selector, fitted_rows

__all__ = ["plot_effect", "plot_predictions", "plot_residuals", "plot_slices"]

SHOWN_POINTS, SHOWN_CURVES = 1500, 6
NOTHING = "No covariate was selected."


def plot_effect(selection: Selector, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The surface F(x, t) of a covariate, by default the first selected one.

    Dots are the data. Where the data hardly reach, the surface is veiled and hatched.
    """
    if name is None and not selection.selected:
        return canvas.say(canvas.single(selection, ax), NOTHING)
    name = selection.selected[0] if name is None else name
    effect, seen = selection.effect(name), selection.denoised(name)
    time, x = effect["time"].to_numpy(), effect["x"].to_numpy()
    values, support = effect["estimate"].to_numpy(), effect["support"].to_numpy()
    reach = np.abs(values[support]).max(initial=0.0) or 1.0

    ax = canvas.single(selection, ax, (5.8, 4.0))
    if _is_wide(selection, name, x):
        ax.set_yscale("log")
    mesh = ax.pcolormesh(
        time, x, values, cmap=canvas.DIVERGING, vmin=-reach, vmax=reach, rasterized=True
    )
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    if not support.all():
        edges = np.asarray(mesh.get_coordinates())
        corners = np.repeat(edges[0, :, 0], 2)[1:-1], np.repeat(edges[:, 0, 1], 2)[1:-1]
        outside = (~support).repeat(2, axis=0).repeat(2, axis=1).astype(float)
        veil = ax.contourf(*corners, outside, [0.5, 1.5], colors=[(1, 1, 1, 0.7)], hatches=["//"])
        veil.set(edgecolor="#aaaaaa", linewidth=0)
    some = seen.sample(min(len(seen), SHOWN_POINTS), random_state=0)
    ax.plot(some["time"], some["x"], "k.", markersize=3, alpha=0.6, mew=0, rasterized=True)
    if x.size <= 2:
        ax.set_yticks(x)
    ax.set(**limits)
    label = canvas.literal(f"effect on {selection.columns.response}", 40)
    ax.figure.colorbar(mesh, ax=ax, label=label)
    canvas.label_axes(ax, time_label(selection), name, _title(selection, name))
    return ax


def plot_slices(
    selection: Selector,
    name: str | None = None,
    times: ArrayLike | None = None,
    *,
    ax: PanelsIn = None,
) -> Panels:
    """A covariate's effect against its value, one panel for each of `times` (three by default).

    The line is dotted where the data hardly reach, and ticks mark the values seen near that time.
    The Bayesian selector has a pointwise 95% band.
    """
    if name is None and not selection.selected:
        panels = canvas.grid(selection, ax, 1)
        canvas.say(panels[0], NOTHING)
        return panels
    name = selection.selected[0] if name is None else name
    seen = selection.denoised(name)
    if times is None:
        times = np.unique(np.quantile(seen["time"], [0.15, 0.5, 0.85], method="nearest"))
    effect = selection.effect(name, times=times)
    panels, colour = canvas.grid(selection, ax, effect.sizes["time"], sharey=True), canvas.colour(0)
    wide = _is_wide(selection, name, effect["x"].to_numpy())
    for i, panel in enumerate(panels):
        one = effect.isel(time=i)
        if wide:
            panel.set_xscale("log")
        binary = {"marker": "o"} if one.sizes["x"] <= 2 else {}
        canvas.draw_band(panel, one.where(one["support"]), "x", color=colour, **binary)
        canvas.zero_line(panel)
        gap = (seen["time"] - one["time"].item()).abs()
        near = canvas.spread_evenly(seen["x"][gap <= gap.quantile(0.03)].to_numpy(), 200)
        near = near[(near >= effect["x"].min().item()) & (near <= effect["x"].max().item())]
        panel.plot(near, 0 * near, "|", color=GREY, transform=panel.get_xaxis_transform())
        panel.plot(one["x"], one["estimate"], ":", color=colour, scaley=False)
        title = f"{selection.columns.time} = {one['time'].item():.4g}"
        canvas.label_axes(panel, name, f"effect on {selection.columns.response}", title)
    return panels


def plot_predictions(
    selection: Selector,
    ids: Sequence[Hashable] | None = None,
    *,
    prob: float = 0.95,
    ax: PanelsIn = None,
) -> Panels:
    """Training curves predicted from their covariates alone, over their observed responses.

    One panel a curve, six by default. The band is for a new observation.
    """
    table = fitted_rows(selection, prob)
    curves = table.groupby(table["id"].astype(str), sort=False).indices
    known = list(curves)
    if ids is None:
        ids = [known[i] for i in canvas.spread_evenly(np.arange(len(known)), SHOWN_CURVES)]
    if isinstance(ids, str) or not len(ids):
        raise DataError(f"ids must be a list of one or more curves, not {ids!r}.")
    if unknown := [str(one) for one in ids if str(one) not in curves]:
        raise DataError(f"There is no curve {unknown[0]!r}; ids are like {known[0]!r}.")
    panels, columns = canvas.grid(selection, ax, len(ids), sharey=True), selection.columns
    for panel, one in zip(panels, ids, strict=True):
        rows = table.iloc[curves[str(one)]]
        canvas.draw_band(panel, rows.to_xarray(), color=canvas.colour(0))
        panel.plot(rows["time"], rows["observed"], "k.", markersize=4)
        canvas.label_axes(
            panel, time_label(selection), columns.response, f"{' / '.join(columns.id)} {one}"
        )
    return panels


def plot_residuals(selection: Selector, *, ax: Axes | None = None) -> Axes:
    """A predictive check: the errors of prediction from covariates alone, over time.

    The lines are their 10th, 50th and 90th percentiles. The outer two should follow the edges of
    the model's 80% band, and the middle one should stay near zero.
    """
    prob = LEVELS[-1] - LEVELS[0]
    rows, columns = fitted_rows(selection, prob), selection.columns
    errors, reach = rows["observed"] - rows["estimate"], rows["upper"] - rows["estimate"]
    centres, quantiles = over_time(rows["time"], errors)
    with np.errstate(invalid="ignore"):  # too few curves give an infinite conformal band
        typical = over_time(rows["time"], reach)[1][1]

    ax = canvas.single(selection, ax)
    ax.fill_between(centres, -typical, typical, color=GREY, alpha=0.3, linewidth=0)
    ax.plot(centres, quantiles.T, color="black", linewidth=1)
    canvas.zero_line(ax)
    handles = [
        Line2D([], [], color="black", linewidth=1),
        Patch(color=GREY, alpha=0.3, linewidth=0),
    ]
    canvas.legend(ax, handles, ["data: 10th, 50th and 90th percentiles", f"model: {prob:.0%} band"])
    canvas.label_axes(ax, time_label(selection), f"observed − predicted {columns.response}")
    return ax


def _is_wide(selection: Selector, name: str, x: NDArray[np.float64]) -> bool:
    """Whether a covariate's axis should be logarithmic."""
    return bool(selection.covariates().loc[name, "log"] and 0 < 10 * x[0] < x[-1])


def _title(selection: Selector, name: str) -> str:
    return name if name in selection.selected else f"{name} (not selected)"
