"""Finding a column, and reading its cells as numbers."""

import unicodedata
from collections.abc import Hashable
from decimal import Decimal
from difflib import get_close_matches
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bmgffm.errors import DataError, listing

__all__ = [
    "MISSING",
    "as_numbers",
    "ask_decimal",
    "column",
    "distinct",
    "fold",
    "is_numeric",
    "may_be_thousands",
    "numbers",
    "refuse",
    "tidy",
]

Array = NDArray[np.float64]

MISSING = ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "missing"]
MISSING += [".", "-", "--", "–", "—", "?"]
GAP_CODES = np.outer([-1, 1], [99, 999, 9999, 99999]).ravel()
NUMERAL = r"[+\-−]?[.,]?\d[\d.,' ]*(?:[eE][+-]?\d+)?"


def tidy(text: object) -> str:
    """Text without stray spaces, and with one spelling of each accent."""
    return " ".join(unicodedata.normalize("NFC", str(text)).split())


def fold(text: object) -> str:
    """What is left of a name when spaces and letter case do not count."""
    return tidy(text).casefold()


def column(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """Return the one column called `name`."""
    found = [i for i, header in enumerate(table.columns) if header == name]
    if len(found) > 1:
        raise DataError(f"The table has {len(found)} columns called {name!r}.")
    if not found:
        wanted, folded = fold(name), {header: fold(header) for header in table.columns}
        close = get_close_matches(wanted, set(folded.values()))
        close += [key for key in folded.values() if key.startswith(wanted) and key not in close]
        near = [header for key in close[:3] for header in folded if folded[header] == key]
        hint = f" The closest: {listing(near)}." if near else ""
        raise DataError(
            f"The table has no column {name!r}.{hint} Its columns are {listing(folded, 12)}."
        )
    return table.iloc[:, found[0]]


def numbers(table: pd.DataFrame, name: Hashable) -> Array:
    """Return a column as floats, with NaN where it is empty. Text and infinities are errors."""
    return as_numbers(column(table, name))


def as_numbers(raw: pd.Series, decimal: str | None = None) -> Array:
    """Like `numbers`, for a Series. Its text shows its decimal mark, unless that is given."""
    raw = raw.infer_objects()
    if raw.dtype.kind in "fiub":
        values = raw.to_numpy(dtype=float, na_value=np.nan)
    else:
        codes, cells = distinct(raw)
        real = np.array([isinstance(cell, Real | Decimal) for cell in cells.tolist()], bool)
        text = _text(cells[~real])
        mark = decimal or _decimal_mark(text, raw.name)
        parsed = np.full(len(cells) + 1, np.nan)
        parsed[cells.index[real]] = cells[real].tolist()
        parsed[text.index] = _parse(text, mark)
        wrong = np.isin(codes, text.index[np.isnan(parsed[text.index])])
        refuse(raw, wrong, "which is not a number. Correct it, or leave the cell empty")
        values = parsed[codes]
    refuse(raw, np.isinf(values), "which is infinite")
    _refuse_gap_codes(raw, values)
    return values


def is_numeric(raw: pd.Series) -> bool:
    """Whether a column is meant to hold numbers, though a few of its cells may be words."""
    if raw.dtype.kind in "fiub":
        return True
    text = _text(raw.dropna())
    read = ~np.isnan(_parse(text, ".")) | ~np.isnan(_parse(text, ","))
    return bool(read.sum() > len(text) / 2)


def distinct(raw: pd.Series) -> tuple[NDArray[np.intp], pd.Series]:
    """Each row's place among the column's distinct cells (-1 if empty), and those cells."""
    try:
        codes, cells = pd.factorize(raw)
    except (TypeError, NotImplementedError) as error:
        raise DataError(
            f"Column {raw.name!r} holds lists or arrays. Give each point a row of its own, as "
            "DataFrame.explode does."
        ) from error
    return codes, pd.Series(cells.tolist(), dtype=object).infer_objects()


def refuse(raw: pd.Series, bad: ArrayLike, reason: str) -> None:
    """Name the first `bad` cell, if there is one."""
    if count := np.count_nonzero(bad):
        first = int(np.argmax(bad))
        more = f" The column has {count:,} such cells." if count > 1 else ""
        raise DataError(
            f"Column {raw.name!r} holds {str(raw.iloc[first])!r} in row {raw.index[first]}, "
            f"{reason}.{more}"
        )


def may_be_thousands(text: pd.Series, mark: str) -> bool:
    """Whether the cells with `mark` all look like 1,234, which has two readings."""
    marked = text[text.str.contains(mark, regex=False)]
    return bool(len(marked) and marked.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}").all())


def ask_decimal(name: Hashable, cell: str) -> DataError:
    """The error for a number that has two readings."""
    return DataError(
        f"Column {name!r} holds {cell!r}, whose mark may set off decimals or thousands. Name the "
        "file's decimal mark with bmgffm.tables.TableFile(path, decimal=...) or --decimal, or "
        "write the column's numbers with decimal points and no other marks."
    )


def _refuse_gap_codes(raw: pd.Series, values: Array) -> None:
    """SPSS and many instruments write a number such as −999 where a value is missing."""
    coded = np.isin(values, GAP_CODES)
    if coded.any() and (others := pd.unique(values[~coded & ~np.isnan(values)])).size >= 5:
        reach = 3 * np.ptp(others)
        refuse(
            raw,
            coded & ((values < others.min() - reach) | (values > others.max() + reach)),
            "which lies far from all other values and looks like a code for a gap. Leave such "
            "cells empty or, if it was measured, change its last digit or the column's unit",
        )


def _text(cells: pd.Series) -> pd.Series:
    """The cells that hold something, with plain spaces and minus signs."""
    text = cells.astype(str).str.replace("[\u00a0\u202f\u2009]", " ", regex=True).str.strip()
    return text[~text.str.lower().isin(MISSING)].str.replace("−", "-")


def _decimal_mark(text: pd.Series, name: Hashable) -> str:
    text = text[text.str.fullmatch(NUMERAL)]
    for mark, other in [(".", ","), (",", ".")]:
        if text.str.contains(rf"[{other}]\d{{3}}(?:[{mark}]|[{other}]\d{{3}})").any():
            return mark  # as in 1,234.5 or 1,234,567
    commas, points = (text[text.str.contains(mark, regex=False)] for mark in ",.")
    if len(commas) and (len(points) or may_be_thousands(commas, ",")):
        raise ask_decimal(name, min(commas, points if len(points) else commas, key=len).iloc[0])
    return "," if len(commas) else "."


def _parse(text: pd.Series, mark: str) -> Array:
    """The numbers, and NaN for all else. A thousands mark must come before three digits."""
    thousands = "[, ']" if mark == "." else "[. ']"
    whole = rf"(?:[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+|\d*)"
    valid = text.str.fullmatch(rf"[+-]?(?:{whole}(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?|[iI]nf)")
    plain = text.where(valid).str.replace(thousands, "", regex=True).str.replace(mark, ".")
    return pd.to_numeric(plain, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
