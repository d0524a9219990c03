"""Reading a table, and taking checked columns from it. Both models use this."""

from collections.abc import Hashable, Sequence
from difflib import get_close_matches
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmgffm.errors import DataError, listing

__all__ = ["Table", "column", "curve_ids", "labels", "numbers", "read_table"]

Table = pd.DataFrame | str | PathLike[str]


def read_table(data: Table, *, text: Sequence[str] = ()) -> pd.DataFrame:
    """Return `data` as a DataFrame. A file's columns named in `text` are kept as typed."""
    if isinstance(data, pd.DataFrame):
        table = data
    elif isinstance(data, str | PathLike):
        try:
            table = pd.read_csv(Path(data), dtype=dict.fromkeys(text, str), low_memory=False)
        except (OSError, ValueError) as error:
            raise DataError(f"Cannot read {str(data)!r} as a table: {error}") from error
        table.index = pd.RangeIndex(2, len(table) + 2)  # messages then give the file's lines
    else:
        raise DataError(f"data must be a DataFrame or a file's path, not {type(data).__name__}.")
    if table.empty:
        raise DataError("The table has no rows.")
    return table


def column(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """Return the one column called `name`."""
    found = [i for i, header in enumerate(table.columns) if header == name]
    if len(found) > 1:
        raise DataError(f"The table has {len(found)} columns called {name!r}.")
    if not found:
        headers = [str(header) for header in table.columns]
        close = get_close_matches(str(name), headers)
        hint = f"The closest are {listing(close)}" if close else f"It has {listing(headers, 20)}"
        raise DataError(f"The table has no column {name!r}. {hint}.")
    return table.iloc[:, found[0]]


def numbers(table: pd.DataFrame, name: Hashable) -> NDArray[np.float64]:
    """Return a column as floats, with NaN where it is empty. Text and infinities are errors."""
    raw = column(table, name)
    values = pd.to_numeric(raw, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    _refuse(raw, np.isnan(values) & raw.notna().to_numpy(), "which is not a number")
    _refuse(raw, np.isinf(values), "which is infinite")
    return values


def labels(table: pd.DataFrame, name: Hashable) -> tuple[NDArray[np.intp], pd.Index]:
    """Return each row's position among a column's sorted labels (-1 if empty), and the labels."""
    codes, names = pd.factorize(column(table, name), sort=True)
    return codes, pd.Index(names.tolist(), name=name)


def curve_ids(table: pd.DataFrame, id: str | Sequence[str]) -> tuple[NDArray[np.intp], pd.Index]:
    """Like `labels`, for an id of one column or several. Several are joined with " / "."""
    names = [id] if isinstance(id, str) else list(id)
    if not names:
        raise DataError("id must name at least one column.")
    if len(names) == 1:
        return labels(table, names[0])
    parts = [labels(table, name) for name in names]
    stacked = np.column_stack([codes for codes, _ in parts])
    known = (stacked >= 0).all(axis=1)
    combinations, inverse = np.unique(stacked[known], axis=0, return_inverse=True)
    codes = np.full(len(table), -1)
    codes[known] = inverse
    pieces = [index[at].astype(str) for (_, index), at in zip(parts, combinations.T, strict=True)]
    return codes, pd.Index([" / ".join(row) for row in zip(*pieces, strict=True)])


def _refuse(raw: pd.Series, bad: NDArray[np.bool_], reason: str) -> None:
    if bad.any():
        first = int(np.argmax(bad))
        more = f" So do {bad.sum() - 1} more rows." if bad.sum() > 1 else ""
        raise DataError(
            f"Column {raw.name!r} holds {str(raw.iloc[first])!r} in row {raw.index[first]}, "
            f"{reason}.{more}"
        )
