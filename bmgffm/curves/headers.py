"""The times in the header of a wide table: 100, X1, t_100, "100 ms", dates or clock times."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from bmgffm.curves.records import Columns
from bmgffm.errors import DataError, listing
from bmgffm.tables.cells import fold, tidy
from bmgffm.tables.times import MOMENT

__all__ = ["time_headers"]

NUMBERED = re.compile(r"(\D*?)([-−.]?)(\.?\d+(?:[.,]\d+)*(?:e[+-]?\d+)?)(\D*)")
BARE = ("", "")


class Header(NamedTuple):
    position: int
    mark: str  # a hyphen or a point before the number
    number: str


def time_headers(headers: pd.Index, columns: Columns) -> pd.Series:
    """The time that each header holds, as text, by the column's position. It may be empty.

    Headers belong together if they have the same words around their number. Where there are
    several such sets, as with FZ_100 and CZ_100, `columns.value` chooses one.
    """
    sets: dict[tuple[str, str], list[Header]] = defaultdict(list)
    free = [i for i, name in enumerate(headers) if name not in (*columns.id, columns.group)]
    for i in free:
        text = tidy(headers[i])
        if re.fullmatch(MOMENT, text) and not text.endswith(("day", "days")):
            sets[BARE].append(Header(i, "", text))
        elif (match := NUMBERED.fullmatch(fold(text))) and match[1] != "unnamed: ":
            sets[_stem(match[1]), _stem(match[4])].append(Header(i, match[2], match[3]))
    chosen = [key for key in sets if len(sets[key]) > 1 or len(free) == 1]
    if columns.value != Columns.value:
        chosen = [key for key in chosen if _stem(fold(columns.value)) in filter(None, key)]
    elif BARE in chosen:
        chosen = [BARE]
    if not chosen:
        return pd.Series([], dtype=str)

    key, own = chosen[0], sets[chosen[0]]
    units = [other for other in sets if other[0] == key[0] and other != key]
    if rivals := chosen[1:] or (units if columns.value == Columns.value else []):
        examples = [headers[sets[other][0].position] for other in [key, *rivals]]
        raise DataError(
            f"The table has no column {columns.time!r}, and its numbered headers are of several "
            f"kinds: {listing(examples)}. If it has one row a point, name its columns with time= "
            "and value=. If it has one row a curve, write all times in one unit, or choose one "
            "kind by passing its word as value=."
        )
    timed = {x.position for members in sets.values() if len(members) > 1 for x in members}
    timed.add(own[0].position)
    for i in free:
        alike = re.match(rf"{re.escape(key[0])}[\W_]*\d", fold(headers[i]))
        if i not in timed and (alike or own[0].position < i < own[-1].position):
            raise DataError(
                f"The table has no column {columns.time!r}, and {headers[i]!r} stands among "
                f"headers such as {headers[own[0].position]!r} but is not a time like them. "
                "Correct or move it, or name the columns with time= and value=."
            )
    return pd.Series(_signed(own, bool(key[0])), [x.position for x in own], name="header")


def _stem(words: str) -> str:
    """The words beside a number, without brackets or the plural of "2 days"."""
    words = words.strip(" _([])")
    return words.removesuffix("s") if len(words) > 3 else words


def _signed(own: list[Header], after_word: bool) -> list[str]:
    """In day-1, day-2 the mark only joins. In t-100, t0 and in R's X.100, X0 it is a minus."""
    if not after_word:
        return [x.mark + x.number for x in own]
    sizes = pd.to_numeric(pd.Series([x.number.replace(",", ".") for x in own]), errors="coerce")
    joins = all(x.mark for x in own) and not (len(own) > 1 and (np.diff(sizes) < 0).all())
    return [("-" if x.mark and not joins else "") + x.number for x in own]
