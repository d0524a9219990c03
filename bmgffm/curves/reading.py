"""Checked curves in one canonical order, from any of the layouts that users have."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from bmgffm.errors import DataError, listing
from bmgffm.tables import Table, column, curve_ids, labels, numbers, read_table

__all__ = ["Columns", "CurveData", "Curves", "read_curves"]

CurveData = Table | xr.DataArray | Mapping[Any, ArrayLike]
Codes = NDArray[np.intp]
ONE_GROUP = "all"
SAME_TIME = 1e-9  # times closer than this fraction of their range differ by rounding alone


@dataclass(frozen=True)
class Columns:
    """Which columns hold what, and whether repeated times are known to be replicates."""

    id: tuple[str, ...] = ("id",)
    time: str = "time"
    value: str = "value"
    group: str | None = None
    replicates: bool = False


@dataclass(frozen=True)
class Curves:
    """Curves sorted by id, then time. Curve i owns the points from `starts[i]` to `starts[i + 1]`.

    `times` holds the distinct times, and `time_index` each point's place among them. `unusable`
    counts, by reason, what the table held that could not be used.
    """

    ids: pd.Index
    groups: pd.Index
    group_index: Codes
    times: NDArray[np.float64]
    starts: Codes
    time_index: NDArray[np.int32]
    values: NDArray[np.float64]
    unusable: dict[str, int]

    @property
    def lengths(self) -> Codes:
        return np.diff(self.starts)

    @property
    def sizes(self) -> Codes:
        return np.bincount(self.group_index, minlength=len(self.groups))

    def select(self, ids: Sequence[Hashable]) -> "Curves":
        """The curves with these ids, in this order."""
        chosen = self.ids.get_indexer(pd.Index(ids))
        if (chosen < 0).any():
            raise DataError(f"There is no curve {ids[int(chosen.argmin())]!r}.")
        starts = np.r_[0, np.cumsum(self.lengths[chosen])]
        shift = np.repeat(self.starts[chosen] - starts[:-1], self.lengths[chosen])
        points = np.arange(starts[-1]) + shift
        return replace(
            self,
            ids=self.ids[chosen],
            group_index=self.group_index[chosen],
            starts=starts,
            time_index=self.time_index[points],
            values=self.values[points],
        )

    def to_frame(self) -> pd.DataFrame:
        """A long table with the columns id, group, time and value."""
        return pd.DataFrame(
            {
                "id": self.ids.repeat(self.lengths),
                "group": self.groups[self.group_index].repeat(self.lengths),
                "time": self.times[self.time_index],
                "value": self.values,
            }
        )


def read_curves(data: CurveData, columns: Columns, grid: ArrayLike | None = None) -> Curves:
    """Read a long or wide table, a DataArray, or `{group: array}` on `grid`."""
    if isinstance(data, Mapping):
        return _from_arrays(data, grid)
    if grid is not None:
        raise DataError("grid goes with data given as {group: array}; a table holds its own times.")
    if isinstance(data, xr.DataArray):
        return _from_dataarray(data, columns)
    table = read_table(data, text=[*columns.id, *filter(None, [columns.group])])
    headers = pd.to_numeric(table.columns.astype(str), errors="coerce").to_numpy(float)
    timed = np.isfinite(headers)
    if columns.time in table or columns.value in table or timed.sum() < 2:
        return _from_long(table, columns)
    if columns.id == Columns.id and "id" not in table:
        table = table.assign(id=table.index)
    values = np.column_stack([numbers(table, name) for name in table.columns[timed]])
    return _from_wide(table.loc[:, ~timed], headers[timed], values, columns)


def _from_arrays(data: Mapping[Any, ArrayLike], grid: ArrayLike | None) -> Curves:
    if grid is None or not data:
        raise DataError("Data given as {group: array} needs a group, and grid= with the times.")
    times = numbers(pd.DataFrame({"grid": np.ravel(grid)}), "grid")
    arrays, rows = [], []
    for name, array in data.items():
        try:
            values = np.ma.filled(np.ma.asarray(array, dtype=float), np.nan)
        except (TypeError, ValueError) as error:
            raise DataError(f"Group {name!r} is not an array of numbers: {error}") from error
        if values.ndim != 2 or values.shape[1] != times.size or not len(values):
            raise DataError(
                f"Group {name!r} has shape {values.shape}, but needs (curves, {times.size}) "
                "to match the grid."
            )
        digits = len(str(len(values) - 1))
        rows += [(f"{name}-{i:0{digits}}", name) for i in range(len(values))]
        arrays.append(values)
    table = pd.DataFrame(rows, columns=["id", "group"])
    return _from_wide(table, times, np.concatenate(arrays), Columns(group="group"))


def _from_dataarray(data: xr.DataArray, columns: Columns) -> Curves:
    if columns.time not in data.dims:
        raise DataError(
            f"The DataArray has no dimension {columns.time!r}; it has {listing(data.dims)}. "
            "Name the one that holds the times with time=."
        )
    data = data.transpose(..., columns.time)
    first = data.isel({columns.time: 0}, drop=True)
    if not first.ndim:
        raise DataError("The DataArray needs a dimension of curves beside its times.")
    table = first.to_dataframe(name="_").drop(columns="_").reset_index()
    ids = columns.id if columns.id != Columns.id else tuple(map(str, first.dims))
    times = numbers(pd.DataFrame({columns.time: data[columns.time].to_numpy()}), columns.time)
    if data.dtype.kind not in "fiub":
        raise DataError(f"The DataArray holds {data.dtype} values, not numbers.")
    values = data.to_numpy().astype(float, copy=False).reshape(len(table), -1)
    named = Columns(ids, columns.time, columns.value, columns.group, columns.replicates)
    return _from_wide(table, times, values, named)


def _from_wide(
    table: pd.DataFrame, times: NDArray[np.float64], values: NDArray[np.float64], columns: Columns
) -> Curves:
    curve, ids, group, groups = _labels(table, columns, np.isfinite(values).any(axis=1))
    if np.isnan(times).any():
        raise DataError(f"Time number {np.isnan(times).argmax() + 1} is missing.")
    if np.isinf(values).any():
        row, point = np.argwhere(np.isinf(values))[0]
        raise DataError(f"Curve {ids[curve[row]]!r} is infinite at time {times[point]:g}.")
    code, distinct = _distinct(times)
    row = np.repeat(np.arange(len(table), dtype=np.int32), times.size)
    points = np.tile(code, len(table)), distinct, values.ravel()
    return _assemble(table, columns, row, (curve, ids, group, groups), *points)


def _from_long(table: pd.DataFrame, columns: Columns) -> Curves:
    roles = [*columns.id, columns.time, columns.value]
    if len(set(roles)) < len(roles):
        raise DataError(f"id, time and value must be different columns, not {listing(roles)}.")
    times, values = numbers(table, columns.time), numbers(table, columns.value)
    named = _labels(table, columns, ~np.isnan(times) & ~np.isnan(values))
    row = np.arange(len(table), dtype=np.int32)
    return _assemble(table, columns, row, named, *_distinct(times), values)


def _labels(
    table: pd.DataFrame, columns: Columns, used: NDArray[np.bool_]
) -> tuple[Codes, pd.Index, Codes, pd.Index]:
    """Each row's curve, the ids, each curve's group, and the groups."""
    curve, ids = curve_ids(table, columns.id)
    if (lost := used & (curve < 0)).any():
        raise DataError(
            f"Row {table.index[lost.argmax()]} has a value but no {' or '.join(columns.id)}."
        )
    if columns.group is None:
        return curve, ids, np.zeros(len(ids), int), pd.Index([ONE_GROUP])
    code, groups = labels(table, columns.group)
    known = (code >= 0) & (curve >= 0)
    group = np.full(len(ids), -1)
    group[curve[known]] = code[known]
    if (torn := known & (group[curve] != code)).any():
        row = torn.argmax()
        raise DataError(
            f"Curve {ids[curve[row]]!r} is in two groups of column {columns.group!r}: "
            f"{listing(groups[sorted([code[row], group[curve[row]]])])}. If these are different "
            f"curves, pass id={[*columns.id, columns.group]}."
        )
    if (lost := used & (group[curve] < 0)).any():
        raise DataError(f"Curve {ids[curve[lost.argmax()]]!r} has no {columns.group!r}.")
    return curve, ids, group, groups


def _distinct(times: NDArray[np.float64]) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    code, distinct = pd.factorize(times, sort=True)
    if not distinct.size:
        return code.astype(np.int32), distinct
    new = np.r_[True, np.diff(distinct) > SAME_TIME * np.ptp(distinct)]
    return np.r_[np.cumsum(new) - 1, -1].astype(np.int32)[code], distinct[new]


def _assemble(
    table: pd.DataFrame,
    columns: Columns,
    row: NDArray[np.int32],
    named: tuple[Codes, pd.Index, Codes, pd.Index],
    time_index: NDArray[np.int32],
    times: NDArray[np.float64],
    values: NDArray[np.float64],
) -> Curves:
    """Drop and count the unusable points, and sort the rest. `row` is each point's table row."""
    curve, ids, group, groups = named
    empty, untimed = np.isnan(values), time_index < 0
    usable = ~(empty | untimed)
    if not usable.any():
        raise DataError(f"No row has both a {columns.time!r} and a {columns.value!r}.")
    if not usable.all():
        row, time_index, values = row[usable], time_index[usable], values[usable]
    place = curve[row] * times.size + time_index
    if not (place[1:] > place[:-1]).all():
        order = np.argsort(place)
        place = place[order]
        if (repeat := place[1:] == place[:-1]).any():
            order = order[np.lexsort((values[order], place))]
            _check_replicates(table, columns, ids, curve[row[order]], row[order], repeat)
        row, time_index, values = row[order], time_index[order], values[order]
    del place
    lengths = np.bincount(curve[row], minlength=len(ids))
    seen_groups, group_index = np.unique(group[lengths > 0], return_inverse=True)
    seen_times = np.bincount(time_index, minlength=times.size) > 0
    unusable = {
        "points with no value": empty.sum(),
        "points with no time": (untimed & ~empty).sum(),
        "curves with no usable point": (lengths == 0).sum(),
        "groups with no usable point": len(groups) - len(seen_groups),
    }
    return Curves(
        ids=ids[lengths > 0].rename("id"),
        groups=groups[seen_groups].rename("group"),
        group_index=group_index,
        times=times[seen_times],
        starts=np.r_[0, np.cumsum(lengths[lengths > 0])],
        time_index=(np.cumsum(seen_times, dtype=np.int32) - 1)[time_index],
        values=values,
        unusable={reason: int(count) for reason, count in unusable.items() if count},
    )


