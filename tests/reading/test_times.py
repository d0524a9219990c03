"""Dates, clock times and durations mean the same in a fit and after it."""

import datetime as dt
from functools import partial

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from bmgffm import DataError, fit_factors, select_covariates
from bmgffm.bases import even_knots
from bmgffm.curves.reading import Columns, read_curves
from bmgffm.curves.space import Space
from bmgffm.tables import TableFile, as_times, labels, refuse_stray_times
from tests.reading.samples import assert_same

pytestmark = pytest.mark.filterwarnings("error")

DAYS = "days since 2024-01-31"
DATES = pd.to_datetime(["2024-02-02", "2024-01-31"])


@pytest.mark.parametrize(
    ("times", "expected", "unit"),
    [
        (DATES, [2, 0], DAYS),
        (DATES.to_numpy("datetime64[D]"), [2, 0], DAYS),
        (DATES.to_period("D"), [2, 0], DAYS),
        (pd.Series(DATES.date, dtype="category"), [2, 0], DAYS),
        (["2024-02-02 12:00", "NA", "2024-01-31T06:00:00"], [2.5, np.nan, 0.25], DAYS),
        (["02/02/2024", "31/01/2024"], [2, 0], DAYS),
        (["1/31/24", "2/1/24 6:00 PM"], [0, 1.75], DAYS),
        (["01.02.2024", "03.02.2024"], [0, 2], "days since 2024-02-01"),
        (["2 Feb 2024", "Jan 31, 2024", "01-Feb-24"], [2, 0, 1], DAYS),
        (["2024-01-31T07:00+01:00", "2024-01-31T14:00+02:00"], [0.25, 0.5], DAYS + " UTC"),
        (DATES.tz_localize("Etc/GMT+6"), [2.25, 0.25], DAYS + " UTC"),
        (["8:30", "09:00:36", "25:00:00", "-0:30"], [8.5, 9.01, 25, -0.5], "hours"),
        (["12:30 AM", "12:30 pm", "1:00 PM", "6:00"], [0.5, 12.5, 13, 6], "hours"),
        ([dt.time(8, 30), None], [8.5, np.nan], "hours"),
        (pd.to_timedelta([-200, 1500], unit="ms"), [-0.2, 1.5], "seconds"),
        ([dt.timedelta(days=1, seconds=1)], [86401], "seconds"),
        (["1", "2.5"], [1, 2.5], ""),
        (["1.234,5", "1.234.567"], [1234.5, 1234567], ""),
    ],
)
def test_conversion(times, expected, unit):
    values, found = as_times(times)
    np.testing.assert_allclose(values, expected, rtol=1e-12)
    assert found == unit
    np.testing.assert_array_equal(as_times(times[:1], unit)[0], values[:1])


@pytest.mark.parametrize(
    ("times", "unit", "message"),
    [
        (["01/02/2024", "01/03/2024"], "auto", "dayfirst="),
        (["31/01/2024", "01/31/2024"], "auto", "'01/31/2024' in row 1"),
        (["2024-01-31", "2024-02-30"], "auto", "'2024-02-30' in row 1"),
        (["2024-01-31", "2024-02-01", "soon"], "auto", "'soon' in row 2"),
        (["2024-01-31", "2024-02-01", "5"], "auto", "'5' in row 2"),
        (["2024-01-31 08:00 CST"], "auto", "row 0"),
        ([20240131, 20240201], "auto", "look like dates"),
        ([dt.datetime(2024, 12, 1), "13/01/2024"], "auto", "mixes dates"),
        (["24-01-31"], "auto", "four digits"),
        (["2024-01-31 08:00Z", "2024-01-31 09:00"], "auto", "time zone"),
        (["22:00", "23:00", "00:00", "01:00"], "auto", "past midnight"),
        ([f"{(12 + 2 * i) % 24}:00" for i in range(12)], "auto", "hour 12 round to hour 10"),
        (["59:30", "1:00:10"], "auto", "hours or minutes"),
        (DATES, "", "plain numbers"),
        (DATES, "hours", "in hours"),
        (DATES.tz_localize("UTC"), DAYS, "time zone"),
        (pd.to_timedelta([1], unit="s"), "", "plain numbers"),
        (["08:00"], DAYS, DAYS),
    ],
)
def test_faults_are_named(times, unit, message):
    with pytest.raises(DataError, match=message):
        as_times(times, unit)


