"""Checked curves in one canonical order, from any of the layouts that users have."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from bmgffm.curves.assembly import assemble
from bmgffm.curves.headers import time_headers
from bmgffm.curves.records import Columns, Curves
from bmgffm.errors import DataError, listing
from bmgffm.tables import (
    ROW_NAMES,
    Table,
    as_numbers,
    as_times,
    column,
    is_numeric,
    numbers,
    read_table,
)

__all__ = ["Columns", "CurveData", "Curves", "read_curves"]

CurveData: TypeAlias = Table | xr.DataArray | Mapping[Any, ArrayLike]


def read_curves(data: CurveData, columns: Columns, grid: ArrayLike | None = None) -> Curves:
    """Read a long or wide table, a DataArray, or `{group: array}` on `grid`."""
    if isinstance(data, xr.Dataset):
        raise DataError(f"Pass one variable of the Dataset; it has {listing(data.data_vars)}.")
    if isinstance(data, Mapping):
        return _from_arrays(data, columns, grid)
    if isinstance(data, np.ndarray | list):
        raise DataError("Pass an array of curves as {'all': array}, with its times as grid=.")
    if grid is not None:
        raise DataError("grid goes with data given as {group: array}; a table holds its own times.")
    if isinstance(data, xr.DataArray):
        return _from_dataarray(data, columns)
    table = read_table(data, text=_label_columns(columns), names=[columns.time, columns.value])
    if columns.curves_in_columns:
        return _from_columns(table, columns)
    if _may_be_wide(table, columns) and len(headers := time_headers(table.columns, columns)):
        rows = table.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(len(table))
        try:
            return _from_wide(table, headers, columns, rows)
        except DataError as error:
            first, last = table.columns[headers.index[[0, -1]]]
            raise DataError(
                f"{error} (The table was read as one row a curve, with times in the headers "
                f"{first!r} to {last!r}. If it has one row a point, pass time= and value=.)"
            ) from error
    return _from_long(table, columns)


def _label_columns(columns: Columns) -> list[str]:
    return [*columns.id, *([] if columns.group is None else [columns.group])]


def _may_be_wide(table: pd.DataFrame, columns: Columns) -> bool:
    """A `time` that the user typed must be found. One may also stand above a column of names."""
    if columns.time != Columns.time or columns.value in table:
        return False
    if columns.time not in table:
        return True
    corner = table.iloc[:, 0]
    return corner.name == columns.time and corner.astype(str).str.match(r"[^\W\d]").all()


def _from_long(table: pd.DataFrame, columns: Columns) -> Curves:
    roles = [*columns.id, columns.time, columns.value]
    if len(set(roles)) < len(roles) or columns.group in (columns.time, columns.value):
        named = [*_label_columns(columns), columns.time, columns.value]
        raise DataError(f"id, group, time and value must be different columns: {listing(named)}.")
    try:
        raw_times, raw_values = column(table, columns.time), column(table, columns.value)
    except DataError as error:
        raise DataError(f"{error}{_other_layout(table, columns)}") from None
    return assemble(table, columns, *as_times(raw_times, columns.time_unit), as_numbers(raw_values))


def _other_layout(table: pd.DataFrame, columns: Columns) -> str:
    """A hint for a table that lacks a column because it is not long."""
    numbered = sum(any(map(str.isdigit, str(name))) for name in table)
    if columns.time not in table and 2 * numbered > table.shape[1]:
        return " If each row is a curve, with times as headers, leave out time= and value=."
    if not any(name in table for name in columns.id):
        return " If each column is a curve, pass curves_in_columns=True (--curves-in-columns)."
    return ""


def _from_wide(table: pd.DataFrame, headers: pd.Series, columns: Columns, rows: pd.Index) -> Curves:
    times, unit = as_times(headers, columns.time_unit)
    values = np.column_stack([as_numbers(table.iloc[:, i]) for i in headers.index])
    rest = table.iloc[:, np.setdiff1d(range(table.shape[1]), headers.index)]
    if columns.id == Columns.id and "id" not in rest:
        if columns.group is None and isinstance(table.columns[headers.index[0]], str):
            _refuse_headless(times, values)
        rest, columns = _own_ids(rest, columns, rows)
    curves = assemble(rest, columns, times, unit, values)
    others = rest.drop(columns=[*_label_columns(columns), ROW_NAMES], errors="ignore")
    if unread := [name for name, cells in others.items() if is_numeric(cells)]:
        curves.unusable[f"columns whose header is not a time ({listing(unread, 4)})"] = len(unread)
    return curves


def _refuse_headless(times: NDArray[np.float64], values: NDArray[np.float64]) -> None:
    """In a file with no header, the first curve would pass for the times."""
    steps, seen = np.diff(np.sort(times)), pd.DataFrame(values)
    if steps.size > 1 and np.ptp(steps) > 0.05 * steps.mean():
        distance = (times - seen.median()).abs() / (seen.max() - seen.min())
        if distance.lt(2).mean() > 0.9:
            raise DataError(
                "The header looks like one more curve. Add a first row that holds the times or, if "
                "it does hold them, a column of names for id=."
            )


def _own_ids(rest: pd.DataFrame, columns: Columns, rows: pd.Index) -> tuple[pd.DataFrame, Columns]:
    """Without id=, rows go by their index if it has a name, or their first column, or number."""
    if levels := [name for name in rest.index.names if name is not None]:
        added = {str(x): rest.index.get_level_values(x) for x in levels if x not in rest}
        return rest.assign(**added), replace(columns, id=tuple(map(str, levels)))
    others = [name for name in rest if name != columns.group]
    if not others:
        return rest.assign(id=rows.to_flat_index() if rows.is_unique else range(len(rows))), columns
    first = column(rest, others[0])
    if not first.astype(str).is_unique or (first.dtype.kind == "f" and first.mod(1).any()):
        raise DataError(f"Say with id= or group= which of {listing(others)} names the rows.")
    return rest, replace(columns, id=(others[0],))


def _from_columns(table: pd.DataFrame, columns: Columns) -> Curves:
    """Times down the rows and a curve in each other column, as ERPLAB writes them."""
    if (columns.id, columns.group) != (Columns.id, None) or columns.value in table:
        raise DataError(
            "With curves_in_columns, every column but the time is a curve of one group. To use "
            "id, value or group, give each point a row of its own, as DataFrame.melt does."
        )
    times, unit = as_times(column(table, columns.time), columns.time_unit)
    names = [name for name in table if name != columns.time]
    if not names:
        raise DataError(f"The table has no column beside {columns.time!r}.")
    if unnamed := [name for name in names if str(name).startswith("Unnamed: ")]:
        if table[unnamed].notna().any(axis=None):
            raise DataError(f"Column {unnamed[0]!r} has no header. Name it, or remove it.")
        names = [name for name in names if name not in unnamed]
    values = np.array([numbers(table, name) for name in names])
    return assemble(pd.DataFrame({"id": names}), columns, times, unit, values)


def _from_arrays(data: Mapping[Any, ArrayLike], columns: Columns, grid: ArrayLike | None) -> Curves:
    if grid is None or not data:
        raise DataError("Data given as {group: array} needs a group, and grid= with the times.")
    times, unit = as_times(grid, columns.time_unit, "grid")
    arrays, rows = [], []
    for name, array in data.items():
        values = np.atleast_2d(_floats(array, f"Group {name!r}"))
        if values.ndim != 2 or values.shape[1] != times.size or not len(values):
            raise DataError(
                f"Group {name!r} has shape {values.shape}, but needs (curves, {times.size}) "
                "to match the grid."
            )
        digits = len(str(len(values) - 1))
        rows += [(f"{name}-{i:0{digits}}", name) for i in range(len(values))]
        arrays.append(values)
    table = pd.DataFrame(rows, columns=["id", "group"])
    named = replace(columns, id=("id",), group="group")
    return assemble(table, named, times, unit, np.concatenate(arrays))


def _from_dataarray(data: xr.DataArray, columns: Columns) -> Curves:
    if columns.time not in data.dims:
        raise DataError(
            f"The DataArray has no dimension {columns.time!r}; it has {listing(data.dims)}. "
            "Name the one that holds the times with time=."
        )
    if not data.size:
        raise DataError("The DataArray is empty.")
    along = [name for name, x in data.coords.items() if columns.time in x.dims]
    if along and columns.time not in along:
        raise DataError(
            f"The DataArray has no coordinate {columns.time!r}. If its times are in {along[0]!r}, "
            "rename that coordinate."
        )
    if data.ndim == 1:
        data = data.expand_dims("_" if columns.id[0] in data.coords else columns.id[0])
    data = data.transpose(..., columns.time)
    first = data.isel({columns.time: 0}, drop=True)
    coords = {name: first[name].variable for name in dict.fromkeys([*first.dims, *first.coords])}
    table = pd.DataFrame({k: x.set_dims(first.sizes).values.ravel() for k, x in coords.items()})
    if columns.id == Columns.id and "id" not in table:
        dims = [str(name) for name in first.dims]
        if sum(first.sizes[name] > 1 for name in dims if name != columns.group) > 1:
            raise DataError(
                f"The DataArray has curves along {listing(dims)}. Select along all but one of "
                f"these, or pass id={dims} to take every combination as a curve."
            )
        columns = replace(columns, id=tuple(dims))
    if lacking := [name for name in _label_columns(columns) if name not in table]:
        raise DataError(
            f"The DataArray's curves have no coordinate {lacking[0]!r}; they have {listing(table)}."
        )
    times, unit = as_times(data[columns.time].to_index(), columns.time_unit, columns.time)
    values = _floats(data.to_numpy(), "The DataArray").reshape(len(table), -1)
    return assemble(table, columns, times, unit, values)


def _floats(array: ArrayLike, owner: str) -> NDArray[np.float64]:
    """An array as floats, with NaN where it is masked or missing."""
    try:
        values: np.ma.MaskedArray = np.ma.asarray(array)
        if values.dtype.kind not in "fiubO":
            raise TypeError(f"it holds {values.dtype}")
        if values.dtype.kind == "O":
            values = np.ma.where(pd.isna(values.data), np.nan, values)
        return np.ma.filled(values.astype(float, copy=False), np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"{owner} is not an array of numbers: {error}") from error
