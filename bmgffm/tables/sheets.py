"""Where the table stands in a grid of cells, be it a worksheet or lines of text."""

from collections.abc import Sequence

import pandas as pd

from bmgffm.tables.cells import fold, tidy

__all__ = ["HEAD", "ROW_NAMES", "find_header", "with_header"]

ROW_NAMES = "Unnamed: 0"  # what pandas calls the first column that R and pandas itself write
HEAD = 100  # rows in which to look for the header


def find_header(rows: Sequence[Sequence[object]], wanted: set[str]) -> tuple[int, int]:
    """How many wanted names the header holds (-1 if there is no table), and its row.

    It is the first row with the most names. A title or a note fills at most half of the columns.
    """
    filled = [[fold(cell) for cell in row if str(cell).strip()] for row in rows]
    widest = max(map(len, filled), default=0)
    if widest < 2:
        return -1, next((i for i, row in enumerate(filled) if row), 0)
    scores = [(len(wanted & {*row}) * (len(row) > 1), 2 * len(row) > widest) for row in filled]
    return max(scores)[0], scores.index(max(scores))


def with_header(body: pd.DataFrame, header: Sequence[object], first_row: int) -> pd.DataFrame:
    """Put the header on, as pandas names it, and drop the columns with neither name nor cells."""
    names = [tidy(name) or f"Unnamed: {i}" for i, name in enumerate(header)]
    used = [bool(tidy(name)) or body.iloc[:, i].notna().any() for i, name in enumerate(header)]
    rows = pd.RangeIndex(first_row, first_row + len(body))
    return body.set_axis(names, axis=1).set_axis(rows).loc[:, used]
