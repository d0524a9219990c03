"""Pseudo-covariates: random curves that cannot matter, to see whether a selector is fooled."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bmgffm.covariates.rows import MOST_COVARIATES
from bmgffm.errors import DataError, as_names, check_count, listing
from bmgffm.tables import Table, as_times, column, curve_ids, read_table

__all__ = ["add_pseudo_covariates", "pseudo_names"]


def pseudo_names(count: int) -> list[str]:
    """The names of the columns that `add_pseudo_covariates` adds."""
    check_count("count", count, 1, MOST_COVARIATES)
    return [f"pseudo{j + 1}" for j in range(count)]


def add_pseudo_covariates(
    data: Table,
    count: int,
    *,
    id: str | Sequence[str] = "id",
    time: str = "time",
    seed: int | Sequence[int] = 0,
) -> pd.DataFrame:
    """A copy of a table with Ghosal and Maity's pseudo-covariates, `pseudo1` to `pseudo<count>`.

    Number j is a√2 sin(2πjt) + b√2 cos(2πjt), with t scaled to [0, 1], and a and b drawn for each
    curve from a normal distribution with standard deviation 2.
    """
    names, table = pseudo_names(count), read_table(data, text=as_names(id), names=[time])
    if taken := [name for name in names if name in table.columns]:
        raise DataError(f"The table already has columns called {listing(taken)}.")
    (curve, ids), times = curve_ids(table, id), pd.Series(as_times(column(table, time))[0])
    scaled = ((times - times.min()) / (times.max() - times.min())).to_numpy()
    phase = 2 * np.pi * np.outer(scaled, np.arange(1, count + 1))
    a, b = np.random.default_rng(seed).normal(0, 2, (2, max(ids.size, 1), count))[:, curve]
    values = np.sqrt(2) * (a * np.sin(phase) + b * np.cos(phase))
    return pd.concat([table, pd.DataFrame(values, table.index, names)], axis=1)
