"""The long table of a concurrent regression, checked and turned into arrays."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmgffm.errors import DataError, as_names, listing
from bmgffm.quiet import flat_note
from bmgffm.subjects import Subjects, subjects_in_regression
from bmgffm.tables import (
    AUTO,
    ROW_NAMES,
    Table,
    as_times,
    column,
    curve_ids,
    is_numeric,
    numbers,
    read_table,
    refuse_stray_times,
)

__all__ = ["Columns", "Rows", "read_new", "read_training"]

Array = NDArray[np.float64]

MOST_COVARIATES = 1000
MOST_VALUES = 40_000_000  # rows times covariates
LEAST_CURVES = 3
LEAST_ROWS = 10


@dataclass(frozen=True)
class Columns:
    """The user's names for the columns."""

    id: list[str]
    time: str
    response: str
    covariates: list[str]
    time_unit: str = AUTO  # that of the fitted times, for later ones

    def position(self, name: str) -> int:
        """Where a covariate stands among the candidates."""
        if name not in self.covariates:
            raise DataError(f"{name!r} is not a covariate; they are {listing(self.covariates)}.")
        return self.covariates.index(name)


@dataclass(frozen=True)
class Rows:
    """A long table in the user's units. NaN marks a gap in the response or in a covariate."""

    ids: NDArray[Any]  # (curve,)
    curve: NDArray[np.intp]  # (row,) positions in `ids`
    time: Array  # (row,)
    response: Array  # (row,)
    values: Array  # (covariate, row)

    @property
    def answered(self) -> NDArray[np.bool_]:
        """The rows that have a response. The others only inform the covariates."""
        return ~np.isnan(self.response)

    @cached_property
    def subjects(self) -> Subjects | None:
        """Whose the curves with a response are, if some subject has several."""
        return subjects_in_regression(pd.Index(self.ids[np.unique(self.curve[self.answered])]))

    @property
    def units(self) -> NDArray[np.intp]:
        """For each row with a response, the number of its subject, or else of its curve."""
        curve = np.unique(self.curve[self.answered], return_inverse=True)[1]
        return curve if (subjects := self.subjects) is None else subjects.owner[curve]


def read_training(
    data: Table,
    id: str | Sequence[str],
    time: str,
    response: str,
    covariates: Sequence[str] | None,
) -> tuple[Columns, Rows, list[str]]:
    """Read and check a table to fit. Returns its names, its rows in order, and notes on it."""
    ids = as_names(id)
    roles = [*ids, time, response]
    given = [] if covariates is None else as_names(covariates)
    table = read_table(data, text=ids, names=[*roles, *given])
    if len(set(roles)) < len(roles):
        raise DataError(f"id, time and response must be different columns, not {listing(roles)}.")
    notes: list[str] = []
    names = _candidates(table, roles, notes) if covariates is None else given
    _check_names(names, roles, len(table))
    if unit := as_times(column(table, time))[1]:
        notes.append(f"Times are in {unit}.")

    rows = _read(table, Columns(ids, time, response, names), numbers(table, response))
    flat = np.array([_is_constant(x) for x in rows.values])
    if flat.any():
        what = listing(compress(names, flat))
        if covariates is not None or flat.all():
            raise DataError(f"A covariate must vary, but these are constant or empty: {what}.")
        notes.append(f"These columns are constant or empty, so they are not candidates: {what}.")
        warnings.warn(notes[-1], stacklevel=3)
    kept = list(compress(names, ~flat))
    columns = Columns(ids, time, response, kept, unit)
    _check_response(rows, columns)
    if not rows.answered.all():
        notes.append(f"{np.sum(~rows.answered)} rows have no response and only inform covariates.")

    order = np.lexsort((rows.response, rows.time, rows.curve))
    rows = replace(
        rows,
        curve=rows.curve[order],
        time=rows.time[order],
        response=rows.response[order],
        values=rows.values[np.ix_(~flat, order)],
    )
    curves, lengths = np.unique(rows.curve[rows.answered], return_counts=True)
    return columns, rows, notes + flat_note(rows.ids[curves], rows.response[rows.answered], lengths)


