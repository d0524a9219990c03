"""Plots of the sampler's health, after ArviZ's, whose plotting calls differ between versions."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.stats import binom

from bmgffm.errors import DataError, as_names, listing
from bmgffm.plots import canvas
from bmgffm.plots.canvas import GREY, Panels, PanelsIn
from bmgffm.postprocess.diagnostics import entry_names, slowest_entry
from bmgffm.results.base import SampledResult

__all__ = ["plot_pareto_k", "plot_rank", "plot_trace"]

RANK_BINS = 20
NAMED_CURVES = 3


def plot_trace(
    result: SampledResult, names: Sequence[str] | None = None, *, ax: PanelsIn = None
) -> Panels:
    """Each chain's draws in order, one panel a quantity. Chains that mix lie on one another.

    `names` are rows of `diagnostics()`. By default, each variable's entry of least ESS.
    """
    chosen = _quantities(result, names)
    panels = canvas.grid(result, ax, len(chosen), size=(3.4, 2.3))
    for panel, (name, draws) in zip(panels, chosen.items(), strict=True):
        for c, chain in enumerate(draws):
            panel.plot(chain, color=canvas.colour(c), linewidth=0.6, alpha=0.75)
        if draws.dtype.kind in "iu":
            panel.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        canvas.label_axes(panel, "draw", "", name)
    return panels


def plot_rank(
    result: SampledResult, names: Sequence[str] | None = None, *, ax: PanelsIn = None
) -> Panels:
    """Each chain's histogram of ranks among all draws. Chains that mix have flat ones.

    `names` is as in `plot_trace`. Ties are broken at random, so that counts can be flat too.
    """
    chosen, rng = _quantities(result, names), np.random.default_rng(0)
    panels = canvas.grid(result, ax, len(chosen), size=(3.4, 2.3))
    edges = np.linspace(0, 1, RANK_BINS + 1)
    for panel, (name, draws) in zip(panels, chosen.items(), strict=True):
        ranks = (np.lexsort((rng.random(draws.size), draws.ravel())).argsort() + 0.5) / draws.size
        counts = np.array([np.histogram(x, edges)[0] for x in ranks.reshape(draws.shape)])
        unit = 0.9 / max(counts.max(), binom.isf(0.001, draws.shape[1], 1 / RANK_BINS))
        for c, own in enumerate(counts):
            panel.stairs(c + unit * own, edges, baseline=c, fill=True, color=canvas.colour(c))
            flat = c + unit * draws.shape[1] / RANK_BINS
            panel.axhline(flat, color="black", linewidth=0.6, linestyle="--")
        panel.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        panel.set(xlim=(0, 1), ylim=(0, len(draws) - 0.05))
        canvas.label_axes(panel, "rank among all draws", "chain", name)
    return panels


def plot_pareto_k(result: SampledResult, *, ax: Axes | None = None) -> Axes:
    """Each curve's Pareto k. Above the line, a curve sways the fit too much for LOO to be sure."""
    loo = result.loo()
    k = loo.pareto_k.to_series()
    shown = k.clip(upper=max(1.5, k[np.isfinite(k)].max())).to_numpy()
    bad, place = shown > loo.good_k, np.arange(1, k.size + 1)
    ax = canvas.single(result, ax, (6.4, 3.0))
    for style, at in enumerate([~bad, bad]):
        ax.scatter(place[at], shown[at], s=14, rasterized=k.size > 999, **canvas.marker(style))
    ax.axhline(loo.good_k, color=GREY, linewidth=0.8, linestyle="--")
    if bad.sum() <= NAMED_CURVES:
        for i in np.flatnonzero(bad):
            name, at = canvas.literal(k.index[i]), (place[i], shown[i])
            ax.annotate(name, at, (5, 0), textcoords="offset points", size="small", va="center")
    canvas.label_axes(ax, "curve, in order of id", "Pareto k")
    return ax


def _quantities(result: SampledResult, names: Sequence[str] | None) -> dict[str, np.ndarray]:
    """The chosen rows of `diagnostics()`, as (chain, draw)."""
    entries: dict[str, np.ndarray] = {}
    slowest = []
    for variable in result._quantities.values():
        own = entry_names(variable)
        draws = variable.transpose(..., "chain", "draw").to_numpy()
        draws = draws.reshape(len(own), *draws.shape[-2:])
        entries.update(zip(own, draws, strict=True))
        if names is None and own:
            slowest.append(slowest_entry(variable))
    names = slowest if names is None else as_names(names)
    if not names or any(name not in entries for name in names):
        raise DataError(f"names must be rows of diagnostics(), like {listing(entries, 3)}.")
    return {name: entries[name] for name in names}
