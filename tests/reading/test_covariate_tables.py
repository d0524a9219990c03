"""The selectors read their tables by the same rules."""

import numpy as np
import pandas as pd
import pytest

from bmgffm import DataError
from bmgffm.covariates.rows import read_new, read_training

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def table():
    days = np.tile(pd.date_range("2024-03-01", periods=4), 3)
    y, x = np.arange(24).reshape(2, 12) / 4
    return pd.DataFrame({"id": np.repeat([1, 2, 10], 4), "time": days, "y": y, "x": x})


def test_a_saved_file_gives_the_rows_of_its_dataframe(table, tmp_path):
    untidy = table.rename(columns={"y": "Y ", "id": "ID"}).iloc[::-1]
    untidy.to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    columns, rows, notes = read_training(tmp_path / "a.csv", "id", "time", "y", None)
    assert columns.covariates == ["x"]  # neither the row names nor the response
    assert "Times are in days since 2024-03-01." in notes
    assert list(rows.ids) == [1, 2, 10]
    assert list(rows.time) == [0, 1, 2, 3] * 3
    np.testing.assert_array_equal([rows.response, *rows.values], table[["y", "x"]].T)


def test_new_rows_keep_the_origin_of_the_fit(table):
    columns, _, _ = read_training(table, "id", "time", "y", None)
    rows, index = read_new(table.iloc[[6]].rename(columns=str.upper), columns, None)
    assert (list(rows.time), list(index)) == ([2], [6])


def test_a_stray_word_among_decimal_commas_is_named(table):
    table["x"] = ["0,5"] * 11 + ["low"]
    with pytest.raises(DataError, match="'x' holds 'low' in row 11"):
        read_training(table, "id", "time", "y", None)
