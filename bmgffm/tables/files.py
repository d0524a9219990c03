"""From a file of any format to a DataFrame, with the options that settle what it leaves open."""

import csv
import gzip
import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from os import PathLike, fspath
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from bmgffm.errors import DataError, listing
from bmgffm.tables.cells import as_numbers, fold
from bmgffm.tables.delimited import read_delimited
from bmgffm.tables.naming import typed_labels
from bmgffm.tables.sheets import HEAD, find_header, with_header
from bmgffm.tables.times import year_first

__all__ = ["TableFile", "read_file"]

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
    if source.sheet is not None and path.suffix.lower() not in EXCEL:
        raise DataError(f"sheet goes with a workbook, and {str(source)!r} is not one.")
    try:
        if path.suffix.lower() in PARQUET:
            table = pd.read_parquet(path)
        elif path.suffix.lower() in EXCEL:
            table = _read_workbook(path, source, wanted)
        else:
            opener = gzip.open if path.suffix.lower() == ".gz" else open
            with opener(path, "rt", encoding=source.encoding) as file:
                table = read_delimited(file, source.decimal, labelled, wanted)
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


def _read_workbook(path: Path, source: TableFile, wanted: set[str]) -> pd.DataFrame:
    with warnings.catch_warnings():  # of styles and other parts that hold no data
        warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    if source.sheet is not None:
        if source.sheet not in sheets:
            raise DataError(f"There is no sheet {source.sheet!r}; there are {listing(sheets)}.")
        sheets = {source.sheet: sheets[source.sheet]}
    found = {
        name: find_header(x.head(HEAD).to_numpy().tolist(), wanted) for name, x in sheets.items()
    }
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
    return with_header(body.mask(body == "").infer_objects(), cells.iloc[at].tolist(), at + 2)
