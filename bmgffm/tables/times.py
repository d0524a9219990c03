"""Times as numbers. Dates, clock times and durations get a unit, which later times must share."""

import datetime
from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bmgffm.errors import DataError
from bmgffm.tables.cells import MISSING, as_numbers, distinct, refuse, tidy

__all__ = ["AUTO", "MOMENT", "SPELLED", "YEAR_LAST", "as_times", "year_first"]

Array = NDArray[np.float64]

AUTO = "auto"
SINCE = "days since "

CLOCK = r"(-?)(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?(?:([AaPp])\.?[Mm]\.?)?"
DURATION = r"-?\d+ days?(?: \+?\d+:\d\d:\d\d(?:\.\d+)?)?"
OF_DAY = r"((?:[ T]\d\d?:\d\d.*)?)"
YEAR_LAST = r"(\d\d?)([/.-])(\d\d?)[/.-](\d{4}|\d\d)" + OF_DAY
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
SPELLED = rf"(?:\d\d?[ -]?{MONTH}[ -]?(?:\d{{4}}|\d\d)|{MONTH} \d\d?,? \d{{4}}){OF_DAY}"
DATE = rf"\d{{4}}(?:-\d\d|[/.-]\d\d?[/.-]\d\d?{OF_DAY})|{YEAR_LAST}|{SPELLED}"
ZONE = r":\d\d(?:\.\d+)? ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$"
KINDS = {"date": DATE, "clock time": CLOCK, "duration": DURATION}
MOMENT = "|".join(KINDS.values())


def as_times(
    times: pd.Series | ArrayLike, unit: str = AUTO, name: str = "times"
) -> tuple[Array, str]:
    """Return times as floats, with NaN where they are empty, and their unit.

    Left to `AUTO`, dates are in "days since <the first date>", clock times in "hours", durations
    in "seconds", and numbers in "". Given the `unit` of a fit, times are put in that unit, and
    numbers are taken to be in it already.
    """
    raw = times if isinstance(times, pd.Series) else _series(times, name)
    kind = None
    if raw.dtype.kind not in "fiub":
        codes, cells = distinct(raw)
        text = cells.map(_spell).astype(str)
        text = text[~text.str.lower().isin(MISSING)]
        counts = {kind: text.str.fullmatch(form).sum() for kind, form in KINDS.items()}
        if 2 * max(counts.values()) >= max(len(text), 1):
            kind = max(counts, key=counts.__getitem__)
    if kind is None:
        numbers = as_numbers(raw)
        if unit == AUTO:
            _refuse_packed_dates(numbers, raw.name)
        return numbers, "" if unit == AUTO else unit

    if unit != AUTO and (not unit or unit.startswith(SINCE) != (kind == "date")):
        raise DataError(
            f"{raw.name!r} holds {kind}s such as {text.iloc[0]!r}, but the fit's times are "
            f"{'in ' + unit if unit else 'plain numbers'}."
        )
    valid = text[text.str.fullmatch(KINDS[kind])]
    if kind == "date":
        values, unit = _days(valid, unit, raw.name)
    else:
        seconds = _clock(valid, unit, raw.name) if kind == "clock time" else _duration(valid)
        unit = unit if unit != AUTO else "hours" if kind == "clock time" else "seconds"
        values = seconds / (3600 if unit == "hours" else 1)
    wrong = text.index.difference(values.dropna().index)
    refuse(raw, np.isin(codes, wrong), f"which is not a {kind} like the other rows")
    return np.r_[values.reindex(cells.index).to_numpy(float), np.nan][codes], unit


def year_first(text: pd.Series, dayfirst: bool | None, name: Hashable) -> pd.Series:
    """Rewrite dates such as 31/01/2024 as 2024-01-31, and leave other cells as they are."""
    parts = text.str.extract(f"^{YEAR_LAST}$").dropna()
    if parts.empty:
        return text
    first, mark, second, year, rest = (parts[i] for i in parts)
    a, b = first.astype(int), second.astype(int)
    if (short := (mark == "-") & (year.str.len() == 2)).any():
        raise DataError(f"{name!r} holds {text[short.idxmax()]!r}. Write years with four digits.")
    if (iso := text.str.match(r"\d{4}-\d\d-")).any():
        raise DataError(
            f"{name!r} mixes dates such as {text[iso].iloc[0]!r} and {text[parts.index[0]]!r}, as "
            "when a spreadsheet has swapped the day and month of some. Write them all in one way."
        )
    if dayfirst is None:
        dayfirst = bool((a > 12).any() or (mark == ".").all())
        if not dayfirst and (b <= 12).all() and (a != b).any():
            raise DataError(
                f"{name!r} holds dates such as {text[(a != b).idxmax()]!r}, whose day may come "
                "first or second. Write them as 2024-01-31, or say which with "
                "bmgffm.tables.TableFile(path, dayfirst=...), --dayfirst or --no-dayfirst."
            )
    day, month = (first, second) if dayfirst else (second, first)
    year = year.map(lambda y: y if len(y) == 4 else ("19" if y >= "69" else "20") + y)
    dates = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + rest
    return dates.reindex(text.index).fillna(text)


