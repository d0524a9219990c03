"""A small clean table, and a strict comparison of curves."""

import numpy as np
import pandas as pd

from bmgffm.curves.reading import Columns, Curves, read_curves

GROUPED = Columns(group="group")
TIMES = [-12.5, 0.0, 12.5, 100.0]


def long_table() -> pd.DataFrame:
    """Four curves in two groups, in canonical order."""
    return pd.DataFrame(
        {
            "id": np.repeat(["S1", "S2", "S3", "S10"], 4),
            "group": np.repeat(["control", "patient", "control", "patient"], 4),
            "time": np.tile(TIMES, 4),
            "value": np.arange(16) * 250.25 - 1000,
        }
    )


def wide_table() -> pd.DataFrame:
    table = long_table()
    values = pd.DataFrame(table["value"].to_numpy().reshape(4, 4), columns=TIMES)
    return pd.concat([table[["id", "group"]].iloc[::4].reset_index(drop=True), values], axis=1)


def assert_clean(data, columns: Columns = GROUPED) -> None:
    curves = read_curves(data, columns)
    assert curves.to_frame().to_dict("list") == long_table().to_dict("list")
    assert curves.unusable == {}


def assert_same(a: Curves, b: Curves) -> None:
    assert a.to_frame().to_dict("list") == b.to_frame().to_dict("list")
    assert (list(a.groups), a.unusable, a.time_unit) == (list(b.groups), b.unusable, b.time_unit)