def _check_replicates(
    table: pd.DataFrame,
    columns: Columns,
    ids: pd.Index,
    curve: Codes,
    row: NDArray[np.int32],
    repeat: NDArray[np.bool_],
) -> None:
    """Accept scattered repeated times as replicates. Ask when they look like stacked conditions."""
    if columns.replicates:
        return
    involved = np.r_[repeat, False] | np.r_[False, repeat]
    doubled, lengths = np.bincount(curve, involved), np.bincount(curve)
    slot = np.cumsum(np.r_[True, ~repeat])[involved]
    others = [c for c in table if c not in (*columns.id, columns.time, columns.value)]
    telling = [name for name in others if _separates(table, name, row[involved], slot)]
    stacked = involved.mean() > 1 / 3 or ((doubled >= 10) & (doubled > 0.9 * lengths)).any()
    if stacked or telling:
        fix = (
            f"Column {telling[0]!r} tells them apart: pass id={[*columns.id, telling[0]]}, or keep "
            "the rows of one of its values."
            if telling
            else "If they are different conditions, add the column that tells them apart to id."
        )
        raise DataError(
            f"Curve {ids[doubled.argmax()]!r} has several values at the same {columns.time!r}; "
            f"{involved.sum():,} points are repeated in this way. {fix} If they are repeated "
            "measurements of one curve, pass replicates=True."
        )


def _separates(table: pd.DataFrame, name: Hashable, row: NDArray[np.int32], slot: Codes) -> bool:
    """Whether a column of a few labels differs between all the points that share a time."""
    code, names = pd.factorize(column(table, name))
    few = len(names) <= max(2 * np.bincount(slot).max(), 6) and len(names) < len(table) / 2
    return bool(few and not pd.MultiIndex.from_arrays([slot, code[row]]).has_duplicates)
