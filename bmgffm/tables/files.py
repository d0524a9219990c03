"""From a file to a DataFrame: where the table starts, and how its cells are written."""

import csv
import gzip
import re
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from itertools import islice
from os import PathLike, fspath
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from bmgffm.errors import DataError, listing
from bmgffm.tables.cells import as_numbers, ask_decimal, fold, may_be_thousands, tidy
from bmgffm.tables.naming import typed_labels
from bmgffm.tables.times import year_first

__all__ = ["ROW_NAMES", "TableFile", "read_file"]

Rows = Sequence[Sequence[object]]

ROW_NAMES = "Unnamed: 0"  # what pandas calls the first column that R and pandas itself write
HEAD = 100  # lines in which to look for the header
SEPARATORS = "\t;|, "  # a file with tabs or semicolons may hold commas too, and any may hold spaces
EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
UNREADABLE = (OSError, ValueError, LookupError, EOFError, ImportError, BadZipFile, csv.Error)


@dataclass(frozen=True)
class TableFile:
    """A table's path, with what the file itself leaves open. It goes wherever a path does.

    Parameters
    ----------
    sheet
        The workbook's sheet, if several hold a table.
    decimal
        "." or ",", if the numbers do not show it, as 1,234 does not.
    dayfirst
        Whether 01/02/2024 is in February.
    encoding
        That of a text file, such as "cp1252" or "utf-16".

    Examples
    --------
    >>> TableFile("visits.xlsx", sheet="2024", dayfirst=True).sheet
    '2024'
    """

    path: str | PathLike[str]
    _: KW_ONLY
    sheet: str | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    encoding: str = "utf-8-sig"

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise DataError(f"decimal must be '.' or ',', not {self.decimal!r}.")

    def __fspath__(self) -> str:
        return fspath(self.path)

    __str__ = __fspath__


def read_file(source: TableFile, text: Collection[str], names: Collection[str]) -> pd.DataFrame:
    """Read a file whose header should hold `names`. The columns in `text` are labels.

    The index counts rows as an editor or a spreadsheet does, so that messages can point to them.
    """
    path = Path(source).expanduser()
    labelled, wanted = {*map(fold, text)}, {*map(fold, names)}
    try:
        if path.suffix.lower() in PARQUET:
            table = pd.read_parquet(path)
        elif path.suffix.lower() in EXCEL:
            table = _read_workbook(path, source, wanted)
        else:
            table = _read_text(path, source, labelled, wanted)
    except DataError:
        raise
    except UnicodeError as error:
        raise DataError(
            f"{str(source)!r} is not {source.encoding.removesuffix('-sig')} text. Save it as "
            "'CSV UTF-8', or name its encoding with bmgffm.tables.TableFile(path, encoding=...) "
            "or --encoding: Excel on Windows often writes cp1252 or utf-16."
        ) from error
    except UNREADABLE as error:
        raise DataError(f"Cannot read {str(source)!r} as a table: {str(error).strip()}") from error
    for i, (name, raw) in enumerate(table.items()):
        if raw.dtype.kind != "O":
            continue
        if fold(name) not in labelled:
            table.isetitem(i, _settle(raw, source))
        elif path.suffix.lower() not in PARQUET:
            table.isetitem(i, typed_labels(raw))
    if source.dayfirst is not None:
        headers = pd.Series(table.columns).astype(str)
        table.columns = pd.Index(year_first(headers, source.dayfirst, "The header").tolist())
    return table


def _settle(raw: pd.Series, source: TableFile) -> pd.Series:
    """Apply the options. A column that stays text is judged when a model asks for it."""
    if source.decimal:
        with suppress(DataError):
            return pd.Series(as_numbers(raw, source.decimal), raw.index)
    if source.dayfirst is not None and raw.astype(str).str.match(r" *\d\d?[/.-]\d\d?[/.-]").any():
        with suppress(DataError):
            return year_first(raw.astype(str).str.strip(), source.dayfirst, raw.name)
    return raw