def _series(times: ArrayLike, name: str) -> pd.Series:
    if isinstance(times, pd.Index):
        return pd.Series(times, name=name)
    try:
        return pd.Series(np.ravel(times), name=name)
    except ValueError as error:
        raise DataError(f"{name} must be a list of times: {error}") from error


def _refuse_packed_dates(numbers: Array, name: Hashable) -> None:
    """As numbers, 20240131 and 20240201 would lie 70 days apart."""
    if np.any((numbers < 19e6) | (numbers > 21e6)):
        return
    seen = pd.Series(numbers).dropna().drop_duplicates()
    if seen.mod(1).eq(0).all() and (seen // 100).nunique() > 1:
        text = seen.astype(int).astype(str)
        if pd.to_datetime(text, format="%Y%m%d", errors="coerce").notna().all():
            raise DataError(
                f"{name!r} holds numbers that look like dates, such as {text.iloc[0]}. Write them "
                "as 2024-01-31 or, if they are not dates, subtract the least from all."
            )


def _spell(cell: object) -> str:
    """Objects go through their text, so that a file and a DataFrame cannot be read differently."""
    if isinstance(cell, datetime.timedelta):
        return str(pd.Timedelta(cell))
    return tidy(cell.start_time if isinstance(cell, pd.Period) else cell)


def _days(text: pd.Series, unit: str, name: Hashable) -> tuple[pd.Series, str]:
    text = year_first(text, None, name)
    text = text[~text.str.match(r"\d{4}[/.-](?:1[3-9]|[2-9]\d)")]  # or the parser swaps the month
    zoned = text.str.contains(ZONE)
    plain = text.str.fullmatch(r"[^:]*(?::[\d:.]+ ?(?i:[ap]m)?)?")
    text = text[zoned | plain]  # the names of zones, such as CST, are ambiguous
    dates = pd.to_datetime(text, format="mixed", utc=True, errors="coerce").dt.tz_localize(None)
    if dates.isna().all():
        return pd.Series(np.nan, text.index), unit
    if unit == AUTO:
        unit = f"{SINCE}{dates.min().date()}{' UTC' if zoned.any() else ''}"
    if (odd := zoned[text.index] != unit.endswith(" UTC")).any():
        raise DataError(
            f"{name!r} holds {text[odd].iloc[0]!r}, but times are in {unit}. Give a time zone "
            "with all of them or with none."
        )
    origin = pd.Timestamp(unit.removeprefix(SINCE).removesuffix(" UTC"))
    return (dates - origin) / pd.Timedelta(days=1), unit


def _duration(text: pd.Series) -> pd.Series:
    return pd.to_timedelta(text, errors="coerce") / pd.Timedelta(seconds=1)


def _clock(text: pd.Series, unit: str, name: Hashable) -> pd.Series:
    """Seconds since midnight."""
    sign, hour, minute, second, half = (x for _, x in text.str.extract(f"^{CLOCK}$").items())
    hour = hour.astype(float)
    if second.notna().any() and (long := second.isna() & (hour > 24)).any():
        raise DataError(
            f"{name!r} holds {text[long].iloc[0]!r}, which may be hours or minutes. Write every "
            "time as hours:minutes:seconds."
        )
    hour = hour.where(half.isna(), hour % 12 + 12 * half.isin(["p", "P"]))
    second = second.fillna("0").str.replace(",", ".").astype(float)
    seconds = (3600 * hour + 60 * minute.astype(float) + second) * np.where(sign == "-", -1, 1)
    if unit == AUTO and (clue := _sign_of_midnight(pd.unique(seconds) / 3600)):
        raise DataError(
            f"The clock times in {name!r} seem to run past midnight, since {clue}. Write 25:00 for "
            "01:00 on the next day, or give the hours as numbers."
        )
    return seconds


def _sign_of_midnight(hours: Array) -> str:
    """What suggests that distinct `hours`, in the order of the rows, run into the next day."""
    ordered = np.sort(hours)
    if hours.size < 3 or ordered[0] < 0 or ordered[-1] >= 24:
        return ""
    gaps, overnight = np.diff(ordered), ordered[0] + 24 - ordered[-1]
    if gaps.max() >= max(6, 3 * overnight):
        before, after = ordered[gaps.argmax() :][:2]
        return f"none lies between hours {before:g} and {after:g}"
    wraps = hours[0] > ordered[0] and np.array_equal(np.roll(hours, -hours.argmin()), ordered)
    if wraps and hours.size >= 6 and overnight <= gaps.max() * 1.01:
        return f"the rows go from hour {hours[0]:g} round to hour {hours[-1]:g}"
    return ""
