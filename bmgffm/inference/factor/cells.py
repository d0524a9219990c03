"""The data as the kernel holds it: padded arrays of cells, each a pattern of times in a group.

Dense data has one cell a group. Sparse data has one a curve. A few gaps in a common grid keep the
dense layout, and the kernel draws the missing values.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from bmgffm.curves.patterns import Pattern, find_patterns, project, same_times
from bmgffm.curves.reading import Curves
from bmgffm.curves.space import Space
from bmgffm.sizes import round_up

__all__ = ["Cells", "arrange", "sweep_limit"]

Array = Any  # NumPy's on the host, and JAX's in compiled code

MOST_POOLED = 4  # patterns in a group; with more, each curve is a cell
MOST_GAPS, MOST_MISSING = 64, 0.15  # in one curve, and as a fraction of all points
TYPICAL_LIMIT, LEAST_LIMIT, MOST_LIMIT = 100_000, 2000, 250_000  # sweeps
LEAST_MEMBERS = 128  # so that small data sets have one shape, and share compiled code


class Cells(NamedTuple):
    """Arrays over (group, cell, member), zero where they are padding. See `Pattern`."""

    design: Array  # (group, cell, row, basis)
    values: Array  # (group, cell, member, row), as if the gaps held zeros
    outside: Array  # (group, cell, member)
    points: Array  # (group, cell, member): how many were observed
    gaps: Array  # (group, cell, member, gap, row): the frame's rows at the missing times
    missing: Array  # (group, cell, member, gap): 1 for a gap and 0 for padding
    curves: Array  # (group, cell): curves
    total: Array  # (group,): points, gaps included
    refresh: float  # the chance that a sweep redraws what belongs to single curves

    @property
    def sparse(self) -> bool:
        """Whether each curve is a cell."""
        return self.values.shape[2] == 1


def arrange(curves: Curves, space: Space) -> Cells:
    """Lay out `curves` in whichever way makes a sweep cheapest."""
    sets = same_times(curves)
    pooled = np.bincount([curves.group_index[members[0]] for members in sets]).max() <= MOST_POOLED
    if len(sets) > len(curves.groups) and _few_gaps(curves):
        return _fill(curves, space)
    patterns = find_patterns(curves, space)
    return _stack(patterns if pooled else _singly(patterns), len(curves.groups), pooled)


def sweep_limit(cells: Cells) -> int:
    """The default cap on a chain's sweeps: the dearer a sweep, the fewer."""
    groups, size = cells.design.shape[0], cells.design.shape[-1]
    work = 0.3 + groups * size**3 / 1e5 + cells.design.size / 4e4  # about 1 for typical EEG
    return int(np.clip(round(TYPICAL_LIMIT / work, -3), LEAST_LIMIT, MOST_LIMIT))


def _few_gaps(curves: Curves) -> bool:
    gaps = curves.times.size - curves.lengths
    if gaps.max() > MOST_GAPS or gaps.mean() > MOST_MISSING * curves.times.size:
        return False
    repeats = np.flatnonzero(np.diff(curves.time_index) == 0) + 1
    return bool(np.isin(repeats, curves.starts).all())


def _singly(patterns: Iterable[Pattern]) -> Iterable[Pattern]:
    for p in patterns:
        for one in (slice(i, i + 1) for i in range(p.curves.size)):
            yield p._replace(curves=p.curves[one], values=p.values[one], outside=p.outside[one])


def _fill(curves: Curves, space: Space) -> Cells:
    """One cell a group, on the whole grid."""
    frame, design = np.linalg.qr(space.design(curves.times))
    at = np.repeat(np.arange(len(curves.ids)), curves.lengths), curves.time_index
    table = np.zeros((len(curves.ids), curves.times.size))
    absent = np.ones(table.shape, bool)
    table[at], absent[at] = space.standardise(curves.values), False
    members = [np.flatnonzero(curves.group_index == g) for g in range(len(curves.groups))]
    for g, own in enumerate(members):
        table[own] -= ~absent[own] * space.detail(g, curves.times)
    patterns = [
        Pattern(g, own, curves.times.size, design, *project(table[own], frame))
        for g, own in enumerate(members)
    ]
    cells = _stack(patterns, len(members), pooled=True)
    width = min(round_up(absent.sum(1).max(), 2), curves.times.size)
    missing = np.zeros((*cells.points.shape, width))
    gaps = np.zeros((*missing.shape, frame.shape[1]))
    for g, own in enumerate(members):
        times = np.argsort(~absent[own], axis=1, kind="stable")[:, :width]
        missing[g, 0, : own.size] = np.take_along_axis(absent[own], times, axis=1)
        gaps[g, 0, : own.size] = frame[times] * missing[g, 0, : own.size, :, None]
    return cells._replace(points=cells.points - missing.sum(-1), gaps=gaps, missing=missing)


def _stack(patterns: Iterable[Pattern], groups: int, pooled: bool) -> Cells:
    by_group: list[list[Pattern]] = [[] for _ in range(groups)]
    for pattern in patterns:
        by_group[pattern.group].append(pattern)
    every = [pattern for own in by_group for pattern in own]
    width = round_up(max(map(len, by_group)), 4)
    members = round_up(max(LEAST_MEMBERS, *(p.curves.size for p in every)), 1) if pooled else 1
    rows, size = max(len(p.design) for p in every), every[0].design.shape[1]

    design = np.zeros((groups, width, rows, size))
    values = np.zeros((groups, width, members, rows))
    outside, points = np.zeros((2, groups, width, members))
    for g, own in enumerate(by_group):
        for c, p in enumerate(own):
            n, k = p.values.shape
            design[g, c, :k], values[g, c, :n, :k] = p.design, p.values
            outside[g, c, :n], points[g, c, :n] = p.outside, p.points
    count = (points > 0).sum(-1).astype(float)
    return Cells(
        design=design,
        values=values,
        outside=outside,
        points=points,
        gaps=np.zeros((*points.shape, 0, rows)),
        missing=np.zeros((*points.shape, 0)),
        curves=count,
        total=points.sum((1, 2)),
        refresh=float(np.clip(32 / members, 0.01, 0.25)),
    )
