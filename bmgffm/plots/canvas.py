"""What every plot shares: its axes, colours, bands, literal labels and convergence notice."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from textwrap import fill
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from bmgffm.errors import DataError
from bmgffm.results.base import Result
from bmgffm.sizes import evenly
from bmgffm.tables import AUTO

__all__ = [
    "COLOURS",
    "DIVERGING",
    "GREY",
    "Panels",
    "PanelsIn",
    "colour",
    "draw_band",
    "grid",
    "label_axes",
    "legend",
    "line",
    "literal",
    "marker",
    "off_screen",
    "say",
    "single",
    "spread_evenly",
    "time_label",
    "zero_line",
]

Panels = NDArray[Any]  # of Axes
PanelsIn = Axes | Sequence[Axes] | Panels | None

# Okabe and Ito's palette for colour-blind readers. Their yellow vanishes on white, and black is for
# data and shared patterns, so a dark wine stands in.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#661133")
DASHES = ("-", "--", "-.", ":")
MARKERS = "o^sDvP"
GREY, ALARM = "#6b6b6b", "#B2182B"
DIVERGING = "RdBu_r"
OURS = "bmgffm"  # marks the figures made here

_off_screen = ContextVar("off_screen", default=False)


@contextmanager
def off_screen() -> Iterator[None]:
    """Make new figures outside pyplot, so that they need no backend and never show."""
    token = _off_screen.set(True)
    try:
        yield
    finally:
        _off_screen.reset(token)


def single(result: Result, ax: Axes | None, size: tuple[float, float] = (6.4, 3.6)) -> Axes:
    """The user's axes, or new ones."""
    return grid(result, ax, 1, size=size)[0]


def grid(
    result: Result,
    ax: PanelsIn,
    count: int,
    *,
    columns: int = 3,
    size: tuple[float, float] = (3.2, 2.6),
    sharey: bool = False,
) -> Panels:
    """`count` of the user's axes, or new ones, each of `size` inches.

    If `result` has not converged, the figure says so and why.
    """
    reason = result._alarm
    if ax is not None:
        panels = np.ravel(np.array(ax, dtype=object))
        if panels.size < count:
            raise DataError(f"This plot needs {count} axes, but ax holds {panels.size}.")
        if reason:
            notice, where = literal(fill(reason, 45)), panels[0].transAxes
            panels[0].text(0.02, 0.02, notice, transform=where, color=ALARM, size="x-small")
        return panels[:count]

    columns = 2 if count == 4 and columns == 3 else min(columns, count)
    rows = -(-count // columns)
    width = max(columns * size[0], 5.2)
    figure = _new_figure((width, rows * size[1] + 0.3 * bool(reason)))
    figure.set_gid(OURS)
    figure.set_layout_engine("constrained", hspace=0.1, h_pad=0.06)
    panels = figure.subplots(rows, columns, sharey=sharey, squeeze=False).ravel()
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    for spare in panels[count:]:
        spare.remove()
    if reason:
        figure.suptitle(literal(fill(reason, int(15 * width))), color=ALARM, size="small")
    return panels[:count]


def _new_figure(size: tuple[float, float]) -> Figure:
    if _off_screen.get():
        return Figure(figsize=size)
    from matplotlib import pyplot  # which chooses a backend

    return pyplot.figure(figsize=size)


def literal(label: object, width: int | None = None) -> str:
    """A user's label, as matplotlib must be given it to draw it as typed, wrapped to `width`."""
    return (fill(str(label), width) if width else str(label)).replace("$", r"\$")


def label_axes(ax: Axes, x: object, y: object, title: object = None) -> None:
    """Name the axes and the panel. A y axis that borrows a neighbour's ticks borrows its name."""
    ticked = ax.yaxis.get_tick_params().get("labelleft", True)
    ax.set(xlabel=literal(x, 60), ylabel=literal(y, 32) if ticked else "")
    if title is not None:
        ax.set_title(literal(title, 34), size="medium")


def time_label(result: Any) -> str:
    """The time column's name, and its unit if it held dates, clock times or durations."""
    time, unit = result.columns.time, result.columns.time_unit
    return str(time) if unit in ("", AUTO) else f"{time} ({unit})"


def colour(i: int) -> str:
    return COLOURS[i % len(COLOURS)]


def line(i: int) -> dict[str, Any]:
    """The style of series `i`. Dashes differ too, for print in grey."""
    return {"color": colour(i), "linestyle": DASHES[i % len(DASHES)]}


def marker(i: int) -> dict[str, Any]:
    return {"color": colour(i), "marker": MARKERS[i % len(MARKERS)]}


def draw_band(ax: Axes, curve: xr.Dataset, along: str = "time", **style: Any) -> Any:
    """Draw `estimate`, inside `lower` and `upper` if it has them. Returns the legend's handle."""
    (drawn,) = ax.plot(curve[along], curve["estimate"], **style)
    if "lower" not in curve:
        return drawn
    shade: dict[str, Any] = {"color": drawn.get_color(), "alpha": 0.2, "linewidth": 0}
    return ax.fill_between(curve[along], curve["lower"], curve["upper"], **shade), drawn


def zero_line(ax: Axes) -> None:
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)


def legend(
    ax: Axes, handles: Sequence[Any], labels: Iterable[object], title: object = None
) -> None:
    """A legend to the right of `ax`, where it hides no data. A figure of ours grows to fit it."""
    box = ax.legend(
        handles,
        [literal(label, 24) for label in labels],
        title=None if title is None else literal(title, 24),
        loc="upper left",
        bbox_to_anchor=(1.0, 1.0),
        ncols=1 + (len(handles) - 1) // 12,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        alignment="left",
    ).get_window_extent()
    if isinstance(figure := ax.figure, Figure) and figure.get_gid() == OURS:
        width, height = figure.get_size_inches()
        wide, high = box.width / figure.dpi, box.height / figure.dpi
        figure.set_size_inches(width + max(0, wide - 1), max(height, high + 1))


def say(ax: Axes, message: str) -> Axes:
    """Write `message` in place of a plot that has nothing to show."""
    ax.text(0.5, 0.5, literal(message, 50), transform=ax.transAxes, ha="center", va="center")
    ax.set(xticks=[], yticks=[])
    return ax


def spread_evenly(items: Any, most: int) -> Any:
    """At most `most` of an array's or index's items, from the first to the last."""
    return items[evenly(len(items), most)]