def read_new(data: Table, columns: Columns, needed: list[str] | None) -> tuple[Rows, pd.Index]:
    """Read a table to predict for, in its own order. Returns its rows and its index.

    If only some covariates are `needed`, the others are not read and count as gaps.
    """
    table = read_table(data, text=columns.id, names=[columns.time, *columns.covariates])
    if needed is not None:
        unread = pd.Index(columns.covariates).difference(needed)
        gaps = pd.DataFrame(np.nan, table.index, unread)
        table = pd.concat([table.drop(columns=unread, errors="ignore"), gaps], axis=1)
    return _read(table, columns, np.full(len(table), np.nan)), table.index


def _read(table: pd.DataFrame, columns: Columns, response: Array) -> Rows:
    curve, ids = curve_ids(table, columns.id)
    time, _ = as_times(column(table, columns.time), columns.time_unit)
    for names, empty in [(columns.id, curve < 0), ([columns.time], np.isnan(time))]:
        if empty.any():
            raise DataError(
                f"Every row needs an id and a time, but {listing(names)} is empty in "
                f"{empty.sum()} rows, first in row {table.index[np.argmax(empty)]}."
            )
    values = np.array([numbers(table, name) for name in columns.covariates])
    return Rows(np.array(ids.tolist()), curve, time, response, values.reshape(-1, len(table)))


def _candidates(table: pd.DataFrame, roles: list[str], notes: list[str]) -> list[str]:
    """Every other numeric column. One that a few stray words turned into text is an error."""
    names, text = [], []
    for name, values in table.items():
        if name in roles:
            continue
        if name == ROW_NAMES:
            notes.append("The first column has no header, so it is not a candidate.")
        elif is_numeric(values) and values.dtype != "category":
            names.append(name)  # `numbers` reads it, or names the stray word
        else:
            text.append(name)
    if text:
        notes.append(f"These columns are not numeric, so they are not candidates: {listing(text)}.")
    return names


def _is_constant(values: Array) -> bool:
    seen = values[~np.isnan(values)]
    return not seen.size or bool(np.ptp(seen) <= 1e-14 * np.abs(seen).max())


def _check_names(names: list[str], roles: list[str], rows: int) -> None:
    if not names:
        raise DataError("There are no covariates: the table needs another numeric column.")
    if len(names) > MOST_COVARIATES:
        raise DataError(f"There are {len(names)} covariates; the limit is {MOST_COVARIATES}.")
    if len(names) * rows > MOST_VALUES:
        raise DataError(
            f"{len(names)} covariates on {rows:,} rows are over the limit of {MOST_VALUES:,} "
            "values. Use fewer covariates, or thin the curves."
        )
    if taken := [name for name in names if name in roles]:
        raise DataError(f"The id, time or response cannot be a covariate: {listing(taken)}.")
    if (repeated := pd.Index(names).duplicated()).any():
        raise DataError(f"Covariates are named twice: {listing(pd.Index(names)[repeated])}.")


def _check_response(rows: Rows, columns: Columns) -> None:
    answered = rows.answered
    if _is_constant(rows.response):
        raise DataError(f"The response {columns.response!r} is constant or empty.")
    curves = np.unique(rows.curve[answered]).size
    if curves < LEAST_CURVES or answered.sum() < LEAST_ROWS:
        raise DataError(
            f"Selection needs at least {LEAST_CURVES} curves and {LEAST_ROWS} rows with a "
            f"response, but {listing(columns.id)} gives {curves} curves in {answered.sum()} rows."
        )
    if _is_constant(rows.time[answered]):
        raise DataError(f"The response is seen at only one time in {columns.time!r}.")
    spans = pd.Series(rows.time[answered]).groupby(rows.curve[answered]).agg(["min", "max"])
    refuse_stray_times(pd.Index(rows.ids[spans.index]), spans.to_numpy().T, columns.time_unit)
