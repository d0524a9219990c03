"""Ids and group labels: one spelling of each, in one order whatever the order of the rows."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmgffm.errors import DataError, as_names, listing
from bmgffm.tables.cells import MISSING, column, distinct, refuse, tidy
from bmgffm.tables.times import SPELLED, YEAR_LAST, as_times

__all__ = ["JOIN", "curve_ids", "labels", "typed_labels"]

Codes = NDArray[np.intp]

JOIN = " / "  # between the parts of an id of several columns
BLANK = ("", "nan", "NaN", "#N/A", "<NA>")  # NA and None may well be names
SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average", "grand average", "time")
NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
YEAR_AT_END = re.compile(f"{YEAR_LAST}|{SPELLED}")


def labels(table: pd.DataFrame, name: Hashable) -> tuple[Codes, pd.Index]:
    """Return each row's position among a column's sorted labels (-1 if empty), and the labels.

    Numbers and dates sort by value, and so do the digits within text: S2 comes before S10.
    """
    codes, cells = distinct(column(table, name))
    if cells.dtype.kind == "f" and cells.abs().lt(2**53).all() and cells.mod(1).eq(0).all():
        cells = cells.astype(np.int64)  # one empty cell makes floats of a column of integers
    if cells.dtype.kind in "fiub":
        names = pd.Index(cells).sort_values()
    else:
        cells = _one_spelling(cells.astype(str).map(tidy), codes, name)
        names = pd.Index(_in_order(list(set(cells) - set(BLANK))), dtype=str)
    return np.r_[names.get_indexer(cells), -1][codes], names.rename(name)


def curve_ids(table: pd.DataFrame, id: str | Sequence[str]) -> tuple[Codes, pd.Index]:
    """Like `labels`, for an id of one column or several. Several are joined with `JOIN`."""
    names = as_names(id)
    if not names:
        raise DataError("id must name at least one column.")
    codes, ids = labels(table, names[0])
    _refuse_summary(column(table, names[0]), codes, ids)
    for name in names[1:]:
        more, parts = labels(table, name)
        known = (codes >= 0) & (more >= 0)
        codes *= len(parts)
        codes += more
        del more
        codes[~known] = -1
        pairs = np.sort(pd.unique(codes))
        pairs = pairs[pairs >= 0]
        codes = pd.Index(pairs).get_indexer(codes)
        first, second = np.divmod(pairs, len(parts))
        ids = pd.Index([f"{a}{JOIN}{b}" for a, b in zip(ids[first], parts[second], strict=True)])
    if ids.has_duplicates:
        raise DataError(f"Two curves would both be called {ids[ids.duplicated()][0]!r}.")
    return codes, ids


def typed_labels(raw: pd.Series) -> pd.Series:
    """A file's labels as numbers if that loses nothing, as it would of 007, or 1.10 beside 1.1."""
    codes, cells = distinct(raw)
    text = cells.astype(str).map(tidy).astype(str)
    present = ~text.str.lower().isin(MISSING)
    text = text[present].str.replace(r"\.0+$", "", regex=True)
    if len(text) and text.str.lower().isin(["true", "false"]).all():
        return (text.str.lower() == "true").reindex(codes).set_axis(raw.index).rename(raw.name)
    if not len(text) or not text.str.fullmatch(NUMBER.pattern).all():
        return raw
    values = text.astype(float)
    exact = not text.str.contains(r"^-?0\d|\d{16}").any() and values.nunique() == text.nunique()
    kept = (values if exact else cells[present]).reindex(codes)
    return kept.set_axis(raw.index).rename(raw.name)


def _one_spelling(text: pd.Series, codes: Codes, name: Hashable) -> pd.Series:
    """Give control, Control and CONTROL their commonest spelling. AA and Aa may really differ."""
    spellings = pd.Series(text[~text.isin(BLANK)].unique(), dtype=str)
    keys = spellings.str.casefold()
    if not (shared := keys.duplicated(keep=False)).any():
        return text
    uses = pd.Series(np.bincount(codes[codes >= 0])).groupby(text).sum()
    commonest: dict[str, str] = {}
    for _, same in spellings[shared].groupby(keys):
        forms = sorted(same)
        plain = all(x in (x.lower(), x.upper(), x.title(), x.capitalize()) for x in forms)
        if not plain or sum(map(str.isalpha, forms[0])) < 3:
            raise DataError(
                f"Column {name!r} holds {listing(forms)}, which differ only in letter case. Spell "
                "them alike if they are the same, or rename them if they are not."
            )
        commonest |= dict.fromkeys(forms, max(forms, key=uses.__getitem__))
    return text.map(lambda label: commonest.get(label, label))


def _in_order(names: list[str]) -> list[str]:
    def natural(name: str) -> tuple[list[Any], str]:
        pieces: list[Any] = re.split(r"(\d+)", name.casefold())
        pieces[1::2] = map(int, pieces[1::2])
        return pieces, name

    if all(map(NUMBER.fullmatch, names)):
        return sorted(names, key=lambda name: (float(name), name))
    names = sorted(names, key=natural)
    if all(map(YEAR_AT_END.fullmatch, names)):
        with suppress(DataError):  # they are labels, so unclear dates are no error
            return [names[i] for i in np.argsort(as_times(names)[0], kind="stable")]
    return names


def _refuse_summary(raw: pd.Series, codes: Codes, ids: pd.Index) -> None:
    """A spreadsheet's row of totals would otherwise pass for one more curve."""
    if len(ids) > 1 and ids.dtype.kind not in "fiub":
        for code in np.flatnonzero(ids.str.lower().str.rstrip(":").isin(SUMMARIES)):
            if (own := codes == code).sum() == 1:
                refuse(
                    raw,
                    own,
                    "which looks like a summary or a header, not a curve. Delete or rename it",
                )
