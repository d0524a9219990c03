"""CSV and its kin: the separator, the header's line and the decimal mark."""

import csv
import re
from itertools import islice
from typing import IO

import numpy as np
import pandas as pd

from bmgffm.errors import DataError
from bmgffm.tables.cells import ask_decimal, fold, may_be_thousands
from bmgffm.tables.sheets import HEAD, find_header, with_header

__all__ = ["read_delimited"]

SEPARATORS = "\t;|, "  # a file with tabs or semicolons may hold commas too, and any may hold spaces


def read_delimited(
    file: IO[str], decimal: str | None, labelled: set[str], wanted: set[str]
) -> pd.DataFrame:
    """Read an open text file. The columns whose folded names are `labelled` stay text."""
    separator, rows, at = _layout(list(islice(file, HEAD)), wanted)
    if not (body := rows[at + 1 :]):
        return pd.DataFrame()
    header = _with_row_names(rows[at], body)
    mark = decimal or _usual_mark(separator, body)
    text = [i for i, name in enumerate(header) if fold(name) in labelled]
    gaps = [""] if separator == " " else ["", "NA"]  # so that an empty cell means a short row
    width = max(map(len, [header, *body]))
    file.seek(0)
    table = pd.read_csv(
        file,
        sep=r"\s+" if separator == " " else separator,
        skiprows=at + 1,
        names=range(width),
        dtype=dict.fromkeys(text, str),
        na_values={i: [""] if i in text else gaps for i in range(width)},
        keep_default_na=False,
        decimal=mark,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    table.index += at + 2
    _check_widths(table, len(header), separator)
    for i, raw in table.items():
        if i in text:
            if mark == ",":
                table[i] = raw = raw.str.replace(r"^(-?\d+),(\d+)$", r"\1.\2", regex=True)
            if raw.eq("NA").any() and _quotes_all_but_gaps(file, raw):
                table[i] = raw.mask(raw == "NA")
        elif raw.dtype.kind == "O" and mark == "," and not decimal:
            cells = raw.dropna().astype(str).str.strip()
            if may_be_thousands(cells, "."):
                raise ask_decimal(header[i], cells[cells.str.contains(".", regex=False)].iloc[0])
    header = _plain_numbers(header, mark, decimal)
    return with_header(table.iloc[:, : len(header)], header, at + 2)


def _layout(lines: list[str], wanted: set[str]) -> tuple[str, list[list[str]], int]:
    """The separator, the rows that it makes of `lines`, and the header's place among them."""
    options = []
    for separator in SEPARATORS:
        text = [line.strip() + "\n" for line in lines] if separator == " " else lines
        rows = list(csv.reader(text, delimiter=separator, skipinitialspace=True))
        count, at = find_header(rows, wanted)
        widths = [len(row) for row in rows[at:] if "".join(row).strip()]
        splits = count >= 0 and bool(np.median(widths) > max(1, widths[0] / 2))
        options.append(((splits, count), separator, rows, at))
    return max(options, key=lambda option: option[0])[1:]


def _with_row_names(header: list[str], body: list[list[str]]) -> list[str]:
    """R's write.table starts each row with a name of its own, and gives that column no header."""
    body = [row for row in body if row]
    longer = all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)
    return ["", *header] if longer and len({row[0] for row in body}) == len(body) else header


def _usual_mark(separator: str, body: list[list[str]]) -> str:
    """The decimal mark that the first rows show. Where semicolons separate, it is the comma."""
    cells = "\n".join(cell.strip() for row in body for cell in row)
    points, commas = (
        re.search(rf"(?m)^-?(0[{mark}]\d+|\d+[{mark}](\d\d?|\d{{4,}})|\d{{4,}}[{mark}]\d+)$", cells)
        for mark in ".,"
    )
    return "," if separator != "," and not points and (commas or separator == ";") else "."


def _check_widths(table: pd.DataFrame, width: int, separator: str) -> None:
    """Refuse rows whose cells may have slipped into the wrong columns."""
    if (over := table.iloc[:, width:].notna().any(axis=1)).any():
        raise DataError(
            f"Row {over.idxmax()} has more cells than the header's {width}. Put quotes around any "
            f"cell that holds {separator!r}, or add the missing column name."
        )
    if separator == " " and (short := table[0].notna() & table[width - 1].isna()).any():
        raise DataError(
            f"Row {short.idxmax()} has fewer cells than the header's {width}, and spaces do not "
            "show which is empty. Write NA in the gap."
        )


def _quotes_all_but_gaps(file: IO[str], labels: pd.Series) -> bool:
    """R quotes every label, so that its bare NA is a gap and not a name."""
    file.seek(0)
    content = file.read()
    others = labels[labels != "NA"].dropna().unique()[:5]
    quoted = all(f'"{label}"' in content for label in others)
    return bool(len(others)) and quoted and '"NA"' not in content


def _plain_numbers(header: list[str], mark: str, decimal: str | None) -> list[str]:
    """Write the numbers in a header with decimal points, and no other marks."""
    names = pd.Series(header, dtype=str).str.strip()
    bare, other = names[names.str.fullmatch(r"-?\d[\d.,]*")], "." if mark == "," else ","
    if may_be_thousands(bare, other):
        if not decimal:
            raise ask_decimal("header", bare[bare.str.contains(other, regex=False)].iloc[0])
        bare = bare.str.replace(other, "")
    names.update(bare.str.replace(mark, "."))
    return names.tolist()