def _header(rows: Rows, wanted: set[str]) -> tuple[int, int]:
    """How many wanted names the header holds (-1 if there is no table), and its row.

    It is the first row with the most names. A title or a note fills at most half of the columns.
    """
    filled = [[fold(cell) for cell in row if str(cell).strip()] for row in rows]
    widest = max(map(len, filled), default=0)
    if widest < 2:
        return -1, next((i for i, row in enumerate(filled) if row), 0)
    scores = [(len(wanted & {*row}) * (len(row) > 1), 2 * len(row) > widest) for row in filled]
    return max(scores)[0], scores.index(max(scores))


def _read_workbook(path: Path, source: TableFile, wanted: set[str]) -> pd.DataFrame:
    with warnings.catch_warnings():  # of styles and other parts that hold no data
        warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    if source.sheet is not None:
        if source.sheet not in sheets:
            raise DataError(f"There is no sheet {source.sheet!r}; there are {listing(sheets)}.")
        sheets = {source.sheet: sheets[source.sheet]}
    found = {name: _header(x.head(HEAD).to_numpy().tolist(), wanted) for name, x in sheets.items()}
    most = max(count for count, _ in found.values())
    best = [name for name, (count, _) in found.items() if count == most]
    if most >= 0 and len(best) > 1:
        raise DataError(
            f"The sheets {listing(best)} each hold a table. Choose one with "
            "bmgffm.tables.TableFile(path, sheet=...) or --sheet."
        )
    cells, at = sheets[best[0]], found[best[0]][1]
    if cells.empty:
        return cells
    body = cells.iloc[at + 1 :]
    return _named(body.mask(body == "").infer_objects(), cells.iloc[at].tolist(), at + 2)


def _read_text(path: Path, source: TableFile, labelled: set[str], wanted: set[str]) -> pd.DataFrame:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=source.encoding) as file:
        separator, rows, at = _layout(list(islice(file, HEAD)), wanted)
        if not rows[at + 1 :]:
            return pd.DataFrame()
        header, body = _with_row_names(rows[at], rows[at + 1 :]), rows[at + 1 :]
        mark = source.decimal or _usual_mark(separator, body)
        file.seek(0)
        table = pd.read_csv(
            file,
            sep=r"\s+" if separator == " " else separator,
            skiprows=at + 1,
            names=range(max(map(len, [header, *body]))),
            dtype={i: str for i, name in enumerate(header) if fold(name) in labelled},
            na_values={
                i: [""] if fold(x) in labelled else ["", "NA"] for i, x in enumerate(header)
            },
            keep_default_na=False,
            decimal=mark,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    table.index += at + 2
    for _, extra in table.iloc[:, len(header) :].items():
        if (over := extra.notna() & extra.ne("")).any():
            raise DataError(
                f"Row {over.idxmax()} has more cells than the header's {len(header)}. Put quotes "
                f"around any cell that holds {separator!r}, or add the missing column name."
            )
    table = _named(table.iloc[:, : len(header)], header, at + 2)
    for i, (name, raw) in enumerate(table.items()):
        if mark == "," and fold(name) in labelled:
            table.isetitem(i, raw.str.replace(r"^(-?\d+),(\d+)$", r"\1.\2", regex=True))
        elif mark == "," and raw.dtype.kind == "O" and not source.decimal:
            cells = raw.dropna().astype(str).str.strip()
            if may_be_thousands(cells, "."):
                raise ask_decimal(name, cells[cells.str.contains(".", regex=False)].iloc[0])
    return table


def _layout(lines: list[str], wanted: set[str]) -> tuple[str, list[list[str]], int]:
    """The separator, the rows that it makes of `lines`, and the header's place among them."""
    options = []
    for separator in SEPARATORS:
        text = [line.strip() + "\n" for line in lines] if separator == " " else lines
        rows = list(csv.reader(text, delimiter=separator, skipinitialspace=True))
        count, at = _header(rows, wanted)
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


def _named(body: pd.DataFrame, header: Sequence[object], first_row: int) -> pd.DataFrame:
    """Put the header on, as pandas names it, and drop the columns with neither name nor cells."""
    names = [tidy(name) or f"Unnamed: {i}" for i, name in enumerate(header)]
    used = [bool(tidy(name)) or body.iloc[:, i].notna().any() for i, name in enumerate(header)]
    rows = pd.RangeIndex(first_row, first_row + len(body))
    return body.set_axis(names, axis=1).set_axis(rows).loc[:, used]
