"""Long and wide DataFrames, DataArrays and arrays."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bmgffm import DataError
from bmgffm.curves.reading import Columns, read_curves
from tests.reading.samples import GROUPED, TIMES, assert_clean, long_table, wide_table

pytestmark = pytest.mark.filterwarnings("error")


def changed(name, row, cell):
    table = long_table().astype({name: object})
    table.at[row, name] = cell
    return table


def data_array():
    wide = wide_table()
    coords = {"id": list(wide["id"]), "group": ("id", list(wide["group"])), "time": TIMES}
    return xr.DataArray(wide[TIMES].to_numpy(), coords, ("id", "time"))


@pytest.mark.parametrize(
    "data",
    [
        long_table().astype("category"),
        long_table().convert_dtypes(),
        long_table().convert_dtypes(dtype_backend="pyarrow"),
        long_table().astype(object),
        long_table().astype(str),
        long_table().set_index(["id", "time"]),
        long_table().rename(columns={"id": " ID", "value": "Value "}),
        long_table().reindex(range(-1, 18)),
        changed("group", 0, " Control\u00a0"),
        changed("id", 0, "S1 "),
        changed("value", 0, "-1000"),
        wide_table(),
        long_table().pivot(index=["id", "group"], columns="time", values="value"),
        wide_table().rename(columns={"id": "subject"}),
        data_array(),
        data_array().T.rename(id="subject"),
    ],
)
def test_same_curves_and_the_input_is_left_alone(data):
    before = data.copy(deep=True)
    assert_clean(data)
    assert data.equals(before)


def test_curves_do_not_share_the_users_memory():
    data = data_array()
    assert not np.shares_memory(read_curves(data, GROUPED).values, data.values)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (long_table(), {"value": "valeu"}, "no column 'valeu'. The closest: 'value'"),
        (long_table(), {"value": "time"}, "must be different"),
        (long_table(), {"value": "TIME"}, "no column 'TIME'"),
        (long_table().assign(Y=1, y=2), {"value": " y"}, "any of the columns 'Y', 'y'"),
        (long_table().assign(x1=1, x2=2), {"time": "t", "value": "y"}, "no column 't'"),
        (long_table().assign(x1=1, x2=2), {"value": "x"}, "no column 'x'"),
        (wide_table(), {"time": "tiem"}, "no column 'tiem'.*leave out time="),
        (wide_table(), {"value": "PZ"}, "no column"),
        (long_table().set_axis(["id", "group", "t", "cd4"], axis=1), {"value": "cd"}, "no column"),
        (wide_table().iloc[[0, 1, 2, 3, 3], :4], {}, "'S10' has several values"),
        (wide_table(), {"id": ("subject",)}, "no column 'subject'"),
        (changed("value", 3, "high"), {}, "'value' holds 'high' in row 3"),
        (changed("value", 3, np.inf), {}, "in row 3, which is infinite"),
        (changed("value", 3, pd.Timestamp("2024-01-05")), {}, "row 3, which is not a number"),
        (changed("value", 3, [1, 2]), {}, "lists or arrays"),
        (long_table().assign(value=1j), {}, "not a number"),
        (long_table().assign(value=pd.Timestamp("2024-01-05")), {}, "not a number"),
        (long_table().assign(value=np.nan), {}, "No row has both"),
        (long_table().assign(time=None), {}, "No row has both"),
        (changed("group", 0, "patient"), {}, r"'S1' is in two groups.*id=\['id', 'group'\]"),
        (changed("id", 0, "s1"), {}, "'S1', 's1', which differ only in letter case"),
        (long_table().assign(group=np.repeat(["AA", "Aa"], 8)), {}, "letter case"),
        (long_table(), {"curves_in_columns": True}, "melt"),
        (np.ones((2, 3)), {}, "grid="),
        (data_array().to_dataset(name="x"), {}, "one variable"),
        (data_array().rename(time="times"), {}, "no dimension 'time'"),
        (data_array().rename({"time": "ms"}).swap_dims(ms="time"), {}, "times are in 'ms'"),
        (data_array().drop_vars("group"), {}, "no coordinate 'group'"),
        (data_array().where(lambda x: x != 1, np.inf), {}, "'S2' is infinite at time -12.5"),
        (data_array().rename(id="who").expand_dims(channel=["Fz", "Cz"]), {}, "'channel', 'who'"),
        (data_array().expand_dims(channel=["Fz", "Cz"]), {}, "differ in 'channel'"),
    ],
)
def test_faults_are_named(data, options, message):
    with pytest.raises(DataError, match=message):
        read_curves(data, replace(GROUPED, **options))


def test_a_long_table_with_numbered_covariates_is_not_taken_for_wide():
    table = long_table().rename(columns={"time": "t", "value": "y"}).assign(x1=1.0, x2=2.0)
    for data in [table, table.rename(columns={"id": "subject"})]:
        with pytest.raises(DataError, match="one row a point, pass time= and value="):
            read_curves(data, GROUPED)


@pytest.mark.parametrize(
    ("headers", "times"),
    [
        (["X1", "X2", "X10"], [1, 2, 10]),
        (["t_-100", "t_0", "t_100"], [-100, 0, 100]),
        (["-100 ms", "0ms", "100 MS"], [-100, 0, 100]),
        (["X.0.5", "X0", "X0.5"], [-0.5, 0, 0.5]),
        (["X.3", "X.2", "X.1"], [-3, -2, -1]),
        (["day-1", "day-2", "day-3"], [1, 2, 3]),
        (["1 day", "2 days", "3 days"], [1, 2, 3]),
        (["-.5", "1e-3", "2"], [-0.5, 0.001, 2]),
        (["0,5", "1", "1,5"], [0.5, 1, 1.5]),
        (["08:00", "08:30", "09:00"], [8, 8.5, 9]),
        (pd.date_range("2024-02-28", periods=3), [0, 1, 2]),
    ],
)
def test_times_in_headers(headers, times):
    curves = read_curves(pd.DataFrame([[4, 5, 6]], columns=headers), Columns())
    assert (list(curves.times), list(curves.values)) == (times, [4, 5, 6])


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        (["250 ms", "500 ms", "1 s"], "several kinds"),
        (["FZ_1", "FZ_2", "CZ_1", "CZ_2"], "several kinds"),
        (["0", "O.5", "1"], "'O.5' stands among"),
        (["０．５", "1", "2"], "'０．５' stands among"),
        (["t_0", "t_0_5", "t_1"], "'t_0_5' stands among"),
        (["t_0", "t_1", "t_1_5"], "'t_1_5' stands among"),
    ],
)
def test_headers_that_would_be_lost(headers, message):
    with pytest.raises(DataError, match=message):
        read_curves(pd.DataFrame(1.0, [0], headers), Columns())


def test_value_chooses_among_headers_and_the_rest_are_reported():
    table = pd.DataFrame([["a", 1, 2, 3, 4]], columns=["id", "FZ_1", "CZ_1", "FZ_2", "CZ_2"])
    curves = read_curves(table, Columns(value="CZ"))
    assert list(curves.values) == [2, 4]
    assert curves.unusable == {"columns whose header is not a time ('FZ_1', 'FZ_2')": 2}


def test_arrays_by_group():
    masked = np.ma.masked_equal([[1, 2], [3, -9]], -9)
    curves = read_curves({"b": masked, "a": [5, None]}, GROUPED, grid=[1, 0])
    assert curves.to_frame().to_numpy().tolist() == [
        ["a-0", "a", 1, 5],
        ["b-0", "b", 0, 2],
        ["b-0", "b", 1, 1],
        ["b-1", "b", 1, 3],
    ]
    assert curves.unusable == {"points with no value": 2}
    for array, message in [(np.ones((2, 3)), "shape"), ([[1, 2], [3]], "not an array of numbers")]:
        with pytest.raises(DataError, match=f"Group 'a' .*{message}"):
            read_curves({"a": array}, GROUPED, grid=[0, 1])


@pytest.mark.parametrize(
    ("data", "points"),
    [
        (long_table().iloc[:1], 1),
        (long_table().iloc[:4], 4),
        (wide_table().iloc[:1, :3], 1),
        (data_array().isel(id=0), 4),
        (data_array().isel(id=0, time=[0]), 1),
    ],
)
def test_one_curve_and_one_point(data, points):
    assert read_curves(data, GROUPED).to_frame().equals(long_table().iloc[:points])


def test_unusable_rows_are_counted_by_reason():
    table = long_table()
    table.loc[table["group"] == "patient", "value"] = np.nan
    table.loc[0, "time"] = np.nan
    curves = read_curves(table, GROUPED)
    assert list(curves.lengths) == [3, 4]
    assert curves.unusable == {
        "points with no value": 8,
        "points with no time": 1,
        "curves with no usable point": 2,
        "groups with no usable point": 1,
    }


def crossed(**levels):
    table = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    return table.assign(value=np.arange(len(table)) / 7)


@pytest.mark.parametrize(
    ("table", "telling"),
    [
        (crossed(id=[1, 2], condition=["go", "stop"], time=range(20)), ["condition"]),
        (crossed(id=[1], condition=[1, 2], time=range(2)), ["condition"]),
        (crossed(id=[1, 2], trial=range(40), time=range(5)), ["trial"]),
        (crossed(id=[1], site=["a", "b"], trial=range(3), time=range(9)), ["site", "trial"]),
        (crossed(id=range(9), condition=[1, 2], time=range(3)).iloc[:6], ["condition"]),
    ],
)
def test_a_forgotten_condition_is_refused_with_a_fix_that_works(table, telling):
    with pytest.raises(DataError, match="replicates=True") as error:
        read_curves(table, Columns())
    assert f"id={['id', *telling]}" in str(error.value)
    assert (
        len(read_curves(table, Columns(("id", *telling))).ids) == len(table) / table.time.nunique()
    )
    assert read_curves(table, Columns(replicates=True)).values.size == len(table)


def test_one_doubled_curve_is_refused_without_a_column_to_tell():
    table = crossed(id=range(30), time=range(10))
    with pytest.raises(DataError, match="Curve '0' has several values"):
        read_curves(pd.concat([table, table.iloc[:10]]), Columns())


def test_scattered_repeats_are_replicates():
    table = crossed(id=range(30), time=range(4))
    table = pd.concat([table, table.iloc[::17].assign(value=-1.0)]).assign(assay=range(128))
    assert read_curves(table, Columns()).values.size == 128
    assert list(read_curves(table.iloc[[0, 120]], Columns()).values) == [-1, 0]


def test_several_id_columns_sort_by_each_in_turn():
    curves = read_curves(crossed(a=[10, 9], b=["y", "x"], time=[0]), Columns(("a", "b")))
    assert list(curves.ids) == ["9 / x", "9 / y", "10 / x", "10 / y"]
    assert list(curves.select(["10 / y", "9 / x"]).values) == [0, 3 / 7]
