"""Plots of which covariates were selected: inclusion probabilities and penalty paths."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from bmgffm.errors import check_count
from bmgffm.plots import canvas
from bmgffm.plots.canvas import GREY
from bmgffm.postprocess.selection import ENOUGH
from bmgffm.results.penalized import PenalizedSelection
from bmgffm.results.selection import Selection

__all__ = ["plot_inclusion", "plot_path"]

NAMED_PATHS = 10


def plot_inclusion(selection: Selection, *, most: int = 25, ax: Axes | None = None) -> Axes:
    """Inclusion probabilities of the `most` likeliest covariates, and their range over chains."""
    check_count("most", most, 1)
    whole = selection.inclusion().sort_values("included", ascending=False, kind="stable")
    table = whole.head(most)
    ax, rows = canvas.single(selection, ax, (6.8, 1.4 + 0.28 * len(table))), np.arange(len(table))
    nonlinear, linear = table["nonlinear"], table["included"] - table["nonlinear"]
    keys = {
        "nonlinear": ax.barh(rows, nonlinear, color=canvas.colour(0)),
        "linear": ax.barh(rows, linear, left=nonlinear, color=canvas.colour(4)),
        "range over chains": ax.hlines(rows, table["chain_min"], table["chain_max"], color="black"),
    }
    ax.axvline(ENOUGH, color=GREY, linewidth=0.8, linestyle="--")
    ax.set_yticks(rows, [canvas.literal(name, 40) for name in table.index])
    part = f" ({most} likeliest of {len(whole)})" if len(whole) > most else ""
    ax.set(xlim=(0, 1), ylim=(len(table) - 0.4, -0.6), xlabel=f"probability of inclusion{part}")
    canvas.legend(ax, list(keys.values()), keys)
    return ax


def plot_path(selection: PenalizedSelection, *, ax: Axes | None = None) -> Axes:
    """The size of each effect as the penalty weakens, with the chosen level marked."""
    path = selection.path()
    level, sizes = path["level"].to_numpy(), path["size"].to_pandas()
    chosen = sizes.iloc[int(np.abs(level - path.attrs["chosen"]).argmin())]
    order = np.lexsort((-sizes.max().to_numpy(), -chosen.to_numpy()))
    named, others = sizes.iloc[:, order[:NAMED_PATHS]], sizes.iloc[:, order[NAMED_PATHS:]]

    ax = canvas.single(selection, ax)
    labels = list(named.columns)
    handles = [ax.plot(level, named[name], **canvas.line(i))[0] for i, name in enumerate(labels)]
    if others.size:
        handles.append(ax.plot(level, others, color=GREY, linewidth=0.4, zorder=0)[0])
        labels.append(f"{others.shape[1]} more")
    handles.append(ax.axvline(path.attrs["chosen"], color=GREY, linewidth=5, alpha=0.35))
    ax.set_xscale("log")
    ax.xaxis.set_inverted(True)
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if level[0] < 200 * level[-1] else (1,)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
    canvas.legend(ax, handles, [*labels, "chosen level"])
    canvas.label_axes(
        ax, "penalty level λ", f"root mean square effect on {selection.columns.response}"
    )
    return ax
