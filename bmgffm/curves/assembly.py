"""From a table's points to `Curves`: labelled, sorted, and with the unusable ones counted."""

from typing import SupportsInt

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmgffm.curves.records import Columns, Curves
from bmgffm.curves.replicates import check_replicates
from bmgffm.errors import DataError, listing
from bmgffm.tables import curve_ids, labels

__all__ = ["assemble"]

Array = NDArray[np.float64]
Codes = NDArray[np.int32]

ONE_GROUP = "all"
SAME_TIME = 1e-9  # times closer than this fraction of their range differ by rounding alone


def assemble(
    table: pd.DataFrame, columns: Columns, times: Array, unit: str, values: Array
) -> Curves:
    """Curves from `values` (row,) with a time for each row, or (row, time) on common `times`."""
    wide = values.ndim == 2
    usable = ~np.isnan(values)
    unusable: dict[str, SupportsInt] = {
        "points with no value": usable.size - np.count_nonzero(usable)
    }
    unusable["points with no time"] = np.count_nonzero(usable & np.isnan(times))
    usable &= ~np.isnan(times)
    curve, ids, group, groups = _labels(table, columns, np.any(usable, 1) if wide else usable)
    if not usable.any():
        raise DataError(f"No row has both a {columns.time!r} and a {columns.value!r}.")
    time_index, times = _distinct(times)
    if wide:
        _check_wide(ids, curve, times, time_index, values, columns)
        curve, time_index = np.repeat(curve, time_index.size), np.tile(time_index, len(curve))

    points = np.flatnonzero(usable)
    place = curve[points] * np.int64(times.size)
    place += time_index[points]
    if not (place[1:] > place[:-1]).all():
        order = np.argsort(place)
        place.sort()
        repeat = place[1:] == place[:-1]
        del place
        points = points[order]
        del order
        if repeat.any():
            if not columns.replicates:
                row = points // values.shape[1] if wide else points
                check_replicates(table, columns, ids, curve[points], row, repeat, wide)
            _order_replicates(points, repeat, values.ravel())
    else:
        del place
    lengths = np.bincount(curve[points], minlength=len(ids))
    del curve
    time_index = time_index[points]
    seen_times = np.bincount(time_index, minlength=times.size) > 0
    seen_groups, group_index = np.unique(group[lengths > 0], return_inverse=True)
    unusable["curves with no usable point"] = np.count_nonzero(lengths == 0)
    unusable["groups with no usable point"] = len(groups) - len(seen_groups)
    return Curves(
        ids=ids[lengths > 0].rename("id"),
        groups=groups[seen_groups].rename("group"),
        group_index=group_index,
        times=times[seen_times],
        starts=np.r_[0, np.cumsum(lengths[lengths > 0])],
        time_index=(np.cumsum(seen_times, dtype=np.int32) - 1)[time_index],
        values=values.ravel()[points],
        unusable={reason: int(count) for reason, count in unusable.items() if count},
        time_unit=unit,
    )


def _labels(
    table: pd.DataFrame, columns: Columns, used: NDArray[np.bool_]
) -> tuple[Codes, pd.Index, Codes, pd.Index]:
    """Each row's curve, the ids, each curve's group, and the groups."""
    curve, ids = _narrow(*curve_ids(table, columns.id))
    if (lost := used & (curve < 0)).any():
        raise DataError(
            f"Row {table.index[lost.argmax()]} has a value but no "
            f"{' or '.join(map(repr, columns.id))}. Every row needs its curve's id."
        )
    if columns.group is None:
        return curve, ids, np.zeros(len(ids), np.int32), pd.Index([ONE_GROUP])
    code, groups = _narrow(*labels(table, columns.group))
    known = (code >= 0) & (curve >= 0)
    group = np.full(len(ids) + 1, -1, np.int32)  # the last is that of rows with no id
    group[curve[known]] = code[known]
    own = group[curve]
    if (torn := known & (own != code)).any():
        row = torn.argmax()
        raise DataError(
            f"Curve {str(ids[curve[row]])!r} is in two groups of column {columns.group!r}: "
            f"{listing(groups[sorted([code[row], own[row]])])}. If these are different "
            f"curves, pass id={[*columns.id, columns.group]}."
        )
    if (lost := used & (own < 0)).any():
        raise DataError(
            f"Curve {str(ids[curve[lost.argmax()]])!r} has no {columns.group!r}. Fill it in, or "
            "remove the curve. If pandas took a group called NA or None for a gap, pass the "
            "file's path instead."
        )
    return curve, ids, group[:-1], groups


def _narrow(codes: NDArray[np.intp], names: pd.Index) -> tuple[Codes, pd.Index]:
    return codes.astype(np.int32), names


def _distinct(times: Array) -> tuple[Codes, Array]:
    """Each time's place among the distinct ones (-1 if missing), and those in order."""
    code, distinct = pd.factorize(times)
    order = np.argsort(distinct)
    new = np.r_[True, np.diff(distinct[order]) > SAME_TIME * np.ptp(distinct)]
    place = np.full(distinct.size + 1, -1, np.int32)
    place[order] = np.cumsum(new) - 1
    return place[code], distinct[order][new]


def _check_wide(
    ids: pd.Index, curve: Codes, times: Array, time_index: Codes, values: Array, columns: Columns
) -> None:
    if (infinite := np.isinf(values) & (time_index >= 0)).any():
        row, point = np.argwhere(infinite)[0]
        raise DataError(
            f"Curve {str(ids[curve[row]])!r} is infinite at time {times[time_index[point]]:g}."
        )
    uses = np.bincount(time_index[time_index >= 0])
    if uses.max() > 1 and not columns.replicates:
        raise DataError(
            f"Time {times[uses.argmax()]:g} is given {uses.max()} times. If these are repeated "
            "measurements, pass replicates=True."
        )


def _order_replicates(points: NDArray[np.intp], repeat: NDArray[np.bool_], values: Array) -> None:
    """Sort the points that share a time by value, in place, so that row order leaves no trace."""
    tied = np.r_[repeat, False] | np.r_[False, repeat]
    slot = np.cumsum(np.r_[True, ~repeat][tied])
    points[tied] = points[tied][np.lexsort((values[points[tied]], slot))]
