"""What a page is made of. All text is plain: the template escapes it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

__all__ = ["Block", "Caution", "Picture", "Section", "Summary", "Table", "in_words"]


class Table(NamedTuple):
    """Cells that are formatted already. The index heads the rows."""

    caption: str
    cells: pd.DataFrame


class Picture(NamedTuple):
    """`draw` makes a figure and returns its axes."""

    caption: str
    draw: Callable[[], Any]


class Caution(NamedTuple):
    """Something to beware of, and what to do about it."""

    text: str


Block = str | Table | Picture | Caution


class Section(NamedTuple):
    title: str
    blocks: list[Block]


class Summary(NamedTuple):
    """The top of a report, which is also the notebook display."""

    title: str
    data: str
    findings: list[Block]


def in_words(items: list[Any]) -> str:
    """Join as "a, b and c"."""
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last
