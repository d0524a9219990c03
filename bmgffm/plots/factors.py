"""Plots of a factor fit's structure: components, loadings, scores, shares and covariances."""

from collections.abc import Hashable, Sequence
from typing import Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bmgffm.errors import DataError, as_names, check_count, listing
from bmgffm.plots import canvas
from bmgffm.plots.canvas import GREY, Panels, PanelsIn, time_label
from bmgffm.results.factor import FactorFit

__all__ = [
    "plot_components",
    "plot_configurations",
    "plot_covariance",
    "plot_loadings",
    "plot_mode",
    "plot_scores",
    "plot_variance_shares",
]

MOST_PANELS = 9
COVARIANCE_TIMES = 128
PARTS = ("total", "shared", "specific", "background")
NO_COMPONENTS = "No pattern holds 1% of the variance."
NO_FACTORS = "The likeliest configuration has no factors."


def plot_components(
    fit: FactorFit, names: Sequence[str] | None = None, *, prob: float = 0.95, ax: PanelsIn = None
) -> Panels:
    """Shared (black) and specific (the group's colour) components with bands, one panel each.

    `names` are like "shared 1". By default, up to nine: each block's first, then the largest.
    """
    components = fit.components(prob=prob)
    chosen = _choose(components, "component", names, components["share"].to_numpy())
    panels = _curve_panels(fit, chosen, "component", NO_COMPONENTS, ax)
    for panel, (name, one) in zip(panels, _each(chosen, "component"), strict=False):
        low, high = 100 * one["share_lower"].item(), 100 * one["share_upper"].item()
        share = f"{one['share'].item():.0%} ({low:.0f}–{high:.0f}) of the variance"
        panel.set_title(f"{canvas.literal(name, 34)}\n{share}", size="medium")
        canvas.label_axes(panel, time_label(fit), "eigenfunction")
    return panels


def plot_loadings(
    fit: FactorFit, names: Sequence[str] | None = None, *, prob: float = 0.95, ax: PanelsIn = None
) -> Panels:
    """The aligned loadings of the likeliest configuration, chosen as in `plot_components`."""
    loadings = fit.loadings(prob=prob)
    chosen = _choose(loadings, "factor", names, _sizes(loadings))
    panels = _curve_panels(fit, chosen, "factor", NO_FACTORS, ax)
    for panel, name in zip(panels, chosen["factor"].to_numpy(), strict=False):
        canvas.label_axes(panel, time_label(fit), f"loading ({fit.columns.value})", name)
    return panels


def plot_mode(
    fit: FactorFit,
    name: str | None = None,
    group: Hashable | None = None,
    *,
    sds: float = 2.0,
    ax: Axes | None = None,
) -> Axes:
    """A component as a change to the mean: the mean, plus and minus `sds` standard deviations.

    By default, the largest component. A specific one moves its own group's mean, and a shared one
    the mean of all curves, unless `group` names another.
    """
    components = fit.components()
    if name is None and not components.sizes["component"]:
        return canvas.say(canvas.single(fit, ax), NO_COMPONENTS)
    name = name or str(components["share"].idxmax().item())
    one = _named(components, "component", [name]).isel(component=0)
    g = _owner(fit, one) if group is None else int(fit._group_numbers([group])[0])
    means = fit.means()["estimate"].to_numpy()
    mean = np.average(means, axis=0, weights=fit.data.sizes) if g is None else means[g]
    change = sds * np.sqrt(one["eigenvalue"].item()) * one["estimate"].to_numpy()

    ax, time = canvas.single(fit, ax), one["time"]
    handles = [
        *ax.plot(time, mean + change, color=canvas.colour(1), linestyle="--"),
        *ax.plot(time, mean, color="black"),
        *ax.plot(time, mean - change, color=canvas.colour(0), linestyle=":"),
    ]
    whose = "mean" if g is None else f"mean of {fit.data.groups[g]}"
    canvas.legend(ax, handles, [f"+{sds:g} SD", whose, f"−{sds:g} SD"])
    canvas.label_axes(ax, time_label(fit), fit.columns.value, name)
    return ax


