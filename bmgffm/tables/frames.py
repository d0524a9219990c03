"""A DataFrame whose columns go by the names that the user gave."""

from collections.abc import Sequence
from os import PathLike
from typing import TypeAlias

import pandas as pd

from bmgffm.errors import DataError, listing
from bmgffm.tables.cells import fold
from bmgffm.tables.files import TableFile, read_file

__all__ = ["Table", "read_table"]

Table: TypeAlias = pd.DataFrame | str | PathLike[str]


def read_table(data: Table, *, text: Sequence[str] = (), names: Sequence[str] = ()) -> pd.DataFrame:
    """Return `data` as a DataFrame without empty rows. The user's own is never changed.

    `text` names the columns of labels, which a file's reader must not take for measurements, and
    `names` the other columns that are wanted. A header or index level that differs from one of
    these only by spaces or letter case becomes a column of that name.
    """
    wanted = list(dict.fromkeys([*text, *names]))
    if isinstance(data, pd.DataFrame):
        table = data
    elif isinstance(data, str | PathLike):
        table = read_file(data if isinstance(data, TableFile) else TableFile(data), text, wanted)
    else:
        raise DataError(f"data must be a DataFrame or a file's path, not {type(data).__name__}.")
    if table.columns.nlevels > 1:
        raise DataError("The table has several rows of column names. Join them into one.")
    if not any(table.index.names):
        table = _without_empty_rows(table)
    if table.empty:
        raise DataError("The table has no rows.")
    for name in wanted:
        if name not in table.columns:
            table = _with_column(table, name, wanted)
    return table


def _with_column(table: pd.DataFrame, name: str, wanted: list[str]) -> pd.DataFrame:
    found = [x for x in table.columns if fold(x) == fold(name) and x not in wanted]
    if len(found) > 1:
        raise DataError(f"{name!r} may mean any of the columns {listing(found)}. Give one exactly.")
    if found:
        return table.rename(columns={found[0]: name})
    for level in filter(None, table.index.names):
        if fold(level) == fold(name):
            return table.assign(**{name: table.index.get_level_values(level)})
    return table


def _without_empty_rows(table: pd.DataFrame) -> pd.DataFrame:
    empty = None
    for _, cells in table.items():
        empty = cells.isna().to_numpy() if empty is None else empty & cells.isna().to_numpy()
        if not empty.any():
            return table
    return table if empty is None else table[~empty]