@pytest.mark.parametrize(
    "times",
    [DATES, pd.to_timedelta([30, 2], unit="h"), [dt.time(9), dt.time(8, 30)]],
    ids=["dates", "durations", "clock times"],
)
def test_files_agree_with_the_dataframe(tmp_path, times):
    table = pd.DataFrame({"id": "a", "time": times, "value": [1.0, 2.0]})
    table.to_csv(tmp_path / "a.csv")
    table.to_parquet(tmp_path / "a.parquet")
    book = Workbook()
    for row in [list(table), *table.to_numpy().tolist()]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    for name in ["a.csv", "a.parquet", "a.xlsx"]:
        assert_same(read_curves(tmp_path / name, Columns()), read_curves(table, Columns()))


@pytest.mark.parametrize(
    "text", ["id,time,value\na,01/02/2024,1\na,01/03/2024,2\n", "id,01/02/2024,01/03/2024\na,1,2\n"]
)
def test_dayfirst_settles_a_file(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    for dayfirst, days in [(True, 29), (False, 1)]:
        curves = read_curves(TableFile(tmp_path / "a.csv", dayfirst=dayfirst), Columns())
        assert list(curves.times) == [0, days]


def test_later_times_keep_the_origin_of_the_fit():
    new = pd.DataFrame({"id": "a", "time": ["2024-02-02"], "value": 1})
    assert list(read_curves(new, Columns(time_unit=DAYS)).times) == [2]
    space = Space(0, 3, 0, 1, even_knots(0, 1, 4))
    for times in ["2024-02-02", DATES[0], DATES[:1], 2, [2.0]]:
        assert list(space.check_times(times, DAYS)) == [2]
    with pytest.raises(DataError, match=f"Time 4 lies outside .* 0 to 3 {DAYS}"):
        space.check_times("2024-02-04", DAYS)
    with pytest.raises(DataError, match="plain numbers"):
        space.check_times(np.timedelta64(1, "s"))


@pytest.mark.parametrize(
    "ordered",
    [
        ["31/12/2023", "01/01/2024", "13/01/2024", "02/02/2024"],
        ["12/31/23", "1/1/24", "1/13/24"],
        ["30 Dec 2023", "2 Jan 2024", "1 Feb 2024"],
        ["01/03/2024", "02/01/2024"],  # unclear, so by their digits
        ["1.20.30", "2.1.10"],  # no dates
    ],
)
def test_labels_that_are_dates_sort_by_date(ordered):
    assert list(labels(pd.DataFrame({"day": ordered[::-1]}), "day")[1]) == ordered


@pytest.mark.parametrize("fit", [fit_factors, partial(select_covariates, response="value")])
@pytest.mark.parametrize(
    ("rows", "factor", "message"),
    [
        ([49], 10, "'4' has the time 90, .* end by 9"),
        ([49], -10, "'4' has the time -90, .* start from 0"),
        (slice(40, 59), 1000, "has the time 9000, .* end by 9"),
    ],
)
def test_stray_times_are_refused(fit, rows, factor, message):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)), columns=["value", "x"])
    table["id"], table["time"] = divmod(table.index, 10)
    table.loc[rows, "time"] *= factor
    with pytest.raises(DataError, match=message):
        fit(table)


@pytest.mark.parametrize("lasts", [np.r_[np.ones(95), np.full(5, 10)], 1.3 ** np.arange(30)])
def test_long_follow_up_is_no_stray_time(lasts):
    ids, spans = pd.RangeIndex(lasts.size), np.stack([0 * lasts, lasts])
    refuse_stray_times(ids, spans, "")
    spans[1, -1] *= 5
    with pytest.raises(DataError, match="far beyond"):
        refuse_stray_times(ids, spans, "")