def plot_scores(
    fit: FactorFit, x: str | None = None, y: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Each curve's scores on two factors of `fit.loadings()`, by default the two first.

    With one factor, the scores are drawn by group.
    """
    scores, groups = fit.scores(), fit.data.groups
    named = [name for name in (x, y) if name is not None]
    blocks = {"shared", *_named(scores, "factor", named)["block"].to_numpy()}
    first = scores["factor"][scores["block"].isin(list(blocks))].to_numpy()
    if not first.size:  # nothing is shared, so one group's own factors have to do
        first = scores["factor"][scores["block"].isin(scores["block"][:1])].to_numpy()
    spare = iter(name for name in first if name not in named)
    x, y = x or next(spare, None), y or next(spare, None)
    if x is None and y is None:
        return canvas.say(canvas.single(fit, ax), NO_FACTORS)
    names = [name for name in (x, y) if name is not None]
    values = scores["estimate"].sel(factor=names).to_numpy()
    if np.isnan(values).any(axis=1).all():
        raise DataError(f"No curve has a score on both of {listing(names)}.")

    ax = canvas.single(fit, ax, (5.6, 4.0))
    if len(names) == 1:
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
        values = np.column_stack([values, fit.data.group_index + jitter])
        ax.set_yticks(range(len(groups)), [canvas.literal(group, 20) for group in groups])
    handles = {}
    for g, group in enumerate(groups):
        own = values[fit.data.group_index == g]
        if not np.isnan(own).any():
            style = {
                **canvas.marker(g),
                "alpha": 0.7,
                "linewidths": 0,
                "rasterized": len(own) > 999,
            }
            handles[group] = ax.scatter(own[:, 0], own[:, 1], s=18, **style)
    if len(groups) > 1 and len(names) == 2:
        canvas.legend(ax, list(handles.values()), handles, fit.columns.group)
    canvas.label_axes(ax, f"score on {names[0]}", f"score on {names[1]}" if names[1:] else "")
    return ax


def plot_variance_shares(fit: FactorFit, *, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """Each part's share of each group's variance, with its interval."""
    shares, groups = fit.variance_shares(prob=prob), fit.data.groups
    if len(groups) == 1:
        shares = shares.drop_sel(part="specific")
    ax = canvas.single(fit, ax, (6.4, min(2.2 + 0.35 * len(groups), 9)))
    rows, handles = np.arange(shares.sizes["part"]), []
    for g in range(len(groups)):
        own, y = shares.isel(group=g), rows + 0.7 * ((g + 0.5) / len(groups) - 0.5)
        ax.hlines(y, own["lower"], own["upper"], color=canvas.colour(g))
        handles += ax.plot(own["estimate"], y, linestyle="", clip_on=False, **canvas.marker(g))
    ax.set_yticks(rows, shares["part"].to_numpy())
    for between in rows[1:] - 0.5:
        ax.axhline(between, color=GREY, linewidth=0.3)
    ax.set(
        xlim=(0, 1), ylim=(rows.size - 0.5, -0.5), xlabel=f"share of variance ({prob:.0%} interval)"
    )
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    if len(groups) > 1:
        canvas.legend(ax, handles, groups, fit.columns.group)
    return ax


def plot_configurations(fit: FactorFit, *, most: int = 8, ax: Axes | None = None) -> Axes:
    """The posterior over the numbers of factors: the `most` likeliest, and all others together."""
    check_count("most", most, 1)
    table, groups = fit.configurations(), fit.data.groups
    probability = table.pop("probability")
    labels = [
        f"{shared} | {', '.join(map(str, own))}" if len(groups) > 1 else str(shared)
        for shared, *own in table.head(most).to_numpy()
    ]
    own = f"shared factors | specific to {', '.join(map(str, groups))}"
    title = canvas.literal(own if len(groups) > 1 else "factors", 60)
    size = (6 + 0.2 * len(groups), 1.4 + 0.26 * len(labels) + 0.2 * title.count("\n"))
    ax = canvas.single(fit, ax, size)
    bars = [ax.barh(labels, probability[:most], color=canvas.colour(0))]
    if len(table) > most:
        bars.append(ax.barh("all others", probability[most:].sum(), color=GREY))
    for some in bars:
        ax.bar_label(some, fmt="%.2f", padding=3, size="small")
    ax.set(xlim=(0, 1.1), xlabel="posterior probability")
    ax.yaxis.set_inverted(True)
    ax.set_title(title, size="medium", loc="left")
    return ax


def plot_covariance(
    fit: FactorFit,
    part: Literal["total", "shared", "specific", "background"] = "total",
    *,
    ax: PanelsIn = None,
) -> Panels:
    """Mean covariance surfaces on one colour scale: a panel a group, or the shared one alone."""
    if part not in PARTS:
        raise DataError(f"part must be one of {listing(PARTS)}, not {part!r}.")
    times = np.linspace(fit.times[0], fit.times[-1], COVARIANCE_TIMES)
    surfaces = fit.covariance(times)[part].to_numpy().reshape(-1, times.size, times.size)
    titles = ["shared"] if part == "shared" else [f"{g}: {part}" for g in fit.data.groups]
    panels = canvas.grid(fit, ax, len(titles), size=(3.5, 3.1))
    reach, extent = np.abs(surfaces).max() or 1.0, (times[0], times[-1]) * 2
    for panel, surface, title in zip(panels, surfaces, titles, strict=True):
        image = panel.imshow(
            surface, canvas.DIVERGING, vmin=-reach, vmax=reach, origin="lower", extent=extent
        )
        canvas.label_axes(panel, time_label(fit), time_label(fit), title)
    name = canvas.literal(f"covariance of {fit.columns.value}", 40)
    panels[0].figure.colorbar(image, ax=panels, label=name, shrink=0.8)
    return panels


def _named(items: xr.Dataset, dim: str, names: Sequence[str]) -> xr.Dataset:
    known = items[dim].to_numpy().tolist()
    if unknown := [name for name in names if name not in known]:
        raise DataError(
            f"There is no {dim} {unknown[0]!r}; the fit has {listing(known) or 'none'}."
        )
    return items.isel({dim: np.array([known.index(name) for name in names], int)})


def _choose(
    items: xr.Dataset, dim: str, names: Sequence[str] | None, sizes: np.ndarray
) -> xr.Dataset:
    """The named items, or each block's largest and then the largest of the rest, in order."""
    if names is not None:
        return _named(items, dim, as_names(names))
    order = np.argsort(-sizes)
    later = items["block"].to_index()[order].duplicated()
    return items.isel({dim: np.sort(order[later.argsort(kind="stable")][:MOST_PANELS])})


def _sizes(loadings: xr.Dataset) -> np.ndarray:
    return np.sum(loadings["estimate"].to_numpy() ** 2, axis=1)


def _each(items: xr.Dataset, dim: str) -> list[tuple[str, xr.Dataset]]:
    return [(name, items.isel({dim: i})) for i, name in enumerate(items[dim].to_numpy())]


def _curve_panels(fit: FactorFit, items: xr.Dataset, dim: str, empty: str, ax: PanelsIn) -> Panels:
    panels = canvas.grid(fit, ax, max(items.sizes[dim], 1), sharey=True)
    if not items.sizes[dim]:
        canvas.say(panels[0], empty)
    for panel, (_, one) in zip(panels, _each(items, dim), strict=False):
        g = _owner(fit, one)
        canvas.draw_band(panel, one, color="black" if g is None else canvas.colour(g))
        canvas.zero_line(panel)
    return panels


def _owner(fit: FactorFit, item: xr.Dataset) -> int | None:
    """The number of the group that a component or factor is specific to."""
    block = fit._posterior.blocks.index(item["block"].item())
    return block - 1 if block else None
