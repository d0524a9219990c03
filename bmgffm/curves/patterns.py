"""Curves reduced to what the likelihood needs. Curves seen at the same times share one design."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmgffm.curves.reading import Curves
from bmgffm.curves.space import Space

__all__ = ["Pattern", "alike", "find_patterns", "project", "same_times"]

Array = NDArray[np.float64]
BATCH_POINTS = 1 << 21  # bounds the temporary arrays


class Pattern(NamedTuple):
    """Curves of one group at the same times, in at most as many rows as there are splines.

    For curve y, less its group's detail, with design B = Q `design`, `values` is Q'y and `outside`
    is |y − QQ'y|².
    """

    group: int
    curves: NDArray[np.intp]  # (members,)
    points: int
    design: Array  # (rows, size)
    values: Array  # (members, rows)
    outside: Array  # (members,)


def same_times(curves: Curves) -> list[NDArray[np.intp]]:
    """The curves' numbers, in sets that share their group and times."""
    sets: dict[tuple[int, bytes], list[int]] = {}
    starts = curves.starts.tolist()
    for i, group in enumerate(curves.group_index.tolist()):
        times = curves.time_index[starts[i] : starts[i + 1]]
        sets.setdefault((group, times.tobytes()), []).append(i)
    return [np.array(members) for members in sets.values()]


def find_patterns(curves: Curves, space: Space) -> Iterator[Pattern]:
    """Reduce every curve, using all of its points."""
    splines = space.design(curves.times)
    for members in same_times(curves):
        first, stop = curves.starts[members[0] : members[0] + 2]
        group, index = int(curves.group_index[members[0]]), curves.time_index[first:stop]
        design, detail, frame = splines[index], space.detail(group, curves.times[index]), None
        if len(design) > space.size:
            frame, design = np.linalg.qr(design)
        batches = np.array_split(members, 1 + members.size * (stop - first) // BATCH_POINTS)
        points = (curves.starts[batch, None] + np.arange(stop - first) for batch in batches)
        values, outside = zip(
            *(project(space.standardise(curves.values[at]) - detail, frame) for at in points),
            strict=True,
        )
        yield Pattern(
            group, members, int(stop - first), design, np.vstack(values), np.concatenate(outside)
        )


def alike(patterns: Iterable[Pattern], most: int) -> Iterator[list[Pattern]]:
    """The patterns in lists of one group and shape, each cut off at about `most` curves or rows."""
    waiting: dict[tuple[int, ...], list[Pattern]] = {}
    for pattern in patterns:
        kind = pattern.group, pattern.points, *pattern.values.shape
        waiting.setdefault(kind, []).append(pattern)
        if len(waiting[kind]) * max(pattern.values.shape) >= most:
            yield waiting.pop(kind)
    yield from waiting.values()


def project(values: Array, frame: Array | None) -> tuple[Array, Array]:
    """Each row's coordinates in an orthonormal `frame`, and its sum of squares outside it."""
    if frame is None:
        return values, np.zeros(len(values))
    inside = values @ frame
    return inside, np.sum((values - inside @ frame.T) ** 2, axis=1)
